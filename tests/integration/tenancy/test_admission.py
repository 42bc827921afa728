"""The admission policy and the quotas, judged by the real API server."""

import pytest

from lab.api import ApiFailure, manifest, path_of
from lab.sandbox import wait_until
from plugins.module_utils.kube.objects import MANAGED_BY
from plugins.module_utils.stack.tenancy.admission import refusal_of
from tests.support.running import failure_of, run_module, succeeds
from tests.support.tenants import TOLERATION, container, pod

NULL = [{"name": "null", "hostPath": {"path": "/dev/null"}}]
FROM_ELSEWHERE = [{"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}]
GUARD = {"exempt_namespaces": ["Agents"], "quotas": [{"selector": "tier=paid", "gpus": "2"}], "default_quota": 0}


def mounting(path, **more):
    return container(volumeMounts=[{"name": "null", "mountPath": path}], **more)


def annotated(key, value="nvidia.com/gpu=all"):
    return {"annotations": {key: value}}


DENIED = {
    "variable": (pod("paid", container(variable="all")), "sets NVIDIA_VISIBLE_DEVICES"),
    "variable beside a zero": (pod("paid", container(gpus=0, variable="0")), "sets NVIDIA_VISIBLE_DEVICES"),
    "variable from elsewhere": (pod("paid", container(env=FROM_ELSEWHERE)), "sets NVIDIA_VISIBLE_DEVICES"),
    "variable beside a NIC": (
        pod("paid", container(variable="all", resources={"limits": {"nvidia.com/hostdev": "1"}})),
        "sets",
    ),
    "sidecar": (pod("paid", container(gpus=1), container("side", variable="all")), "sets NVIDIA_VISIBLE_DEVICES"),
    "init": (pod("paid", initContainers=[container("init", variable="all")]), "sets NVIDIA_VISIBLE_DEVICES"),
    "runtime class": (pod("paid", runtimeClassName="nvidia"), "Remove runtimeClassName"),
    "CDI": (pod("paid", metadata=annotated("cdi.k8s.io/x")), "Remove the annotation"),
    "CDI beside a request": (pod("paid", container(gpus=1), metadata=annotated("cdi.k8s.io/x")), "annotation"),
    "NRI": (pod("paid", metadata=annotated("nvidia.cdi.k8s.io/container.main")), "Remove the annotation"),
    "bare name": (pod("paid", container(gpus=1), metadata=annotated("cdi.k8s.io/x", "all")), "annotation"),
    "bare name in a list": (pod("paid", container(gpus=1), metadata=annotated("cdi.k8s.io/x", "a.io/b=0,0")), "annot"),
    "NRI for the whole pod": (pod("paid", metadata=annotated("nvidia.cdi.k8s.io")), "Remove the annotation"),
    "mount": (pod("paid", mounting("/var/run/nvidia-container-devices/all"), volumes=NULL), "Remove the mount"),
    "odd mount": (pod("paid", mounting("/var/./run//nvidia-container-devices/0", gpus=1), volumes=NULL), "mount"),
    "init mount": (
        pod("paid", initContainers=[mounting("/var/run/nvidia-container-devices/all", name="i")], volumes=NULL),
        "Remove the mount",
    ),
    "toleration": (pod("paid", tolerations=[TOLERATION]), "tolerates the GPU nodes' taint"),
    "AMD toleration": (pod("paid", tolerations=[{"key": "amd.com/gpu", "operator": "Exists"}]), "tolerates"),
    "any toleration": (pod("paid", container(gpus=0), tolerations=[{"operator": "Exists"}]), "tolerates"),
}
ADMITTED = {
    "ordinary": pod("paid"),
    "void": pod("paid", container(variable="void"), container("b", variable=""), container("c", variable="none")),
    "other tolerations": pod("paid", tolerations=[{"key": "x", "operator": "Exists"}]),
    "GPU": pod("paid", container(gpus=1, variable="all"), tolerations=[TOLERATION], runtimeClassName="nvidia"),
    "another device": pod("paid", container(gpus=1), metadata=annotated("cdi.k8s.io/x", "example.com/fpga=0")),
    "another device alone": pod("paid", metadata=annotated("cdi.k8s.io/x", "example.com/fpga=0,example.com/nic=eth1")),
    "platform": pod("openshift-marketplace", tolerations=[{"operator": "Exists"}]),
    "exempt": pod("agents", container(variable="all"), tolerations=[TOLERATION]),
}


def try_out(cluster, item):
    """The refusal, or None."""
    try:
        cluster.api.request("POST", path_of("Pod", "", item["metadata"]["namespace"]), item, dryRun="All")
    except ApiFailure as failure:
        return str(failure)
    return None


@pytest.fixture(scope="module")
def cluster(openshift):
    api = openshift.api
    api.create(manifest("RuntimeClass", "nvidia", handler="nvidia"))
    for name in ("paid", "unpaid", "agents"):
        api.create(manifest("Namespace", name, metadata={"labels": {"tier": name}}))
        wait_until(lambda name=name: api.get("ServiceAccount", "default", name), "the service account")
    api.create(pod("paid", container(variable="all"), name="old", tolerations=[TOLERATION]))
    assert "paid/old: a new pod like it would be refused" in failure_of(
        run_module("_gpu_tenancy_guard", GUARD, cluster=openshift)
    )
    assert openshift.writes() == []
    enforce(openshift)
    return openshift


def enforce(cluster):
    succeeds(run_module("_gpu_tenancy_guard", {**GUARD, "disrupt_workloads": "true"}, cluster=cluster))
    wait_until(lambda: try_out(cluster, DENIED["toleration"][0]), "the policy")
    wait_until(lambda: all(quota["status"].get("hard") for quota in cluster.api.list("ResourceQuota")), "the quotas")
    for name in ("paid", "unpaid"):
        greedy = pod(name, container(gpus=3))
        wait_until(lambda greedy=greedy: "exceeded quota" in str(try_out(cluster, greedy)), "the quota to hold")


@pytest.fixture
def restored(cluster):
    """For a test that changes the guard or the namespaces."""
    yield
    enforce(cluster)


@pytest.mark.parametrize("route", DENIED)
def test_each_route_is_denied_with_advice(cluster, route):
    item, advice = DENIED[route]
    refusal = try_out(cluster, item)
    assert advice in refusal and "request it in that container" in refusal
    assert refusal_of(item, ["nvidia"], taint=True), "the list of affected workloads must agree"


@pytest.mark.parametrize("kind", ADMITTED)
def test_honest_pods_are_admitted(cluster, kind):
    item = ADMITTED[kind]
    assert try_out(cluster, item) is None
    assert item["metadata"]["namespace"] != "paid" or not refusal_of(item, ["nvidia"], taint=True)


def test_a_daemon_set_of_the_platform_gets_its_pods(cluster):
    spec = {"containers": [container()], "tolerations": [{"operator": "Exists"}]}
    template = {"metadata": {"labels": {"app": "dns"}}, "spec": spec}
    spec = {"selector": {"matchLabels": {"app": "dns"}}, "template": template}
    cluster.api.create(manifest("DaemonSet", "dns", "kube-system", spec=spec))
    assert wait_until(lambda: len(cluster.api.list("Pod", "kube-system")) == 6, "a pod for each node")


def test_an_update_is_judged_by_what_it_adds(cluster):
    old, new = manifest("Pod", "old", "paid"), cluster.api.create(pod("paid", name="new"))
    cluster.api.patch(old, {"metadata": {"labels": {"still": "editable"}}})
    debug = f"{path_of('Pod', 'old', 'paid')}/ephemeralcontainers"
    cluster.api.request("PATCH", debug, {"spec": {"ephemeralContainers": [container("plain")]}})
    with pytest.raises(ApiFailure, match="sets NVIDIA_VISIBLE_DEVICES"):
        both = [container("plain"), container("greedy", variable="all")]
        cluster.api.request("PATCH", debug, {"spec": {"ephemeralContainers": both}})
    with pytest.raises(ApiFailure, match="Remove the annotation"):
        cluster.api.patch(new, {"metadata": annotated("cdi.k8s.io/x")})
    with pytest.raises(ApiFailure, match="tolerates"):
        cluster.api.patch(new, {"spec": {"tolerations": [*new["spec"]["tolerations"], TOLERATION]}})


def test_a_request_over_quota_is_refused(cluster):
    assert try_out(cluster, pod("paid", container(gpus=2))) is None
    assert "exceeded quota" in try_out(cluster, pod("paid", container(gpus=3)))
    assert "exceeded quota" in try_out(cluster, pod("unpaid", container(gpus=1)))


def test_a_second_run_writes_nothing(cluster):
    before = len(cluster.writes())
    assert not succeeds(run_module("_gpu_tenancy_guard", GUARD, cluster=cluster))["changed"]
    assert len(cluster.writes()) == before


def project(cluster, name, **metadata):
    cluster.api.create(manifest("Namespace", name, metadata=metadata))
    wait_until(lambda: cluster.api.get("ServiceAccount", "default", name), "the service account")


def test_a_namespace_made_after_the_run_gets_no_gpu_until_it_has_its_quota(cluster, restored):
    project(cluster, "late", labels={"tier": "paid"})
    project(cluster, "templated", labels={"gpufleet.openshift/has-gpu-quota": ""})
    assert "has no GPU quota yet" in try_out(cluster, pod("late", container(gpus=1)))
    assert try_out(cluster, pod("late")) is None and try_out(cluster, pod("templated", container(gpus=1))) is None
    protected = {"state": "protected", "exempt_namespaces": ["agents"]}
    assert not succeeds(run_module("_gpu_tenancy_guard", protected, cluster=cluster))["changed"]
    succeeds(run_module("_gpu_tenancy_guard", GUARD, cluster=cluster))
    wait_until(lambda: try_out(cluster, pod("late", container(gpus=2))) is None, "the quota and the policy")


def test_a_user_gains_nothing_by_taking_the_name_of_an_exempt_namespace(cluster, restored):
    for name in ("gpu-agents", "nvidia-gpu-operator"):
        project(cluster, name, annotations={"openshift.io/requester": "dana"})
    greedy = [pod(name, metadata=annotated("cdi.k8s.io/x")) for name in ("gpu-agents", "nvidia-gpu-operator")]
    assert all(try_out(cluster, item) for item in greedy)
    again = succeeds(run_module("_gpu_tenancy_guard", GUARD, cluster=cluster))
    assert "gpu-agents is a project of the user dana" in str(again["warnings"])
    assert cluster.api.get("ResourceQuota", "gpufleet-gpus", "gpu-agents") and try_out(cluster, greedy[0])
    cluster.api.patch(manifest("Namespace", "gpu-agents"), {"metadata": {"labels": MANAGED_BY}})
    wait_until(lambda: try_out(cluster, greedy[0]) is None, "the exemption of the collection's own namespace")


def test_under_protect_any_pod_may_tolerate_taints(cluster, restored):
    succeeds(run_module("_gpu_tenancy_guard", {"state": "absent"}, cluster=cluster))
    succeeds(run_module("_gpu_tenancy_guard", {"state": "protected", "disrupt_workloads": True}, cluster=cluster))
    tolerant, greedy = DENIED["any toleration"][0], DENIED["variable"][0]
    wait_until(lambda: not try_out(cluster, tolerant) and try_out(cluster, greedy), "the policy with no taint rule")


def test_in_warn_mode_the_pod_is_admitted(cluster, restored):
    succeeds(run_module("_gpu_tenancy_guard", {"admission": " Warn"}, cluster=cluster))
    wait_until(lambda: not try_out(cluster, DENIED["variable"][0]), "the policy")
    assert cluster.api.list("ResourceQuota") == []
    assert succeeds(run_module("gpu_tenancy_info", {}, cluster=cluster))["admission"] == "warn"
