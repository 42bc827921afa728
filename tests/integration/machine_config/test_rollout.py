"""Rollouts on a real API server, with the Machine Config stand-in. The GPU pool has two nodes."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import paths
from lab.ansible_env import ansible_environment
from lab.api import manifest
from lab.openshift import OpenShift
from lab.sandbox import wait_until
from lab.standins.base import is_ready
from lab.standins.machine_config import files_on, reboots
from plugins.module_utils.progress import PROGRESS_FILE_VARIABLE
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_pools

GPU_NODES = ["gpu-1", "gpu-2"]


def config(name, content, path=None, **more):
    return {"name": name, "files": [{"path": path or f"/etc/{name}.conf", "content": content}], **more}


def roll(cluster, *configs, check=False, env=None, **options):
    arguments = {"configs": configs, "wait_timeout": 300, **options}
    return run_module("machine_config_rollout", arguments, cluster=cluster, check=check, diff=True, env=env)


def pool(cluster, name="gpu"):
    return cluster.api.get("MachineConfigPool", name)


def says(cluster, condition, name="gpu"):
    return any(c["type"] == condition and c["status"] == "True" for c in pool(cluster, name)["status"]["conditions"])


def wait_for_render(cluster, earlier):
    wait_until(lambda: pool(cluster)["spec"]["configuration"] != earlier, "a new rendered config")


def rebooted_since(cluster, before):
    return {
        node: count - before.get(node, 0)
        for node, count in reboots(cluster.api).items()
        if count != before.get(node, 0)
    }


@pytest.fixture(scope="module")
def first_rollout(openshift):
    """Makes the GPU pool, and records what was seen on the way."""
    openshift.start_standins("pods", "machine_config")
    configs = [config("99-a", "1"), config("99-b", "top secret text", kernel_arguments=["iommu=pt"])]

    def call(check=False):
        result = succeeds(roll(openshift, *configs, nodes=GPU_NODES, check=check))
        return result | {"writes": openshift.writes(), "reboots": rebooted_since(openshift, {})}

    plan_without_nodes = call(check=True)
    for name in GPU_NODES:
        openshift.add_node(name, "192.0.2.31")
    wait_for_pools(openshift)
    return plan_without_nodes, call(check=True), call(), call()


@pytest.fixture
def cluster(openshift, first_rollout):
    openshift.set_faults()
    wait_for_pools(openshift)
    return openshift


def test_the_plan_works_before_node_and_pool_exist_and_the_new_nodes_reboot_once(cluster, first_rollout):
    plan, plan_with_nodes, run, again = first_rollout
    assert (plan["changed"], plan["missing_nodes"], plan["writes"]) == (True, GPU_NODES, [])
    shown = [diff["after_header"] for diff in plan["diff"]]
    assert shown == ["MachineConfig 99-a", "MachineConfig 99-b", "MachineConfigPool gpu"]
    assert plan["rebooted"] == plan_with_nodes["rebooted"] == run["rebooted"] == GPU_NODES
    assert "top secret" not in json.dumps(plan)
    assert run["reboots"] == dict.fromkeys(GPU_NODES, 1)
    assert files_on(cluster.api, "gpu-2")["/etc/99-b.conf"] == b"top secret text"
    assert "/etc/99-a.conf" not in files_on(cluster.api, "compute-0")
    assert (again["changed"], again["rebooted"], again["writes"]) == (False, [], run["writes"])


def test_a_stale_updated_is_no_success_for_a_new_config_or_an_edit(cluster):
    for content in ("new", "edited"):
        target = pool(cluster)["spec"]["configuration"]
        cluster.set_faults("render-held")
        assert "has not rendered the change" in failure_of(roll(cluster, config("99-stale", content), wait_timeout=1))
        assert says(cluster, "Updated")
        # Rendered now, but the status is still that of the rollout before.
        cluster.set_faults("status-held", "reboot-held")
        wait_for_render(cluster, target)
        assert "0 of 2 nodes updated" in failure_of(roll(cluster, config("99-stale", content), wait_timeout=1))
        assert says(cluster, "Updated")
        cluster.set_faults()
        assert not succeeds(roll(cluster, config("99-stale", content)))["changed"]
        assert [files_on(cluster.api, node)["/etc/99-stale.conf"] for node in GPU_NODES] == [content.encode()] * 2
        assert pool(cluster)["status"]["configuration"] == pool(cluster)["spec"]["configuration"]


def test_a_change_without_effect_ends_and_reboots_nothing(cluster):
    before, same = (
        reboots(cluster.api),
        config("99-same", "maxPods: 250\n", "/etc/kubernetes/kubelet.conf", pool="worker"),
    )
    for state in ("present", "absent"):
        result = succeeds(roll(cluster, same, state=state))
        assert (result["changed"], result["rebooted"], result["forecast"]) == (True, [], [])
        assert sorted(touched["name"] for touched in result["pools"]) == ["gpu", "worker"]
    assert (cluster.api.get("MachineConfig", "99-same"), reboots(cluster.api)) == (None, before)


def test_a_cordoned_node_stalls_the_pool(cluster):
    cluster.api.patch(manifest("Node", "gpu-2"), {"spec": {"unschedulable": True}})
    assert "gpu is stalled: gpu-2 is cordoned" in failure_of(roll(cluster, config("99-cordon", "x")))
    assert cluster.api.get("MachineConfig", "99-cordon") is None
    target, regardless = pool(cluster)["spec"]["configuration"], {"allow": ["stalled"], "wait_timeout": 1}
    failure_of(roll(cluster, config("99-cordon", "x"), **regardless))
    wait_for_render(cluster, target)
    waited = failure_of(roll(cluster, config("99-cordon", "x"), **regardless))
    assert "0 of 2 nodes updated, gpu-2 is cordoned" in waited
    cluster.api.patch(manifest("Node", "gpu-2"), {"spec": {"unschedulable": False}})
    succeeds(roll(cluster, config("99-cordon", "x")))


def test_a_render_failure_is_undone(cluster):
    before = reboots(cluster.api)
    said = failure_of(roll(cluster, config("99-unrenderable", "x"), config("99-fine", "x")))
    assert "RenderDegraded" in said
    assert "back as they were" in said
    assert not any(cluster.api.get("MachineConfig", name) for name in ("99-unrenderable", "99-fine"))
    assert not pool(cluster)["spec"]["paused"]
    wait_until(lambda: not says(cluster, "Degraded"), "the pool to recover")
    assert reboots(cluster.api) == before


def test_a_run_killed_while_the_pool_is_paused_is_finished_by_the_next(cluster, tmp_path):
    before, configs = reboots(cluster.api), [config("99-first", "x"), config("99-second", "x")]
    (tmp_path / "arguments").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": {"configs": configs}}))
    cluster.set_faults("render-held")
    command = [sys.executable, "-m", "plugins.modules.machine_config_rollout", tmp_path / "arguments"]
    with subprocess.Popen(command, env=ansible_environment(cluster.kubeconfig), cwd=paths.CHECKOUT) as run:
        wait_until(lambda: cluster.api.get("MachineConfig", "99-first"), "the first write")
        run.kill()
    assert pool(cluster)["spec"]["paused"]
    cluster.set_faults()
    assert succeeds(roll(cluster, *configs))["changed"]
    assert not pool(cluster)["spec"]["paused"]
    assert not pool(cluster)["metadata"].get("annotations")
    assert rebooted_since(cluster, before) == dict.fromkeys(GPU_NODES, 1)


def test_the_pause_of_another_is_never_lifted(cluster):
    # With a mark that an earlier run of ours left behind.
    mark = {"annotations": {"gpufleet.openshift/paused-for": "99-wait"}}
    cluster.api.patch(pool(cluster), {"metadata": mark, "spec": {"paused": True}})
    assert "The pool gpu is paused" in failure_of(roll(cluster, config("99-wait", "x")))
    assert succeeds(roll(cluster, config("99-wait", "x"), allow=["paused"]))["rebooted"] == []
    succeeds(roll(cluster, config("99-wait", "x"), allow=["paused"], state="absent"))
    assert pool(cluster)["spec"]["paused"]
    wait_until(lambda: "99-wait" not in str(pool(cluster)["spec"]["configuration"]), "the config to be rendered away")
    cluster.api.patch(pool(cluster), {"metadata": {"annotations": None}, "spec": {"paused": False}})


@pytest.mark.deep
def test_a_stuck_drain_is_named_and_the_api_may_go_away_during_a_reboot(cluster, tmp_path):
    labels, progress = {"app": "pet"}, tmp_path / "progress"
    spec = {"nodeName": "gpu-1", "containers": [{"name": "main", "image": "app"}]}
    cluster.api.create(manifest("Pod", "pet", "default", {"labels": labels}, spec=spec))
    spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    budget = cluster.api.create(manifest("PodDisruptionBudget", "keep", "default", spec=spec))
    wait_until(lambda: cluster.api.get("PodDisruptionBudget", "keep", "default")["status"]["currentHealthy"], "the pod")
    named = "default/pet is held by the budget default/keep"
    assert named in failure_of(roll(cluster, config("99-stuck", "x")))

    cluster.set_faults("drain-hour-passed")
    degraded = failure_of(roll(cluster, config("99-stuck", "x"), drain_check=False))
    assert "gpu-1 is Degraded: failed to drain" in degraded
    assert named in degraded

    progress.touch()
    cluster.set_faults("reboot-held")
    with ThreadPoolExecutor() as threads:
        env = {PROGRESS_FILE_VARIABLE: str(progress)}
        running = threads.submit(roll, cluster, config("99-stuck", "x"), allow=["degraded"], env=env)
        wait_until(lambda: named in progress.read_text(), "the pod and its budget to be named", timeout=60)
        cluster.api.delete(budget)
        wait_until(lambda: not is_ready(cluster.api.get("Node", "gpu-1")), "the reboot")
        cluster.sandbox.stop("kube-apiserver", how=signal.SIGKILL)
        wait_until(lambda: "Cannot reach" in progress.read_text(), "the module to miss the API")
        cluster.sandbox.restart("kube-apiserver")
        cluster.wait_until_ready()
        cluster.set_faults()
        assert succeeds(running.result())["rebooted"] == GPU_NODES


@pytest.mark.deep
def test_on_a_compact_cluster_a_worker_config_reaches_no_node(sandbox):
    cluster = OpenShift(sandbox)
    cluster.install(nodes=False)
    for number in range(3):
        node = cluster.add_node(f"control-{number}", f"192.0.2.1{number}", ["master", "worker"])
        cluster.api.patch(node, {"spec": {"taints": []}})
    cluster.start_standins("pods", "machine_config")
    said = failure_of(roll(cluster, config("99-compact", "x", pool="worker")))
    assert "would reach no node" in said
    assert "compact cluster" in said
    assert "control plane node" in failure_of(roll(cluster, config("99-compact", "x"), nodes=["control-0"]))
    assert cluster.api.get("MachineConfig", "99-compact") is None
    result = succeeds(roll(cluster, config("99-compact", "x", pool="master")))
    assert result["rebooted"] == ["control-0", "control-1", "control-2"]
