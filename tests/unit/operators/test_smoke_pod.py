import pytest

from lab import scc
from plugins.module_utils.stack.proof.smoke_pod import CUDA, ROCM, smoke_pod

NAMESPACE = {"metadata": {"name": "gpufleet", "annotations": {scc.UID_RANGE: "1000640000/10000", scc.MCS: "s0:c1,c0"}}}
TAINTS = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}, {"key": "node.kubernetes.io/unschedulable"}]
NODE = {"metadata": {"name": "gpu-1.ocp4.example.com"}, "spec": {"taints": TAINTS}}


@pytest.mark.parametrize(
    ("openshift", "context"),
    [((4, 11, 0), {"seccompProfile": {"type": "RuntimeDefault"}}), ((4, 8, 17), {"runAsUser": 1000640000})],
)
def test_the_pod_fits_the_restricted_constraint_of_its_release(openshift, context):
    spec = smoke_pod(NODE, "nvidia.com/gpu", CUDA, NAMESPACE, openshift)["spec"]
    assert spec["securityContext"] == {"runAsNonRoot": True, **context}


@pytest.mark.parametrize("workload", [CUDA, ROCM])
@pytest.mark.parametrize("is_admin", [True, False])
@pytest.mark.parametrize("release", [(4, 8), (4, 12), (4, 21)])
def test_on_each_release_the_pod_is_admitted_with_a_user(release, is_admin, workload):
    usual = "restricted-v2" if release >= (4, 11) else "restricted"

    def may_use(constraint):
        return is_admin or constraint["metadata"]["name"] == usual

    wanted = smoke_pod(NODE, "nvidia.com/gpu", workload, NAMESPACE, (*release, 0))
    pod = scc.admit(wanted, NAMESPACE, scc.default_constraints(release), may_use, release)
    assert pod["metadata"]["annotations"][scc.CHOSEN] == ("anyuid" if is_admin and release < (4, 11) else usual)
    assert (pod["spec"]["securityContext"] | pod["spec"]["containers"][0]["securityContext"])["runAsUser"] == 1000640000


def test_it_tolerates_the_sites_taints_but_not_a_cordon():
    spec = smoke_pod(NODE, "nvidia.com/gpu", CUDA, NAMESPACE, (4, 21, 0))["spec"]
    assert spec["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists"}]
