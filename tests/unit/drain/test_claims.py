"""Pods whose devices come from ResourceClaims."""

import pytest

from lab.api import manifest
from plugins.module_utils.cluster.drain import claims
from tests.support import dra
from tests.support.dra import L40S, MIG, gpu, request, selectors
from tests.unit.drain.scene import Scene

NAMED = [{"name": "gpu", "resourceClaimName": "shared"}]
IS_H100 = selectors("device.attributes['gpu.nvidia.com'].productName.contains('H100')")
OPAQUE = selectors("cel.bind(a, device.attributes['gpu.nvidia.com'], a.brand == 'Nvidia')")
TAINT = {"key": "gpu.nvidia.com/xid", "value": "79", "effect": "NoSchedule"}
BLOCKED, UNKNOWN, DRAINABLE = ("blocked", "no-device"), ("unknown", "unknown-scheduling"), ("drainable",)


def scene_with(*on_b, nodes="abc", **slice_fields):
    scene = Scene(nodes)
    slices = dra.resource_slice("a", map(gpu, range(4))), dra.resource_slice("b", on_b, **slice_fields)
    for item in (*dra.device_classes(), *slices, dra.compute_domain_slice("c")):
        scene.add(item)
    return scene


def run(scene, *requests, app="model", homes="aa", first=0, devices=None, constraints=(), **spec):
    """Pods with a claim each, from one template."""
    scene.add(dra.claim_template("ns", app, *requests, constraints=constraints))
    pods = scene.app(app, homes, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": app}], **spec)
    for number, pod in enumerate(pods, first):
        name = f"{pod['metadata']['name']}-gpu"
        pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": name}]
        held = devices or [f"gpu-{number}"]
        scene.add(dra.allocated(dra.claim("ns", name, *requests), pod["spec"]["nodeName"], held, [pod]))
    return pods


def outcome(scene, *requests, **more):
    run(scene, *requests, **more)
    scene.budget("model")
    return scene.outcome()


def alternatives(*classes):
    return {"name": "gpu", "firstAvailable": [{"name": f"n{i}", "deviceClassName": c} for i, c in enumerate(classes)]}


@pytest.mark.parametrize(
    ("on_b", "requests", "expected"),
    [
        ([], [request()], BLOCKED),
        ([gpu(0)], [request()], DRAINABLE),
        ([gpu(0)], [request(count=2)], BLOCKED),
        ([gpu(0)], [request(), request(name="second")], BLOCKED),
        ([dra.vfio(0), dra.mig(1, "3g.40gb", 0)], [request()], BLOCKED),
        ([dra.mig(1, "3g.40gb", 0)], [alternatives(dra.NVIDIA, MIG)], DRAINABLE),
        ([gpu(0)], [request("gone.example.com")], BLOCKED),
        ([gpu(0, L40S)], [request(selectors=IS_H100)], BLOCKED),
        ([gpu(0), gpu(1, L40S)], [request(), request(name="second", selectors=IS_H100)], DRAINABLE),
        ([gpu(0)], [request(selectors=OPAQUE)], UNKNOWN),
        ([], [request(selectors=OPAQUE)], BLOCKED),
        ([gpu(0, taints=[TAINT])], [request()], BLOCKED),
        ([gpu(0, taints=[TAINT | {"effect": "None"}])], [request()], DRAINABLE),
        ([gpu(0, taints=[TAINT])], [request(tolerations=[{"key": TAINT["key"], "operator": "Exists"}])], DRAINABLE),
        ([gpu(0), gpu(1)], [request(allocationMode="All")], DRAINABLE),
        ([gpu(0), gpu(1, taints=[TAINT])], [request(allocationMode="All")], BLOCKED),
        ([], [request(allocationMode="All")], BLOCKED),
        ([gpu(0, allowMultipleAllocations=True)], [request()], UNKNOWN),
    ],
)
def test_a_replacement_needs_devices_that_meet_its_claim(on_b, requests, expected):
    assert outcome(scene_with(*on_b), *requests) == expected


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ({}, {}, BLOCKED),
        ({"adminAccess": True}, {}, DRAINABLE),
        ({}, {"adminAccess": True}, DRAINABLE),
    ],
)
def test_a_device_in_use_is_taken_unless_one_side_only_has_admin_access(theirs, ours, expected):
    scene = scene_with(gpu(0))
    run(scene, request(**theirs), app="other", homes="b")
    assert outcome(scene, request(**ours)) == expected


def test_the_blocker_and_the_warnings_name_the_claim_and_the_gpus():
    scene = scene_with()
    outcome(scene)
    [found] = scene.forecasts(["a"])
    assert "stays Pending: its claim ns/model finds no free devices on b, c." in found.blockers[0].message
    assert ["running on 1 gpu.nvidia.com;" in w.message for w in found.warnings if w.reason == "gpu-job"] == [True] * 2


def test_replacements_use_devices_up():
    assert outcome(scene_with(gpu(0)), homes="aaa") == BLOCKED


def test_a_pod_without_a_budget_may_win_the_last_device():
    scene = scene_with(gpu(0))
    run(scene, app="other", homes="a", first=2)
    assert outcome(scene) == ("unknown", "no-device")


def test_a_node_that_is_back_has_its_devices_free():
    scene = scene_with(gpu(0), gpu(1))
    outcome(scene)
    assert scene.verdicts("ab", "rollout") == ["drainable", "drainable"]


def test_no_pod_is_preempted_for_its_device():
    scene = scene_with(gpu(0))
    run(scene, app="other", homes="b")
    assert outcome(scene, priority=1000) == BLOCKED


@pytest.mark.parametrize(
    ("wanted", "expected"), [(request(), BLOCKED), (request(MIG, count=6), DRAINABLE), (request(MIG, count=7), BLOCKED)]
)
def test_a_slice_in_use_takes_what_overlaps_it(wanted, expected):
    counters, devices = dra.divisible_gpu(0)
    scene = scene_with(*devices, sharedCounters=[counters])
    run(scene, request(MIG), app="other", homes="b", devices=["gpu-0-mig-1g10gb-19-0"])
    assert outcome(scene, wanted) == expected


def test_a_search_that_would_take_too_long_is_unknown(monkeypatch):
    monkeypatch.setattr(claims, "SEARCH_STEPS", 3)
    counters, devices = dra.divisible_gpu(0)
    assert outcome(scene_with(*devices, sharedCounters=[counters]), request(MIG, count=8)) == UNKNOWN


def test_only_the_newest_generation_of_a_pool_counts_and_an_incomplete_one_is_unknown():
    scene = scene_with(gpu(0))
    scene.add(dra.resource_slice("b", [], generation=2))
    assert outcome(scene) == BLOCKED
    assert outcome(scene_with(gpu(0), of=2), request(count=2)) == UNKNOWN


def test_constraints_are_unknown_only_where_there_are_enough_devices():
    same = [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]
    assert outcome(scene_with(gpu(0), gpu(1)), request(count=2), constraints=same) == UNKNOWN
    assert outcome(scene_with(gpu(0)), request(count=2), constraints=same) == BLOCKED


@pytest.mark.parametrize(("allowed", "expected"), [(1, ("blocked", "shared-claim")), (2, DRAINABLE)])
def test_a_named_claim_moves_only_when_its_last_pod_has_left(allowed, expected):
    scene = scene_with(gpu(0))
    pods = scene.app("model", "aa", resourceClaims=NAMED)
    scene.add(dra.allocated(dra.claim("ns", "shared"), "a", ["gpu-0"], pods))
    scene.budget("model", maxUnavailable=allowed)
    assert scene.outcome() == expected


def test_a_template_that_is_gone_blocks():
    scene = scene_with(gpu(0))
    outcome(scene)
    scene.objects["ResourceClaimTemplate"].clear()
    assert scene.outcome() == ("blocked", "claim-missing")


def test_an_exceeded_quota_for_devices_is_unknown():
    scene, key = scene_with(gpu(0)), "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"
    scene.add(manifest("ResourceQuota", "gpus", "ns", status={"hard": {key: "1"}, "used": {key: "2"}}))
    assert outcome(scene) == ("unknown", "quota")


@pytest.mark.parametrize("kind", ["ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "DeviceClass"])
def test_what_may_not_be_read_is_unknown_and_matters_only_with_claims(kind):
    scene = scene_with(gpu(0))
    scene.forbidden.add(kind)
    scene.app("web", "aa")
    scene.budget("web")
    assert scene.outcome() == DRAINABLE
    assert outcome(scene) == ("unknown", "unreadable")
    assert "gpu-job" in [own.reason for own in scene.forecasts(["a"])[0].warnings]


@pytest.mark.parametrize(("on_b", "expected"), [([], BLOCKED), ([gpu(0)], DRAINABLE)])
def test_a_limit_that_a_device_class_stands_in_for_is_a_claim(on_b, expected):
    scene = scene_with(*on_b)
    for number, pod in enumerate(scene.app("model", "aa", container={"resources": {"limits": {"nvidia.com/gpu": 1}}})):
        mappings = [{"containerName": "main", "resourceName": "nvidia.com/gpu", "requestName": "gpu"}]
        pod["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": f"c{number}", "requestMappings": mappings}
        scene.add(dra.allocated(dra.claim("ns", f"c{number}"), "a", [f"gpu-{number}"], [pod]))
    scene.budget("model")
    assert scene.outcome() == expected
