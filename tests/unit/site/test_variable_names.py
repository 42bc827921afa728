"""A slip for one of our variables is caught, a site's own is left alone, and none of a site's can be one of ours."""

import re

import pytest
import yaml

from lab.paths import CHECKOUT
from plugins.plugin_utils.settings.near_misses import PREFIXES, near_misses
from tests.support.tasks import maps_in

ROLES = [folder.name for folder in (CHECKOUT / "roles").iterdir()]


@pytest.mark.parametrize(
    ("name", "value", "meant"),
    [
        ("passthrough_vm_memory", 131072, "passthrough_vm_memory_mib"),
        ("passthrough_vm_memory_gb", 128, "passthrough_vm_memory_mib"),
        ("passthrough_vm_disk_size", 500, "passthrough_vm_disk_gib"),
        ("passthrough_vm_vcpus", 16, "passthrough_vm_cpus"),
        ("passthrough_vm_cpu", 16, "passthrough_vm_cpus"),
        ("gpu_sharing", "mig", "gpu_sharing_mode"),
        ("gpu_sharing", {"mode": "mig", "profile": "1g.10gb"}, "gpu_sharing_mode or gpu_sharing_profile"),
        ("gpu_sharing", {"mode": "mig", "profle": "1g.10gb"}, "gpu_sharing_mode or gpu_sharing_profile"),
        ("passthrough_vm", {"memory": 131072}, "passthrough_vm_memory_mib"),
        ("passthrough_vm_ram", 131072, "passthrough_vm_memory_mib"),
        ("gpu_sharing_strategy", "mig", "gpu_sharing_mode"),
        ("gpu_tenancy", False, "gpu_tenancy_mode"),
        ("gpu_sharing_mdoe", "mig", "gpu_sharing_mode"),
        ("gpu-sharing-mode", "mig", "gpu_sharing_mode"),
        ("gpu_tenancy", "enforce", "gpu_tenancy_mode"),
        ("gpu_tenancy_quota", [], "gpu_tenancy_quotas"),
        ("dns_record_host", "ns1", "dns_records_host"),
        ("dhcp_reservation_host", "ns1", "dhcp_reservations_host"),
        ("baremetal_bmc", "bmc-1", "bare_metal_bmc"),
        ("nvidia_operator_policy", {}, "nvidia_operator_cluster_policy"),
        ("nvidia_operator_version_driver", "580", "nvidia_operator_driver_version"),
        ("gpu_catalog", [], "gpu_catalogue"),
        ("gpu_nodes_mac", "52:54:00:00:00:01", "gpu_node_mac"),
        ("GPU_node_name", "gpu-1", "gpu_node_name"),
        ("survey_node_model", "T4", "survey_node_gpu_model"),
    ],
)
def test_a_slip_is_given_the_right_name(name, value, meant):
    assert list(near_misses({name: value})) == [f"{name} is not read by anything; did you mean {meant}?"]


def test_a_sites_own_variables_are_left_alone():
    names = (
        "gpu_node_rack gpu_node_ipmi gpu_node_id cpu_node_name nfs_version export_dir repo_dir report_email stage "
        "nvidia_driver_version nvidia_operator_owner dhcp_reservations_site bare_metal_rack dns_servers model "
        "vault_bmc_password gpu_model gpu_vendor gpu_physical_count"
    )
    own = {"dns_records": [{"name": "www"}], "dhcp_reservations": {"printer": "52:00"}, "recipes": "soup", "nfd": True}
    assert list(near_misses(dict.fromkeys(names.split(), "x") | own)) == []
    assert (
        list(near_misses({"passthrough_vm_memory": 1, "passthrough_vm_memory_mib": "{{ passthrough_vm_memory }}"}))
        == []
    )
    assert list(near_misses({"gpu_sharing": "none", "group_names": ["cluster_gpu_nodes", "gpu_nodes"]})) == []


def defined_in(file):
    data = yaml.load(file.read_text(), yaml.BaseLoader)
    if "vars" in file.parts or "defaults" in file.parts:
        yield from data or ()
    for entry in maps_in(data):
        yield from (name for key in ("vars", "ansible.builtin.set_fact") for name in entry.get(key) or ())
        yield from (entry[key] for key in ("register", "loop_var") if key in entry)


def test_each_variable_that_we_define_is_prefixed_and_is_taken_for_no_slip():
    files = [file for part in ("roles", "playbooks") for file in (CHECKOUT / part).rglob("*.yml")]
    names = {name for file in files if "meta" not in file.parts for name in defined_in(file)}
    prefixed = re.compile(rf"__|ansible_|({'|'.join(ROLES)}|gpu_node|gpufleet)_|gpu_machine_sets$")
    assert len(names) > len(PREFIXES) and sorted(name for name in names if not prefixed.match(name)) == []
    assert list(near_misses(dict.fromkeys(names, "x"))) == []
