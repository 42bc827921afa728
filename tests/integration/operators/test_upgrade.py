"""nvidia_upgrade and upgrade.yml, from GPU Operator 25.10.1 on."""

import pytest

from lab import paths, site
from lab.api import manifest
from lab.sandbox import wait_until
from tests.support.operators import NAMESPACE, start_gpu_pod, with_gpu_operator
from tests.support.running import failure_of, run_module, run_playbook, succeeds
from tests.support.story import step

pytestmark = pytest.mark.deep

T4, V100 = "compute-0", "compute-1"


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {T4: ["T4"], V100: ["V100-PCIE-32GB"]}, version="25.10.1", channel="v25.10")
    return openshift


def upgrade(cluster, check=False, **arguments):
    return run_module("_nvidia_upgrade", {"wait_timeout": 120, **arguments}, cluster=cluster, check=check)


def refusal(cluster, **arguments):
    writes = len(cluster.writes())
    message = failure_of(upgrade(cluster, **arguments))
    assert len(cluster.writes()) == writes
    return message


def installed(cluster):
    return cluster.api.list("Subscription", NAMESPACE)[0]["status"]["installedCSV"].partition(".v")[2]


def drivers(cluster):
    nodes = [cluster.api.get("Node", name) for name in (T4, V100)]
    return [
        (n["metadata"]["labels"]["nvidia.com/cuda.driver-version.full"], n["spec"].get("unschedulable")) for n in nodes
    ]


@step
def test_a_version_that_cannot_be_reached_is_refused(cluster):
    assert "Upgrade to 26.3 first" in refusal(cluster, version="26.7.0", driver={"version": "580.126.20"})
    assert "cannot go back" in refusal(cluster, version="25.3.4")
    assert "It has 25.10.1, 26.3.2, 26.3.3, 26.7.0" in refusal(cluster, version="26.3.9")
    assert "a whole one" in refusal(cluster, version="26.3")


@step
def test_a_budget_that_would_stop_it_and_gpu_pods_without_consent_are_refused(cluster):
    start_gpu_pod(
        cluster, "training", T4, owner=cluster.api.create(manifest("ConfigMap", "owner", "default")), app="training"
    )
    rule = {"minAvailable": 1, "selector": {"matchLabels": {"app": "training"}}}
    budget = cluster.api.create(manifest("PodDisruptionBudget", "keep", "default", spec=rule))
    wait_until(
        lambda: cluster.api.get("PodDisruptionBudget", "keep", "default")["status"]["currentHealthy"], "the budget"
    )
    assert "default/keep" in refusal(cluster, version="26.3.3", restart_drivers=True)
    cluster.api.delete(budget)
    assert "ends the GPU pods default/training" in refusal(cluster, version="26.3.3")
    plan = succeeds(upgrade(cluster, check=True, version="26.3.3", restart_drivers=True))
    assert (plan["changed"], plan["restarts"], plan["gpu_pods"]) == (True, [T4, V100], ["default/training"])
    assert installed(cluster) == "25.10.1"


@step
def test_the_playbook_upgrades_every_node_and_tests_it(cluster):
    node = {"gpu_node_ip": "192.0.2.31", "gpu_node_provider": "manual", "gpu_node_mac": "52:54:00:aa:bb:cc"}
    settings = {"nvidia_operator_version": "26.3.3", "nvidia_operator_restart_drivers": "true"}
    hosts = {f"gpu-1.{site.CLUSTER_DOMAIN}": node | {"gpu_node_gpus": {"model": "T4"}}}
    run = run_playbook(
        paths.CHECKOUT / "playbooks/upgrade.yml", {"gpu_nodes": {"hosts": hosts, "vars": settings}}, cluster=cluster
    )
    assert run.returncode == 0, run.output
    assert installed(cluster) == "26.3.3" and drivers(cluster) == [("580.126.20", None)] * 2
    assert "waiting for the driver upgrade" in run.output
    assert all(f"{name} 580.126.20 CUDA passed" in run.folded for name in (T4, V100))
    assert not succeeds(upgrade(cluster, version="26.3.3"))["changed"]


@step
def test_an_old_card_must_be_pinned_before_the_operator_drops_it(cluster):
    assert "ignores the V100" in refusal(cluster, version="26.7.0")
    result = succeeds(upgrade(cluster, version="26.7.0", driver={"version": "580.95.05"}))
    assert [node["ok"] for node in result["nodes"]] == [True, True]
    assert installed(cluster) == "26.7.0" and [version for version, _ in drivers(cluster)] == ["580.95.05"] * 2


@step
def test_from_26_7_the_operator_itself_moves_the_nodes_to_their_classes(cluster):
    arguments = {"driver_classes": [{"name": "t4", "models": ["T4"], "kernel_module_type": "open"}]}
    result = succeeds(upgrade(cluster, **arguments))
    assert [node["ok"] for node in result["nodes"]] == [True, True] and drivers(cluster) == [("580.95.05", None)] * 2
    apps = {pod["metadata"]["labels"]["app"] for pod in cluster.api.list("Pod", NAMESPACE)}
    assert {app for app in apps if "driver" in app} == {
        f"nvidia-gpu-driver-gpufleet-{name}" for name in ("t4", "default")
    }


@step
def test_a_failed_driver_ends_the_wait_with_its_log(cluster):
    def states():
        return {n["metadata"]["labels"].get("nvidia.com/gpu-driver-upgrade-state") for n in cluster.api.list("Node")}

    # From 26.7 each class has a queue of its own, so only a node of the same class waits for the first.
    both = {"name": "both", "models": ["T4", "V100"], "version": "580.95.05"}
    succeeds(upgrade(cluster, driver_classes=[both], restart_drivers=True))
    wait_until(lambda: states() == {None, "upgrade-done"}, "the last upgrade")
    cluster.set_faults("new-driver-unsigned")
    nodes = succeeds(upgrade(cluster, driver_classes=[both | {"version": "580.126.20"}]))["nodes"]
    second, first = sorted(nodes, key=lambda node: "Key was" in node["reason"])
    assert not first["ok"] and "Key was rejected by service" in first["reason"]
    assert not second["ok"] and f"failed on {first['name']}" in second["reason"]
