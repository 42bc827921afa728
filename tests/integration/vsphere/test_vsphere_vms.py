"""What is particular to vSphere. tests/integration/vm_providers has what holds for every provider."""

import base64
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import paths
from lab.errors import LabError
from lab.hardware import NVSWITCH
from lab.servers.guests import posted
from lab.servers.vsphere import DATASTORE, PASSWORD, PORT_GROUP, TEMPLATE, USER, function, result_of, vim
from tests.integration.vsphere.calls import (
    FIRST,
    HOST,
    IGNITION,
    OTHER_HOST,
    SECOND,
    THIRD,
    A,
    B,
    reconfigure,
    vm,
)
from tests.support.running import failure_of, run_module, succeeds

WINDOW = "pciPassthru.64bitMMIOSizeGB"


def setting(key, value):
    return [vim.option.OptionValue(key=key, value=value)]


def disks_of(machine):
    return [device for device in machine.config.hardware.device if isinstance(device, vim.vm.device.VirtualDisk)]


def test_a_clone_has_all_that_esxi_and_rhcos_ask_for(calls, vsphere):
    folder = vsphere.find("vm", vim.Folder).CreateFolder("ocp4")
    calls.does(vm(count=2, cpus=5, network=PORT_GROUP.lower(), folder="/DC0/vm/ocp4/", host=f" {HOST.upper()}"))
    machine, settings = vsphere.find(A), calls.state()["settings"]
    config = machine.config
    assert (config.firmware, config.bootOptions.efiSecureBootEnabled) == ("efi", False)
    assert config.memoryReservationLockedToMax and (config.hardware.numCPU, config.hardware.memoryMB) == (5, 32768)
    assert (machine.parent, [network.name for network in machine.network]) == (folder, [PORT_GROUP])
    assert [disk.capacityInKB for disk in disks_of(machine)] == [120 * 2**20]
    assert (settings[WINDOW], settings["disk.EnableUUID"], settings["guestinfo.hostname"]) == ("256", "TRUE", A)
    [guest] = posted(vsphere.sandbox.folder)
    assert (guest.ignition, guest.mac, len(guest.devices), len(guest.slots)) == (IGNITION, vm()["mac"], 4, 2)
    assert disks_of(vsphere.find(TEMPLATE))[0].capacityInKB == 16 * 2**20
    # RHCOS deletes its Ignition after the first boot.
    reconfigure(machine, extraConfig=setting("guestinfo.ignition.config.data", ""))
    again = calls.does(vm(count=2, network=PORT_GROUP))
    assert (again["actions"], again["drift"]) == ([], [])


def test_the_guest_is_called_as_its_node_is(calls):
    short = vm(node={"name": "gpu-1"})
    calls.does(short)
    assert calls.state()["settings"]["guestinfo.hostname"] == "gpu-1" and calls.does(short)["drift"] == []
    assert "at most 70 characters" in calls.refuses(short | {"name": f"gpu-2.{'long.' * 12}example.com"})


@pytest.mark.parametrize(
    ("damage", "fault", "drift"),
    [
        ({"extraConfig": setting(WINDOW, "64")}, "DevicePowerOn", "MMIO window of 128 GiB"),
        ({"firmware": "bios"}, "DevicePowerOn", "firmware is bios"),
        ({"memoryReservationLockedToMax": False}, "memory reservation", "not all reserved"),
        ({"bootOptions": vim.vm.BootOptions(efiSecureBootEnabled=True)}, None, "Secure Boot is on"),
    ],
    ids=["window", "bios", "reservation", "secure-boot"],
)
def test_a_setting_that_stops_the_card_is_put_right(calls, vsphere, damage, fault, drift):
    calls.does(vm(state="stopped"))
    reconfigure(machine := vsphere.find(A), **damage)
    if fault:
        with pytest.raises(LabError, match=fault):
            result_of(machine.PowerOnVM_Task())
    else:
        result_of(machine.PowerOnVM_Task())
        assert not posted(vsphere.sandbox.folder) and drift in calls.does(vm())["drift"][0]
        result_of(machine.PowerOffVM_Task())
    assert drift in calls.does(vm())["actions"][0] and calls.state()["running"]
    assert len(posted(vsphere.sandbox.folder)) == 1


def test_a_card_that_is_not_ready_for_passthrough_or_has_a_stopped_holder_is_not_free(calls, vsphere):
    vsphere.add_foreign("desktop", THIRD, running=False)
    with vsphere.editing_hosts() as hosts:
        functions = {each["address"]: each for each in hosts[0]["functions"]}
        functions[FIRST] |= {"enabled": False, "active": False}
        functions[SECOND] |= {"active": False}
    reason = calls.refuses(vm())
    assert f"{FIRST}: its passthrough is not enabled" in reason and f"{THIRD}: it is held by the stopped VM" in reason
    assert f"{SECOND}: its passthrough is enabled, but awaits a reboot" in reason
    cards = calls.cards()
    assert [card["passthrough"]["ready"] for card in cards.values()] == [False, False, True, True]
    assert cards[THIRD]["holders"] == ["desktop"]


def test_dynamic_directpath_upgrades_the_hardware_and_leaves_a_stopped_vm_a_card(calls, vsphere):
    theirs = vsphere.add_foreign("desktop", FIRST, is_dynamic=True, running=False)
    assert "stopped VM desktop" in calls.refuses(vm(count=3, passthrough="dynamic"))
    assert "a model and a count" in calls.refuses(vm(gpus=[FIRST], passthrough="dynamic"))
    made = calls.does(vm(count=2, passthrough="Dynamic"))
    assert made["gpus"] == calls.state()["devices"] and vsphere.find(A).config.version == "vmx-17"
    result_of(theirs.PowerOnVM_Task())
    again = calls.does(vm(count=2))
    assert (again["actions"], again["drift"]) == ([], [])
    assert "may choose the bad one" in calls.refuses(vm(state="restarted", bad_gpus=[{"address": FIRST}]))
    assert calls.does(vm(count=2, passthrough="directpath"))["drift"] == ["it has Dynamic DirectPath, not DirectPath"]
    calls.does(vm(count=2, passthrough="directpath", state="stopped"))
    assert {FIRST, SECOND} < set(calls.state()["devices"])


def test_esxi_is_not_let_choose_where_it_could_take_a_stopped_vms_card(calls, vsphere):
    vsphere.add_foreign("desktop", FIRST, running=False)
    assert f"{FIRST}, which belongs to the stopped VM desktop" in calls.refuses(vm(passthrough="dynamic"))


def test_what_vcenter_would_refuse_is_refused_in_the_plan(calls, vsphere):
    taken = vsphere.add_vm("desktop").config.hardware.device[-1]
    taken.addressType, taken.macAddress = "manual", "00:50:56:00:00:07"
    reconfigure(vsphere.find("desktop"), {"operation": "edit", "device": taken})
    with vsphere.editing_hosts() as hosts:
        hosts[1]["maintenance"] = True
    cases = {
        "keeps the MAC 00:50:56:40": {"mac": "00:50:56:40:00:01"},
        "keeps the MAC 00:0c:29": {"mac": "00:0C:29:00:00:01"},
        "desktop has the same MAC": {"mac": taken.macAddress},
        "all must be reserved": {"memory_mib": 512 * 1024},
        "steps of 4 MiB": {"memory_mib": 8191},
        "only 128": {"cpus": 130},
        "maintenance mode": {"host": OTHER_HOST, "model": "T4"},
        f"hosts: {HOST}, {OTHER_HOST}": {"host": "esx-9"},
        "needs gpu_node_hypervisor": {"host": None},
        f"has {PORT_GROUP}, ": {"network": "vlan-9"},
        f"one of {DATASTORE}": {"datastore": "vsan"},
        "none of /DC0/vm": {"folder": "nowhere"},
        "none of /DC0/host/DC0_C0/Resources": {"resource_pool": "nowhere"},
        "not directpath or dynamic": {"passthrough": "vgpu"},
        "Deploy https://mirror.example.com/rhcos.ova": {"template": "fedora"},
    }
    images = [{"architecture": "x86_64", "location": "https://mirror.example.com/rhcos.ova"}]
    reasons = calls.reasons(*(vm(f"gpu-{n}", **case) for n, case in enumerate(cases.values())), cluster_images=images)
    assert [(words, reason) for words, reason in zip(cases, reasons, strict=True) if words not in reason] == []
    calls.does(vm(mac="00:50:56:3f:ff:ff"))


def test_a_card_of_unknown_size_needs_the_catalogue(calls, vsphere):
    with vsphere.editing_hosts() as hosts:
        hosts[1]["functions"][-1]["ids"]["device"] = "fe01"
    wish = vm(host=OTHER_HOST, model="10de:fe01")
    assert "gpu_catalogue" in calls.refuses(wish)
    calls.does(wish, catalogue=[{"name": "X1", "vendor": "nvidia", "device_id": "fe01", "memory_mib": 300_000}])
    assert calls.state()["settings"][WINDOW] == "1024"


def test_a_whole_hgx_board_gets_its_nvswitches_and_no_virtual_function_counts_as_a_card(calls, vsphere):
    vsphere.plug_in({HOST: ["H100-80GB-HBM3"] * 8, OTHER_HOST: []})
    with vsphere.editing_hosts() as hosts:
        functions = hosts[0]["functions"]
        functions.append(functions[-1] | {"address": "0000:38:01.0"})
        functions.append(function("0000:07:00.0", NVSWITCH, passthrough=False))
    assert len(calls.cards()) == 8
    assert "NVSwitch 0000:07:00.0, but its passthrough is not enabled" in calls.refuses(vm(model="H100", count=8))
    with vsphere.editing_hosts() as hosts:
        hosts[0]["functions"][-1] |= {"enabled": True, "active": True}
    calls.does(vm(model="H100", count=8))
    assert "0000:07:00.0" in calls.state()["devices"] and calls.state()["settings"][WINDOW] == "2048"


def test_a_stopped_vm_whose_slot_holds_another_model_gets_a_card_of_its_own_model(calls, vsphere):
    calls.does(vm(state="stopped"))
    vsphere.plug_in({HOST: ["T4", "L40S"], OTHER_HOST: []})
    assert calls.does(vm(state="started"))["gpus"] == [SECOND] and FIRST not in calls.state()["devices"]


def test_a_template_that_has_been_started_is_refused(calls, vsphere):
    used = vsphere.add_vm("rhcos-used")
    result_of(used.PowerOnVM_Task())
    result_of(used.PowerOffVM_Task())
    assert "has been started" in calls.refuses(vm(template="rhcos-used"))


def test_a_clone_does_not_ask_for_the_switch_port_of_its_template(calls, vsphere):
    template, group = vsphere.add_vm("rhcos-on-a-switch"), vsphere.find(PORT_GROUP, vim.dvs.DistributedVirtualPortgroup)
    [nic] = (each for each in template.config.hardware.device if isinstance(each, vim.vm.device.VirtualVmxnet3))
    switch = group.config.distributedVirtualSwitch.uuid
    port = vim.dvs.PortConnection(switchUuid=switch, portgroupKey=group.key, portKey="17")
    nic.backing = vim.vm.device.VirtualEthernetCard.DistributedVirtualPortBackingInfo(port=port)
    reconfigure(template, {"operation": "edit", "device": nic})
    assert f"on {PORT_GROUP}" in str(calls.does(vm(template="rhcos-on-a-switch"))["actions"])


def test_a_system_disk_that_another_vm_has_is_not_deleted(calls, vsphere):
    calls.does(vm(state="stopped"))
    [disk], rescuer = disks_of(vsphere.find(A)), vsphere.add_vm("rescuer")
    disk.key, disk.unitNumber = 2001, 1
    reconfigure(rescuer, {"operation": "add", "device": disk})
    assert "The VM rescuer also has its disk" in calls.refuses(vm(state="absent", delete_disk=True))


def test_the_first_disk_of_another_controller_is_never_taken_for_the_systems(calls, vsphere):
    calls.does(vm(state="stopped"))
    machine, kinds = vsphere.find(A), vim.vm.device.VirtualDisk
    backing = kinds.FlatVer2BackingInfo(fileName=f"[{DATASTORE}] models.vmdk", diskMode="persistent")
    data = kinds(key=3000, controllerKey=200, unitNumber=0, capacityInKB=1024, backing=backing)
    reconfigure(machine, {"operation": "remove", "device": disks_of(machine)[0]})
    reconfigure(machine, {"operation": "add", "fileOperation": "create", "device": data})
    [file] = map(Path, calls.state()["disks"])
    calls.does(vm(state="absent", delete_disk=True))
    assert file.exists()


def test_namesakes_and_clones_of_our_vm_are_left_alone(calls, vsphere):
    calls.does(vm())
    vsphere.add_vm(B, annotation=vsphere.find(A).config.annotation)
    vsphere.add_vm(A, folder=vsphere.find("vm", vim.Folder).CreateFolder("copies"))
    twice, copied = calls.reasons(vm(state="absent", delete_disk=True), vm(B, state="absent", delete_disk=True))
    assert f"/DC0/vm/copies/{A}, /DC0/vm/{A}" in twice and "did not make" in copied


@pytest.mark.parametrize("delete_disk", [False, True])
def test_a_removal_never_deletes_a_persistent_volume(calls, vsphere, delete_disk):
    calls.does(vm())
    kinds = vim.vm.device.VirtualDisk
    backing = kinds.FlatVer2BackingInfo(fileName=f"[{DATASTORE}] volume-{delete_disk}.vmdk", diskMode="persistent")
    volume = kinds(key=2001, controllerKey=1000, unitNumber=1, capacityInKB=1024, backing=backing)
    reconfigure(vsphere.find(A), {"operation": "add", "fileOperation": "create", "device": volume})
    files = list(map(Path, calls.state()["disks"]))
    assert "after detaching" in calls.does(vm(state="absent", delete_disk=delete_disk))["actions"][-1]
    assert {file.name: file.exists() for file in files} == {f"{A}.vmdk": not delete_disk, files[1].name: True}
    assert [len(each["disks"]) for each in vsphere.vms() if A in each["name"]] == ([] if delete_disk else [1])


def test_snapshots_stop_a_removal_and_a_node_moves_only_through_one(calls, vsphere):
    calls.does(vm(state="stopped"))
    disks, moved = calls.state()["disks"], vm(host=OTHER_HOST, model="T4")
    assert f"is on {HOST}, not on {OTHER_HOST}" in calls.refuses(moved)
    result_of(vsphere.find(A).CreateSnapshot_Task("before", "", False, False))
    assert "snapshots" in calls.refuses(vm(state="absent"))
    result_of(vsphere.find(A).RemoveAllSnapshots_Task())
    calls.does(vm(state="absent"))
    calls.does(moved)
    assert [calls.state()[key] for key in ("host", "running", "disks")] == [OTHER_HOST, True, disks]


def test_a_clone_that_outlives_its_run_is_awaited_and_not_made_twice(calls, vsphere):
    vsphere.hold_clones.touch()
    before = len(vsphere.writes())
    assert "is still running" in succeeds(calls.run(vm(), task_timeout=0))["vms"][0]["reason"]
    assert "an earlier task on rhcos" in failure_of(calls.run(vm(), task_timeout=0))
    with ThreadPoolExecutor() as pool:
        second = pool.submit(calls.does, vm())
        vsphere.hold_clones.unlink()
    assert second.result()["existed"] and calls.state()["running"] and FIRST in calls.state()["devices"]
    assert [disk.capacityInKB for disk in disks_of(vsphere.find(A))] == [120 * 2**20]
    assert sum("CloneVM_Task" in write for write in vsphere.writes()[before:]) == 1


def test_a_bad_card_is_marked_on_its_host_and_replaced(calls, vsphere):
    calls.does(vm(gpus=[FIRST]))
    fault = {"guest_address": "0000:02:01.0", "serial": "1320", "evidence": "Xid 79"}
    [placed] = calls.does(vm(state="restarted", gpus=[FIRST], bad_gpus=[fault]))["bad_gpus"]
    assert placed["address"] == FIRST and calls.state()["running"] and calls.state()["devices"][0] == SECOND
    # A killed repair asks again.
    assert calls.does(vm(state="restarted", bad_gpus=[placed]))["gpus"] == [SECOND]
    assert calls.does(vm(gpus=[FIRST]))["drift"] == [] and calls.cards()[FIRST]["bad"]["serial"] == "1320"
    assert f"attribute gpufleet.bad-gpu.{FIRST}" in calls.refuses(vm(B, count=2))
    assert "may give it the card" in calls.refuses(vm(B, passthrough="dynamic"))

    attributes = vsphere.content.customFieldsManager
    attributes.SetField(vsphere.find(HOST, vim.HostSystem), attributes.field[0].key, "")
    calls.does(vm(B, count=2))
    assert "not certain which" in calls.refuses(vm(B, state="restarted", bad_gpus=[fault]))
    assert "no free card" in calls.refuses(vm(state="restarted", bad_gpus=[fault]))


def test_the_certificate_is_checked_unless_told_otherwise(calls, vsphere):
    untrusted = vsphere.connection_from_outside | {"ca_file": "", "validate_certs": ""}
    assert "is not trusted" in failure_of(calls.run(connection=untrusted))
    unchecked = succeeds(calls.run(connection=untrusted | {"validate_certs": " False"}))
    assert "certificate is not checked" in str(unchecked["warnings"])
    assert "not true or false" in failure_of(calls.run(connection=untrusted | {"validate_certs": "perhaps"}))


def test_the_connection_may_come_from_the_environment_and_shows_no_secret(calls, vsphere):
    outside = vsphere.connection_from_outside
    env = {"VMWARE_HOST": f"https://127.0.0.1:{outside['port']}/sdk", "VMWARE_CA_FILE": outside["ca_file"]}
    assert "set VMWARE_USER, VMWARE_PASSWORD" in failure_of(calls.run(connection={}, env=env))
    env |= {"VMWARE_USER": USER, "VMWARE_PASSWORD": PASSWORD}
    refused, made = calls.run(connection={"password": "n0t-this"}, env=env), calls.run(vm(), connection={}, env=env)
    assert f"refused the login of {USER}" in failure_of(refused) and succeeds(made)["vms"][0]["ok"]
    secrets = (PASSWORD, "n0t-this", "a-secret-token", base64.b64encode(IGNITION.encode()).decode())
    assert [secret for secret in secrets if secret in json.dumps([refused, made])] == []


def test_without_pyvmomi_it_says_what_to_install(tmp_path):
    (tmp_path / "pyVmomi.py").write_text("raise ImportError")
    env = {"PYTHONPATH": f"{tmp_path}:{paths.CHECKOUT}"}
    assert "pyvmomi" in failure_of(run_module("_vsphere_vms", {"vms": []}, env=env, python=sys.executable))
