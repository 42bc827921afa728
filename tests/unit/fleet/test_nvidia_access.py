"""An agent gets NVIDIA's management libraries as the operator's own operands do."""

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.kinds import CLUSTER_POLICY, CSV, RUNTIME_CLASS
from plugins.module_utils.stack.agents.deployment import converge
from tests.unit.fleet.test_agents import DEFAULTS
from tests.unit.operators.fake_cluster import FakeCluster

OPERANDS = "nvidia-gpu-operator"
NRI = {"cdi": {"enabled": True, "nriPluginEnabled": True}}
LISTED = NRI | {"toolkit": {"env": [{"name": "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES", "value": "other,agents"}]}}
ANNOTATED = {"nvidia.cdi.k8s.io/container.agent": "management.nvidia.com/gpu=all"}


class Planning(FakeCluster):
    def request(self, *_arguments):
        return {"gitVersion": "v1.34.3"}

    def create(self, kind, item, dry_run=False):
        assert dry_run


def planned_pod(version, spec, namespace="agents"):
    """The operator makes its RuntimeClass in every mode but NRI, also where CRI-O has no such handler."""
    csv = CSV.new(
        f"gpu-operator-certified.v{version}", OPERANDS, spec={"version": version}, status={"phase": "Succeeded"}
    )
    policy = CLUSTER_POLICY.new("policy", metadata={"creationTimestamp": "2026"}, spec=spec)
    classes = [] if "nriPluginEnabled" in str(spec) else [RUNTIME_CLASS.new("nvidia")]
    params = {"images": {"nvidia": "agent"}, "management_libraries": ["nvidia"], "privileged": True, "retire": []}
    params |= {"namespace": namespace, "retire_first": False}
    result = converge(Planning(csv, policy, *classes), DEFAULTS | params, True, True)
    return result["diff"][-1]["after"]["spec"]["template"]


@pytest.mark.parametrize(
    ("version", "spec", "namespace", "runtime_class", "annotations"),
    [
        ("25.3.4", {}, "agents", None, {}),
        ("26.3.3", {"cdi": {"enabled": False}}, "agents", None, {}),
        ("26.3.3", {}, "agents", "nvidia", {}),
        ("26.3.3", {"operator": {"runtimeClass": "gpu"}}, "agents", "gpu", {}),
        ("26.3.3", NRI, OPERANDS, None, ANNOTATED),
        ("26.7.0", LISTED, "agents", None, ANNOTATED),
    ],
)
def test_the_cluster_policy_decides_how(version, spec, namespace, runtime_class, annotations):
    pod = planned_pod(version, spec, namespace)
    assert pod["spec"].get("runtimeClassName") == runtime_class
    assert {key: value for key, value in pod["metadata"]["annotations"].items() if "nvidia" in key} == annotations
    # Under the guard the toolkit obeys the variable only in a privileged container.
    assert pod["spec"]["containers"][0]["securityContext"] == {"privileged": True}


@pytest.mark.parametrize(("version", "spec", "has_list"), [("26.7.0", NRI, True), ("26.3.3", LISTED, False)])
def test_with_nri_a_namespace_that_the_toolkit_would_skip_is_refused(version, spec, has_list):
    with pytest.raises(GpuFleetError, match=f"Run the agent in the namespace {OPERANDS}") as refusal:
        planned_pod(version, spec)
    assert ("NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES" in str(refusal.value)) == has_list
