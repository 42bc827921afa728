from lab.scenarios import KVM_1, KVM_2
from lab.standins.machine_config import reboots
from tests.support.servers import assert_gpu_node, assert_operators_run_and_cuda_passed, molecule_lab, objects
from tests.support.tenants import gpus_seen

lab = molecule_lab("default")


def test_both_nodes_are_known_to_every_server():
    assert_gpu_node(lab, "gpu-1.ocp4.example.com", "192.0.2.31", KVM_1, ["10de:26b9", "10de:22ba"] * 2, gpus=2)
    assert_gpu_node(lab, "gpu-2.ocp4.example.com", "192.0.2.32", KVM_2, ["10de:1eb8"], gpus=1)


def test_cuda_passed_once_on_each():
    assert_operators_run_and_cuda_passed(lab, times=2)


def test_four_certificates_were_issued():
    requests = objects(lab, "certificates.k8s.io/v1", "CertificateSigningRequest").values()
    assert [bool(request["status"].get("certificate")) for request in requests] == [True] * 4


def test_no_node_rebooted_and_no_machine_config_was_written():
    assert set(reboots(lab.cluster.api).values()) == {0}
    assert [entry for entry in lab.cluster.writes() if "machineconfig" in entry["requestURI"]] == []


def test_the_guard_came_with_the_cluster_policy_and_no_taint():
    # Monitoring patches it before the first test pod. The guard's stage comes after that.
    written = [write["objectRef"]["resource"] for write in lab.cluster.writes()]
    assert "clusterpolicies" in written and "clusterpolicies" not in written[written.index("pods") :]
    assert gpus_seen(lab.cluster, "openshift", "gpu-1.ocp4.example.com", runtimeClassName="nvidia") == 0
    assert "nvidia.com/gpu" not in str([node["spec"] for node in objects(lab, "v1", "Node").values()])
