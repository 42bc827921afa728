"""What a repair does for each verdict, machine and earlier record."""

from dataclasses import replace

import pytest

from lab import nvidia_smi
from lab.containers import made_up_cards
from lab.hardware import profile
from plugins.module_utils.cluster.repair_record import ANNOTATION, RepairRecord, open_record, why_out
from plugins.module_utils.insight.health import probe
from plugins.module_utils.insight.health.check import node_result
from plugins.module_utils.insight.health.node_cards import NodeOutput
from plugins.module_utils.insight.repair.decision import Machine, decide, faults_in, is_unproved

VM = Machine("first", is_ready=True, can_power=True, can_swap=True)
SERVER, BY_HAND = replace(VM, can_swap=False), replace(VM, can_power=False, can_swap=False)
REBOOTED, DEAD = replace(VM, boot_id="second"), replace(VM, is_ready=False)


def health(*conditions, first=()):
    """Of a node whose second card has these conditions."""
    cards = made_up_cards("node", profile("A30").devices * 2, {0: first, 1: conditions})
    outputs = {
        probe.QUERY: probe.Output(*nvidia_smi.query(cards, "580.1.1")),
        probe.NVLINK: probe.Output(nvidia_smi.nvlink_status(cards), 0),
        probe.LOG: probe.Output(nvidia_smi.kernel_log(cards, "580.1.1"), int("no-dmesg" in conditions)),
    }
    return node_result("node", NodeOutput("nvidia", outputs, "oc exec").cards(2), [])


def record(action, *conditions):
    return RepairRecord(action, "first", faults_in(health(*conditions), None, "first"))


@pytest.mark.parametrize(
    ("conditions", "actions"),
    [
        ((), ["leave"] * 3),
        (("x4", "hot", "page-fault"), ["leave"] * 3),
        (("remap-pending",), ["reboot", "reboot", "hold"]),
        (("lost",), ["reboot", "reboot", "hold"]),
        (("missing",), ["reboot", "reboot", "hold"]),
        (("remap-failed", "ecc"), ["swap", "hold", "hold"]),
    ],
)
def test_the_verdict_and_the_provider_choose_the_action(conditions, actions):
    decisions = [decide("auto", machine, health(*conditions), None) for machine in (VM, SERVER, BY_HAND)]
    assert [decision.action for decision in decisions] == actions
    assert [len(decision.faults) for decision in decisions] == [int(action != "leave") for action in actions]


def test_an_unknown_verdict_is_no_reason_to_drain_and_no_proof():
    decision = decide("auto", VM, health("no-dmesg"), None)
    assert (decision.action, decision.is_refused) == ("leave", True)
    assert decide("reboot", VM, health("no-dmesg"), None).action == "reboot"
    assert is_unproved(health("no-dmesg", first=["x4"])) and not is_unproved(health("x4"))


@pytest.mark.parametrize(
    ("earlier", "machine", "now", "action"),
    [
        (None, DEAD, (), "reboot"),
        (record("reboot", "lost"), VM, (), "reboot"),
        (record("reboot", "lost"), REBOOTED, (), "prove"),
        (record("reboot", "lost"), replace(REBOOTED, is_ready=False), (), "reboot"),
        (record("swap", "remap-failed"), DEAD, (), "swap"),
        (record("swap", "remap-failed"), REBOOTED, (), "swap"),
        (record("maintenance"), DEAD, (), "start"),
        (record("hold", "remap-failed"), VM, ("remap-failed",), "swap"),
        (record("hold", "remap-failed"), REBOOTED, (), "prove"),
        (record("hold", "lost"), VM, ("lost",), "reboot"),
        (record("hold", "lost"), REBOOTED, ("lost",), "swap"),
    ],
)
def test_an_earlier_repair_is_finished(earlier, machine, now, action):
    decision = decide("auto", machine, health(*now), earlier)
    assert decision.action == action and len(decision.faults) == len(earlier.faults if earlier else ())


def test_only_the_card_whose_fault_outlasts_the_reboot_is_to_be_replaced():
    faults = faults_in(health("gsp-timeout", first=["ecc"]), record("reboot", "lost"), "second")
    assert [fault.action for fault in faults] == ["reset", "replace"]


def test_maintenance_keeps_the_evidence_of_a_node_that_no_longer_answers():
    held = record("hold", "remap-failed")
    assert decide("maintenance", DEAD, node_result("node", [], []), held).faults == held.faults


@pytest.mark.parametrize(
    ("stored", "is_cordoned", "is_out"),
    [
        (record("hold", "remap-failed").as_text(), True, True),
        (record("hold", "remap-failed").as_text(), False, False),
        (record("maintenance").as_text(), False, True),
        ('{"action": "hold", "faults": [{"action": "reset", "evidence": "Xid", "later": 1}], "later": 1}', True, True),
        ("[]", True, True),
    ],
)
def test_a_record_keeps_a_node_out_until_it_is_uncordoned_and_running(stored, is_cordoned, is_out):
    node = {"metadata": {"name": "gpu-1", "annotations": {ANNOTATION: stored}}, "spec": {"unschedulable": is_cordoned}}
    assert bool(open_record(node)) == ("repair_nodes=gpu-1" in why_out(node)) == is_out
