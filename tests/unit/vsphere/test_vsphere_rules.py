from types import SimpleNamespace

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.catalogue import SHIPPED_MODELS
from plugins.module_utils.machines.vsphere.cloud_config import search_of
from plugins.module_utils.machines.vsphere.connection import explaining, vim
from plugins.module_utils.machines.vsphere.definition import window_gib

INI = """
[Global]
  secret-name = "vsphere-creds"
  password = "100%-secret"
  datacenters = "all-else"
[Workspace]
server = "vc-1.example.com"
; a comment
[VirtualCenter "vc-1.example.com"]
datacenters = "east, west"
[VirtualCenter "vc-2.example.com"]
"""
YAML = """
global: {password: 100%-secret, datacenters: [all-else]}
vcenter:
  tenant: {server: vc-1.example.com, datacenters: [east, west]}
  vc-2.example.com:
"""


def domain(datacenter):
    return {"server": "vc-1.example.com", "topology": {"datacenter": datacenter}}


@pytest.mark.parametrize(
    ("model", "count", "gib"),
    [("T4", 1, 32), ("A10", 2, 128), ("L40S", 1, 128), ("L40S", 3, 512), ("A100-SXM4-80GB", 8, 2048)],
)
def test_the_window_is_a_power_of_two_of_twice_the_cards(model, count, gib):
    assert window_gib([SimpleNamespace(model=SHIPPED_MODELS.by_name(model))] * count) == gib


@pytest.mark.parametrize("text", [INI, INI.replace("\n", "\r\n"), YAML], ids=["ini", "crlf", "yaml"])
def test_both_forms_of_the_config_give_the_vcenters_and_no_password(text):
    assert search_of(text, {}) == {
        "vcenters": [
            {"server": "vc-1.example.com", "datacenters": ["east", "west"]},
            {"server": "vc-2.example.com", "datacenters": ["all-else"]},
        ],
        "tag_categories": [],
        "networks": [],
    }


def test_the_platform_spec_overrides_the_config_and_two_failure_domains_need_tags():
    spec = {"vcenters": [{"server": "vc-1.example.com", "datacenters": ["north"]}], "failureDomains": [domain("south")]}
    search = search_of(INI, spec)
    assert (search["vcenters"][0]["datacenters"], search["tag_categories"]) == (["north", "south"], [])
    spec["failureDomains"].append(domain("north"))
    assert search_of(INI, spec)["tag_categories"] == ["openshift-region", "openshift-zone"]
    assert search_of(f"{INI}[Labels]\nregion = r\nzone = z\n", {})["tag_categories"] == ["r", "z"]


def test_a_network_is_binding_only_if_both_sides_name_one():
    inside, outside = {"internal": {"network": "a"}}, {"external": {"network": "b"}}
    assert search_of("", {"nodeNetworking": inside})["networks"] == []
    assert search_of("", {"nodeNetworking": inside | outside})["networks"] == ["a", "b"]


def test_a_damaged_config_is_not_quoted():
    with pytest.raises(GpuFleetError, match="neither INI nor YAML") as refusal:
        search_of("global: {password: 100%-secret", {})
    assert "secret" not in str(refusal.value)


def test_a_missing_privilege_is_named():
    fault = vim.fault.NoPermission(object=vim.Datastore("datastore-7"), privilegeId="Datastore.AllocateSpace")
    with pytest.raises(GpuFleetError, match=r"privilege Datastore\.AllocateSpace on .*datastore-7"), explaining():
        raise fault
