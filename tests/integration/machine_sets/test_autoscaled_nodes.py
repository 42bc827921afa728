"""A node that the autoscaler adds after stack.yml, while no playbook runs."""

import pytest

from lab.api import manifest
from lab.sandbox import Sandbox, wait_until
from lab.scenarios import Lab
from lab.standins.base import is_ready, labels_of
from tests.support.running import run_playbook

pytestmark = pytest.mark.deep
SETTINGS = {
    "gpu_machine_sets": [{"name": "t4", "instance_type": "g4dn.xlarge", "min_replicas": 0, "max_replicas": 2}],
    "nvidia_operator_driver_classes": [{"name": "turing", "models": ["T4"], "version": "580.95.05"}],
    "gpu_sharing_mode": "time-slicing",
    "gpu_sharing_replicas": 4,
    "gpu_tenancy_mode": "enforce",
}
TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


@pytest.fixture
def cluster():
    with Sandbox.temporary() as sandbox:
        lab = Lab(sandbox)
        lab.start("cloud")
        yield lab.cluster


def test_from_zero_it_offers_its_gpus_under_its_driver_class_and_time_slicing(cluster):
    api = cluster.api
    scale_down = {"enabled": True, "unneededTime": "0s"}
    autoscaler = api.create(manifest("ClusterAutoscaler", "default", spec={"scaleDown": scale_down}))
    run = run_playbook("gpufleet.openshift.stack", {"all": {"vars": SETTINGS}}, cluster=cluster, report=True)
    assert (run.returncode, list(run.results.values())) == (0, ["CUDA passed"]), run.output
    wait_until(lambda: len(api.list("Machine")) == 2, "the autoscaler to take the proved node", 120)

    api.patch(autoscaler, {"spec": {"scaleDown": {"enabled": False}}})
    writes = len(cluster.writes())
    container = {"name": "serve", "image": "serve", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    api.create(manifest("Pod", "serve", "default", spec={"containers": [container], "tolerations": [TAINT]}))

    def later_node():
        name = api.get("Pod", "serve", "default")["spec"].get("nodeName")
        node = name and api.get("Node", name)
        return node and "nvidia.com/cuda.driver-version.full" in labels_of(node) and node

    wait_until(lambda: is_ready(api.get("Pod", "serve", "default")) and later_node(), "the pod on a new node", 120)
    node = later_node()
    assert node["status"]["allocatable"]["nvidia.com/gpu"] == "4" and TAINT in node["spec"]["taints"]
    assert labels_of(node)["nvidia.com/cuda.driver-version.full"] == "580.95.05"
    assert len(cluster.writes()) == writes
    assert [TAINT] in [machine["spec"].get("taints") for machine in api.list("Machine")]
