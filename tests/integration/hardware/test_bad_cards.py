"""gpu_vms swaps and marks a bad card, on a real libvirtd with the test driver."""

import json
import re
import subprocess

import pytest

from lab.sandbox import Sandbox
from lab.servers.libvirt import Hypervisor
from plugins.plugin_utils.report.discovery import discovery_rows
from tests.integration.hardware.machines import call, held_by, only, refusal, vm
from tests.support.story import step

FIRST, SECOND, THIRD = (f"0000:{bus}:00.0" for bus in (31, 32, 33))
NAMED = [FIRST, SECOND]


@pytest.fixture(scope="module")
def host():
    with Sandbox.temporary() as sandbox:
        hypervisor = Hypervisor(sandbox, "kvm")
        hypervisor.start(["T4", "T4", "T4", "A30"])
        assert only(call(hypervisor, [vm(1, NAMED)]))["ok"]
        yield hypervisor


def mark_file(host, address):
    return host.folder / f"var/lib/gpufleet/bad-gpus/{address}.json"


def swap(host, card, **more):
    """Names the card as the guest does."""
    [guest] = host.running_guests()
    seen = {slot.card.removeprefix("kvm-"): slot.address for slot in guest.slots}
    bad = {"guest_address": seen[card].upper(), "serial": "1320221", "evidence": "remapped_row_failure: Yes"}
    return [vm(1, NAMED, state="restarted", bad_gpus=[bad], guest_gpus=list(seen.values())) | more]


@step
def test_the_card_that_the_guest_means_is_marked_and_swapped_as_planned_and_no_drift_is_applied(host):
    request = swap(host, SECOND, cpus=2)
    planned = only(call(host, request, check=True))
    assert held_by(host, "gpu-1") == NAMED and not mark_file(host, SECOND).exists()
    done = only(call(host, request))
    assert done == planned and done["bad_gpus"][0]["address"] == SECOND
    assert [action.split()[0] for action in done["actions"]] == ["shut", "mark", "redefine", "start"]
    assert held_by(host, "gpu-1") == [FIRST, THIRD] and ">8</vcpu>" in host.virsh("dumpxml", "gpu-1")
    mark = json.loads(mark_file(host, SECOND).read_text())
    assert (mark["serial"], mark["evidence"], mark["vm"]) == ("1320221", "remapped_row_failure: Yes", "gpu-1")

    repeated = only(call(host, [vm(1, NAMED, state="restarted", bad_gpus=done["bad_gpus"])]))
    assert repeated["actions"] == ["shut it down", "start it"] and not mark_file(host, THIRD).exists()


@step
def test_the_swap_is_no_drift_and_a_request_by_address_is_told_the_new_one(host):
    assert only(call(host, [vm(1, {"model": "T4", "count": 2})], check=True))["drift"] == []
    result = call(host, [vm(1, NAMED)])
    assert (only(result)["drift"], result["changed"]) == ([], False)
    assert f"it has {THIRD} instead" in str(result["warnings"])


@step
def test_without_a_free_card_of_that_model_the_vm_runs_on_and_nothing_is_marked(host):
    run = host.running_guests()[0].run
    assert "There is no free card" in refusal(call(host, swap(host, FIRST)))
    assert host.running_guests()[0].run == run and not mark_file(host, FIRST).exists()


@step
def test_the_mark_outlasts_the_vm_and_keeps_the_card_from_every_vm_until_it_is_cleared(host):
    assert only(call(host, [vm(1, state="absent", delete_disk=True)]))["ok"]
    result = call(host, [vm(1, [SECOND]), vm(2, {"model": "T4", "count": 3}), vm(3, state="started")])
    by_address, by_model, missing = (own["reason"] for own in result["vms"])
    assert all("marked bad (serial number 1320221" in reason for reason in (by_address, by_model))
    assert "no such VM" in missing and not result["changed"]
    row = next(row for row in discovery_rows({"nodes": []}, {"kvm": result}) if row["device"] == SECOND)
    assert row["free"] == 0 and "marked bad (serial number 1320221" in row["note"]
    subprocess.run(re.search("`(.*)`", row["note"])[1].split(), check=True)
    assert only(call(host, [vm(1, [SECOND])], check=True))["ok"]
