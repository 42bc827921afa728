"""One node of each provider, through its whole life."""

import base64
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import ovirtsdk4
import pytest

from lab import paths
from lab.sandbox import Sandbox, wait_until
from lab.scenarios import KVM_1, KVM_2, SERVICES_HOST, Lab, gpu_node
from lab.servers import ovirt, redfish
from lab.servers.guests import posted
from lab.servers.ovirt_site import TEMPLATE_WITH_NIC
from plugins.plugin_utils.inventory import derived_mac
from tests.integration.lifecycle.workloads import budget, is_cordoned, pod
from tests.support.running import run_playbook
from tests.support.servers import snapshot
from tests.support.story import step

pytestmark = pytest.mark.deep

LIBVIRT, OVIRT, REDFISH, MANUAL = NAMES = [f"gpu-{number}.ocp4.example.com" for number in (1, 2, 3, 4)]
RHV, REDFISH_MAC, MANUAL_MAC = "rhv-1.example.com", "b8:ce:f6:00:00:03", "b8:ce:f6:00:00:04"
JOIN_ONLY = ("--tags", "dns_records,dhcp_reservations,passthrough_vm,bare_metal,node_join")
NO_LOOK = ("--skip-tags", "preflight")
INSTALL, DISCARD = {"bare_metal_install": [REDFISH]}, {"node_remove_discard_data": "true"}
ON_KVM_2 = {"gpu_node_hypervisor": KVM_2}


class Fleet(Lab):
    def start_providers(self):
        self.start_site("current")
        self.cluster.start_standins("pods", "machines")
        self.api, self.iso, self.kvm = self.cluster.api, redfish.make_iso(self.cluster), self.hypervisors[KVM_1]
        self.engine, self.bmc = ovirt.Ovirt(self.sandbox), redfish.Bmc(self.sandbox)
        self.engine.start({RHV: ["L40S", "L40S", "T4"]})
        self.bmc.start({"b8:ce:f6:00:00:99": "T4", REDFISH_MAC: "T4"})
        self.server, self.by_hand = (redfish.Server(self.sandbox.folder, mac) for mac in (REDFISH_MAC, MANUAL_MAC))
        self.sdk = ovirtsdk4.Connection(**self.engine.auth_from_outside()).system_service()
        self.nodes = (
            gpu_node(1, KVM_1, "L40S") | gpu_node(2, RHV, "L40S") | gpu_node(3, "", "T4") | gpu_node(4, "", "T4")
        )
        self.nodes[OVIRT] |= {"gpu_node_provider": "ovirt", "passthrough_vm_ovirt_template": TEMPLATE_WITH_NIC}
        self.nodes[REDFISH] |= {"gpu_node_provider": "Redfish", "gpu_node_mac": REDFISH_MAC.upper()}
        self.nodes[MANUAL] |= {"gpu_node_provider": "manual", "gpu_node_mac": MANUAL_MAC}
        self.original_files = self.files()

    def play(self, playbook, *options, **variables):
        delegates = dict.fromkeys(("passthrough_vm_ovirt_delegate", "bare_metal_delegate"), SERVICES_HOST)
        settings = {
            **self.engine.role_vars(),
            **self.bmc.role_vars(),
            **delegates,
            "node_join_timeout": 300,
            **variables,
        }
        run = run_playbook(
            paths.CHECKOUT / f"playbooks/{playbook}.yml",
            self.inventory_with(self.nodes, settings),
            "-vvv",
            "--diff",
            *options,
            report=True,
        )
        ignition = self.iso.read_bytes()
        authority = re.search(r"base64,(.{60})", ignition.decode())[1]
        for secret in (redfish.PASSWORD, ovirt.PASSWORD, authority, ":22623", base64.b64encode(ignition).decode()[:60]):
            assert secret not in run.output
        return run

    def add(self, iso, *options):
        """Someone boots the manual node, once the VMs show that DNS and DHCP are done."""
        with ThreadPoolExecutor() as pool:
            playing = pool.submit(self.play, "site", *options, bare_metal_install=REDFISH)
            wait_until(lambda: playing.done() or posted(self.sandbox.folder), "the oVirt VM", 900)
            self.by_hand.switch_on("T4", iso)
            return playing.result()

    def files(self):
        """The DNS and DHCP files, without serials."""
        return {
            f.name: re.sub(r"\d+(?=\s*; serial)", "SERIAL", f.read_text())
            for f in [*self.dns.files(), *self.dhcp.files()]
        }

    def joined(self):
        return [name for name in NAMES if self.api.get("Node", name)]

    def state(self):
        return snapshot(self), self.engine.writes(), self.bmc.writes()

    def ovirt_disks(self):
        return {disk.id: (disk.alias, disk.provisioned_size // 2**30) for disk in self.sdk.disks_service().list()}


@pytest.fixture(scope="module")
def fleet():
    with Sandbox.temporary() as sandbox:
        started = Fleet(sandbox)
        started.start_providers()
        yield started


def recap(run, what):
    """The nodes whose count of `what` is above zero."""
    return re.findall(rf"^(gpu-\S+) +:.* {what}=[1-9]", run.output.rpartition("PLAY RECAP")[2], re.M)


def changes_of(run):
    return "\n".join(f"{change['node']} {change['change']}" for change in run.report["changes"])


def ends_well(run):
    assert run.returncode == 0, run.failed_tasks or run.output[-5000:]
    return run


@step
def test_the_plan_names_each_providers_steps_and_changes_nothing(fleet):
    before = fleet.state()
    run = ends_well(fleet.play("site", "--check", "--tags", "passthrough_vm,bare_metal", *NO_LOOK, **INSTALL))
    for planned in (
        "define the domain",
        "make the VM on rhv-1",
        "OVERWRITES",
        f"Boot the machine with the MAC {MANUAL_MAC}",
    ):
        assert planned in run.folded
    assert fleet.state() == before


@step
def test_a_server_that_would_not_boot_the_iso_stays_off_and_the_others_join(fleet):
    fleet.bmc.set_faults("forgets-boot-override")
    run = fleet.add(fleet.iso, *JOIN_ONLY)
    assert recap(run, "failed") == [REDFISH] and run.returncode, run.failed_tasks
    assert "next boot is from Hdd, so the machine stays off" in run.errors["bare_metal", REDFISH]
    assert run.results[REDFISH] == "FAILED at bare_metal"
    assert fleet.joined() == [LIBVIRT, OVIRT, MANUAL] and not fleet.server.is_on()

    [vm] = fleet.sdk.vms_service().list()
    assert (str(vm.bios.type), str(vm.placement_policy.affinity)) == ("q35_ovmf", "pinned")
    [guest] = [guest for guest in posted(fleet.sandbox.folder) if guest.name == OVIRT]
    assert [device.device for device in guest.devices] == ["26b9", "22ba"]
    assert list(fleet.ovirt_disks().values()) == [(f"{OVIRT}_gpufleet", 120)]


@step
def test_a_rerun_touches_only_that_server_and_disturbs_neither_its_installation_nor_a_drifted_vm(fleet):
    fleet.bmc.set_faults()
    before = fleet.state()
    unasked = fleet.play("site", "--tags", "bare_metal", *NO_LOOK)
    assert (
        f"-e bare_metal_install={REDFISH}`" in unasked.errors["bare_metal", REDFISH]
        and unasked.returncode
        and fleet.state() == before
    )
    plan = ends_well(fleet.play("plan", "--tags", "bare_metal", **INSTALL))
    assert "OVERWRITES its installation disk" in changes_of(plan) and fleet.state() == before
    ends_well(fleet.play("site", "--tags", "bare_metal", *NO_LOOK, **INSTALL))
    assert fleet.server.installs() == 1 and fleet.state()[:2] == before[:2]

    earlier = len(fleet.bmc.writes())
    fleet.nodes[LIBVIRT]["passthrough_vm_cpus"] = 12
    fleet.nodes[OVIRT] |= {"gpu_node_gpus": {"model": "T4"}, "passthrough_vm_memory_mib": 65536}
    consents = {**INSTALL, "passthrough_vm_apply_drift": "false"}
    run = ends_well(fleet.play("site", *JOIN_ONLY, *NO_LOOK, **consents))
    assert "cpus is 8, not 12" in run.folded and "memory_mib is 32768, not 65536" in run.folded
    [only_write] = fleet.bmc.writes()[earlier:]
    assert "EjectMedia" in only_write and fleet.server.installs() == 1 and fleet.joined() == NAMES
    after = fleet.state()
    assert after[1] == before[1] and all(after[0][part] == before[0][part] for part in ("files", "domains", "images"))


@step
def test_with_consent_drift_is_applied_through_a_drain_one_node_at_a_time(fleet):
    pod(fleet.api, "training", LIBVIRT), pod(fleet.api, "serving", OVIRT)
    earlier = len(fleet.cluster.writes())
    fleet.nodes[LIBVIRT] |= DISCARD
    plan = fleet.play("plan", "--tags", "passthrough_vm", passthrough_vm_apply_drift="true")
    assert plan.report["reboots"] == [LIBVIRT, OVIRT] and list(plan.errors) == [("passthrough_vm", OVIRT)], plan.output[
        -6000:
    ]
    assert [drain["verdict"] for drain in plan.report["drain_forecast"]] == ["drainable", "blocked"]
    for planned in (f"{LIBVIRT} evict default/training", f"{LIBVIRT} on {KVM_1}: redefine the domain"):
        assert planned in changes_of(plan)
    assert "To apply that" not in plan.folded and "and apply that" not in plan.folded
    unasked = fleet.play("site", "--tags", "passthrough_vm", passthrough_vm_apply_drift="true")
    assert "default/serving has no controller" in unasked.errors["passthrough_vm", OVIRT]
    assert unasked.returncode and len(fleet.cluster.writes()) == earlier
    ends_well(fleet.play("site", "--tags", "passthrough_vm", *NO_LOOK, passthrough_vm_apply_drift="true", **DISCARD))
    assert ">12</vcpu>" in fleet.kvm.virsh("dumpxml", LIBVIRT) and fleet.sdk.vms_service().list()[0].memory == 2**36
    assert [d.device for guest in posted(fleet.sandbox.folder) if guest.name == OVIRT for d in guest.devices] == [
        "1eb8"
    ]
    touched = [entry["objectRef"]["name"] for entry in fleet.cluster.writes()[earlier:]]
    assert [name for name, _ in itertools.groupby(touched)] == [LIBVIRT, "training", LIBVIRT, OVIRT, "serving", OVIRT]
    assert not is_cordoned(fleet.api, LIBVIRT) and not is_cordoned(fleet.api, OVIRT)


@step
def test_a_removal_needs_names_and_the_intended_cluster(fleet):
    before = fleet.state()
    for variables, cause in (
        ({}, "no node is named"),
        ({"node_remove_nodes": "gpu_nodes"}, "groups and patterns are not taken"),
        ({"node_remove_nodes": LIBVIRT, "preflight_cluster_domain": "prod.example.com"}, "Wrong cluster"),
    ):
        run = fleet.play("remove", **variables)
        assert run.returncode and cause in " ".join(run.failed_tasks.values()) and fleet.state() == before


@step
def test_no_tag_makes_a_removal_do_half_and_call_it_done(fleet):
    before = fleet.state()
    run = fleet.play("remove", "--tags", "dhcp_reservations,dns_records", node_remove_nodes=LIBVIRT)
    assert "still has its Node and its VM" in run.errors["node_remove", LIBVIRT]
    assert run.returncode and run.results == {LIBVIRT: "FAILED at node_remove"} and fleet.state() == before


@step
def test_a_node_that_runs_elsewhere_is_refused_before_any_change(fleet):
    before, by_hand = fleet.state(), {"gpu_node_provider": "manual", "gpu_node_mac": derived_mac(LIBVIRT)}
    for playbook, options, moved in (("site", ("--tags", "passthrough_vm"), ON_KVM_2), ("remove", (), by_hand)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(fleet.nodes, LIBVIRT, fleet.nodes[LIBVIRT] | moved)
            patch.setitem(fleet.nodes, OVIRT, fleet.nodes[OVIRT] | {"gpu_node_provider": "libvirt"} | ON_KVM_2)
            run = fleet.play(playbook, *options, node_remove_nodes=[LIBVIRT, OVIRT])
        said = {node: reason for (_, nodes), reason in run.errors.items() for node in nodes.split(", ")}
        assert f"On {KVM_2}: Its Node is Ready" in said[OVIRT] and recap(run, "failed")[:2] == NAMES[:2]
        assert playbook == "site" or f"{LIBVIRT} has a running VM on {KVM_1}" in said[LIBVIRT]
        assert fleet.state() == before


@step
def test_the_plan_of_a_removal_changes_nothing(fleet):
    pod(fleet.api, "notebook", LIBVIRT)
    before = fleet.state()
    run = ends_well(fleet.play("remove", "--check", node_remove_nodes=[LIBVIRT, OVIRT, REDFISH]))
    for planned in (
        "evict default/notebook",
        "delete the Node",
        "undefine the domain, keeping",
        "remove the VM, keeping",
    ):
        assert planned in changes_of(run)
    assert f"{REDFISH} switch it off" in changes_of(run) and re.search(
        r"^-.*fixed-address 192.0.2.31", run.output, re.M
    )
    assert run.results == dict.fromkeys([LIBVIRT, OVIRT, REDFISH], "planned") and fleet.state() == before


@step
def test_a_blocked_node_loses_nothing_and_the_others_go_as_far_as_they_can(fleet):
    guard = budget(fleet.api, "notebook", 1, pods=1)
    fleet.engine.set_faults("refuses-detach")
    fleet.bmc.set_faults("ignores-shutdown")
    disks = fleet.ovirt_disks()
    names = f" {LIBVIRT.upper()}, {OVIRT},{REDFISH} {MANUAL}"
    run = fleet.play("remove", node_remove_nodes=names, bare_metal_power_timeout=4, node_remove_power_off_timeout=8)

    assert recap(run, "failed") == [LIBVIRT, OVIRT, MANUAL] and run.results[REDFISH] == "removed", run.failed_tasks
    causes = zip(("would not finish", "Cannot detach", "still Ready"), run.errors.values(), strict=True)
    assert all(cause in said for cause, said in causes), run.errors
    assert fleet.joined() == [LIBVIRT, MANUAL] and not fleet.server.is_on() and fleet.ovirt_disks() == disks
    assert not is_cordoned(fleet.api, LIBVIRT) and fleet.api.get("Pod", "notebook", "default")
    assert [guest.name for guest in fleet.kvm.running_guests()] == [LIBVIRT]
    assert [bool(fleet.dns.query(name, "A")) for name in NAMES] == [True, True, False, True]
    fleet.api.delete(guard)
    fleet.engine.set_faults()
    fleet.bmc.set_faults()


@step
def test_the_next_run_finishes_the_removal_and_keeps_the_disks(fleet):
    disks = fleet.ovirt_disks()
    fleet.by_hand.switch_off()
    # An extra variable outranks all others, and must not make a removal add records.
    run = ends_well(fleet.play("remove", "-e", "dns_records_state=present", node_remove_nodes=NAMES))
    assert set(run.results.values()) == {"removed"}
    assert fleet.joined() == [] and fleet.files() == fleet.original_files
    assert not fleet.kvm.virsh("list", "--all", "--name").strip() and fleet.sdk.vms_service().list() == []
    assert (fleet.kvm.images / f"{LIBVIRT}.qcow2").exists() and fleet.ovirt_disks() == disks


@step
def test_removing_again_changes_nothing(fleet):
    before = fleet.state()
    assert ends_well(fleet.play("remove", node_remove_nodes=NAMES)).changed == 0 and fleet.state() == before


@step
def test_the_kept_disks_do_not_boot_after_an_upgrade(fleet):
    version = fleet.api.get("ClusterVersion", "version")
    history = version["status"]["history"]
    fleet.api.set_status(version, {"history": [history[0] | {"version": "4.99.0"}, *history]})
    before = fleet.state()
    run = fleet.play("site", "--tags", "passthrough_vm", *NO_LOOK)
    after = fleet.state()
    fleet.api.set_status(version, {"history": history})
    assert recap(run, "failed") == [LIBVIRT, OVIRT] and after == before
    cause = f"last ran OpenShift {history[0]['version']}, and the cluster now runs 4.99.0"
    assert [cause in run.errors["passthrough_vm", name] for name in (LIBVIRT, OVIRT)] == [True, True]


@step
def test_the_nodes_are_added_again_the_vms_from_their_kept_disks(fleet):
    disks = fleet.ovirt_disks()
    run = ends_well(fleet.add(None, *JOIN_ONLY, *NO_LOOK))
    assert fleet.joined() == NAMES and not any(is_cordoned(fleet.api, name) for name in NAMES)
    assert f"existing disk {OVIRT}_gpufleet" in run.folded and f"{LIBVIRT}.qcow2. For a new system" in run.folded
    assert fleet.ovirt_disks() == disks and (fleet.server.installs(), fleet.by_hand.installs()) == (2, 1)


@step
def test_the_disks_go_when_asked(fleet):
    only_machines = ("--skip-tags", "dns_records,dhcp_reservations")
    run = fleet.play("remove", *only_machines, node_remove_nodes=[LIBVIRT, OVIRT], node_remove_delete_disk="true")
    row = ends_well(run).report["nodes"][0]
    assert (row["name"], row["result"], row["left"]) == (LIBVIRT, "incomplete", ["DHCP reservation", "DNS records"])
    assert (
        fleet.joined() == [REDFISH, MANUAL] and fleet.ovirt_disks() == {} and not list(fleet.kvm.images.glob("gpu-*"))
    )
