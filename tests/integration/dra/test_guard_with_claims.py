"""The guard's admission policy on a real API server, for pods that have a claim."""

import pytest
import yaml

from lab import paths
from lab.api import ApiFailure, manifest, path_of
from lab.operands import add_namespace
from lab.sandbox import wait_until
from tests.support import dra
from tests.support.access import token_with
from tests.support.running import run_module, succeeds


def refusal(cluster, namespace, env=(), **spec):
    container = {"name": "main", "image": "train", "env": list(env), "resources": {"claims": [{"name": "gpu"}]}}
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    pod = manifest("Pod", "train", namespace, spec={"containers": [container], "resourceClaims": claims, **spec})
    try:
        cluster.api.request("POST", path_of("Pod", "", namespace), pod, dryRun="All")
    except ApiFailure as failure:
        return str(failure)
    return ""


@pytest.fixture
def cluster(openshift):
    add_namespace(openshift, "team")
    openshift.api.ensure(
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}
    )
    return openshift


def guard(cluster, **options):
    succeeds(run_module("_gpu_tenancy_guard", {"default_quota": 1, **options}, cluster=cluster))


def test_a_claim_opens_the_gpu_nodes_only_where_gpus_can_be_claimed(cluster):
    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    guard(cluster)
    wait_until(lambda: "requests no GPU" in refusal(cluster, "team", tolerations=tolerations), "the refusal")
    guard(cluster, allocation={"nvidia": "dra"})
    wait_until(lambda: not refusal(cluster, "team", tolerations=tolerations), "the pod to be admitted")
    # The claim may be for a NIC, on a node that has NVIDIA's toolkit.
    variable = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}
    assert "sets NVIDIA_VISIBLE_DEVICES" in refusal(cluster, "team", env=[variable])
    assert "NVIDIA runtime class" in refusal(cluster, "team", runtimeClassName="nvidia")


def test_claims_have_a_quota_from_the_first_run_and_a_later_namespace_gets_none(cluster):
    guard(cluster, allocation={"nvidia": "dra"})
    hard = cluster.api.get("ResourceQuota", "gpufleet-gpus", "team")["spec"]["hard"]
    assert hard[f"{dra.NVIDIA}.deviceclass.resource.k8s.io/devices"] == "1"
    add_namespace(cluster, "later")
    wait_until(lambda: "has no GPU quota yet" in refusal(cluster, "later"), "the refusal")
    assert refusal(cluster, "team") == ""


def test_an_account_that_may_not_read_dra_sets_quotas_until_the_cluster_has_it(cluster):
    guard(cluster, default_quota=2)  # another test may have left a guard for claims
    texts = ((paths.CHECKOUT / f"rbac/{name}.yml").read_text() for name in ("plan", "run"))
    rules = [rule for text in texts for role in yaml.safe_load_all(text) for rule in role.get("rules", ())]
    token = token_with(cluster, [rule for rule in rules if "resource.k8s.io" not in rule["apiGroups"]])
    spec = {
        "containers": [{"name": "main", "image": "router"}],
        "resourceClaims": [{"name": "nic", "resourceClaimName": "nic"}],
    }
    cluster.api.create(manifest("Pod", "router", "team", spec=spec))
    account = {"host": cluster.url, "api_key": token, "ca_cert": cluster.authority.certificate}
    options = {"default_quota": 1, **account}
    result = succeeds(run_module("_gpu_tenancy_guard", options))
    assert "would not limit a DRA driver's GPUs" in str(result["warnings"])
    assert cluster.api.get("ResourceQuota", "gpufleet-gpus", "team")["spec"]["hard"]["requests.nvidia.com/gpu"] == "1"
    assert "ResourceClaims may not be read" in str(succeeds(run_module("gpu_tenancy_info", account)))
    guard(cluster, allocation={"nvidia": "dra"})
    assert "Apply rbac/plan.yml again" in run_module("_gpu_tenancy_guard", options)["msg"]
