"""Whether a replacement fits elsewhere. Two pods of one budget are on node a, so the second waits for it."""

import pytest

from lab.api import manifest
from tests.unit.drain.scene import HOST, REQUIRED, ZONE, Scene, term

DRAINABLE = ("drainable",)


@pytest.fixture(params=["abc", "abc" + "defghijklmnopqrstuvwxyz"], ids=["small", "indexed"])
def scene(request):
    """Also with many more nodes, all full, since large clusters are searched in another way."""
    made = Scene(request.param)
    made.fill(request.param[3:])
    return made


def guarded(scene, homes="aa", **spec):
    pods = scene.app("web", homes, **spec)
    scene.budget("web")
    return pods


def test_no_room(scene):
    guarded(scene, cpu="2")
    scene.fill("bc", leaving=0.16)
    blocker = scene.blocker()
    assert (blocker.reason, blocker.pod, blocker.because_of) == ("no-room", "ns/web-1", ("ns/web-0",))
    assert "has 2 CPUs free (the most is 0.16 CPUs)" in blocker.message


@pytest.mark.parametrize(("homes", "verdict"), [("aaa", "drainable"), ("aaaa", "blocked")])
def test_earlier_replacements_take_room_and_the_last_needs_none(scene, homes, verdict):
    guarded(scene, homes)
    scene.fill("bc", leaving=1)
    assert scene.outcome()[0] == verdict


def test_an_unguarded_pod_takes_the_room_of_the_second_wave(scene):
    guarded(scene, "aaa")
    scene.app("batch", "a")
    scene.fill("bc", leaving=1)
    assert scene.outcome() == ("blocked", "no-room")


def test_a_race_for_the_last_room_is_unknown(scene):
    guarded(scene)
    scene.app("batch", "a")
    scene.fill("b", leaving=1)
    scene.fill("c")
    assert scene.outcome() == ("unknown", "no-room")
    assert "depends on the order" in scene.blocker().message


def test_gpus_are_a_resource(scene):
    guarded(scene, container={"resources": {"limits": {"nvidia.com/gpu": "1"}}})
    assert "1 nvidia.com/gpu free" in scene.blocker().message
    scene.nodes["c"]["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    assert scene.outcome() == DRAINABLE


@pytest.mark.parametrize(
    ("toleration", "verdict"),
    [
        ({"key": "db", "value": "yes"}, "drainable"),
        ({"key": "db", "operator": "Exists"}, "drainable"),
        ({"key": "db", "value": "no"}, "blocked"),
        ({"key": "db", "value": "yes", "effect": "NoExecute"}, "blocked"),
    ],
)
def test_taints(scene, toleration, verdict):
    guarded(scene, tolerations=[toleration])
    for node in "bc":
        scene.nodes[node]["spec"]["taints"] = [{"key": "db", "value": "yes", "effect": "NoSchedule"}]
    assert scene.outcome()[0] == verdict


def test_cordons_unless_the_pod_tolerates_them(scene):
    pods = guarded(scene)
    for node in "bc":
        scene.nodes[node]["spec"]["unschedulable"] = True
    assert scene.outcome() == ("blocked", "cordon")
    for pod in pods:
        pod["spec"]["tolerations"] = [{"operator": "Exists"}]
    assert scene.outcome() == DRAINABLE


@pytest.mark.parametrize(
    ("node_term", "outcome"),
    [
        ({"matchExpressions": [{"key": "tier", "operator": "Gt", "values": ["3"]}]}, ("blocked", "node-selector")),
        ({"matchExpressions": [{"key": "tier", "operator": "Gt", "values": ["2"]}]}, DRAINABLE),
        ({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}, DRAINABLE),
        ({}, ("blocked", "node-selector")),
    ],
)
def test_node_affinity(scene, node_term, outcome):
    scene.label("tier", a="5", b="3", c="many")
    guarded(scene, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [node_term]}}})
    assert scene.outcome() == outcome


@pytest.mark.parametrize(("zone", "outcome"), [("east", DRAINABLE), ("west", ("blocked", "affinity"))])
def test_pod_affinity(scene, zone, outcome):
    scene.label(ZONE, a="east", b=zone, c="north")
    scene.app("cache", "a", kind="DaemonSet")
    guarded(scene, affinity={"podAffinity": {REQUIRED: [term("cache", ZONE)]}})
    scene.objects["Pod"][:] = [pod for pod in scene.objects["Pod"] if "filler" not in pod["metadata"]["name"]]
    assert scene.outcome() == outcome


@pytest.mark.parametrize(
    ("scope", "verdict"),
    [
        ({}, "drainable"),
        ({"namespaces": ["ns"]}, "blocked"),
        ({"namespaceSelector": {}}, "blocked"),
        ({"namespaceSelector": {"matchLabels": {"team": "web"}}}, "blocked"),
        ({"namespaceSelector": {"matchLabels": {"team": "db"}}}, "drainable"),
    ],
)
def test_the_anti_affinity_of_pods_in_another_namespace(scene, scope, verdict):
    scene.add(manifest("Namespace", "ns", metadata={"labels": {"team": "web"}}))
    scene.app("shy", "bc", namespace="other", affinity={"podAntiAffinity": {REQUIRED: [term("web", **scope)]}})
    guarded(scene)
    assert scene.outcome()[0] == verdict


@pytest.mark.parametrize(
    ("constraint", "verdict"),
    [
        ({"maxSkew": 1}, "blocked"),
        ({"maxSkew": 2}, "drainable"),
        ({"maxSkew": 2, "minDomains": 4}, "blocked"),
        ({"maxSkew": 1, "nodeTaintsPolicy": "Honor"}, "drainable"),
        ({"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}, "drainable"),
    ],
)
def test_the_drained_node_still_counts_for_a_spread(scene, constraint, verdict):
    scene.label(ZONE, a="1", b="2", c="3")
    rule = term("web", ZONE, **{"whenUnsatisfiable": "DoNotSchedule", **constraint})
    guarded(scene, "aabbcc", topologySpreadConstraints=[rule])
    assert scene.outcome()[0] == verdict


@pytest.mark.parametrize(
    ("taken", "verdict"),
    [({}, "blocked"), ({"hostIP": "192.0.2.1"}, "blocked"), ({"protocol": "UDP"}, "drainable")],
)
def test_host_ports(scene, taken, verdict):
    scene.app("router", "bc", container={"ports": [{"hostPort": 80, **taken}]})
    guarded(scene, container={"ports": [{"hostPort": 80}]})
    assert scene.outcome()[0] == verdict


@pytest.mark.parametrize(("homes", "outcome"), [(["a"], ("blocked", "volume-topology")), (["a", "b"], DRAINABLE)])
def test_volumes(scene, homes, outcome):
    guarded(scene, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert scene.outcome() == ("unknown", "volume")
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": homes}]}]
    spec = {"claimRef": {"namespace": "ns", "name": "data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    scene.add(manifest("PersistentVolume", "pv", spec={"local": {}, **spec}))
    assert scene.outcome() == outcome


@pytest.mark.parametrize(("policy", "verdict"), [("PreemptLowerPriority", "drainable"), ("Never", "blocked")])
def test_preemption(scene, policy, verdict):
    guarded(scene, priority=1000, preemptionPolicy=policy)
    scene.app("batch", "bc", cpu="8")
    [found] = scene.forecasts("a")
    assert found.verdict == verdict
    assert any(warning.reason == "preempted" for warning in found.warnings) == (verdict == "drainable")


def test_what_the_model_cannot_explain_is_unknown(scene):
    scene.app("web", "aa-")
    scene.budget("web", maxUnavailable=2)
    assert scene.outcome() == ("unknown", "sibling-stuck")
    scene.app("custom", "bb", schedulerName="volcano")
    scene.budget("custom")
    assert scene.outcome("b") == ("unknown", "unknown-scheduling")
