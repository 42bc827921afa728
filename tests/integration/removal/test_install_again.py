"""Install, take off and install again through the playbook; a removal that is cut short; an adopted stack."""

import pytest
import yaml

from lab import brownfield, paths
from lab.api import manifest
from lab.faulty_api import FaultyApi
from lab.hardware import profile
from lab.nodes import record_devices
from lab.scenarios import STANDINS
from lab.standins.machine_config import reboots
from tests.support.access import wait_for_right
from tests.support.leftovers import node_marks, objects_in
from tests.support.operators import offered
from tests.support.running import run_module, run_playbook, succeeds
from tests.support.settling import wait_for_pools
from tests.support.story import step

pytestmark = pytest.mark.deep

NVIDIA, AMD = "compute-0", "compute-1"
SETTINGS = {"gpu_tenancy_mode": "enforce", "amd_operator_move_existing_nodes": True}
KEPT_FROM_REBOOT = {"MachineConfigPool amd", "MachineConfig 99-amd-amdgpu-blacklist"}


@pytest.fixture(scope="module")
def cluster(openshift):
    record_devices(openshift.sandbox.folder, NVIDIA, profile("T4").devices)
    record_devices(openshift.sandbox.folder, AMD, profile("MI300X").devices)
    openshift.start_standins(*STANDINS)
    wait_for_pools(openshift)
    return openshift


@pytest.fixture(scope="module")
def after_removal(cluster):
    """The cluster as it is before the first install, with what a node keeps so that it does not reboot."""
    marks = node_marks(cluster)
    marks[AMD]["labels"]["node-role.kubernetes.io/amd"] = ""
    return objects_in(cluster) | KEPT_FROM_REBOOT, marks


def stack(cluster, *options):
    run = run_playbook("gpufleet.openshift.stack", {"all": {"vars": SETTINGS}}, *options, cluster=cluster, report=True)
    assert run.returncode == 0, run.output
    return run


@step
def test_it_takes_off_all_that_the_playbook_installed_and_reboots_nothing(cluster, after_removal):
    stack(cluster)
    rebooted = reboots(cluster.api)
    run = stack(cluster, "-e", "stack_state=absent")
    assert (objects_in(cluster), node_marks(cluster)) == after_removal
    assert {finding["object"] for finding in run.report["findings"]} == KEPT_FROM_REBOOT
    wait_for_pools(cluster)
    assert reboots(cluster.api) == rebooted


@step
def test_it_can_be_installed_again(cluster):
    assert stack(cluster).results == {NVIDIA: "CUDA passed", AMD: "ROCm passed"}


@step
def test_a_run_that_ends_after_each_write_is_finished_and_never_serves_gpus_unguarded(cluster, after_removal):
    door, runs = FaultyApi(cluster, seed=0, rate=0), 0
    unguarded = []

    def end_the_run(_method, path, _body):
        door.token_has_expired = True
        is_guarded = cluster.api.get("ValidatingAdmissionPolicyBinding", "gpufleet-gpu-tenancy")
        unguarded.extend([path] if offered(cluster, NVIDIA) != "0" and not is_guarded else [])

    door.after_write = end_the_run
    with door.serving() as connection:
        while (result := run_module("_stack_removal", connection)).get("failed"):
            assert "rejected the credentials" in result["msg"] and runs < 100
            door.token_has_expired, runs = False, runs + 1
    assert runs > 25 and unguarded == []
    assert (objects_in(cluster), node_marks(cluster)) == after_removal


@step
def test_what_argo_cd_installed_stays_and_the_shipped_rights_are_enough(cluster):
    brownfield.install(cluster)
    for file in ("plan.yml", "run.yml", "uninstall.yml"):
        for item in yaml.safe_load_all((paths.CHECKOUT / "rbac" / file).read_text()):
            cluster.api.ensure(item)
    deleting_rules = {"apiGroups": ["nfd.openshift.io"], "resources": ["nodefeaturerules"], "verbs": ["delete"]}
    wait_for_right(cluster, "gpufleet", "gpufleet-run", deleting_rules)
    account = {"host": cluster.url, "ca_cert": cluster.authority.certificate}
    account["api_key"] = cluster.token("gpufleet", "gpufleet-run")
    succeeds(run_module("_nfd_config", {"namespace": "platform-nfd", "vendors": ["nvidia", "amd"]}, cluster=cluster))
    cluster.api.patch(manifest("Node", NVIDIA), {"metadata": {"annotations": {"gpufleet.openshift/smoke-test": "{}"}}})
    result = succeeds(run_module("_stack_removal", account))
    assert result["steps"] == [
        "delete NodeFeatureRule platform-nfd/gpufleet-amd",
        f"take the stack's marks off Node {NVIDIA}",
    ]
    left = {entry["object"]: entry["reason"] for entry in result["left"]}
    assert left["ClusterPolicy platform"] == left["Subscription platform-nfd/platform"] == "Argo CD owns it"
    assert "stays and needs it" in left["NodeFeatureRule platform-nfd/gpufleet-nvidia"]
    assert "unknown" in left["Namespace gpufleet"] and offered(cluster, NVIDIA) == "1"
