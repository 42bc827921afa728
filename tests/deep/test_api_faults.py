"""A run on an API server that fails in passing, or for good. FAULT_MATRIX=all tries more scenarios."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from lab import legacy_workloads
from lab.faulty_api import KINDS, FaultyApi
from lab.sandbox import wait_until
from lab.scenarios import Lab
from tests.support.running import failure_of, run_module, run_playbook

pytestmark = pytest.mark.deep

SAMPLE, MORE = [("tenancy", 1)], [("default", 2), ("legacy", 3), ("mixed", 4), ("brownfield", 5)]
RATE = 0.15
WAIT = {"nodes": [{"name": "compute-0"}], "state": "labelled", "wait_timeout": 120}
LABELLED = {"metadata": {"labels": {"feature.node.kubernetes.io/pci-10de.present": "true"}}}


@pytest.mark.parametrize(("scenario", "seed"), SAMPLE + MORE * (os.getenv("FAULT_MATRIX") == "all"))
def test_nodes_are_added_and_removed_through_random_faults(sandbox, scenario, seed):
    lab = Lab(sandbox)
    lab.start(scenario)
    if scenario == "legacy":
        legacy_workloads.heal_osd(lab.cluster)
    door, inventory = FaultyApi(lab.cluster, seed, RATE), yaml.safe_load(lab.inventory.read_text())
    with door.serving() as connection:
        inventory["gpu_nodes"]["vars"]["gpu_cluster_connection"] = connection
        run = run_playbook("gpufleet.openshift.site", inventory)
        assert run.returncode == 0 and "CUDA passed" in run.folded, run.output[-8000:]
        again = run_playbook("gpufleet.openshift.site", lab.inventory)
        assert (again.returncode, again.changed) == (0, 0), again.output[-8000:]
        run = run_playbook("gpufleet.openshift.remove", inventory, "-e", "node_remove_nodes=gpu-1.ocp4.example.com")
    print(f"{scenario}: {dict(door.injected)}")
    assert run.returncode == 0 and lab.cluster.api.get("Node", "gpu-1.ocp4.example.com") is None, run.output[-8000:]
    assert len(door.injected) >= len(KINDS) - 2, "too few kinds of fault were met to prove anything"


def waiting(pool, tmp_path, arguments, cluster=None):
    (progress := tmp_path / "progress").touch()
    env = {"GPUFLEET_PROGRESS_FILE": str(progress)}
    result = pool.submit(run_module, "_gpu_node_wait", {**WAIT, **arguments}, cluster=cluster, env=env)
    wait_until(progress.read_text, "the wait to begin")
    return result


def test_a_token_that_expires_mid_wait_ends_it_with_that_cause(openshift, tmp_path):
    door = FaultyApi(openshift, 0, 0)
    with door.serving() as connection, ThreadPoolExecutor() as pool:
        result = waiting(pool, tmp_path, connection)
        door.token_has_expired = True
        openshift.api.patch(openshift.api.get("Node", "compute-1"), LABELLED)
        assert "the token has expired" in failure_of(result.result())


def test_a_fault_that_lasts_ends_the_wait_at_its_limit_with_what_was_seen(openshift):
    with FaultyApi(openshift, 0, 1, ["500"]).serving() as connection:
        said = failure_of(run_module("_gpu_node_wait", {**WAIT, **connection, "wait_timeout": 3}))
    assert "Gave up waiting" in said and "with 500: injected InternalError" in said


def test_a_wait_outlasts_a_restart_of_the_api_server(openshift, tmp_path):
    with ThreadPoolExecutor() as pool:
        result = waiting(pool, tmp_path, {}, openshift)
        openshift.sandbox.stop("kube-apiserver", how=signal.SIGKILL)
        openshift.sandbox.restart("kube-apiserver")
        openshift.wait_until_ready()
        openshift.api.patch(openshift.api.get("Node", "compute-0"), LABELLED)
        assert result.result()["nodes"][0]["ok"]
