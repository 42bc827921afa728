"""The wait for a VM's start, given the states that KubeVirt goes through."""

from plugins.module_utils.kube.waiter import Pending
from plugins.module_utils.machines.kubevirt import writes
from plugins.module_utils.machines.kubevirt.definition import new_vm

NAME = "gpu-1.ocp4.example.com"


def vm(status, reason=None, message=None):
    conditions = [{"type": "Synchronized", "status": "False", "reason": reason, "message": message}] if reason else []
    return new_vm(NAME, "vms") | {"status": {"printableStatus": status, "conditions": conditions}}


def waited(monkeypatch, *states, volumes=()):
    """What the wait saw in each state, and its reason."""
    verdicts = []

    def wait_for(_cluster, _what, _watches, judge, _timeout):
        verdicts.extend(judge([state], [], list(volumes)) for state in states)

    monkeypatch.setattr(writes, "wait_for", wait_for)
    reasons = writes.Writes(None, "vms").wait_until_running([NAME], 60)
    return [verdict.seen for verdict in verdicts if isinstance(verdict, Pending)], reasons.get(NAME)


def test_a_crash_is_told_with_the_cause_that_only_the_deleted_instance_had(monkeypatch):
    trying = vm("Starting", "Synchronizing with the Domain failed.", "vfio: group 12 is not viable")
    [seen], reason = waited(monkeypatch, trying, vm("CrashLoopBackOff"))
    assert "not viable" in seen and "CrashLoopBackOff: vfio: group 12 is not viable" in reason


def test_a_launcher_that_fails_its_validation_ends_the_wait(monkeypatch):
    seen, reason = waited(monkeypatch, vm("Starting", "FailedCreateValidation", "failed create validation"))
    assert seen == [] and "failed create validation" in reason


def test_an_importer_that_finds_no_node_is_named_and_waited_for(monkeypatch):
    stuck = {
        "type": "Running",
        "status": "False",
        "reason": "Unschedulable",
        "message": "Importer pod cannot be scheduled",
    }
    volume = {"metadata": {"name": f"{NAME}-root"}, "status": {"phase": "ImportScheduled", "conditions": [stuck]}}
    [seen], reason = waited(monkeypatch, vm("Provisioning"), volumes=[volume])
    assert reason is None and "Importer pod cannot be scheduled" in seen
