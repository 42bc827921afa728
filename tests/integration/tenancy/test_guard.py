"""The audit and the guard on a cluster with a history."""

import pytest

from lab import crds
from lab.api import manifest, timestamp
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import wait_until
from lab.standins.base import daemon_set, is_ready
from lab.standins.nvidia_drivers import STATE
from lab.toolkit import ACCEPT_MOUNTS, ACCEPT_VARIABLE, STRATEGY
from tests.support.operators import offered, plan_and_run, wait_for_gpus, with_gpu_operator
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import install_crds
from tests.support.story import step
from tests.support.tenants import container, gpus_seen, pod, policy_env, set_policy

THEIR_TOLERATION = {"key": "site", "operator": "Exists"}
WRONG_MIX = {
    "toolkit": {"env": [{"name": "THEIRS", "value": "1"}, {"name": ACCEPT_MOUNTS, "value": "true"}]},
    "devicePlugin": {"env": [{"name": STRATEGY, "value": "volume-mounts"}]},
}
CONSENT = {"disrupt_workloads": True, "restart_drivers": True, "force_eviction": True}


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {"compute-0": ["A30"] * 4}, tenancy="audit")
    api = openshift.api
    install_crds(api, [crds.crd_for("AcceleratorProfile", "dashboard.opendatahub.io_acceleratorprofiles.yaml")])
    for name in ("team", "rhods-notebooks", "opendatahub"):
        api.create(manifest("Namespace", name))
        wait_until(lambda name=name: api.get("ServiceAccount", "default", name), "the service account")
    set_policy(openshift, {**WRONG_MIX, "daemonsets": {"tolerations": [THEIR_TOLERATION]}})
    # New tolerations restart the driver, and the node is cordoned meanwhile.
    wait_until(lambda: runs_the_current_driver(openshift, "compute-0"), "the driver's restart")
    wait_for_gpus(openshift, {"compute-0": 4})
    api.create(manifest("ResourceQuota", "theirs", "team", spec={"hard": {"requests.nvidia.com/gpu": "3"}}))
    wait_until(lambda: api.get("ResourceQuota", "theirs", "team")["status"].get("hard"), "the quota")
    api.create(daemon_set("storage", "default"))
    notebook = pod("rhods-notebooks", container(gpus=1), container("proxy"), name="nb", runtimeClassName="nvidia")
    for item in (notebook, pod("team", container(gpus=1), name="job")):
        api.create({**item, "spec": {**item["spec"], "nodeName": "compute-0"}})
    wait_until(lambda: is_ready(api.get("Pod", "nb", "rhods-notebooks")), "the notebook")
    wait_until(lambda: is_ready(api.get("Pod", "job", "team")), "the job")
    return openshift


def audit(cluster, **options):
    return succeeds(run_module("gpu_tenancy_info", options, cluster=cluster))


def guard(cluster, check=False, **options):
    return run_module("_gpu_tenancy_guard", {"wait_timeout": 90, **options}, cluster=cluster, check=check)


def proof(cluster):
    return {node["name"]: node for node in succeeds(run_module("_gpu_tenancy_test", {}, cluster=cluster))["nodes"]}


def has_settled(cluster, name):
    node = cluster.api.get("Node", name)
    return node["metadata"]["labels"][STATE] == "upgrade-done" and not node["spec"].get("unschedulable")


def runs_the_current_driver(cluster, name):
    pods = [item for item in cluster.api.list("Pod", "nvidia-gpu-operator") if "driver" in item["metadata"]["name"]]
    is_current = [is_ready(item) and THEIR_TOLERATION in item["spec"]["tolerations"] for item in pods]
    return is_current == [True] and has_settled(cluster, name) and offered(cluster, name) == "4"


def taints(cluster, name):
    return [taint["key"] for taint in cluster.api.get("Node", name)["spec"].get("taints", [])]


@step
def test_the_audit_finds_the_wrong_mix_the_sidecar_and_the_missing_quota(cluster):
    found = audit(cluster)
    assert not found["guarded"] and found["cdi"] and "Pods that request a GPU get none" in found["problems"][1]
    assert gpus_seen(cluster, "default", "compute-0", gpus=1) == 0
    assert [(e["pod"], e["container"], e["node"]) for e in found["exposed"]] == [
        ("rhods-notebooks/nb", "proxy", "compute-0")
    ]
    notebooks, team = found["namespaces"]
    assert (notebooks["shared"], notebooks["without_quota"], notebooks["quota"]) == (True, ["nvidia.com/gpu"], {})
    assert [team[key]["nvidia.com/gpu"] for key in ("quota", "used", "free")] == [3, 1, 2]
    assert proof(cluster)["compute-0"]["seen_without_request"] == 4


@step
def test_a_wanted_count_must_fit_the_quota_and_the_free_gpus(cluster):
    assert audit(cluster, namespaces=["Team "], wanted_count=2)["fits"]
    assert (
        "the quota leaves 2 and the nodes have 2 free"
        in audit(cluster, namespaces=["team"], wanted_count=3)["fit_reason"]
    )
    assert not audit(cluster, wanted_count=1, wanted_resource="amd.com/gpu")["fits"]
    assert "no namespace tema" in failure_of(run_module("gpu_tenancy_info", {"namespaces": ["tema"]}, cluster=cluster))


@step
def test_without_consent_and_in_check_mode_nothing_is_written(cluster):
    before = len(cluster.writes())
    refusal = failure_of(guard(cluster))
    assert "rhods-notebooks/nb: container proxy would lose" in refusal and "team/job: a new pod like it" in refusal
    assert "its namespace uses 1 nvidia.com/gpu, and gets 0" in failure_of(guard(cluster, default_quota=0))
    assert "may restart the driver on compute-0" in failure_of(guard(cluster, disrupt_workloads=True))
    unforced = failure_of(guard(cluster, check=True, disrupt_workloads=True, restart_drivers=True))
    assert "team/job on compute-0 has no controller" in unforced and "gpu_tenancy_force_eviction" in unforced
    plan = succeeds(guard(cluster, check=True, **CONSENT))
    assert plan["changed"] and "taint Node compute-0" in plan["written"]
    assert "DaemonSets default/storage" in str(plan["warnings"])
    assert len(cluster.writes()) == before


@step
def test_enforcing_corrects_the_mix_and_taints_after_the_tolerations(cluster):
    started = cluster.api.get("Pod", "nb", "rhods-notebooks")["status"]["startTime"]
    wait_until(lambda: timestamp() > started, "the next second, since the API's times have no fractions")
    succeeds(guard(cluster, taint=False, default_quota=1, disrupt_workloads=True))
    assert [(e["container"], e["route"]) for e in audit(cluster)["exposed"]] == [("proxy", "before-guard")]
    before = len(cluster.writes())
    plan_and_run(cluster, "_gpu_tenancy_guard", {"wait_timeout": 90, "default_quota": 1, **CONSENT})
    assert has_settled(cluster, "compute-0") and not cluster.api.get("Pod", "job", "team")
    assert policy_env(cluster) == {"THEIRS": "1", ACCEPT_VARIABLE: "false"}
    written = [entry["objectRef"]["resource"] for entry in cluster.writes()[before:]]
    assert "clusterpolicies" not in written[written.index("nodes") :] and taints(cluster, "compute-0") == [
        "nvidia.com/gpu"
    ]
    assert "team" not in [
        q["metadata"]["namespace"] for q in cluster.api.list("ResourceQuota") if q["metadata"].get("labels")
    ]
    assert cluster.api.list("AcceleratorProfile", "opendatahub")[0]["spec"]["identifier"] == "nvidia.com/gpu"
    seen = proof(cluster)["compute-0"]
    assert (seen["ok"], seen["seen_without_request"], seen["seen_with_request"]) == (True, 0, 1)
    found = audit(cluster)
    assert found["guarded"] and [route["id"] for route in found["open_routes"]] == ["privileged"]
    assert not succeeds(guard(cluster, default_quota=1))["changed"]


@step
def test_a_new_node_gets_the_taint(cluster):
    record_devices(cluster.sandbox.folder, "compute-1", profile("T4").devices)
    wait_for_gpus(cluster, {"compute-1": 1})
    assert succeeds(guard(cluster, state="extended", nodes=["compute-1", "compute-2"]))["changed"]
    assert (taints(cluster, "compute-1"), taints(cluster, "compute-2")) == (["nvidia.com/gpu"], [])


@step
def test_removal_takes_only_what_the_guard_added(cluster):
    node = cluster.api.get("Node", "compute-1")
    cluster.api.patch(node, {"spec": {"taints": [*node["spec"]["taints"], {"key": "site", "effect": "NoSchedule"}]}})
    succeeds(guard(cluster, state="absent", restart_drivers=True))
    assert has_settled(cluster, "compute-0") and has_settled(cluster, "compute-1")
    assert policy_env(cluster) == {"THEIRS": "1", ACCEPT_MOUNTS: "true", STRATEGY: "volume-mounts"}
    assert cluster.api.list("ClusterPolicy")[0]["spec"]["daemonsets"]["tolerations"] == [THEIR_TOLERATION]
    assert (taints(cluster, "compute-0"), taints(cluster, "compute-1")) == ([], ["site"])
    assert [quota["metadata"]["name"] for quota in cluster.api.list("ResourceQuota")] == ["theirs"]
    assert not succeeds(guard(cluster, state="absent"))["changed"]
    assert not succeeds(guard(cluster, state="extended", nodes=["compute-0"]))["changed"]


@step
def test_a_policy_that_argo_owns_gets_a_patch_and_no_write(cluster):
    [policy] = cluster.api.list("ClusterPolicy")
    cluster.api.patch(policy, {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "gpu"}}})
    before = len(cluster.writes())
    refusal = failure_of(guard(cluster, **CONSENT))
    assert "Argo CD owns" in refusal and ACCEPT_VARIABLE in refusal and len(cluster.writes()) == before
