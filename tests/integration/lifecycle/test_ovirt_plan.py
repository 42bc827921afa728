"""ovirt_gpu_vm_info with the real SDK, against the stand-in of the engine."""

import ovirtsdk4
import pytest
from ovirtsdk4 import types

from lab.sandbox import Sandbox
from lab.servers.ovirt import PASSWORD, Ovirt
from plugins.module_utils.machines.ovirt.plan import MARK
from tests.support.running import failure_of, run_module, succeeds

HOSTS = {f"rhv-{number}.example.com": ["L40S", "L40S", "T4"] for number in (1, 2, 3)}


@pytest.fixture(scope="module")
def auth():
    with Sandbox.temporary() as sandbox:
        engine = Ovirt(sandbox)
        engine.start(HOSTS)
        yield engine.auth_from_outside()


@pytest.fixture(scope="module")
def make_vm(auth):
    vms = ovirtsdk4.Connection(**auth).system_service().vms_service()

    def make(name, host, *devices, **settings):
        pinned = types.VmPlacementPolicy(affinity=types.VmAffinity.PINNED, hosts=[types.Host(name=host)])
        origin = {"cluster": types.Cluster(name="Default"), "template": types.Template(name="rhcos-with-nic")}
        vm = vms.vm_service(vms.add(types.Vm(name=name, placement_policy=pinned, **origin, **settings), clone=True).id)
        vm.get()  # which ends its lock
        for device in devices:
            vm.host_devices_service().add(types.HostDevice(name=device))
        return vm

    return make


def wish(name, host="rhv-1", **options):
    usual = {"mac": "52:54:00:00:00:01", "gpus": {"model": "L40S"}, "template": "rhcos", "vnic_profile": "ovirtmgmt"}
    return {"name": name, "host": host, **usual, **options}


def plan(auth, *vms):
    return succeeds(run_module("_ovirt_gpu_vm_info", {"auth": auth, "vms": vms}))["vms"]


def test_no_card_is_taken_from_a_stopped_vm_or_picked_twice(auth, make_vm):
    make_vm("desktop", "rhv-1", "pci_0000_31_00_0")
    first, second, by_address = plan(auth, wish("a", "RHV-1.example.com"), wish("b"), wish("c", gpus=["33:00.0"]))
    assert (first["gpus"], by_address["gpus"]) == (["0000:32:00.0"], ["0000:33:00.0"])
    assert "the stopped domain desktop" in second["reason"] and "a, of this run" in second["reason"]


def test_each_mistake_fails_its_own_vm_and_is_named(auth, make_vm):
    make_vm("theirs", "rhv-2")
    make_vm("elsewhere", "rhv-2", comment=MARK)
    make_vm("protected", "rhv-2", comment=MARK, delete_protected=True)
    make_vm("snapshotted", "rhv-2", comment=MARK).snapshots_service().add(types.Snapshot(description="before"))
    causes = {
        "did not make": wish("Theirs", state="absent"),
        "not pinned to rhv-1": wish("elsewhere"),
        "delete protection": wish("protected", state="absent"),
        "has snapshots": wish("snapshotted", state="absent"),
        "hosts: rhv-1, rhv-2": wish("a", "rhv-9"),
        "no template 'fcos'": wish("b", template="fcos"),
        "Blank will not do": wish("c", template="Blank"),
        "one of: ovirtmgmt": wish("d", vnic_profile="vlan7"),
        "only: data": wish("e", storage_domain="fast"),
        "do not fit": wish("f", memory_mib=2**20),
        "cpus must be": wish("g", cpus="many"),
        "at most 64": wish("h" * 65),
    }
    for cause, result in zip(causes, plan(auth, *causes.values()), strict=True):
        assert cause in result["reason"] and not any(result["calls"].values())


def test_a_vm_that_a_killed_run_left_half_made_is_finished_or_removed_with_its_disk(auth, make_vm):
    make_vm("half", "rhv-3", "pci_0000_31_00_0", comment=f"Ticket 4711. {MARK}")
    [result] = plan(auth, wish("half", "rhv-3"))
    assert [call["host_devices"] for call in result["calls"]["vm"]] == [
        [{"name": "pci_0000_31_00_0", "state": "absent"}],
        [{"name": "pci_0000_31_00_0"}, {"name": "pci_0000_31_00_1"}],
    ]
    assert result["actions"][2:] == [
        "name its disk half_gpufleet and grow it to 120 GiB",
        "give it the MAC 52:54:00:00:00:01",
        "start it",
    ]

    [result] = plan(auth, wish("half", state="absent", delete_disk=True))
    assert [(call["name"], call["state"]) for call in result["calls"]["disk"]] == [("half_gpufleet", "detached")]
    assert result["calls"]["vm"] == [] and not result["last_round"]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [({"password": PASSWORD + "x"}, "access_denied"), ({"ca_file": None}, "certificate"), ({"url": None}, "OVIRT_URL")],
)
def test_a_bad_connection_is_explained(auth, wrong, cause):
    said = failure_of(run_module("_ovirt_gpu_vm_info", {"auth": auth | wrong, "vms": [wish("a")]}))
    assert cause in said and PASSWORD not in said
