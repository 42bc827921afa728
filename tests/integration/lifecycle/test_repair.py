"""A node of each provider has a bad card, and is repaired with the rights of rbac/."""

import pytest
import yaml

from lab import containers, paths
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import Sandbox
from lab.scenarios import KVM_1, SERVICES_HOST, STANDINS, Lab, gpu_node
from lab.servers import ovirt, redfish
from lab.servers.ovirt_site import TEMPLATE_WITH_NIC
from tests.integration.lifecycle.workloads import is_cordoned, pod
from tests.support.killing import run_and_kill
from tests.support.running import run_playbook
from tests.support.story import step

pytestmark = pytest.mark.deep

LIBVIRT, OVIRT, REDFISH = OURS = [f"gpu-{number}.ocp4.example.com" for number in (1, 2, 3)]
EXISTING, RHV, REDFISH_MAC = "compute-0", "rhv-1.example.com", "b8:ce:f6:00:00:03"
UNRELATED = "preflight,gpu_monitoring,gpu_health,smoke_test"


class Fleet(Lab):
    def set_up(self):
        self.start_site("current")
        self.api, self.kvm, self.folder = self.cluster.api, self.hypervisors[KVM_1], self.sandbox.folder
        record_devices(self.folder, EXISTING, profile("T4").devices)
        self.cluster.start_standins(*STANDINS)
        redfish.make_iso(self.cluster)
        engine, bmc = ovirt.Ovirt(self.sandbox), redfish.Bmc(self.sandbox)
        engine.start({RHV: ["T4"]})
        bmc.start({REDFISH_MAC: "T4"})
        nodes = (
            gpu_node(1, KVM_1, "L40S", 2)
            | gpu_node(2, RHV, "T4", gpu_node_provider="ovirt", passthrough_vm_ovirt_template=TEMPLATE_WITH_NIC)
            | gpu_node(3, "", "T4", gpu_node_provider="redfish", gpu_node_mac=REDFISH_MAC)
            | {EXISTING: {"gpu_node_provider": "existing"}}
        )
        delegates = dict.fromkeys(("passthrough_vm_ovirt_delegate", "bare_metal_delegate"), SERVICES_HOST)
        inventory = self.inventory_with(nodes, engine.role_vars() | bmc.role_vars() | delegates)
        self.inventory.write_text(yaml.safe_dump(inventory))
        assert self.play("site", "--skip-tags", UNRELATED, "-e", f"bare_metal_install={REDFISH}").returncode == 0
        for name in ("plan", "run", "health"):
            for item in yaml.safe_load_all((paths.CHECKOUT / f"rbac/{name}.yml").read_text()):
                if item["metadata"].get("namespace") != "openshift-amd-gpu":
                    self.api.ensure(item)

    def play(self, playbook, *options):
        return run_playbook(paths.CHECKOUT / f"playbooks/{playbook}.yml", self.inventory, *options, report=True)

    def repair(self, *options, nodes, **variables):
        token, authority = self.cluster.token("gpufleet", "gpufleet-run"), str(self.cluster.authority.certificate)
        account = {"host": self.cluster.url, "api_key": token, "ca_cert": authority}
        variables |= {"repair_nodes": nodes, "gpu_cluster_connection": account}
        return self.play("repair", *options, "-e", yaml.safe_dump(variables, default_flow_style=True))

    def cordoned(self):
        return [name for name in (*OURS, EXISTING) if is_cordoned(self.api, name)]

    def serials(self, node):
        return [card.serial for card in containers.cards_of(self.folder, node)]

    def marks(self):
        return {file.stem: file.read_text() for file in self.kvm.folder.glob("var/lib/gpufleet/bad-gpus/*.json")}


@pytest.fixture(scope="module")
def fleet():
    with Sandbox.temporary() as sandbox:
        started = Fleet(sandbox, {KVM_1: ["L40S"] * 3})
        started.set_up()
        yield started


@step
def test_a_card_fails_verify_names_it_repair_swaps_it_and_cuda_passes(fleet):
    (sound, bad), [theirs] = fleet.serials(LIBVIRT), fleet.serials(EXISTING)
    containers.plant(fleet.folder, LIBVIRT, {1: ["remap-failed"]})
    containers.plant(fleet.folder, EXISTING, {0: ["many-retired"]})
    assert bad in str(fleet.play("verify", "--limit", LIBVIRT, "--tags", "gpu_health").errors)

    pod(fleet.api, "training", LIBVIRT)
    asked = {"nodes": f"{LIBVIRT.upper()}, {OVIRT} {EXISTING}", "node_remove_discard_data": "true", "repair_action": ""}
    writes = len(fleet.cluster.writes())
    plan = fleet.repair("--check", **asked)
    assert len(fleet.cluster.writes()) == writes and not fleet.marks()
    run = fleet.repair(**asked)
    assert run.results == {LIBVIRT: "CUDA passed", OVIRT: "no repair needed", EXISTING: "FAILED at repair"}, run.errors
    assert run.report["changes"] == plan.report["changes"] and not fleet.api.get("Pod", "training", "default")
    assert sound in fleet.serials(LIBVIRT) and bad not in fleet.serials(LIBVIRT)
    assert list(fleet.marks()) == ["0000:32:00.0"] and bad in fleet.marks()["0000:32:00.0"]
    assert fleet.cordoned() == [EXISTING] and theirs in run.errors["repair", EXISTING]


@step
def test_site_neither_starts_nor_uncordons_what_is_out_and_the_next_repair_brings_it_back(fleet):
    assert fleet.repair(nodes=LIBVIRT, repair_action=" Maintenance").results == {LIBVIRT: "off for maintenance"}
    site = fleet.play("site", "--limit", f"{LIBVIRT},{EXISTING}", "-e", "passthrough_vm_apply_drift=true")
    assert set(site.results.values()) == {"out for repair"} and f"{LIBVIRT} is out for maintenance" in site.folded
    assert (fleet.kvm.running_guests(), fleet.cordoned()) == ([], [LIBVIRT, EXISTING])

    containers.plant(fleet.folder, EXISTING, {})
    run = fleet.repair(nodes=[LIBVIRT, EXISTING])
    assert set(run.results.values()) == {"CUDA passed"} and fleet.cordoned() == [], run.errors


@step
def test_a_killed_reboot_is_finished_and_a_card_that_stays_lost_keeps_its_node_out(fleet):
    for node in (OVIRT, REDFISH):
        containers.plant(fleet.folder, node, {0: ["lost"]})
    containers.plant(fleet.folder, LIBVIRT, {0: ["lost", "missing"]})
    lost, playbook = fleet.serials(LIBVIRT)[0], str(paths.CHECKOUT / "playbooks/repair.yml")
    assert run_and_kill(playbook, fleet.inventory, "-e", f"repair_nodes={LIBVIRT}", after_changes=2)[1]
    run = fleet.repair(nodes=OURS)
    assert run.results == {LIBVIRT: "FAILED at repair", OVIRT: "CUDA passed", REDFISH: "CUDA passed"}, run.errors
    assert "a reboot has not cleared it" in run.errors["repair", LIBVIRT] and fleet.cordoned() == [LIBVIRT]
    assert lost in run.errors["repair", LIBVIRT]
