"""The guard's admission policy on a real API server, for pods that have a claim."""

import pytest

from lab.api import ApiFailure, manifest, path_of
from lab.operands import add_namespace
from lab.sandbox import wait_until
from tests.support import dra
from tests.support.running import run_module, succeeds


def refusal(cluster, namespace, **spec):
    container = {"name": "main", "image": "train", "resources": {"claims": [{"name": "gpu"}]}}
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
    return openshift


def guard(cluster, **options):
    succeeds(run_module("_gpu_tenancy_guard", {"default_quota": 1, **options}, cluster=cluster))


def test_a_claim_opens_the_gpu_nodes_only_where_gpus_can_be_claimed(cluster):
    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    guard(cluster)
    wait_until(lambda: "requests no GPU" in refusal(cluster, "team", tolerations=tolerations), "the refusal")
    guard(cluster, allocation={"nvidia": "dra"})
    wait_until(lambda: not refusal(cluster, "team", tolerations=tolerations), "the pod to be admitted")


def test_claims_have_a_quota_from_the_first_run_and_a_later_namespace_gets_none(cluster):
    guard(cluster, allocation={"nvidia": "dra"})
    hard = cluster.api.get("ResourceQuota", "gpufleet-gpus", "team")["spec"]["hard"]
    assert hard[f"{dra.NVIDIA}.deviceclass.resource.k8s.io/devices"] == "1"
    add_namespace(cluster, "later")
    wait_until(lambda: "has no GPU quota yet" in refusal(cluster, "later"), "the refusal")
    assert refusal(cluster, "team") == ""
