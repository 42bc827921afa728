"""What gpu_smoke_test makes of a pod that never ends."""

from plugins.module_utils.kube.kinds import NAMESPACE, NODE, POD, SERVICE_ACCOUNT
from plugins.module_utils.stack.proof.smoke_pod import CUDA
from plugins.module_utils.stack.proof.smoke_test import SmokeTest, smoke_test
from tests.unit.operators.fake_cluster import FakeCluster


def run(status, *latecomers):
    def kubelet(verb, pod):
        if verb == "create":
            pod["status"] = status
            cluster.add(*latecomers)

    ready = {"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"nvidia.com/gpu": "1"}}
    cluster = FakeCluster(NODE.new("gpu", status=ready), SERVICE_ACCOUNT.new("default", "tests"), on_write=kubelet)
    cluster.add(namespace := NAMESPACE.new("tests"))
    cluster.request, cluster.text = (lambda *_: namespace), (lambda *_, **__: "Copy input data")
    [node] = smoke_test(cluster, ["gpu"], SmokeTest({}, "tests", False, 0), check_mode=False)["nodes"]
    assert cluster.writes == ["create Pod", "delete Pod"]
    return node


def test_a_node_whose_gpu_a_tenant_takes_first_is_busy_and_gets_no_record():
    unschedulable = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    tenant = POD.new("tenant", "theirs", spec={"containers": [{"resources": {"requests": {"nvidia.com/gpu": "1"}}}]})
    assert run(unschedulable, tenant)["result"] == "busy"
    assert run(unschedulable)["result"] == "failed"


def test_the_log_of_a_test_that_hangs_is_kept():
    node = run({"phase": "Running"})
    assert (node["ok"], node["log"]) == (False, "Copy input data")


def test_an_image_named_for_one_vendor_leaves_the_others_nodes_their_recipes():
    own = {"image": "registry.example.com/cuda13", "command": ["vectorAdd"]}
    test = SmokeTest({"amd": "mirror.example.com/rocm"}, "tests", False, 0, {"gb300": own, "mi300x": own})
    nodes = {"gb300": "nvidia", "l4": "nvidia", "mi300x": "amd"}
    images = [test.workload(*node).image for node in nodes.items()]
    assert images == [own["image"], CUDA.image, "mirror.example.com/rocm"]
