"""Install, take off and install again through the playbook; a removal that is cut short; an adopted stack."""

import pytest
import yaml

from lab import brownfield, paths
from lab.hardware import profile
from lab.nodes import record_devices
from lab.scenarios import STANDINS
from lab.standins.machine_config import reboots
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import CONNECTION_OPTIONS, connect
from plugins.module_utils.stack.removal.execution import remove_stack
from tests.support.access import token_with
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
def token(cluster):
    texts = ((paths.CHECKOUT / f"rbac/{name}.yml").read_text() for name in ("plan", "run", "uninstall"))
    roles = (item for text in texts for item in yaml.safe_load_all(text))
    return token_with(cluster, [rule for role in roles for rule in role.get("rules", ())])


@pytest.fixture(scope="module")
def after_removal(cluster, token):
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
    run = stack(cluster)
    assert run.results == {NVIDIA: "CUDA passed", AMD: "ROCm passed"} and "Health unknown" not in run.folded


class KilledError(Exception):
    pass


class DyingCluster(Cluster):
    """Ends the run when the cluster has made a write, and before the run hears of it."""

    def request(self, method, *arguments, **options):
        answer = super().request(method, *arguments, **options)
        if method != "GET":
            raise KilledError
        return answer


def remove_write_by_write(cluster, **connection):
    """Returns how often it was killed."""
    defaults = {name: option.get("default") for name, option in CONNECTION_OPTIONS.items()}
    options = {"node_selector": "", "left_out_nodes": [], "skipped_tags": [], "wait_timeout": 120}
    with connect(defaults | connection) as opened:
        for kills in range(100):
            try:
                remove_stack(DyingCluster(opened), options, check_mode=False)
                return kills
            except KilledError:
                is_guarded = cluster.api.get("ValidatingAdmissionPolicyBinding", "gpufleet-gpu-tenancy")
                assert is_guarded or offered(cluster, NVIDIA) == "0"
    pytest.fail("the removal makes no progress")


@step
def test_killed_at_each_write_it_finishes_and_never_serves_gpus_unguarded(cluster, after_removal, token):
    agent = {"name": "agent", "namespace": "gpu-agents", "images": {"nvidia": "registry.example.com/agent"}}
    succeeds(run_module("_gpu_agent_sets", agent, cluster=cluster))
    account = {"host": cluster.url, "ca_cert": str(cluster.authority.certificate), "api_key": token}
    assert remove_write_by_write(cluster, **account) > 25
    # The account may not list all that the namespaces hold.
    assert remove_write_by_write(cluster, kubeconfig=str(cluster.kubeconfig)) == 6
    assert (objects_in(cluster), node_marks(cluster)) == after_removal


@step
def test_what_argo_cd_installed_stays_with_the_rule_that_it_needs(cluster):
    brownfield.install(cluster)
    succeeds(run_module("_nfd_config", {"namespace": "platform-nfd", "vendors": ["nvidia", "amd"]}, cluster=cluster))
    result = succeeds(run_module("_stack_removal", {}, cluster=cluster))
    assert result["steps"] == ["delete NodeFeatureRule platform-nfd/gpufleet-amd"]
    left = {entry["object"]: entry["reason"] for entry in result["left"]}
    assert left["ClusterPolicy platform"] == left["Subscription platform-nfd/platform"] == "Argo CD owns it"
    assert "stays and needs it" in left["NodeFeatureRule platform-nfd/gpufleet-nvidia"]
    assert offered(cluster, NVIDIA) == "1"
