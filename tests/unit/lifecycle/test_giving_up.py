"""Drains that could go on, and should not."""

from collections import defaultdict
from unittest.mock import Mock

import pytest

from plugins.module_utils.cluster import eviction
from plugins.module_utils.kube.node_wait import Outcome
from plugins.module_utils.machines.removal.data_at_risk import DataAtRisk
from plugins.module_utils.machines.removal.node_drain import node_drain
from tests.unit.drain.scene import Scene
from tests.unit.drain.test_sequences import OSD, osds


class Listing(Scene):
    def items(self, kind, namespace=None, **selectors):
        node = selectors.get("fieldSelector", "").partition("=")[2]
        return (item for item in super().items(kind, namespace) if not node or item["spec"]["nodeName"] == node)


@pytest.mark.parametrize(
    ("health", "drain_check", "ok"),
    [("HEALTH_OK", True, True), ("HEALTH_ERR", True, False), ("HEALTH_ERR", False, True)],
)
def test_no_osd_is_taken_from_a_ceph_that_lacks_copies(health, drain_check, ok):
    scene = Listing()
    osds(scene, "abc", health)
    scene.budget(OSD)
    given = {"nodes": [{"name": "a"}], "state": "drained", "purpose": "removal", "drain_check": drain_check}
    [node] = node_drain(scene, defaultdict(lambda: None, given), check_mode=True)["nodes"]
    assert (node["ok"], bool(node["actions"]), "data at risk" in node["reason"]) == (ok, ok, not ok)


def test_a_pod_that_keeps_coming_back_ends_the_drain_and_is_named(monkeypatch):
    pods = Scene().app("everywhere", "a" * 100)

    def wait_for_nodes(cluster, what, names, watches, judge, timeout):
        rounds = (judge(names, [pod]) for pod in pods)
        return next(states for states in rounds if isinstance(states["a"], Outcome))

    monkeypatch.setattr(eviction, "wait_for_nodes", wait_for_nodes)
    evictor = eviction.Evictor(Mock(request=Mock(return_value={"minor": "34"})), [])
    outcome = evictor.drain(["a"], 900)["a"]
    assert (outcome.ok, len(evictor.evicted["a"])) == (False, eviction.MAX_RETURNS + 1)
    assert outcome.reason.startswith("ReplicaSet ns/everywhere keeps putting new pods on a")


IGNORES_EVICTIONS = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "failed", "is_lost"),
    [
        ({}, 0, False),
        ({"backoffLimit": 0}, 0, True),
        ({}, 6, True),
        ({"podFailurePolicy": IGNORES_EVICTIONS}, 6, False),
    ],
)
def test_the_pod_of_a_job_without_retries_is_one_that_nothing_recreates(spec, failed, is_lost):
    cluster = Mock(items=Mock(return_value=[]), get=Mock(return_value={"spec": spec, "status": {"failed": failed}}))
    owner = {"kind": "Job", "name": "train", "controller": True}
    pod = {"metadata": {"name": "train-1", "namespace": "ns", "ownerReferences": [owner]}}
    assert bool(DataAtRisk(cluster, {}, ["a"], for_good=True).on("a", [pod])) == is_lost
