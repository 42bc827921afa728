import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.plugin_utils.inventory import InventoryError, conflicts, named_hosts, read_node

FIRST, SECOND = "gpu-1.ocp4.example.com", "GPU-2.ocp4.example.com"
NODE_NAMES = {FIRST: None, SECOND: "gpu-2"}


@pytest.mark.parametrize(
    "typed",
    [
        [FIRST, SECOND],
        f"{FIRST},gpu-2",
        f" {FIRST.upper()}. ,\r\n{SECOND.lower()}\r\n",
        [f"{FIRST} gpu-2", "", None, FIRST],
    ],
)
def test_nodes_are_named_as_people_type_lists(typed):
    assert named_hosts(typed, NODE_NAMES) == [FIRST, SECOND]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (None, "no node is named"),
        (" , ", "no node is named"),
        ("all", "groups and patterns"),
        ("gpu-*", "groups and patterns"),
        ("gpu-1", f"did you mean {FIRST}"),
        (True, "expected names"),
        ({FIRST: False}, "expected names"),
    ],
)
def test_anything_but_names_is_refused(typed, cause):
    with pytest.raises(GpuFleetError, match=cause):
        named_hosts(typed, NODE_NAMES)


def node(host, ip="192.0.2.31", **variables):
    given = {"ip": ip, "gpus": ["0000:31:00.0"], **variables}
    return read_node(host, {f"gpu_node_{name}": value for name, value in given.items()}, ["kvm-1"])


def test_an_ovirt_host_need_not_be_in_the_inventory_but_must_be_named():
    assert node(FIRST, provider="oVirt", hypervisor="RHV-1.example.com.").hypervisor == "rhv-1.example.com"
    with pytest.raises(InventoryError, match="gpu_node_hypervisor is not set"):
        node(FIRST, provider="ovirt")


@pytest.mark.parametrize("provider", ["redfish", "manual"])
def test_a_physical_machine_needs_its_mac_and_ignores_its_groups_hypervisor(provider):
    with pytest.raises(InventoryError, match="gpu_node_mac is not set"):
        node(FIRST, provider=provider, mac=" ")
    metal = node(FIRST, provider=provider, mac="b8:ce:f6:00:00:03", hypervisor="kvm-1")
    assert conflicts([metal, node(SECOND, "192.0.2.32", hypervisor="kvm-1")]) == []
