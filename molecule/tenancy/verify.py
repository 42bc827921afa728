import json

from lab.toolkit import ACCEPT_VARIABLE
from tests.support.servers import assert_a_limited_run_changes_nothing, molecule_lab, objects
from tests.support.tenants import gpus_seen, policy_env

lab = molecule_lab("tenancy")
cluster = lab.cluster


def test_with_cdi_on_the_guard_has_closed_the_leak():
    assert policy_env(cluster) == {ACCEPT_VARIABLE: "false"}
    # From an exempt namespace, since admission would refuse this pod anywhere else.
    assert gpus_seen(cluster, "openshift", "compute-0", runtimeClassName="nvidia") == 0
    assert gpus_seen(cluster, "team-a", "compute-0", gpus=1) == 1


def test_the_gpu_nodes_and_no_others_have_the_taint_and_the_proof():
    nodes = objects(lab, "v1", "Node")
    tainted = [name for name, node in nodes.items() if "nvidia.com/gpu" in str(node["spec"].get("taints"))]
    assert tainted == ["compute-0", "gpu-1.ocp4.example.com"]
    for name in tainted:
        assert json.loads(nodes[name]["metadata"]["annotations"]["gpufleet.openshift/tenancy-test"])["proved"]


def test_the_quotas_and_the_profile_are_there():
    quotas = {item["metadata"]["namespace"]: item["spec"]["hard"] for item in cluster.api.list("ResourceQuota")}
    assert quotas["team-a"] == {"requests.nvidia.com/gpu": "2"}
    assert quotas["rhods-notebooks"] == {"requests.nvidia.com/gpu": "0"}
    assert not quotas.keys() & {"gpufleet", "nvidia-gpu-operator", "kube-system", "openshift"}
    [profile] = cluster.api.list("HardwareProfile", "redhat-ods-applications")
    assert profile["spec"]["identifiers"][-1]["identifier"] == "nvidia.com/gpu"
    assert profile["spec"]["scheduling"]["node"]["tolerations"][0]["key"] == "nvidia.com/gpu"


def test_a_run_for_one_node_leaves_the_others_as_they_were():
    assert_a_limited_run_changes_nothing(lab)
