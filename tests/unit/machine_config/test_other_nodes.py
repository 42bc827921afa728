"""Whom a rollout may reboot, and which leftover pauses may be lifted."""

from unittest.mock import Mock

import pytest

from lab.api import manifest
from plugins.module_utils.cluster.machine_config.gpu_pool import new_pool
from plugins.module_utils.cluster.machine_config.ignition import File
from plugins.module_utils.cluster.machine_config.leftover_pauses import resume_safe_pools
from plugins.module_utils.cluster.machine_config.pausing import MARK
from plugins.module_utils.cluster.machine_config.request import Config, Options
from plugins.module_utils.cluster.machine_config.rollout import roll_out
from plugins.module_utils.cluster.pools import PREFIX, ROLE
from plugins.module_utils.consent import Consent
from plugins.module_utils.errors import GpuFleetError
from tests.unit.machine_config.clusters import settled

EVERYWHERE = Consent(everywhere=True)


def tuning(argument):
    return manifest("MachineConfig", "99-tuning", None, {"labels": {ROLE: "gpu"}}, spec={"kernelArguments": [argument]})


def tuned():
    """g1 is in the pool, and w1 is not."""
    return settled(new_pool("gpu"), tuning("iommu=pt"), g1=["worker", "gpu"])


def reboots(state, argument, **options):
    options = Options(**{"nodes": ("w1",), "drain_check": False, "consent": Consent(nodes=frozenset({"w1"}))} | options)
    return roll_out(Mock(), state, [Config("99-tuning", "gpu", (), (argument,))], options, check_mode=True)["rebooted"]


def test_a_node_joins_beside_one_that_the_run_leaves_out():
    assert reboots(tuned(), "iommu=pt", left_out_nodes=("g1",), spare_other_nodes=True) == ["w1"]


def test_no_consent_reaches_a_node_that_the_run_leaves_out():
    with pytest.raises(GpuFleetError, match="reaches g1, which this run leaves out"):
        reboots(tuned(), "quiet", left_out_nodes=("g1",), consent=EVERYWHERE)


def test_a_member_that_the_inventory_lacks_reboots_only_with_consent_for_it():
    named = {"spare_other_nodes": True, "consent_name": "recipes_move_existing_nodes"}
    with pytest.raises(GpuFleetError, match=r"reaches g1, .* with recipes_move_existing_nodes"):
        reboots(tuned(), "quiet", **named)
    assert sorted(reboots(tuned(), "quiet", **named, consent=EVERYWHERE)) == ["g1", "w1"]


def test_one_nodes_consent_moves_no_other():
    with pytest.raises(GpuFleetError, match=r"w2 is an existing node.* recipes_move_existing_nodes") as refusal:
        reboots(tuned(), "iommu=pt", nodes=("w1", "w2"), consent_name="recipes_move_existing_nodes")
    assert "w1" not in str(refusal.value)


def paused(state):
    state.pools["gpu"]["spec"]["paused"] = True
    state.pools["gpu"]["metadata"]["annotations"] = {MARK: "99-tuning,99-more"}
    return state


def rendered_and_waiting(state):
    state.nodes["g1"]["metadata"]["annotations"][f"{PREFIX}desiredConfig"] = "rendered-earlier"


def argument_not_yet_rendered(state):
    state.configs["99-tuning"] = tuning("quiet")


def file_not_yet_rendered(state):
    state.configs["99-tuning"]["spec"]["config"] = {"storage": {"files": [File("/etc/x", b"x").as_entry()]}}


def deletion_not_yet_rendered(state):
    del state.configs["99-tuning"]


@pytest.mark.parametrize(
    "hold", [rendered_and_waiting, argument_not_yet_rendered, file_not_yet_rendered, deletion_not_yet_rendered]
)
def test_a_pause_is_lifted_only_while_it_holds_nothing_back(hold):
    state, cluster = paused(tuned()), Mock()
    assert resume_safe_pools(cluster, state, list(state.pools.values()), check_mode=False)["resumed"] == ["gpu"]
    hold(state)
    [stuck] = resume_safe_pools(cluster, state, list(state.pools.values()), check_mode=False)["stuck"]
    assert "may reboot g1" in stuck["reason"] and cluster.patch.call_count == 1


def test_a_refused_rerun_does_not_start_the_rollout_that_it_refuses():
    state, cluster = paused(tuned()), Mock()
    state.configs["99-tuning"] = tuning("quiet")
    options = Options(drain_check=False, left_out_nodes=("g1",))
    with pytest.raises(GpuFleetError, match=r"(?s)leaves out.*still paused"):
        roll_out(cluster, state, [Config("99-tuning", "gpu", (), ("quiet",))], options, check_mode=False)
    assert cluster.patch.call_count == 0
