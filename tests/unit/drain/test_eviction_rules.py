"""The Eviction API's rules, controllers, and what cannot be judged."""

import pytest

from lab.api import manifest
from tests.unit.drain.scene import Scene, crash

DRAINABLE = ("drainable",)


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize(
    ("limit", "outcome"),
    [
        ({"maxUnavailable": 1}, DRAINABLE),
        ({"maxUnavailable": "1%"}, DRAINABLE),
        ({"minAvailable": "66%"}, DRAINABLE),
        ({"minAvailable": "67%"}, ("blocked", "budget-allows-none")),
        ({"maxUnavailable": 0}, ("blocked", "budget-allows-none")),
    ],
)
def test_limits(scene, limit, outcome):
    scene.app("web", "aab")
    scene.budget("web", **limit)
    assert scene.outcome() == outcome


def test_a_sick_pod_elsewhere_is_named_and_may_itself_leave(scene):
    crash(scene.app("web", "abc")[2])
    scene.budget("web")
    blocker = scene.blocker()
    assert (blocker.reason, blocker.pod, blocker.budget) == ("unhealthy-pod", "ns/web-0", "ns/web")
    assert blocker.because_of == ("ns/web-2",)
    assert "ns/web-2 on c is crash-looping" in blocker.message
    assert "oc -n ns describe pod web-2" in blocker.remedy
    assert scene.outcome("c") == DRAINABLE


@pytest.mark.parametrize(("policy", "verdict"), [("IfHealthyBudget", "blocked"), ("AlwaysAllow", "drainable")])
def test_a_sick_pod_under_a_spent_budget(scene, policy, verdict):
    for pod in scene.app("web", "abc")[:2]:
        crash(pod)
    scene.budget("web", unhealthyPodEvictionPolicy=policy)
    assert scene.outcome()[0] == verdict


def test_whether_a_sick_pods_replacement_is_healthy_is_unknown(scene):
    crash(scene.app("web", "aab")[0])
    scene.budget("web")
    assert scene.outcome() == ("unknown", "unhealthy-pod")


def test_a_budget_that_wants_no_pod_still_holds_a_lone_sick_one(scene):
    crash(scene.app("web", "a")[0])
    scene.budget("web")
    assert scene.outcome() == ("blocked", "unhealthy-pod")


@pytest.mark.parametrize(
    "change",
    [
        lambda pod: pod["status"].update(phase="Pending"),
        lambda pod: pod["status"].update(phase="Succeeded"),
        lambda pod: pod["metadata"].update(deletionTimestamp="2999-01-01T00:00:00Z"),
        lambda pod: pod["metadata"].update(annotations={"kubernetes.io/config.mirror": "x"}),
        lambda pod: pod["metadata"]["ownerReferences"][0].update(kind="DaemonSet"),
    ],
)
def test_pods_that_no_budget_holds(scene, change):
    [pod] = scene.app("web", "a")
    scene.budget("web", maxUnavailable=0)
    assert scene.outcome()[0] == "blocked"
    change(pod)
    assert scene.outcome() == DRAINABLE


@pytest.mark.parametrize(
    ("version", "outcome"), [("v1.34.3", ("blocked", "several-budgets")), ("v1.21.1+6", DRAINABLE)]
)
def test_an_empty_selector_counts_where_the_server_honours_it(version, outcome):
    scene = Scene(version=version)
    scene.app("web", "abc")
    scene.budget("web")
    scene.budget("web", name="all", selector={}, minAvailable=0)
    assert scene.outcome() == outcome


def test_a_null_selector_and_another_namespace_select_nothing(scene):
    scene.app("web", "a")
    scene.budget("web", maxUnavailable=0)["spec"]["selector"] = None
    scene.budget("web", maxUnavailable=0, namespace="other")
    assert scene.outcome() == DRAINABLE


def test_a_budget_that_has_not_noticed_a_new_replica(scene):
    scene.app("web", "aa")
    scene.budget("web", maxUnavailable=2)
    scene.fill("bc")
    scene.objects["ReplicaSet"][0]["spec"]["replicas"] = 2
    assert scene.outcome() == DRAINABLE
    scene.objects["ReplicaSet"][0]["spec"]["replicas"] = 3
    assert scene.outcome() == ("unknown", "budget-stale")


@pytest.mark.parametrize(
    ("spare", "outcome"), [(0, ("blocked", "budget-allows-none")), (1, ("unknown", "budget-stale")), (2, DRAINABLE)]
)
def test_a_ready_pod_that_its_budget_still_counts_as_evicted(scene, spare, outcome):
    scene.app("web", "abc", kind="StatefulSet")
    status = scene.budget("web", maxUnavailable=spare)["status"]
    status.update(currentHealthy=2, disruptedPods={"web-2": "2026-01-01T00:00:00Z"})
    assert scene.outcome() == outcome


def test_an_evicted_pod_whose_successor_is_sick_still_blocks(scene):
    crash(scene.app("web", "abc", kind="StatefulSet")[2])
    scene.budget("web")["status"]["disruptedPods"] = {"web-2": "2026-01-01T00:00:00Z"}
    assert scene.outcome() == ("blocked", "unhealthy-pod")


def test_budgets_that_the_controller_has_not_computed(scene):
    scene.app("web", "ab")
    budget = scene.budget("web")
    budget["metadata"]["generation"] = 2
    assert scene.outcome() == ("unknown", "budget-stale")
    budget["status"]["conditions"] = [{"reason": "SyncFailed", "message": "no scale subresource"}]
    assert scene.outcome() == ("blocked", "budget-broken")


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        ("ReplicaSet", DRAINABLE),
        ("Job", DRAINABLE),
        (None, ("blocked", "no-controller")),
        ("StatefulSet.apps.kruise.io", ("unknown", "unknown-controller")),
    ],
)
def test_a_budget_comes_back_only_with_a_replacement(scene, kind, outcome):
    scene.app("web", "aab", kind=kind)
    scene.budget("web", minAvailable=2)
    assert scene.outcome() == outcome


def test_an_unknown_controller_matters_only_where_a_replacement_does(scene):
    scene.app("db", "abc", kind="Cluster.example.com")
    scene.budget("db")
    assert scene.outcome() == DRAINABLE


def test_a_certain_blocker_is_not_hidden_by_a_doubt(scene):
    scene.app("db", "aa", kind="Cluster.example.com")
    scene.budget("db")
    scene.fill("bc")
    assert scene.outcome() == ("blocked", "no-room")


def test_an_operator_may_lift_its_own_budget(scene):
    scene.app("db", "a", kind="Cluster.example.com")
    scene.budget("db", minAvailable=1)["metadata"]["ownerReferences"] = [{"kind": "Cluster", "controller": True}]
    assert scene.outcome() == ("unknown", "unknown-controller")


def test_a_job_without_retries_fails_and_takes_its_pods_along(scene):
    scene.app("train", "aab", kind="Job")
    scene.controller["spec"]["backoffLimit"] = 0
    scene.budget("train", minAvailable=2)
    [found] = scene.forecasts("a")
    assert (found.verdict, {warning.reason for warning in found.warnings}) == ("drainable", {"job-fails"})


@pytest.mark.parametrize(
    ("policy", "outcome"), [("OrderedReady", ("blocked", "ordered-start")), ("Parallel", DRAINABLE)]
)
def test_a_stateful_set_waits_for_its_first_pod(scene, policy, outcome):
    crash(scene.app("db", "baa", kind="StatefulSet")[0])
    scene.controller["spec"]["podManagementPolicy"] = policy
    scene.budget("db", maxUnavailable=2)
    assert scene.outcome() == outcome


def test_the_replacement_follows_the_template_not_the_pod(scene):
    scene.app("web", "aa")
    scene.budget("web")
    scene.controller["spec"]["template"]["spec"]["nodeSelector"] = {"disk": "ssd"}
    assert scene.outcome() == ("blocked", "node-selector")
    scene.controller["spec"]["template"]["spec"]["nodeName"] = "a"
    assert scene.outcome() == DRAINABLE


@pytest.mark.parametrize(("hard", "outcome"), [("3", DRAINABLE), ("2", ("blocked", "quota"))])
def test_an_exceeded_quota_refuses_the_replacement(scene, hard, outcome):
    scene.app("web", "aab")
    scene.budget("web")
    scene.add(
        manifest("ResourceQuota", "q", "ns", status={"hard": {"requests.cpu": hard}, "used": {"requests.cpu": "3"}})
    )
    assert scene.outcome() == outcome


@pytest.mark.parametrize(
    ("kind", "homes", "verdict"),
    [
        ("Pod", "ab", "unknown"),
        ("PodDisruptionBudget", "ab", "unknown"),
        ("ReplicaSet", "aa", "unknown"),
        ("ResourceQuota", "aa", "unknown"),
        ("ReplicaSet", "ab", "drainable"),
    ],
)
def test_what_may_not_be_read_is_unknown_where_it_matters(scene, kind, homes, verdict):
    scene.app("web", homes)
    scene.budget("web")
    scene.forbidden = {kind}
    [found] = scene.forecasts("a")
    assert found.verdict == verdict
    assert all(f"may not list {kind.lower()}s" in blocker.message for blocker in found.blockers)


def test_pods_that_do_not_leave_once_evicted(scene):
    [pod] = scene.app("web", "a")
    pod["metadata"]["finalizers"] = ["example.com/cleanup"]
    assert scene.outcome() == ("unknown", "finalizer")
    pod["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
    assert scene.outcome() == ("blocked", "stuck-terminating")
    scene.app("other", "b")
    scene.nodes["b"]["status"]["conditions"][0]["status"] = "Unknown"
    assert scene.outcome("b") == ("blocked", "node-not-ready")


def test_warnings(scene):
    scene.nodes["a"]["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    scene.app("cache", "a", volumes=[{"name": "scratch", "emptyDir": {}}])
    scene.app("loner", "a", kind=None)
    scene.app("train", "a", container={"resources": {"limits": {"nvidia.com/gpu": "1"}}})
    scene.app("agent", "a", kind="DaemonSet", volumes=[{"name": "scratch", "emptyDir": {}}])
    [found] = scene.forecasts("a")
    assert found.verdict == "drainable"
    assert [(warning.reason, warning.pod) for warning in found.warnings] == [
        ("empty-dir", "ns/cache-0"),
        ("not-recreated", "ns/loner-0"),
        ("gpu-job", "ns/train-0"),
        ("left-pending", "ns/train-0"),
    ]


def test_a_job_without_retries_is_warned_of_also_where_no_budget_guards_it(scene):
    scene.app("train", "ab", kind="Job")
    scene.controller["spec"]["backoffLimit"] = 0
    [found] = scene.forecasts("a")
    assert (found.verdict, [warning.reason for warning in found.warnings]) == ("drainable", ["job-fails"])
    assert scene.verdicts("abc", "rollout") == ["drainable"] * 3


def test_two_pods_of_a_job_without_retries_are_preempted(scene):
    scene.app("train", "bb", cpu="4", kind="Job")
    scene.controller["spec"]["backoffLimit"] = 0
    scene.budget("train", minAvailable=1)
    scene.fill("c", priority=9)
    scene.app("urgent", "a", cpu="7", priority=9)
    [found] = scene.forecasts("a")
    assert (found.verdict, [warning.reason for warning in found.warnings]) == ("drainable", ["preempted"] * 2)


@pytest.mark.parametrize(
    ("resource", "scopes", "outcome"),
    [
        ("cpu", [], DRAINABLE),
        ("pods", [], DRAINABLE),
        ("memory", [], ("unknown", "quota")),
        ("limits.cpu", ["NotTerminating"], ("unknown", "quota")),
        ("limits.cpu", ["Terminating"], DRAINABLE),
    ],
)
def test_a_younger_quota_may_demand_what_the_pods_do_not_state(scene, resource, scopes, outcome):
    scene.app("web", "aab")
    scene.budget("web")
    scene.add(manifest("ResourceQuota", "q", "ns", spec={"scopes": scopes}, status={"hard": {resource: "100"}}))
    assert scene.outcome() == outcome
