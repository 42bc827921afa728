"""The scenario `dra` from the inventory to CUDA, with the accounts of rbac/, and the days after."""

import json

import pytest
import yaml

from lab import paths
from lab.api import ApiFailure, manifest
from lab.sandbox import Sandbox, wait_until
from lab.scenarios import Lab
from lab.standins.base import is_ready
from tests.support import dra
from tests.support.access import token_with
from tests.support.running import run_module, run_playbook, succeeds
from tests.support.story import step

pytestmark = pytest.mark.deep

NVIDIA, AMD = "gpu-1.ocp4.example.com", "gpu-2.ocp4.example.com"
OPERATOR = "nvidia-gpu-operator"
LIMITS = dict.fromkeys(("nvidia_operator_gpu_timeout", "amd_operator_gpu_timeout", "gpu_health_load_timeout"), 240)
CUDA = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubi8"


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox)
        started.start("dra")
        started.cluster.api.create(manifest("Namespace", "team"))
        yield started


@pytest.fixture(scope="module")
def play(lab):
    texts = ((paths.CHECKOUT / f"rbac/{name}.yml").read_text() for name in ("plan", "run", "health", "dra"))
    rules = [rule for text in texts for role in yaml.safe_load_all(text) for rule in role.get("rules", ())]
    config, file = json.loads(lab.cluster.kubeconfig.read_text()), lab.sandbox.folder / "limited.kubeconfig"
    config["users"][0]["user"] = {"token": token_with(lab.cluster, rules)}
    file.write_text(json.dumps(config))

    def run(name, *options, without=(), **variables):
        inventory = yaml.safe_load(lab.inventory.read_text())
        given = (
            inventory["gpu_nodes"]["vars"] | LIMITS | {"gpu_cluster_connection": {"kubeconfig": str(file)}} | variables
        )
        inventory["gpu_nodes"]["vars"] = {key: value for key, value in given.items() if key not in without}
        return run_playbook(f"gpufleet.openshift.{name}", inventory, *options, report=True)

    return run


def tenant_pod(name, image, claims=True, names_claim=True):
    container = {"name": "main", "image": image, "resources": {"claims": [{"name": "gpu"}] * (claims and names_claim)}}
    spec = {
        "containers": [container],
        "restartPolicy": "Never",
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}] * claims,
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    return manifest("Pod", name, "team", spec=spec)


def wait_for_phase(lab, name, phase):
    wait_until(lambda: lab.cluster.api.get("Pod", name, "team")["status"]["phase"] == phase, f"{name} to be {phase}")


def errors(lab):
    found = succeeds(run_module("gpu_diagnosis_info", {}, cluster=lab.cluster))["findings"]
    return [finding for finding in found if finding["severity"] != "warning"]


@step
def test_what_dra_cannot_do_is_refused_before_any_change(lab, play):
    run = play("site", gpu_sharing_mode="time-slicing", gpu_sharing_replicas=2)
    assert run.returncode == 2 and "this cluster uses DRA" in run.errors["gpu_sharing", NVIDIA], run.output
    assert lab.cluster.api.list("Subscription") == [] and lab.cluster.api.get("Node", NVIDIA) is None


@step
def test_it_ends_with_cuda_and_rocm_passing_by_a_claim(lab, play):
    run, api = play("site", gpu_health_level="quick"), lab.cluster.api
    assert run.returncode == 0, run.output
    assert run.results == {NVIDIA: "CUDA passed", AMD: "ROCm passed"}
    [node] = [node for node in run.report["nodes"] if node["name"] == NVIDIA]
    assert (node["gpus"], node["guard"]) == ("2 x NVIDIA-L40S", "proved")
    assert run.report["findings"] == [] and "[WARNING]" not in run.output, run.output
    assert api.list("ClusterPolicy") == []
    for name in (NVIDIA, AMD):
        live = api.get("Node", name)
        assert not any(".com/gpu" in resource for resource in live["status"]["allocatable"]) and live["spec"]["taints"]
    templates = {item["metadata"]["name"] for item in api.list("ResourceClaimTemplate", "gpufleet")}
    assert templates == {"test-1-gpu.nvidia.com", "test-2-gpu.nvidia.com", "test-1-gpu.amd.com"}
    monitor = api.get("ServiceMonitor", "gpufleet-monitoring", OPERATOR)
    assert monitor["spec"]["selector"]["matchExpressions"][0]["values"] == ["nvidia-dcgm-exporter-dra"]
    assert api.get("Namespace", OPERATOR)["metadata"]["labels"]["openshift.io/cluster-monitoring"] == "true"
    assert api.get("RoleBinding", "gpufleet-monitoring", OPERATOR)


@step
def test_a_second_run_changes_nothing_even_without_the_variables(play):
    run = play("site", without=("nvidia_operator_allocation", "amd_operator_allocation"))
    assert (run.returncode, run.changed, run.report["changes"]) == (0, 0, []), run.output


@step
def test_the_manifests_have_the_gpu_cluster(lab, play):
    folder = lab.sandbox.folder / "rendered"
    run = play("render", render_dir=str(folder))
    assert run.returncode == 0, run.output
    kinds = {item["kind"] for file in folder.rglob("*.y*ml") for item in yaml.safe_load_all(file.read_text()) if item}
    assert {"GPUCluster", "NVIDIADriver", "DeviceConfig"} <= kinds and "ClusterPolicy" not in kinds


@step
def test_verify_passes_and_the_diagnosis_finds_no_error(lab, play):
    run = play("verify")
    assert (run.returncode, run.results) == (0, {NVIDIA: "CUDA passed", AMD: "ROCm passed"}), run.output
    assert run.report["findings"] == [] and errors(lab) == []


@step
def test_the_check_before_a_cluster_upgrade_finds_the_drivers_and_counts_the_devices(lab):
    result = succeeds(run_module("cluster_upgrade_info", {"version": "4.22"}, cluster=lab.cluster))
    assert result["verdict"] == "ready", result["findings"]
    assert {row["resource"]: row["allocatable"] for row in result["capacity"]} == {dra.NVIDIA: 2, dra.AMD: 1}


@step
def test_the_guard_admits_a_pod_with_a_claim_and_no_other(lab):
    api = lab.cluster.api
    api.create(dra.claim_template("team", "gpu"))
    for pod in (tenant_pod("none", CUDA, claims=False), tenant_pod("unnamed", CUDA, names_claim=False)):
        with pytest.raises(ApiFailure, match=r"requests no GPU.*resources\.claims"):
            api.create(pod)
    api.create(tenant_pod("claiming", CUDA))
    wait_for_phase(lab, "claiming", "Succeeded")


@step
def test_a_node_whose_gpus_are_all_claimed_is_busy_and_its_driver_needs_consent(lab):
    for name in ("first", "second"):
        lab.cluster.api.create(tenant_pod(name, "train"))
        wait_for_phase(lab, name, "Running")
    [node] = succeeds(run_module("gpu_smoke_test", {"nodes": [NVIDIA]}, cluster=lab.cluster))["nodes"]
    assert node["result"] == "busy"
    upgrade = {"driver": {"version": "610.57.04"}}
    assert (
        "ends the GPU pods team/first, team/second"
        in run_module("_nvidia_upgrade", upgrade, cluster=lab.cluster)["msg"]
    )
    consent = {"restart_drivers": True, "force_eviction": True}
    [node] = succeeds(run_module("_nvidia_upgrade", upgrade | consent, cluster=lab.cluster))["nodes"]
    assert node["ok"] and node["driver"] == "610.57.04", node
    assert [pod["metadata"]["name"] for pod in lab.cluster.api.list("Pod", "team")] == ["claiming"]


@step
def test_a_crashed_plugin_is_found_and_its_node_is_not_taken_for_working(lab):
    lab.cluster.set_faults("dra-plugin-crashes")
    wait_until(lambda: not lab.cluster.api.list("ResourceSlice"), "the slices to go")
    found = {finding["object"].partition("/")[2].rpartition("-")[0]: finding for finding in errors(lab)}
    assert {"nvidia-dra-driver-kubelet-plugin", "amd-gpus-dra-driver"} == found.keys(), found
    assert "libnvidia-ml.so.1" in found["nvidia-dra-driver-kubelet-plugin"]["evidence"]
    wait = {"nodes": [{"name": NVIDIA}, {"name": AMD, "vendor": "amd"}], "wait_timeout": 0}
    for node in succeeds(run_module("_gpu_node_wait", wait, cluster=lab.cluster))["nodes"]:
        assert not node["ok"] and "dra-driver" in node["reason"]
    lab.cluster.set_faults()
    wait_until(lambda: len(lab.cluster.api.list("ResourceSlice")) == 2, "the slices to return")
    wait_until(lambda: all(map(is_ready, lab.cluster.api.list("Pod", OPERATOR))), "the operands")


@step
def test_the_stack_comes_off(lab):
    api = lab.cluster.api
    run = run_playbook("gpufleet.openshift.stack", None, "-e", "stack_state=absent", cluster=lab.cluster, report=True)
    assert run.returncode == 0, run.output
    assert api.list("Subscription") == [] and api.get("CustomResourceDefinition", "gpuclusters.nvidia.com") is None
    assert not [finding for finding in run.report["findings"] if "Namespace" in finding["object"]]
    # It would make the next install take the cluster for one with a DRA driver of its own.
    assert api.get("DeviceClass", dra.NVIDIA) is None
