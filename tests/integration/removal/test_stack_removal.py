"""stack_removal on a cluster where the collection's modules have installed both vendors' stacks."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import monitoring
from lab.api import manifest
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import wait_until
from lab.scenarios import STANDINS
from tests.support.leftovers import node_marks, objects_in
from tests.support.operators import install, start_gpu_pod, with_gpu_operator
from tests.support.running import failure_of, run_module, succeeds
from tests.support.story import step

NVIDIA, AMD = "compute-0", "compute-1"
BACKUP = manifest(
    "Secret", "backup", "openshift-kmm", {"labels": {"app.kubernetes.io/managed-by": "gpufleet.openshift"}}
)


@pytest.fixture(scope="module")
def before(openshift):
    monitoring.install(openshift.api)
    openshift.start_standins(*STANDINS)
    wait_until(lambda: len(openshift.api.list("MachineConfigPool")) == 2, "the pools")
    openshift.api.patch(
        manifest("Node", NVIDIA), {"metadata": {"labels": {"nvidia.com/gpu.workload.config": "container"}}}
    )
    return objects_in(openshift), node_marks(openshift)


@pytest.fixture(scope="module")
def cluster(openshift, before):
    record_devices(openshift.sandbox.folder, AMD, profile("MI300X").devices)
    with_gpu_operator(openshift, {NVIDIA: ["T4"]})
    with ThreadPoolExecutor() as threads:
        kmm = threads.submit(install, openshift, "kernel-module-management", "openshift-kmm")
        install(openshift, "amd-gpu-operator", "openshift-amd-gpu")
        kmm.result()
    succeeds(run_module("_nfd_config", {"vendors": ["nvidia", "amd"]}, cluster=openshift))
    succeeds(run_module("_amd_config", {"driver_version": "30.10"}, cluster=openshift))
    assert len(succeeds(run_module("_gpu_monitoring", {}, cluster=openshift))["written"]) == 7
    succeeds(run_module("_gpu_tenancy_guard", {"state": "protected"}, cluster=openshift))
    wait_until(lambda: [m for m in openshift.api.list("Module") if m["metadata"].get("finalizers")], "the Module")
    return openshift


def remove(cluster, check=False, **arguments):
    return run_module("_stack_removal", {"wait_timeout": 120, **arguments}, cluster=cluster, check=check)


def left(result):
    return {entry["object"]: entry["reason"] for entry in succeeds(result)["left"]}


@contextlib.contextmanager
def writing_nothing(cluster):
    count = len(cluster.writes())
    yield
    assert len(cluster.writes()) == count


@step
def test_it_refuses_a_running_gpu_pod_and_a_narrowed_run(cluster):
    pod = start_gpu_pod(cluster, "training", NVIDIA)
    with writing_nothing(cluster):
        assert f"default/training on {NVIDIA}" in failure_of(remove(cluster))
        assert "without stack_node_selector" in failure_of(remove(cluster, node_selector="zone=a"))
    cluster.api.delete(pod, gracePeriodSeconds=0)


@step
def test_a_module_of_somebody_else_keeps_kmm_and_nothing_more(cluster):
    theirs = cluster.api.create(manifest("Module", "nic", "default", spec={"selector": {"has": "nic"}}))
    with writing_nothing(cluster):
        plan = remove(cluster, check=True)
    assert sorted(left(plan)) == ["Namespace openshift-kmm", "Subscription openshift-kmm/kernel-module-management"]
    assert "Module default/nic" in left(plan)["Subscription openshift-kmm/kernel-module-management"]
    assert "delete DeviceConfig openshift-amd-gpu/amd-gpus" in plan["steps"] and "kmm" not in str(plan["steps"])
    cluster.api.delete(theirs)
    wait_until(lambda: not cluster.api.get("Module", "nic", "default"), "the Module to go")


@step
def test_it_does_as_planned_and_leaves_only_a_backup(cluster, before):
    cluster.api.create(BACKUP)
    with writing_nothing(cluster):
        plan = succeeds(remove(cluster, check=True))
    done = succeeds(remove(cluster))
    assert done["steps"] == plan["steps"] and len(done["diff"]) == len(done["steps"])
    assert "delete PrometheusRule" in done["steps"][0], "or an alert would fire for the exporters that end"
    assert left(done) == left(plan) == {"Namespace openshift-kmm": "it holds Secret openshift-kmm/backup"}
    assert {name for name in objects_in(cluster) if "openshift-kmm" not in name} == before[0]
    assert node_marks(cluster) == before[1] and cluster.api.get("Secret", "backup", "openshift-kmm")
    with writing_nothing(cluster):
        assert not succeeds(remove(cluster))["changed"]
