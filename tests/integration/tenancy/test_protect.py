"""The default guard on a ClusterPolicy that was there before, with CDI off."""

import json

import pytest

from lab.api import manifest
from lab.sandbox import wait_until
from lab.scenarios import gpu_node
from lab.standins.base import is_ready
from lab.toolkit import ACCEPT_MOUNTS, ACCEPT_VARIABLE, STRATEGY
from tests.support.operators import with_gpu_operator
from tests.support.running import failure_of, run_module, run_playbook, succeeds
from tests.support.story import step
from tests.support.tenants import container, gpus_seen, pod, policy_env, set_policy, wait_for_the_hook

pytestmark = pytest.mark.deep

BUSY, IDLE = "compute-0", "compute-1"
PROOF = "gpufleet.openshift/tenancy-test"


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {BUSY: ["A30"] * 4, IDLE: ["T4"]}, tenancy="audit")
    set_policy(openshift, {"cdi": {"enabled": False}})
    pods = [
        pod("default", container(gpus=1), name="server", nodeName=BUSY),
        pod("default", container(gpus=1), name="job", nodeName=BUSY, restartPolicy="Never"),
        pod("default", container(), name="notebook", nodeName=BUSY),
        pod("default", container(image="registry.example.com/postgresql"), name="database", nodeName=IDLE),
        pod("kube-system", container(variable="all"), name="platform", nodeName=IDLE),
    ]
    for item in map(openshift.api.create, pods):
        place = item["metadata"]["name"], item["metadata"]["namespace"]
        wait_until(lambda place=place: is_ready(openshift.api.get("Pod", *place)), "the pod")
    return openshift


def protect(cluster, check=False, **options):
    arguments = {"state": "protected", "wait_timeout": 90, **options}
    return run_module("_gpu_tenancy_guard", arguments, cluster=cluster, check=check)


def prove(cluster, **options):
    return succeeds(run_module("_gpu_tenancy_test", options, cluster=cluster))


def play(cluster, hosts, *options, **variables):
    """The role alone. `variables` has those of each Node."""
    nodes = {
        f"{name}.ocp4.example.com": {"gpu_node_name": name, **node, **variables.get(name.replace("-", "_"), {})}
        for number, name in enumerate((BUSY, IDLE), start=1)
        for node in gpu_node(number, "localhost", "T4").values()
    }
    inventory = {"all": {"hosts": {"localhost": {"ansible_connection": "local"}}}, "gpu_nodes": {"hosts": nodes}}
    plays = [{"hosts": hosts, "gather_facts": False, "roles": ["gpufleet.openshift.gpu_tenancy"]}]
    return run_playbook(plays, inventory, *options, cluster=cluster)


@step
def test_it_stops_for_the_workloads_that_are_affected_and_for_no_others(cluster):
    before = len(cluster.writes())
    refused = protect(cluster, disrupt_workloads=[IDLE])
    assert [entry["pod"] for entry in refused["affected"]] == ["default/notebook", "default/server"]
    assert "default/server: container main would get no GPU if it restarts in place" in failure_of(refused)
    assert f"consent for {BUSY}" in refused["msg"] and "gpu_tenancy_mode: audit" in refused["msg"]
    plan = succeeds(protect(cluster, check=True, disrupt_workloads=[BUSY]))
    assert f"restart the container toolkit on {BUSY}, {IDLE}" in plan["written"]
    assert "CRI-O" not in str(plan["written"]) and "default/database" in str(plan["warnings"])
    assert len(cluster.writes()) == before


@step
def test_consent_and_limit_hold_for_their_own_nodes(cluster):
    before, consent = len(cluster.writes()), {"gpu_tenancy_disrupt_workloads": True}
    run = play(cluster, "compute-1*:compute-0*", compute_1=consent)
    assert run.returncode and f"consent for {BUSY}" in run.folded, run.output
    run = play(cluster, "gpu_nodes", "--limit=compute-0*", compute_0=consent, compute_1=consent)
    assert run.returncode and f"That reaches {IDLE}, which this run leaves out" in run.folded, run.output
    assert len(cluster.writes()) == before


@step
def test_settings_that_fail_their_proof_are_rolled_back(cluster):
    cluster.set_faults("toolkit-ignores-mounts")
    previous = succeeds(protect(cluster, disrupt_workloads=[BUSY]))["previous_settings"]
    proof = prove(cluster, roll_back_to=previous, wait_timeout=15)
    assert proof["changed"] and all("rolled back" in node["reason"] and not node["ok"] for node in proof["nodes"])
    wait_for_the_hook(cluster)
    assert policy_env(cluster) == {} and gpus_seen(cluster, "default", IDLE, gpus=1) == 1
    assert not succeeds(protect(cluster, state="extended"))["enforced"]
    cluster.set_faults()


@step
def test_the_proof_outlasts_the_toolkits_restart(cluster):
    previous = succeeds(protect(cluster, disrupt_workloads=[BUSY]))["previous_settings"]
    [seen] = prove(cluster, roll_back_to=previous, skip_nodes=[IDLE])["nodes"]
    assert (seen["name"], seen["seen_without_request"], seen["seen_with_request"]) == (BUSY, 0, 1)
    assert policy_env(cluster) == {ACCEPT_VARIABLE: "false", ACCEPT_MOUNTS: "true", STRATEGY: "volume-mounts"}
    assert not any(
        node["spec"].get("taints") for node in cluster.api.list("Node") if "compute" in node["metadata"]["name"]
    )
    assert not succeeds(protect(cluster))["changed"]


@step
def test_a_limited_run_keeps_every_hosts_quota_and_leaves_the_other_node_alone(cluster):
    for name in ("team-a", "team-b"):
        cluster.api.create(manifest("Namespace", name))
    enforce = {"gpu_tenancy_mode": "enforce", "gpu_tenancy_disrupt_workloads": True}
    a, b = ({**enforce, "gpu_tenancy_quotas": [{"namespaces": [name], "gpus": 1}]} for name in ("team-a", "team-b"))
    run = play(cluster, "gpu_nodes", "--limit=compute-0*", compute_0=a, compute_1=b)
    assert run.returncode == 0, run.output
    assert [quota["metadata"]["namespace"] for quota in cluster.api.list("ResourceQuota")] == ["team-a", "team-b"]
    busy, idle = (cluster.api.get("Node", name) for name in (BUSY, IDLE))
    assert busy["spec"]["taints"] and not idle["spec"].get("taints") and PROOF not in idle["metadata"]["annotations"]


@step
def test_a_play_on_localhost_mends_a_switch_of_cdi_and_keeps_what_enforce_made(cluster):
    set_policy(cluster, {"cdi": {"enabled": True}})
    assert "restart CRI-O" in str(succeeds(protect(cluster, check=True, state="extended"))["written"])
    run = play(cluster, "localhost")
    assert run.returncode == 0, run.output
    assert policy_env(cluster) == {ACCEPT_VARIABLE: "false"} and len(cluster.api.list("ResourceQuota")) == 2
    for node in (cluster.api.get("Node", name) for name in (BUSY, IDLE)):
        assert json.loads(node["metadata"]["annotations"][PROOF])["proved"]["runtime"]["cdi"]
    assert cluster.api.get("Node", BUSY)["spec"]["taints"]
