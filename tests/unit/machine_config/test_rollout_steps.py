"""The order of a rollout's writes, and what its wait sits out."""

from unittest.mock import Mock

import pytest

from plugins.module_utils.cluster.machine_config import watcher
from plugins.module_utils.cluster.machine_config.ignition import File
from plugins.module_utils.cluster.machine_config.pausing import MARK
from plugins.module_utils.cluster.machine_config.plan import make_plan
from plugins.module_utils.cluster.machine_config.request import Config, Options
from plugins.module_utils.cluster.machine_config.rollout import roll_out
from plugins.module_utils.consent import Consent
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.client import ApiError
from tests.unit.machine_config.clusters import settled


def config(pool):
    return Config(f"99-{pool}", pool, (File(f"/etc/{pool}", b"x"),))


def test_a_node_leaves_the_workers_before_they_start(monkeypatch):
    monkeypatch.setattr(watcher, "wait_for", Mock())
    cluster, options = Mock(), Options(nodes=("w1",), consent=Consent(everywhere=True), drain_check=False)
    roll_out(cluster, settled(), [config("worker"), config("gpu")], options, check_mode=False)
    patches = [call.args[1:] for call in cluster.patch.call_args_list]
    assert [(item["metadata"]["name"], changes.get("spec")) for item, changes in patches] == [
        ("worker", {"paused": True}),
        ("w1", None),
        ("worker", {"paused": False}),
    ]


@pytest.mark.parametrize("status", [401, 403])
def test_refused_credentials_are_sat_out_only_while_the_control_plane_reboots(monkeypatch, status):
    monkeypatch.setattr(watcher, "ASK_AGAIN_AFTER", 0)

    def follow(pool, timeout):
        monkeypatch.setattr(watcher, "wait_for", Mock(side_effect=[ApiError("refused", status), True]))
        state = settled()
        watcher.RolloutWatcher(
            Mock(), state, make_plan(state, [config(pool)], Options()).active, timeout
        ).until_updated()
        return watcher.wait_for.call_count

    assert follow("master", 600) == 2
    for pool, timeout in (("worker", 600), ("master", 0)):
        with pytest.raises(ApiError):
            follow(pool, timeout)


@pytest.mark.parametrize(("check_mode", "said", "patches"), [(True, "is still paused", 0), (False, "is resumed", 1)])
def test_a_refusal_never_passes_over_a_pause_of_ours(check_mode, said, patches):
    state, cluster = settled(), Mock()
    state.pools["worker"]["spec"]["paused"] = state.nodes["w1"]["spec"]["unschedulable"] = True
    state.pools["worker"]["metadata"]["annotations"] = {MARK: "99-worker"}
    with pytest.raises(GpuFleetError, match=said):
        roll_out(cluster, state, [config("worker")], Options(drain_check=False), check_mode)
    assert cluster.patch.call_count == patches
