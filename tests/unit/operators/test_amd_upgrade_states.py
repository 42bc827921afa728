"""How a node is judged while AMD's operator upgrades drivers."""

import pytest

from plugins.module_utils.stack.amd.allocatable import amd_state


def state_of(own, others=(), loaded="30.10", **policy):
    node = {"metadata": {"name": "a", "labels": {"amd": "true"}}, "status": {"allocatable": {"amd.com/gpu": "1"}}}
    modules = {"a": {"status": own, "containerImage": f"amdgpu_kmod:coreos-9.6-5.14.0-{loaded}"}}
    modules |= {f"other-{number}": {"status": state} for number, state in enumerate(others)}
    spec = {"selector": {"amd": "true"}, "driver": {"version": "30.20.1", "upgradePolicy": policy}}
    config = {"metadata": {"name": "c", "namespace": "n"}, "spec": spec, "status": {"nodeModuleStatus": modules}}
    return amd_state(node, 1, [config], [])


@pytest.mark.parametrize("failure", ["Upgrade-Failed", "Drain-Failed", "Reboot-Failed", "Upgrade-Timed-Out"])
def test_a_failed_node_ends_its_wait_with_the_command_that_retries(failure):
    state = state_of(failure)
    assert not state.ok and failure in state.reason and "oc label node a operator.amd.com/" in state.reason


def test_a_loaded_driver_counts_only_after_the_reboot():
    assert "Reboot-In-Progress" in state_of("Reboot-In-Progress", loaded="30.20.1").seen
    assert state_of("Upgrade-Complete", loaded="30.20.1").ok


def test_a_queued_node_fails_only_once_failures_fill_the_room_for_unavailable_nodes():
    queued, others = "Upgrade-Not-Started", ["Drain-Failed", "Upgrade-Complete"]
    assert "failed on other-0" in state_of(queued, others).reason
    assert "its turn" in state_of(queued, others, maxUnavailableNodes="50%").seen
    assert "its turn" in state_of(queued, others, maxUnavailableNodes=2).seen
