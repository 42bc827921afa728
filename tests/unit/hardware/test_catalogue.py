import pytest

from lab.errors import LabError
from lab.hardware import Sysfs, gpus_among, profile
from lab.nodes import PciDevice
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.cards import find_cards
from plugins.module_utils.gpu.catalogue import Catalogue, answers_to
from plugins.module_utils.gpu.models import MODELS
from plugins.module_utils.gpu.node_reader import read_gpu_node
from plugins.module_utils.gpu.pci import read_bus

# Kept apart from the catalogue, so that a slip in either shows: PCI ids, product label, system id.
ROWS = [
    line.split()
    for line in """
10de:15f8 Tesla-P100-PCIE-16GB p100
10de:15f9 Tesla-P100-SXM2-16GB p100
10de:1bb3 Tesla-P4 p4
10de:1db5 Tesla-V100-SXM2-32GB v100_sxm
10de:1db4 Tesla-V100-PCIE-16GB v100_pcie
10de:1df6 Tesla-V100S-PCIE-32GB v100s
10de:1b38 Tesla-P40 p40
10de:1db1 Tesla-V100-SXM2-16GB v100_sxm
10de:1db6 Tesla-V100-PCIE-32GB v100_pcie
10de:1eb8 Tesla-T4 t4
10de:25b6:157e NVIDIA-A2 a2
10de:25b6:14a9 NVIDIA-A16 a16
10de:2236 NVIDIA-A10 a10
10de:2237 NVIDIA-A10G a10g
10de:20b7 NVIDIA-A30 a30
10de:2235 NVIDIA-A40 a40
10de:20b0 NVIDIA-A100-SXM4-40GB a100_sxm
10de:20f1 A100-PCIE-40GB a100_pcie
10de:20b2 NVIDIA-A100-SXM4-80GB a100_sxm
10de:20b5 NVIDIA-A100-80GB-PCIe a100_pcie
10de:27b8 NVIDIA-L4 l4
10de:26b5 NVIDIA-L40 l40
10de:26b9 NVIDIA-L40S l40s
10de:2330 NVIDIA-H100-80GB-HBM3 h100_sxm
10de:2331 NVIDIA-H100-PCIe h100_pcie
10de:2321 NVIDIA-H100-NVL h100_nvl
10de:2335 NVIDIA-H200 h200_sxm
10de:233b NVIDIA-H200-NVL h200_nvl
10de:2342 NVIDIA-GH200-480GB gh200
10de:2342 NVIDIA-GH200-120GB gh200
10de:2348 NVIDIA-GH200-144G-HBM3e gh200
10de:2901 NVIDIA-B200 b200_sxm
10de:2941 NVIDIA-GB200 gb200_sxm
10de:3182 NVIDIA-B300-SXM6-AC b300_sxm
10de:31c2 NVIDIA-GB300 gb300
10de:2bb5 NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition rtx_pro_6000
1002:738c AMD_Instinct_MI100 mi100
1002:738e AMD_Instinct_MI100 mi100
1002:74a0 AMD_Instinct_MI300A mi300a
1002:74a2 AMD_Instinct_MI308X mi308x
1002:74a8 AMD_Instinct_MI308X mi308x
1002:74a9 AMD_Instinct_MI300X_OAM mi300x
1002:75a0 AMD_Instinct_MI350X mi350x
1002:75a8 AMD_Instinct_MI350P mi350p
1002:740f AMD_Instinct_MI210 mi210
1002:740c AMD_Instinct_MI250 mi250
1002:7408 AMD_Instinct_MI250X mi250x
1002:74a1 AMD_Instinct_MI300X_OAM mi300x
1002:74b5 AMD_Instinct_MI300X_OAM mi300x
1002:74a5 AMD_Instinct_MI325_OAM mi325x
1002:75a3 AMD_Instinct_MI355_OAM mi355x
""".strip().splitlines()
]


@pytest.mark.parametrize(("ids", "product", "system"), ROWS)
def test_the_pci_id_and_the_product_label_name_the_same_model(tmp_path, ids, product, system):
    vendor_id, device_id, *subsystem = ids.split(":")
    Sysfs(tmp_path).add("0000:3b:00.0", PciDevice(vendor_id, device_id, "0380", *subsystem))
    (card,) = find_cards(read_bus(tmp_path), Catalogue())
    label = "nvidia.com/gpu.product" if vendor_id == "10de" else "amd.com/gpu.product-name"
    labels = {label: product, f"feature.node.kubernetes.io/pci-{vendor_id}.present": "true"}
    node = read_gpu_node({"metadata": {"name": "a", "labels": labels}})
    assert (card.model.system, node.system, node.model) == (system, system, card.model.name)


def test_those_rows_cover_the_catalogue_and_each_model_is_a_lab_profile():
    assert {Catalogue().by_name(product) for _, product, _ in ROWS} == set(MODELS)
    for model in MODELS:
        assert [gpu.name for gpu in gpus_among(profile(model.name).devices)] == [model.name]
    for unknown in ("H100", "Voodoo2"):
        with pytest.raises(LabError, match="not one hardware profile"):
            profile(unknown)


@pytest.mark.parametrize(
    ("typed", "fitting"),
    [
        (" nvidia l40s ", ["L40S"]),
        ("L40", ["L40"]),
        ("L4", ["L4"]),
        ("A10", ["A10"]),
        ("h100", ["H100-80GB-HBM3", "H100-PCIe", "H100-NVL"]),
        ("h100_sxm", ["H100-80GB-HBM3"]),
        ("A100 80 GB", ["A100-SXM4-80GB", "A100-80GB-PCIe"]),
        ("RTX PRO 6000", ["RTX-PRO-6000-Blackwell-Server-Edition"]),
        ("Instinct MI300X", ["MI300X"]),
        ("10DE:1EB8", ["T4"]),
        ("GH200 480GB", ["GH200"]),
        *((vague, []) for vague in ("PCIe", "80GB", "SXM4", "NVIDIA", "", "H1")),
    ],
)
def test_a_typed_model_fits_by_whole_words(typed, fitting):
    assert [model.name for model in MODELS if answers_to(model, typed)] == fitting


def test_users_add_models_and_change_shipped_ones(tmp_path):
    own = [
        {"name": "Emulated", "vendor_id": "0x1234", "device_id": "1111 "},
        {"name": "h100 nvl", "system": "h100_sxm"},
    ]
    Sysfs(tmp_path).add("0000:01:00.0", PciDevice("1234", "1111", "ff00"))
    assert find_cards(read_bus(tmp_path), Catalogue()) == []
    assert [card.model.name for card in find_cards(read_bus(tmp_path), Catalogue(own))] == ["Emulated"]
    changed = Catalogue(own).by_pci_id("10de", "2321")
    assert (changed.name, changed.system, changed.memory_mib) == ("H100-NVL", "h100_sxm", 95830)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"name": "X1", "vendor": "nvidia", "device_id": 2330}, "in quotes"),
        ({"name": "X1", "vendor": "nvidia", "device_id": "10de:2330"}, "four hex digits"),
        ({"name": "X1", "device_id": "2330"}, "give its vendor"),
        ({"name": "X1", "vendor": "matrox"}, "needs its vendor_id"),
        ({"name": "X1", "vendor": "amd", "memory": 1}, "unknown keys memory"),
        ({"vendor": "amd"}, "needs a model's name"),
        ({"name": "T4", "memory_mib": "16Gi"}, "whole number of MiB"),
        ("L40S", "is a mapping"),
    ],
)
def test_a_bad_entry_is_named(entry, cause):
    with pytest.raises(GpuFleetError, match=cause):
        Catalogue([entry])


def test_an_entry_from_an_inventory_file_is_converted_as_a_modules_is():
    catalogue = Catalogue([{"name": "X1", "vendor": "nvidia", "aliases": "X1-Pro", "memory_mib": "8192", "product": 7}])
    model = catalogue.by_name("x1 pro")
    assert (model.aliases, model.memory_mib, model.product) == (("X1-Pro",), 8192, "7")


def test_a_brand_alone_names_no_model():
    assert Catalogue([{"name": "X1", "vendor": "amd", "aliases": ["AMD"]}]).by_name("") is None
