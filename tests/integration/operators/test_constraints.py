"""Our pods under security context constraints and the Pod Security levels that follow from them."""

import pytest
import yaml

from lab import paths, scc
from lab.api import manifest
from lab.scenarios import STANDINS
from tests.support.operators import with_gpu_operator
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_operands

NVIDIA_NODE, AMD_NODE = "compute-0", "compute-1"
IMAGES = {kind: f"registry.example.com/agent:{kind}" for kind in ("nvidia", "none")}
HOST_PORT = {"all": {"container": {"ports": [{"containerPort": 9400, "hostPort": 9400}]}}}


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {NVIDIA_NODE: ["L40S"]})
    succeeds(
        run_module(
            "_gpu_tenancy_guard",
            {
                "taint": True,
                "admission": "deny",
                "exempt_namespaces": ["watch-cluster-admin", "watch-gpufleet-run", "plain", "ports"],
            },
            cluster=openshift,
        )
    )
    openshift.start_standins("scc", *(name for name in STANDINS if name not in ("amd", "machine_config")))
    one = {"amd.com/gpu": "1"}
    openshift.api.set_status(openshift.api.get("Node", AMD_NODE), {"capacity": one, "allocatable": one})
    for file in ("plan.yml", "run.yml", "agents.yml"):
        for item in yaml.safe_load_all((paths.CHECKOUT / "rbac" / file).read_text()):
            openshift.api.ensure(item)
    wait_for_operands(openshift)
    return openshift


def connection(cluster, account):
    if account == "cluster-admin":
        return {"kubeconfig": cluster.kubeconfig}
    return {
        "host": cluster.url,
        "api_key": cluster.token("gpufleet", account),
        "ca_cert": cluster.authority.certificate,
    }


def user_of(pod):
    return (pod["spec"]["securityContext"] | pod["spec"]["containers"][0]["securityContext"]).get("runAsUser")


def could_start_any_image(pod):
    """Under runAsNonRoot the kubelet refuses an image whose user is root or a name, unless the pod has a UID."""
    context = pod["spec"]["securityContext"] | pod["spec"]["containers"][0].get("securityContext", {})
    return bool(context.get("runAsUser") or not context.get("runAsNonRoot"))


def constraint_of(pod):
    return pod["metadata"].get("annotations", {}).get(scc.CHOSEN)


def pods_made(cluster, namespace, module, arguments):
    """The two pods that the module made, as they were admitted. It has deleted them by the time it ends."""
    since = cluster.api.request("GET", "/api/v1/pods", limit="1")["metadata"]["resourceVersion"]
    result = succeeds(run_module(module, arguments))
    assert [node["result"] for node in result["nodes"]] == ["passed"] * len(arguments["nodes"]), result
    added = (event["object"] for event in cluster.api.watch("Pod", since) if event["type"] == "ADDED")
    own = (pod for pod in added if pod["metadata"]["namespace"] == namespace)
    return [next(own), next(own)]


@pytest.mark.parametrize("account", ["cluster-admin", "gpufleet-run"])
@pytest.mark.parametrize(
    ("module", "nodes"), [("gpu_smoke_test", [NVIDIA_NODE, AMD_NODE]), ("_gpu_tenancy_test", [NVIDIA_NODE])]
)
def test_the_proofs_run_restricted_with_a_user_of_the_namespace(cluster, account, module, nodes):
    pods = pods_made(cluster, "gpufleet", module, {"nodes": nodes, **connection(cluster, account)})
    first_uid = cluster.api.get("Namespace", "gpufleet")["metadata"]["annotations"][scc.UID_RANGE].partition("/")[0]
    assert [(constraint_of(pod), user_of(pod)) for pod in pods] == [("restricted-v2", int(first_uid))] * 2


def test_the_smoke_test_has_a_user_where_no_constraint_assigns_one(cluster):
    arguments = {"nodes": [NVIDIA_NODE, AMD_NODE], "namespace": "default", "kubeconfig": cluster.kubeconfig}
    assert all(map(could_start_any_image, pods_made(cluster, "default", "gpu_smoke_test", arguments)))


def agents(cluster, namespace, check=False, account="cluster-admin", **arguments):
    arguments = {"name": "agent", "namespace": namespace, "images": IMAGES, "wait_timeout": 40, **arguments}
    return run_module("_gpu_agent_sets", arguments | connection(cluster, account), check=check)


def agent_pods(cluster, namespace):
    pods = cluster.api.list("Pod", namespace, labelSelector="app.kubernetes.io/name=agent")
    assert pods and all(map(could_start_any_image, pods))
    return {pod["spec"]["containers"][0]["image"].rpartition(":")[2]: pod for pod in pods}


@pytest.mark.parametrize(("namespace", "constraint"), [("plain", "restricted-v2"), ("kube-public", None)])
def test_an_ordinary_agent_gets_a_user(cluster, namespace, constraint):
    succeeds(agents(cluster, namespace))
    assert {constraint_of(pod) for pod in agent_pods(cluster, namespace).values()} == {constraint}


@pytest.mark.parametrize("account", ["cluster-admin", "gpufleet-run"])
def test_under_the_guard_only_the_agent_that_watches_gpus_is_privileged(cluster, account):
    namespace, watching = f"watch-{account}", {"management_libraries": ["nvidia"], "privileged": True}
    succeeds(agents(cluster, namespace, account=account, **watching))
    pods = agent_pods(cluster, namespace)
    assert {kind: constraint_of(pod) for kind, pod in pods.items()} == {"nvidia": "privileged", "none": "restricted-v2"}
    assert pods["nvidia"]["spec"]["runtimeClassName"] == "nvidia"
    assert not succeeds(agents(cluster, namespace, account=account, **watching))["changed"]


def test_an_agent_that_the_guard_would_refuse_is_told_how_to_be_exempt(cluster):
    for arguments in ({}, {"management_libraries": ["nvidia"], "privileged": True}):
        assert "gpu_tenancy_exempt_namespaces" in failure_of(agents(cluster, "tenant", **arguments))
    assert cluster.api.get("Namespace", "tenant") is None


def test_no_agent_is_retired_for_one_whose_pods_would_be_refused(cluster):
    cluster.api.create(manifest("Namespace", "ports"))
    template = {"metadata": {"labels": {"app": "old"}}, "spec": {"containers": [{"name": "old", "image": "old"}]}}
    spec = {"selector": {"matchLabels": {"app": "old"}}, "template": template}
    cluster.api.create(manifest("DaemonSet", "old", "ports", spec=spec))
    swap = {"overrides": HOST_PORT, "retire": ["old"], "retire_first": True, "account": "gpufleet-run"}
    assert "privileged: true" in str(succeeds(agents(cluster, "ports", True, **swap))["warnings"])
    for check in (False, True):
        said = failure_of(agents(cluster, "ports", check, **swap, wait_timeout=2))
        assert [item["metadata"]["name"] for item in cluster.api.list("DaemonSet", "ports")] == ["old"]
        assert "Host ports are not allowed" in said and "privileged: true" in said

    succeeds(agents(cluster, "ports", privileged=True, **swap))
    assert {constraint_of(pod) for pod in agent_pods(cluster, "ports").values()} == {"privileged"}
