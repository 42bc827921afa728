import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.addresses import mac_address
from plugins.plugin_utils.inventory import InventoryError, conflicts, derived_mac, read_node

HOST, HOSTS = "gpu-1.ocp4.example.com", ["kvm-1.example.com"]
CLEAN = {"gpu_node_ip": "192.0.2.31", "gpu_node_hypervisor": HOSTS[0], "gpu_node_gpus": {"model": "L40S", "count": 2}}


def node(host=HOST, **changes):
    return read_node(host, CLEAN | {f"gpu_node_{name}": value for name, value in changes.items()}, HOSTS)


def test_three_lines_describe_a_node():
    spec = node()
    assert (spec.name, spec.ip, spec.gpu_count, spec.vendor, spec.provider) == (
        HOST,
        "192.0.2.31",
        2,
        "nvidia",
        "libvirt",
    )


@pytest.mark.parametrize(
    ("model", "more", "vendor", "assumed"),
    [
        ("w7900", {"gpu_catalogue": [{"name": "W7900", "vendor": "AMD", "device_id": "7448"}]}, "amd", False),
        ("1002:7448", {}, "amd", False),
        ("W7900", {}, "nvidia", True),
    ],
)
def test_the_vendor_of_a_model_that_is_not_shipped(model, more, vendor, assumed):
    spec = read_node(HOST, CLEAN | {"gpu_node_gpus": {"model": model, "count": 1}} | more, HOSTS)
    assert (spec.vendor, spec.vendor_is_assumed) == (vendor, assumed)


def test_the_derived_mac_never_changes():
    assert derived_mac("gpu-1.a.com") == "52:09:16:61:07:1e"


@given(st.text())
def test_a_derived_mac_is_a_valid_local_one(name):
    assert mac_address(derived_mac(name)).startswith("52:")


@pytest.mark.parametrize(
    "changes",
    [
        {"ip": " 192.0.2.31\r\n"},
        {"hypervisor": "KVM-1.example.com. "},
        {"gpus": {"Model": " L40S", "count": "2"}},
        {"mac": "", "name": " ", "provider": None},
        {"name": "GPU-1.OCP4.example.com."},
        {"provider": "Libvirt"},
    ],
)
def test_values_as_people_type_them_mean_the_same(changes):
    assert node(**changes) == node()


@pytest.mark.parametrize(
    "typed", ["52:54:00:0A:BC:DE", "52-54-00-0a-bc-de", "5254.000a.bcde", "5254000ABCDE", "52:54:0:a:bc:de"]
)
def test_every_spelling_of_a_mac(typed):
    assert node(mac=typed).mac == "52:54:00:0a:bc:de"


@pytest.mark.parametrize("typed", [["3B:00.0", "00000000:AF:00.0"], "0000:3b:00.0, 0000:af:00.0"])
def test_every_spelling_of_pci_addresses(typed):
    assert node(gpus=typed).gpus == ["0000:3b:00.0", "0000:af:00.0"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ip": None}, "gpu_node_ip is not set"),
        ({"ip": "192.0.2.31/24"}, "without the prefix length"),
        ({"ip": "192.0.2.031"}, "leading zeros"),
        ({"ip": "127.0.0.1"}, "loopback"),
        ({"ip": 3221226015}, "not an IP address"),
        ({"mac": 41135167556}, "put it in quotes"),
        ({"mac": "01:00:5e:00:00:01"}, "multicast"),
        ({"mac": "52:54:00:ab:cd:ef; }"}, "not a MAC"),
        ({"name": "other"}, "neither the FQDN nor its first label"),
        ({"hypervisor": "kvm-9"}, "not a host of the inventory"),
        ({"gpus": {"model": "L40S", "count": 0}}, "from 1 to 64"),
        ({"gpus": {"model": "L40S", "count": True}}, "whole number"),
        ({"gpus": {"model": "L40S", "cuont": 2}}, "cuont"),
        ({"gpus": [2460.0]}, "put it in quotes"),
        ({"gpus": ["3b:00.0", "0000:3B:00.0"]}, "listed twice"),
        ({"host": "gpu-1"}, "named by its FQDN"),
        ({"host": "192.0.2.31"}, "named by its FQDN"),
        ({"host": "gpu_1.example.com"}, "not a host name"),
        ({"host": "a" * 60 + ".example.com"}, "longer than the 63"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InventoryError, match=cause):
        node(**changes)


def test_what_two_nodes_may_not_share():
    first = node(name="gpu-1", mac="52:54:00:00:00:01", gpus=["3b:00.0"])
    second = node("gpu-1.other.example.com", name="gpu-1", mac="5254.0000.0001", gpus=["0000:3B:00.0"])
    shared = [problem.partition("the same ")[2].split()[0] for problem in conflicts([first, second])]
    assert shared == ["address", "MAC", "Node", "card"]
    assert conflicts([node(), node("gpu-2.ocp4.example.com", ip="192.0.2.32")]) == []


@pytest.mark.parametrize(
    "typed", [["2001:DB8:0::31", "GPU-1.v6.example.com."], " 2001:db8::31, gpu-1.v6.example.com 192.0.2.31"]
)
def test_extra_addresses_are_what_the_certificate_may_name_too(typed):
    assert node(extra_addresses=typed).as_data()["addresses"] == [
        "192.0.2.31",
        HOST,
        "2001:db8::31",
        "gpu-1.v6.example.com",
    ]
    other = node("gpu-2.ocp4.example.com", ip="192.0.2.32", extra_addresses="2001:db8::31")
    assert "same address 2001:db8::31" in conflicts([node(extra_addresses=typed), other])[0]


@pytest.mark.parametrize(
    "typed", ["2001:db8::31/64", "192.0.2.300", "fe80::1", [31], {"v6": "2001:db8::31"}, "*.a.com"]
)
def test_an_extra_address_that_is_none_is_refused(typed):
    with pytest.raises(InventoryError, match="gpu_node_extra_addresses"):
        node(extra_addresses=typed)


def test_a_card_of_a_third_vendor_can_go_into_a_vm_and_is_not_taken_for_nvidias():
    card = {"name": "Flex 170", "vendor": "intel", "device_id": "56c0"}
    own = {"gpu_node_ip": "192.0.2.31", "gpu_node_hypervisor": "kvm", "gpu_node_gpus": {"model": "Flex 170"}}
    assert read_node(HOST, own | {"gpu_catalogue": [card]}, ["kvm"]).vendor == "intel"


@pytest.mark.parametrize(
    ("host", "more", "name"),
    [
        ("Worker-0", {}, "worker-0"),
        ("big_one", {"gpu_node_name": "ip-10-0-1-5.ec2.internal"}, "ip-10-0-1-5.ec2.internal"),
    ],
)
def test_a_node_that_has_joined_needs_only_its_name(host, more, name):
    spec = read_node(host, {"gpu_node_provider": " Existing", "gpu_node_hypervisor": "of its group"} | more, HOSTS)
    assert (spec.name, spec.mac, spec.hypervisor, spec.gpu_count, spec.vendor_is_assumed) == (name, *[None] * 3, True)
    assert spec.as_data()["addresses"] == [name]
    assert conflicts([spec, read_node("worker-1", {"gpu_node_provider": "existing"}, HOSTS), node()]) == []
