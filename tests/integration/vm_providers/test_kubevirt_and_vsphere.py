"""A node on OpenShift Virtualization and one on vSphere, in one inventory, through their whole life."""

import base64
import re

import pytest

from lab import paths
from lab.kubelet import UNINITIALIZED
from lab.sandbox import Sandbox
from lab.scenarios import STANDINS, Lab, gpu_node
from lab.servers import kubevirt, vsphere
from lab.servers.guests import posted
from tests.integration.lifecycle.workloads import is_cordoned, pod
from tests.support.access import apply_rbac
from tests.support.running import run_playbook
from tests.support.servers import snapshot
from tests.support.story import step

pytestmark = pytest.mark.deep

ON_KUBEVIRT, ON_VSPHERE = NAMES = [f"gpu-{number}.ocp4.example.com" for number in (1, 2)]
METAL, ESX = "metal-1", "esx-1.example.com"
L40S, T4 = "26b9", "1eb8"


class Fleet(Lab):
    def set_up(self):
        self.start_site("current")
        self.api, self.virt, self.vcenter = (
            self.cluster.api,
            kubevirt.KubeVirt(self.sandbox),
            vsphere.Vsphere(self.sandbox),
        )
        self.virt.start({METAL: ["L40S", "L40S", "T4"]})
        self.vcenter.start({ESX: ["L40S", "L40S", "T4"]})
        self.cluster.start_standins(*STANDINS, "vsphere_cloud")
        host = self.virt.cluster
        apply_rbac(host, "kubevirt")
        token = host.token(kubevirt.NAMESPACE, "gpufleet-vms-run")
        account = {"host": host.url, "api_key": token, "ca_cert": str(host.authority.certificate)}
        on_kubevirt = self.virt.node_vars() | {"passthrough_vm_kubevirt_connection": account}
        on_vsphere = self.vcenter.node_vars() | {
            "passthrough_vm_vsphere_connection": self.vcenter.connection_from_outside
        }
        self.nodes = gpu_node(1, METAL, "L40S", 2, **on_kubevirt) | gpu_node(2, ESX, "T4", **on_vsphere)
        encoded = self.api.get("Secret", "worker-user-data-managed", "openshift-machine-api")["data"]["userData"]
        authority = re.search(r"base64,(.{60})", base64.b64decode(encoded).decode())[1]
        self.secrets = (token, vsphere.PASSWORD, encoded[:60], authority, ":22623")

    def play(self, playbook, *options, **variables):
        file, inventory = paths.CHECKOUT / f"playbooks/{playbook}.yml", self.inventory_with(self.nodes, variables)
        run = run_playbook(file, inventory, "-vvv", "--diff", *options, report=True)
        assert [secret for secret in self.secrets if secret in f"{run.output}{run.report}"] == []
        assert run.returncode == 0, run.failed_tasks or run.output[-5000:]
        return run

    def state(self):
        kinds = ("VirtualMachine", "DataVolume", "Secret")
        items = [item["metadata"] for kind in kinds for item in self.virt.cluster.api.list(kind, kubevirt.NAMESPACE)]
        return snapshot(self), [(item["uid"], item.get("generation")) for item in items], self.vcenter.writes()

    def guests(self):
        return {guest.name: guest for guest in posted(self.sandbox.folder)}

    def cards(self):
        found = {name: [device.device for device in guest.devices] for name, guest in self.guests().items()}
        return {name: [device for device in own if device in (L40S, T4)] for name, own in found.items()}


@pytest.fixture(scope="module")
def fleet():
    with Sandbox.temporary() as sandbox:
        started = Fleet(sandbox, {})
        started.set_up()
        yield started


def changes_of(run):
    return [
        (change["node"], change["change"]) for change in run.report["changes"] if change["stage"] == "passthrough_vm"
    ]


@step
def test_the_plan_is_what_then_takes_both_nodes_to_cuda(fleet):
    before = fleet.state()
    plan = fleet.play("plan")
    assert fleet.state() == before
    for said in (f"on {METAL}: create the VM", "It cannot migrate", f"on {ESX}: clone the template"):
        assert said in str(changes_of(plan))

    run = fleet.play("site")
    assert run.results == dict.fromkeys(NAMES, "CUDA passed") and changes_of(run) == changes_of(plan)
    assert [fleet.api.get("Node", name)["status"]["allocatable"]["nvidia.com/gpu"] for name in NAMES] == ["2", "1"]


@step
def test_a_second_run_changes_nothing(fleet):
    before = fleet.state()
    assert fleet.play("site", "--skip-tags", "smoke_test,gpu_health").changed == 0 and fleet.state() == before


@step
def test_the_cards_are_changed_through_a_drain(fleet):
    disks = {name: guest.disk for name, guest in fleet.guests().items()}
    for number, name in enumerate(NAMES):
        pod(fleet.api, f"job-{number}", name)
    fleet.nodes[ON_KUBEVIRT]["gpu_node_gpus"] = {"model": "T4"}
    fleet.nodes[ON_VSPHERE]["gpu_node_gpus"] = {"model": "L40S", "count": 2}
    consents = {"passthrough_vm_apply_drift": True, "node_remove_discard_data": True}
    run = fleet.play("site", "--tags", "passthrough_vm", **consents)
    assert run.report["reboots"] == NAMES and fleet.cards() == {ON_KUBEVIRT: [T4], ON_VSPHERE: [L40S, L40S]}
    assert not fleet.api.list("Pod", "default") and not any(is_cordoned(fleet.api, name) for name in NAMES)
    assert {name: guest.disk for name, guest in fleet.guests().items()} == disks


@step
def test_discover_lists_both_systems_cards_with_their_holders(fleet):
    table = fleet.play("discover").folded
    for row in (
        f"kubevirt {METAL} L40S nvidia.com/L40S#1 1 0 1 -",
        f"kubevirt {METAL} T4 nvidia.com/T4#0 1 1 0 held by the VM {kubevirt.NAMESPACE}/{ON_KUBEVIRT}",
        f"vsphere {ESX} L40S 0000:32:00.0 1 1 0 held by {ON_VSPHERE}",
        f"vsphere {ESX} T4 0000:33:00.0 1 0 1 -",
    ):
        assert row in table
    assert "not a host of this run's inventory" not in table


@step
def test_a_repair_switches_each_vm_off_and_on(fleet):
    before = fleet.guests()
    run = fleet.play("repair", repair_nodes=NAMES, repair_action="reboot")
    assert run.report["reboots"] == NAMES and not any(is_cordoned(fleet.api, name) for name in NAMES)
    assert all(guest.run != before[name].run for name, guest in fleet.guests().items())


@step
def test_a_removal_leaves_only_the_disks(fleet):
    run = fleet.play("remove", node_remove_nodes=NAMES)
    assert run.results == dict.fromkeys(NAMES, "removed") and fleet.guests() == {}
    assert not any(fleet.api.get("Node", name) or fleet.dns.query(name, "A") for name in NAMES)
    counts = [len(fleet.virt.cluster.api.list(kind, kubevirt.NAMESPACE)) for kind in ("VirtualMachine", "DataVolume")]
    assert counts == [0, 1]
    [kept] = [vm["name"] for vm in fleet.vcenter.vms() if vm["name"] != vsphere.TEMPLATE]
    assert kept != ON_VSPHERE and kept.startswith(ON_VSPHERE)


@step
def test_on_the_platform_vsphere_the_node_joins_once_the_cloud_controller_has_found_it(fleet):
    fleet.vcenter.become_platform_of(fleet.api, fleet.vcenter.connection_from_outside["hostname"])
    del fleet.nodes[ON_KUBEVIRT]
    run = fleet.play("site", "--tags", "dns_records,dhcp_reservations,passthrough_vm,node_join")
    spec = fleet.api.get("Node", ON_VSPHERE)["spec"]
    assert spec["providerID"].startswith("vsphere://") and UNINITIALIZED not in spec.get("taints", ())
    assert "it boots from the existing disk" in run.folded
