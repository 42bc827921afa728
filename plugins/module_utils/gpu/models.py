"""The GPUs that the collection knows by name. Only Python reaches a managed host, so the table is Python."""

from __future__ import annotations

from dataclasses import dataclass

VENDOR_IDS = {"nvidia": "10de", "amd": "1002", "intel": "8086"}


@dataclass(frozen=True)
class Model:
    """`product` is the value of the vendor's node label. Sizes are typical: they vary with driver and ECC."""

    name: str
    device_id: str | None = None
    product: str | None = None
    system: str | None = None
    memory_mib: int | None = None
    form: str | None = None
    family: str | None = None
    bar_mib: int | None = None
    mig: bool = False
    vendor: str = "nvidia"
    vendor_id: str = "10de"
    pci_class: str = "0302"
    # Only where two models have one device id.
    subsystem_id: str | None = None
    virtual_function_id: str | None = None
    aliases: tuple[str, ...] = ()
    # Variants of the board that differ in nothing else that is listed here.
    other_device_ids: tuple[str, ...] = ()

    @property
    def device_ids(self) -> tuple[str, ...]:
        return (self.device_id, *self.other_device_ids) if self.device_id else ()


def _instinct(name: str, ids: str, product: str | None, gib: int, form: str, family: str, pci_class: str) -> Model:
    physical, _, virtual_function_id = ids.partition(" ")
    device_id, *other_device_ids = physical.split(",")
    return Model(
        *(name, device_id, product, name.lower(), gib * 1024, form, family, gib * 1024),
        vendor="amd",
        vendor_id=VENDOR_IDS["amd"],
        pci_class=pci_class,
        virtual_function_id=virtual_function_id or None,
        other_device_ids=tuple(other_device_ids),
    )


GIB = 1024
# fmt: off
MODELS = (
    Model("P100-PCIE-16GB", "15f8", "Tesla-P100-PCIE-16GB", "p100", 16280, "pcie", "pascal", 16 * GIB),
    Model("P100-SXM2-16GB", "15f9", "Tesla-P100-SXM2-16GB", "p100", 16280, "sxm", "pascal", 16 * GIB),
    Model("P4", "1bb3", "Tesla-P4", "p4", 7680, "pcie", "pascal", 256),
    Model("P40", "1b38", "Tesla-P40", "p40", 23040, "pcie", "pascal", 32 * GIB),
    Model("V100-SXM2-16GB", "1db1", "Tesla-V100-SXM2-16GB", "v100_sxm", 16160, "sxm", "volta", 16 * GIB),
    Model("V100-SXM2-32GB", "1db5", "Tesla-V100-SXM2-32GB", "v100_sxm", 32768, "sxm", "volta", 32 * GIB),
    Model("V100-PCIE-16GB", "1db4", "Tesla-V100-PCIE-16GB", "v100_pcie", 16160, "pcie", "volta", 16 * GIB),
    Model("V100-PCIE-32GB", "1db6", "Tesla-V100-PCIE-32GB", "v100_pcie", 32768, "pcie", "volta", 32 * GIB),
    Model("V100S-PCIE-32GB", "1df6", "Tesla-V100S-PCIE-32GB", "v100s", 32768, "pcie", "volta", 32 * GIB),
    Model("T4", "1eb8", "Tesla-T4", "t4", 15360, "pcie", "turing", 256),
    Model("A2", "25b6", "NVIDIA-A2", "a2", 15356, "pcie", "ampere", 16 * GIB, subsystem_id="157e"),
    Model("A16", "25b6", "NVIDIA-A16", "a16", 15356, "pcie", "ampere", 16 * GIB, subsystem_id="14a9"),
    Model("A10", "2236", "NVIDIA-A10", "a10", 23028, "pcie", "ampere", 32 * GIB),
    Model("A10G", "2237", "NVIDIA-A10G", "a10g", 23028, "pcie", "ampere", 32 * GIB),
    Model("A30", "20b7", "NVIDIA-A30", "a30", 24576, "pcie", "ampere", 32 * GIB, True),
    Model("A40", "2235", "NVIDIA-A40", "a40", 46068, "pcie", "ampere", 64 * GIB),
    Model("A100-SXM4-40GB", "20b0", "NVIDIA-A100-SXM4-40GB", "a100_sxm", 40960, "sxm", "ampere", 64 * GIB, True),
    Model("A100-PCIE-40GB", "20f1", "NVIDIA-A100-PCIE-40GB", "a100_pcie", 40960, "pcie", "ampere", 64 * GIB, True),
    Model("A100-SXM4-80GB", "20b2", "NVIDIA-A100-SXM4-80GB", "a100_sxm", 81920, "sxm", "ampere", 128 * GIB, True),
    Model("A100-80GB-PCIe", "20b5", "NVIDIA-A100-80GB-PCIe", "a100_pcie", 81920, "pcie", "ampere", 128 * GIB, True),
    Model("L4", "27b8", "NVIDIA-L4", "l4", 23034, "pcie", "ada-lovelace", 32 * GIB),
    Model("L40", "26b5", "NVIDIA-L40", "l40", 46068, "pcie", "ada-lovelace", 64 * GIB),
    Model("L40S", "26b9", "NVIDIA-L40S", "l40s", 46068, "pcie", "ada-lovelace", 64 * GIB),
    Model("H100-80GB-HBM3", "2330", "NVIDIA-H100-80GB-HBM3", "h100_sxm", 81559, "sxm", "hopper", 128 * GIB, True,
          aliases=("H100-SXM5-80GB",)),
    Model("H100-PCIe", "2331", "NVIDIA-H100-PCIe", "h100_pcie", 81559, "pcie", "hopper", 128 * GIB, True,
          aliases=("H100-PCIe-80GB",)),
    Model("H100-NVL", "2321", "NVIDIA-H100-NVL", "h100_nvl", 95830, "nvl", "hopper", 128 * GIB, True),
    Model("H200", "2335", "NVIDIA-H200", "h200_sxm", 143771, "sxm", "hopper", 256 * GIB, True),
    Model("H200-NVL", "233b", "NVIDIA-H200-NVL", "h200_nvl", 143771, "nvl", "hopper", 256 * GIB, True),
    # One chip, sold with either size of CPU memory.
    Model("GH200", "2342", "NVIDIA-GH200-480GB", "gh200", 97871, "grace", "hopper", None, True,
          aliases=("GH200-120GB",)),
    Model("GH200-144G-HBM3e", "2348", "NVIDIA-GH200-144G-HBM3e", "gh200", 146831, "grace", "hopper", None, True),
    Model("B200", "2901", "NVIDIA-B200", "b200_sxm", 183359, "sxm", "blackwell", 256 * GIB, True),
    Model("GB200", "2941", "NVIDIA-GB200", "gb200_sxm", 189471, "grace", "blackwell", 256 * GIB, True),
    Model("B300-SXM6-AC", "3182", "NVIDIA-B300-SXM6-AC", "b300_sxm", 275040, "sxm", "blackwell", 512 * GIB, True),
    Model("GB300", "31c2", "NVIDIA-GB300", "gb300", 284208, "grace", "blackwell", 512 * GIB, True),
    Model("RTX-PRO-6000-Blackwell-Server-Edition", "2bb5", "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition",
          "rtx_pro_6000", 97887, "pcie", "blackwell", 128 * GIB, True),
    _instinct("MI100", "738c,738e", None, 32, "pcie", "cdna1", "0380"),
    _instinct("MI210", "740f 7410", None, 64, "pcie", "cdna2", "0380"),
    # Each of these two is a pair of PCI devices, with 64 GB apiece.
    _instinct("MI250", "740c", None, 64, "oam", "cdna2", "0380"),
    _instinct("MI250X", "7408", None, 64, "oam", "cdna2", "0380"),
    _instinct("MI300A", "74a0", None, 128, "apu", "cdna3", "1200"),
    # The second id of these two is the HF board's.
    _instinct("MI308X", "74a2,74a8 74b6", None, 192, "oam", "cdna3", "1200"),
    _instinct("MI300X", "74a1,74a9 74b5", "AMD_Instinct_MI300X_OAM", 192, "oam", "cdna3", "1200"),
    _instinct("MI325X", "74a5 74b9", "AMD_Instinct_MI325_OAM", 256, "oam", "cdna3", "1200"),
    _instinct("MI350P", "75a8 75b8", None, 144, "pcie", "cdna4", "1200"),
    _instinct("MI350X", "75a0 75b0", None, 288, "oam", "cdna4", "1200"),
    _instinct("MI355X", "75a3 75b3", "AMD_Instinct_MI355_OAM", 288, "oam", "cdna4", "1200"),
)
# fmt: on

# VGA, 3D, other display, processing accelerator
GPU_CLASSES = ("0300", "0302", "0380", "1200")
# Old nForce Ethernet has the same vendor and class, so only the device id tells.
NVSWITCH_IDS = ("1ac2", "1af1", "22a3")
# ATI's ES1000 and Rage XL, the on-board video of older servers.
SERVER_VIDEO_IDS = (("1002", "515e"), ("1002", "4752"))
