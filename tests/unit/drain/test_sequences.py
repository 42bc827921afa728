"""Several nodes: together, in a rollout and for a removal; and Rook's swapping budgets."""

import pytest

from lab.api import manifest
from plugins.module_utils.cluster.drain import forecast
from tests.unit.drain.scene import HOST, REQUIRED, Scene, crash, term

OSD, OSD_HOST = "rook-ceph-osd", "topology-location-host"


@pytest.fixture
def scene():
    return Scene()


def test_one_replica_on_each_node(scene):
    scene.app("db", "abc", affinity={"podAntiAffinity": {REQUIRED: [term("db")]}})
    scene.budget("db")
    assert scene.verdicts("abc") == ["drainable"] * 3
    assert scene.verdicts("abc", "rollout") == ["drainable"] * 3
    assert scene.verdicts("abc", "rollout", concurrent=2) == ["drainable"] * 3
    assert scene.verdicts("ab", "removal") == ["drainable", "blocked"]
    assert "drainable" not in scene.verdicts("ab", concurrent=2)[1:]


def test_max_unavailable_takes_the_room_that_one_node_alone_would_have(scene):
    scene.app("web", "aabb")
    scene.budget("web")
    scene.fill("c")
    assert scene.verdicts("ab", "rollout") == ["drainable"] * 2
    assert scene.verdicts("ab", "rollout", concurrent=2) == ["blocked"] * 2


def test_a_pod_that_nothing_recreates_blocks_the_next_node(scene):
    scene.app("pet", "ab", kind=None)
    scene.budget("pet", minAvailable=1)
    assert scene.verdicts("ab") == ["drainable"] * 2
    assert [node.verdict for node in scene.forecasts("ba", "rollout")] == ["drainable", "blocked"]


def test_the_guard_pods_of_the_control_plane_return_with_their_node(scene):
    scene.app("guard", "abc", kind=None, namespace="openshift-etcd")
    scene.budget("guard", namespace="openshift-etcd", minAvailable=2)
    assert [(node.verdict, node.warnings) for node in scene.forecasts("abc", "rollout")] == [("drainable", [])] * 3
    assert scene.verdicts("ab", "removal") == ["drainable", "blocked"]


def test_a_pending_pod_may_take_the_place_of_one_that_must_return(scene):
    scene.app("db", "a", cpu="6", nodeSelector={HOST: "a"})
    scene.app("db2", "b", labels={"app": "db"})
    scene.budget("db")
    assert scene.verdicts("ab", "rollout") == ["drainable"] * 2
    scene.app("hungry", "-", cpu="6", nodeSelector={HOST: "a"})
    assert scene.verdicts("ab", "rollout") == ["drainable", "unknown"]


def osds(scene, homes, health="HEALTH_OK", **details):
    pods = [
        scene.app(f"osd{number}", home, labels={"app": OSD, OSD_HOST: home}, nodeSelector={HOST: home})[0]
        for number, home in enumerate(homes)
    ]
    if health:
        ceph = {"health": health, "details": {name: {"message": text} for name, text in details.items()}}
        scene.add(manifest("CephCluster", "ceph", "ns", status={"ceph": ceph}))
    return pods


def test_rook_lets_a_hosts_osds_follow_the_first(scene):
    osds(scene, "aaabbbccc")
    scene.budget(OSD)
    assert scene.verdicts("abc") == scene.verdicts("abc", "rollout") == ["drainable"] * 3
    assert scene.verdicts("ab", "removal") == ["drainable", "blocked"]
    scene.objects["CephCluster"][0]["spec"] = {"disruptionManagement": {"managePodBudgets": False}}
    assert scene.outcome() == ("blocked", "node-selector")
    scene.objects["CephCluster"].clear()
    assert scene.outcome() == ("unknown", "unknown-controller")


@pytest.mark.parametrize("budgets", ["default", "blocking", "default and blocking"])
def test_the_healthy_osds_block_and_the_sick_one_is_named(scene, budgets):
    crash(osds(scene, "abcc", "HEALTH_WARN", OSD_DOWN="1 osds down")[2])
    if "default" in budgets:
        scene.budget(OSD)
    for host in "ab" if "blocking" in budgets else "":
        scene.budget(OSD, f"{OSD}-host-{host}", {"matchLabels": {OSD_HOST: host}}, maxUnavailable=0)
    assert scene.verdicts("abc") == scene.verdicts("abc", "rollout") == ["blocked", "blocked", "drainable"]
    assert (scene.blocker().reason, scene.blocker().because_of) == ("unhealthy-pod", ("ns/osd2-0",))


def test_a_recovery_takes_an_unknown_time(scene):
    osds(scene, "abc", "HEALTH_WARN", PG_DEGRADED="Degraded data redundancy")
    scene.budget(OSD, f"{OSD}-host-a", {"matchLabels": {OSD_HOST: "a"}}, maxUnavailable=0)
    assert scene.outcome() == ("unknown", "ceph-recovering")


@pytest.mark.parametrize(
    ("health", "check", "verdict"),
    [
        ("HEALTH_WARN", "MON_CLOCK_SKEW", "drainable"),
        ("HEALTH_WARN", "PG_DEGRADED", "unknown"),
        ("HEALTH_ERR", "X", "unknown"),
    ],
)
def test_budgets_can_look_healthy_while_ceph_is_not(scene, health, check, verdict):
    osds(scene, "abc", health, **{check: "see ceph"})
    scene.budget(OSD)
    [found] = scene.forecasts("a")
    assert found.verdict == verdict
    assert any(warning.reason == "ceph-health" and check in warning.message for warning in found.warnings)


@pytest.mark.parametrize("moves_to_try", [forecast.MOVES_TO_TRY, 0], ids=["small plan", "large plan"])
@pytest.mark.parametrize("doubt", [{"schedulerName": "other"}, {"kind": "Cluster.example.com"}])
def test_a_drain_that_ends_with_luck_in_both_the_race_and_the_doubt_is_unknown(scene, monkeypatch, moves_to_try, doubt):
    monkeypatch.setattr(forecast, "MOVES_TO_TRY", moves_to_try)
    scene.fill("b", leaving=2)
    scene.fill("c")
    scene.app("db", "aa", **doubt)
    scene.budget("db")
    scene.app("rival", "a", cpu="2")
    assert scene.verdicts("a") == ["unknown"]
