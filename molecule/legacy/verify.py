from lab.scenarios import KVM_2
from lab.standins.machine_config import files_on, reboots
from tests.support.servers import (
    assert_a_limited_run_changes_nothing,
    assert_gpu_node,
    assert_operators_run_and_cuda_passed,
    molecule_lab,
    objects,
)

lab = molecule_lab("legacy")
WORKERS = ["compute-0", "compute-1", "compute-2", "gpu-1.ocp4.example.com"]


def test_the_node_is_known_to_every_server():
    assert lab.cluster.api.request("GET", "/version")["minor"] == "21"
    assert_gpu_node(lab, "gpu-1.ocp4.example.com", "192.0.2.31", KVM_2, ["10de:1eb8"], gpus=1)
    assert_operators_run_and_cuda_passed(lab, times=1)


def test_the_old_crd_was_backed_up_and_replaced():
    crd = objects(lab, "apiextensions.k8s.io/v1", "CustomResourceDefinition")["nodefeaturediscoveries.nfd.openshift.io"]
    assert crd["status"]["storedVersions"] == ["v1"]
    assert any(name.startswith("nodefeaturediscoveries") for name in objects(lab, "v1", "Secret", "gpufleet"))


def test_the_new_entitlement_won_on_every_worker_at_one_reboot_each():
    certificate = (lab.sandbox.folder / "entitlement.pem").read_bytes().partition(b"-----END")[0]
    for name in WORKERS:
        assert certificate in files_on(lab.cluster.api, name)["/etc/pki/entitlement/entitlement.pem"]
    assert {name: count for name, count in reboots(lab.cluster.api).items() if count} == dict.fromkeys(WORKERS, 1)


def test_no_budget_was_touched_and_no_other_pod_deleted():
    paths = [entry["requestURI"] for entry in lab.cluster.writes()]
    assert [path for path in paths if "poddisruptionbudgets" in path or "openshift-storage" in path] == []


def test_the_forgotten_gpu_works_too():
    assert objects(lab, "v1", "Node")["compute-0"]["status"]["allocatable"]["nvidia.com/gpu"] == "1"


def test_a_run_for_one_node_leaves_the_others_as_they_were():
    assert_a_limited_run_changes_nothing(lab)
