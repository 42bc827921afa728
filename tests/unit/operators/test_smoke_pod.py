import pytest

from plugins.module_utils.proof.smoke_pod import CUDA, UID_RANGE, smoke_pod

NAMESPACE = {"metadata": {"name": "gpufleet", "annotations": {UID_RANGE: "1000640000/10000"}}}
TAINTS = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}, {"key": "node.kubernetes.io/unschedulable"}]
NODE = {"metadata": {"name": "gpu-1.ocp4.example.com"}, "spec": {"taints": TAINTS}}


@pytest.mark.parametrize(
    ("openshift", "context"),
    [((4, 11, 0), {"seccompProfile": {"type": "RuntimeDefault"}}), ((4, 8, 17), {"runAsUser": 1000640000})],
)
def test_the_pod_fits_the_restricted_constraint_of_its_release(openshift, context):
    spec = smoke_pod(NODE, "nvidia.com/gpu", CUDA, NAMESPACE, openshift)["spec"]
    assert spec["securityContext"] == {"runAsNonRoot": True, **context}


def test_it_tolerates_the_sites_taints_but_not_a_cordon():
    spec = smoke_pod(NODE, "nvidia.com/gpu", CUDA, NAMESPACE, (4, 21, 0))["spec"]
    assert spec["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists"}]
