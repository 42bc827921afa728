"""stack.yml on the scenario `cloud`: from gpu_machine_sets to CUDA passed."""

import json

import pytest
import yaml

from lab.api import manifest
from lab.sandbox import Sandbox, wait_until
from lab.scenarios import Lab
from tests.support.running import run_playbook
from tests.support.story import step

pytestmark = pytest.mark.deep
STAGE, ENFORCE = "gpu_machine_sets", ("-e", "gpu_tenancy_mode=Enforce")


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox)
        started.start("cloud")
        yield started


def stack(lab, *options, more_sets=()):
    sets = [*yaml.safe_load(lab.inventory.read_text())["all"]["vars"][STAGE], *more_sets]
    # As text, which is what a survey gives.
    given = ("-e", json.dumps({STAGE: yaml.safe_dump(sets)})) if more_sets else ()
    return run_playbook("gpufleet.openshift.stack", lab.inventory, *options, *given, report=True)


def changes(run):
    return [own["change"] for own in run.report["changes"] if own["stage"] == STAGE]


@step
def test_a_set_that_cannot_be_made_stops_the_run_before_any_change(lab):
    run = stack(lab, more_sets=[{"name": "far", "instance_type": "g6.xlarge", "zone": "us-west-2a"}])
    assert (run.returncode, list(run.errors)) == (2, [(STAGE, "ocp4-x7k2p-gpu-far")]), run.output
    assert lab.cluster.writes() == []


@step
def test_the_sets_nodes_pass_cuda_as_planned_and_a_second_run_changes_nothing(lab):
    # This autoscaler takes an idle node as soon as it may.
    scale_down = {"enabled": True, "unneededTime": "0s"}
    lab.cluster.api.create(manifest("ClusterAutoscaler", "default", spec={"scaleDown": scale_down}))
    plan, run = stack(lab, "--check", *ENFORCE), stack(lab, *ENFORCE)
    assert (plan.returncode, run.returncode) == (0, 0), plan.output + run.output
    assert sorted((node["gpus"], node["result"], node["guard"]) for node in run.report["nodes"]) == [
        ("1 x NVIDIA-L40S", "CUDA passed", "proved"),
        ("1 x Tesla-T4", "CUDA passed", "proved"),
    ]
    assert changes(plan) == changes(run) and "t4: let the autoscaler have the node" in changes(run)
    tainted = [
        [own["change"] for own in each.report["changes"] if own["stage"] == "gpu_tenancy"] for each in (plan, run)
    ]
    assert [sum("MachineSet" in change for change in each) for each in tainted] == [2, 2], tainted
    notes = lab.cluster.api.get("MachineSet", "ocp4-x7k2p-gpu-t4", "openshift-machine-api")["metadata"]["annotations"]
    assert notes["capacity.cluster-autoscaler.kubernetes.io/taints"] == "nvidia.com/gpu=present:NoSchedule"

    wait_until(lambda: len(lab.cluster.api.list("Machine")) == 3, "the autoscaler to take the proved node")
    before = len(lab.cluster.writes())
    again = stack(lab)
    assert (again.returncode, again.changed, again.report["changes"]) == (0, 0, []), again.output
    assert [write for write in lab.cluster.writes()[before:] if "machine" in write["requestURI"]] == []


@step
def test_a_set_that_the_cloud_refuses_fails_the_run_and_the_other_nodes_go_on(lab):
    lab.cluster.set_faults("cloud-quota")
    run = stack(lab, more_sets=[{"name": "l4", "instance_type": "g6.xlarge"}])
    assert run.returncode == 2 and "vCPU limit" in run.errors[STAGE, "ocp4-x7k2p-gpu-l4"], run.output
    assert list(run.results.values()) == ["CUDA passed"]
