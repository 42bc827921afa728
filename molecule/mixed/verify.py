from lab.scenarios import KVM_1, KVM_2
from lab.standins.machine_config import files_on, reboots
from tests.support.running import run_playbook
from tests.support.servers import assert_a_limited_run_changes_nothing, assert_gpu_node, molecule_lab, objects

lab = molecule_lab("mixed")
NVIDIA, AMD = "gpu-1.ocp4.example.com", "gpu-2.ocp4.example.com"


def test_the_nvidia_node_offers_its_mig_instances():
    assert_gpu_node(lab, NVIDIA, "192.0.2.31", KVM_1, ["10de:2330"], gpus=1, offers={"nvidia.com/gpu": 7})
    assert objects(lab, "v1", "Node")[NVIDIA]["metadata"]["labels"]["nvidia.com/gpu.product"].endswith("MIG-1g.10gb")


def test_the_amd_node_offers_its_gpu():
    assert_gpu_node(lab, AMD, "192.0.2.32", KVM_2, ["1002:74a1"], gpus=1, offers={"amd.com/gpu": 1})
    assert len(objects(lab, "amd.com/v1alpha1", "DeviceConfig", "openshift-amd-gpu")) == 1


def test_each_passed_its_vendors_test():
    logs = [file.read_text() for file in lab.sandbox.folder.glob("pod-logs/*")]
    logs = [log for log in logs if not log.startswith("null")]  # the guard's looks at /dev
    assert sorted(("Test PASSED" in log, "gfx" in log) for log in logs) == [(False, True), (True, False)]


def test_only_the_amd_node_got_the_blacklist_and_rebooted():
    path = "/etc/modprobe.d/amdgpu-blacklist.conf"
    assert [name for name in objects(lab, "v1", "Node") if path in files_on(lab.cluster.api, name)] == [AMD]
    assert {name: count for name, count in reboots(lab.cluster.api).items() if count} == {AMD: 1}


def test_the_guard_was_enforced_without_a_second_write_to_the_device_config():
    nodes = objects(lab, "v1", "Node")
    assert [nodes[name]["spec"]["taints"][0]["key"] for name in (NVIDIA, AMD)] == ["nvidia.com/gpu", "amd.com/gpu"]
    assert [w["verb"] for w in lab.cluster.writes() if w["objectRef"]["resource"] == "deviceconfigs"] == ["create"]


def test_the_verification_knows_the_amd_node_without_asking_its_hypervisor():
    run = run_playbook("gpufleet.openshift.verify", lab.inventory)
    assert run.returncode == 0, run.output


def test_a_run_for_one_node_leaves_the_others_as_they_were():
    assert_a_limited_run_changes_nothing(lab)
