"""The role bare_metal against BMCs that depart from the Redfish mainstream. One run serves all tests."""

import contextlib

import pytest

from lab.servers.redfish import PASSWORD
from lab.servers.redfish_vendors import VendorBmc
from tests.support.running import run_playbook

pytestmark = pytest.mark.deep

ISO, ISO_PASSWORD = "https://files.example.com/node.iso", "iso-s3cret-Zk2"
KINDS = ("idrac10", "idrac8", "dgx")


@pytest.fixture(scope="module")
def installed(openshift, tmp_path_factory):
    bmcs, hosts = {}, {}
    with contextlib.ExitStack() as stack:
        for number, kind in enumerate(KINDS, 1):
            mac = f"b8:ce:f6:00:00:0{number}"
            bmcs[kind] = VendorBmc(kind, mac)
            own = {"gpu_node_ip": f"192.0.2.3{number}", "gpu_node_mac": mac}
            hosts[f"{kind}.ocp4.example.com"] = own | stack.enter_context(
                bmcs[kind].serving(tmp_path_factory.mktemp(kind))
            )
        shared = {
            "gpu_node_provider": "redfish",
            "gpu_node_gpus": {"model": "H100", "count": 8},
            "bare_metal_install": list(hosts),
            "bare_metal_iso": ISO,
            "bare_metal_iso_username": "bmc",
            "bare_metal_iso_password": ISO_PASSWORD,
        }
        play = {"hosts": "gpu_nodes", "gather_facts": False, "roles": ["gpufleet.openshift.bare_metal"]}
        run = run_playbook([play], {"gpu_nodes": {"hosts": hosts, "vars": shared}}, "-vvv", cluster=openshift)
    assert PASSWORD not in run.output and ISO_PASSWORD not in run.output
    return bmcs, " ".join(run.failed_tasks.values())


@pytest.mark.parametrize("kind", ["idrac10", "dgx"])
def test_the_server_boots_the_iso(installed, kind):
    bmcs, failures = installed
    assert bmcs[kind].booted == [ISO] and f"fatal: [{kind}." not in failures, failures


def test_an_idrac_that_would_boot_the_old_system_is_refused_untouched(installed):
    bmcs, failures = installed
    assert bmcs["idrac8"].writes == [] and "iDRAC 9" in failures, failures
