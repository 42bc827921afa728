"""amd_config, amd_upgrade and nfd_config on a cluster with only AMD cards."""

import pytest

from lab import paths, site
from lab.api import manifest
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import wait_until
from lab.scenarios import STANDINS
from lab.standins.machine_config import files_on, reboots
from tests.support.operators import install, join_later
from tests.support.running import failure_of, run_module, run_playbook, succeeds
from tests.support.settling import wait_for_pools
from tests.support.story import step

pytestmark = pytest.mark.deep

NAMESPACE, A, B = "openshift-amd-gpu", "compute-0", "compute-1"
CONFIG = f"DeviceConfig {NAMESPACE}/amd-gpus"
OURS = {"labels": {"app.kubernetes.io/managed-by": "gpufleet.openshift"}}
AMD_LABEL = {"feature.node.kubernetes.io/amd-gpu": "true"}
# As release 0.1.0 wrote them.
FIRST_SPEC = {"selector": AMD_LABEL, "driver": {"enable": True, "version": "30.10"}}
FIRST_IDS = ["7408", "740c", "740f", "74a1", "74a5", "75a3"]
DISRUPTION = ("written", "restarts", "rebooted")


def rule_for(ids):
    expressions = {"vendor": {"op": "In", "value": ["1002"]}, "device": {"op": "In", "value": ids}}
    match = {"matchFeatures": [{"feature": "pci.device", "matchExpressions": expressions}]}
    return {"rules": [{"name": "gpufleet-amd", "labels": AMD_LABEL, "matchAny": [match]}]}


@pytest.fixture(scope="module")
def cluster(openshift):
    record_devices(openshift.sandbox.folder, A, profile("MI300X").devices * 2)
    record_devices(openshift.sandbox.folder, B, profile("MI350X").devices)
    openshift.start_standins(*STANDINS)
    example = install(openshift, "nfd", "openshift-nfd")["examples"]["NodeFeatureDiscovery"]
    succeeds(run_module("_nfd_config", {"example": example}, cluster=openshift))
    install(openshift, "kernel-module-management", "openshift-kmm")
    install(openshift, "amd-gpu-operator", NAMESPACE, version="1.4.1")
    return openshift


def run(cluster, module="_amd_config", check=False, **arguments):
    return run_module(module, arguments, cluster=cluster, check=check)


def refusal(cluster, module="_amd_config", **arguments):
    writes = len(cluster.writes())
    message = failure_of(run(cluster, module, **arguments))
    assert len(cluster.writes()) == writes
    return message


def as_planned(cluster, module="_amd_config", **arguments):
    plan, done = (succeeds(run(cluster, module, check, **arguments)) for check in (True, False))
    assert [plan.get(key) for key in DISRUPTION] == [done.get(key) for key in DISRUPTION]
    return done


def wait(cluster, timeout=120):
    nodes = [{"name": name, "vendor": "amd"} for name in (A, B)]
    return succeeds(run(cluster, "_gpu_node_wait", nodes=nodes, wait_timeout=timeout))["nodes"]


def config(cluster):
    return cluster.api.get("DeviceConfig", "amd-gpus", NAMESPACE)


def edit(cluster, **changes):
    cluster.api.patch(config(cluster), changes)
    generation = config(cluster)["metadata"]["generation"]
    wait_until(lambda: config(cluster)["status"]["observedGeneration"] == generation, "the operator")


def until_offered(cluster, *counts):
    def offered():
        return tuple(cluster.api.get("Node", name)["status"]["allocatable"].get("amd.com/gpu") for name in (A, B))

    wait_until(lambda: offered() == tuple(map(str, counts)), "the GPUs")


def loaded(cluster):
    modules = config(cluster)["status"]["nodeModuleStatus"]
    return [modules[name]["containerImage"].rpartition("-")[2] for name in (A, B)]


def exporters(cluster):
    pods = cluster.api.request("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
    return {pod["spec"].get("nodeName") for pod in pods if "metrics-exporter" in pod["metadata"]["name"]}


def boots(cluster):
    return [reboots(cluster.api)[name] for name in (A, B)]


@step
def test_an_older_rule_gains_the_new_ids_and_the_catalogues_and_keeps_the_sites(cluster):
    spec = rule_for([*FIRST_IDS, "73a1"])
    cluster.api.create(manifest("NodeFeatureRule", "gpufleet-amd", "openshift-nfd", OURS, spec=spec))
    arguments = {"vendors": ["amd"], "catalogue": [{"name": "W7900", "vendor": "amd", "device_id": "7448"}]}
    assert as_planned(cluster, "_nfd_config", **arguments)["written"] == ["NodeFeatureRule openshift-nfd/gpufleet-amd"]
    stored = str(cluster.api.get("NodeFeatureRule", "gpufleet-amd", "openshift-nfd")["spec"])
    assert all(stored.count(device_id) == 1 for device_id in [*FIRST_IDS, "73a1", "7448", "738e", "75a0"])
    assert not succeeds(run(cluster, "_nfd_config", vendors=["amd"]))["changed"]
    wait_until(lambda: AMD_LABEL.items() <= cluster.api.get("Node", B)["metadata"]["labels"].items(), "the label")
    settings = {"workerConfig": {"configData": "core: {sleepInterval: 30s}"}}
    assert f"reaches {B}" in refusal(cluster, "_nfd_config", spec=settings, left_out_nodes=[B])


@step
def test_working_nodes_move_to_the_pool_only_with_their_own_consent_and_as_planned(cluster):
    spec = {"selector": AMD_LABEL}
    cluster.api.create(manifest("DeviceConfig", "amd-gpus", NAMESPACE, spec=spec))
    until_offered(cluster, 2, 1)
    adopted = succeeds(run(cluster))
    assert not adopted["changed"] and not adopted["needs_blacklist"]
    file = {"path": "/etc/modprobe.d/amdgpu-blacklist.conf", "content": "blacklist amdgpu\n"}
    rollout = {"configs": [{"name": "99-amd", "files": [file]}], "gpu_pool": "amd", "nodes": [A, B]}
    assert B in refusal(cluster, "machine_config_rollout", **rollout, move_existing_nodes=[A])
    assert as_planned(cluster, "machine_config_rollout", **rollout, move_existing_nodes=[A, B])["rebooted"] == [A, B]
    wait_for_pools(cluster)
    # The pool is now as 0.1.0 left it.
    rollout |= {"later_nodes": True}
    assert not as_planned(cluster, "machine_config_rollout", **rollout, left_out_nodes=[B])["changed"]
    assert as_planned(cluster, "machine_config_rollout", **rollout)["changed"]
    wait_for_pools(cluster)
    assert boots(cluster) == [1, 1] and cluster.api.get("MachineConfigPool", "amd")["status"]["machineCount"] == 2


@step
def test_a_node_without_a_driver_takes_a_corrected_version_with_no_reboot(cluster):
    for name in (A, B):
        cluster.api.set_status(cluster.api.get("Node", name), {"allocatable": {"amd.com/gpu": "0"}})
    edit(cluster, metadata=OURS, spec={"driver": {"enable": True, "version": "30.1"}})
    wait_until(lambda: str(cluster.api.list("Node")).count("version-module") >= 2, "the version labels")
    done = as_planned(cluster, driver_version="30.10")
    assert (done["written"], done["restarts"]) == ([f"Node {A}", f"Node {B}", CONFIG], [])
    assert all(node["ok"] for node in wait(cluster)) and boots(cluster) == [1, 1]


@step
def test_the_operators_upgrade_keeps_the_device_plugin_and_restarts_no_driver(cluster):
    edit(cluster, metadata={"labels": dict.fromkeys(OURS["labels"])}, spec={"devicePlugin": None})
    assert "cannot go back" in refusal(cluster, "_amd_upgrade", version="1.3.0")
    assert f"reaches {B}" in refusal(cluster, "_amd_upgrade", version="1.5.2", left_out_nodes=[B])
    done = as_planned(cluster, "_amd_upgrade", version="1.5.2", wait_timeout=60)
    assert done["restarts"] == [] and [node["allocatable"]["amd.com/gpu"] for node in done["nodes"]] == [2, 1]
    assert config(cluster)["spec"]["devicePlugin"]["enableDevicePlugin"]
    assert cluster.api.list("Subscription", NAMESPACE)[0]["status"]["installedCSV"].endswith("1.5.2")


@step
def test_the_first_releases_device_config_offers_no_gpu_until_it_is_mended(cluster):
    edit(cluster, metadata=OURS, spec={**FIRST_SPEC, "devicePlugin": None, "metricsExporter": None})
    until_offered(cluster, 0, 0)
    assert all("runs no device plugin" in node["reason"] and not node["ok"] for node in wait(cluster))
    edit(cluster, metadata={"annotations": {"argocd.argoproj.io/tracking-id": "gpus"}})
    assert "enableDevicePlugin" in refusal(cluster)
    edit(cluster, metadata={"annotations": None})
    driver = config(cluster)["spec"]["driver"]
    done = as_planned(cluster)
    assert [done[key] for key in DISRUPTION] == [[CONFIG], [], []] and config(cluster)["spec"]["driver"] == driver
    assert [(node["ok"], node["cards"]) for node in wait(cluster)] == [(True, 2), (True, 1)]
    assert boots(cluster) == [1, 1] and not succeeds(run(cluster))["changed"]


@step
def test_our_device_config_gets_the_exporter_where_the_plugin_runs_unless_the_run_is_narrowed(cluster):
    toleration = {"key": "dedicated", "operator": "Exists"}
    edit(cluster, spec={"metricsExporter": None, "devicePlugin": {"devicePluginTolerations": [toleration]}})
    assert not succeeds(run(cluster, left_out_nodes=[B]))["changed"]
    cluster.api.patch(cluster.api.get("Node", B), {"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}})
    wait_until(lambda: not exporters(cluster), "the exporters to go")
    assert [as_planned(cluster)[key] for key in DISRUPTION] == [[CONFIG], [], []]
    wait_until(lambda: exporters(cluster) == {A, B}, "the exporters")
    assert [node["verdict"] for node in succeeds(run(cluster, "gpu_health_info"))["nodes"]] == ["healthy"] * 2
    cluster.api.patch(cluster.api.get("Node", B), {"spec": {"taints": None}})


@step
def test_a_plugin_that_is_turned_off_stays_off(cluster):
    edit(cluster, spec={"devicePlugin": {"enableDevicePlugin": False}})
    until_offered(cluster, 0, 0)
    result = succeeds(run(cluster))
    assert not result["changed"] and "runs no device plugin" in result["plugin_problem"]
    edit(cluster, spec={"devicePlugin": {"enableDevicePlugin": True}})
    until_offered(cluster, 2, 1)


@step
def test_a_change_that_the_operator_refuses_is_undone(cluster):
    before = config(cluster)["spec"]
    message = failure_of(run(cluster, spec={"draDriver": {"enable": True}}))
    assert "undone" in message and "at the same time" in message and config(cluster)["spec"] == before
    wait_until(lambda: len(config(cluster)["status"]["conditions"]) == 1, "the operator")


@step
def test_a_withheld_card_is_noticed_without_an_inventory(cluster):
    cluster.set_faults("amd-card-unhealthy")
    until_offered(cluster, 1, 0)
    first, _ = wait(cluster, timeout=0)
    cluster.set_faults()
    assert not first["ok"] and "1 of its 2 amd.com/gpu" in first["reason"]
    until_offered(cluster, 2, 1)


@step
def test_a_new_version_is_refused_without_each_nodes_consent_and_where_it_would_hang(cluster):
    new = {"driver_version": "30.20.1"}
    assert f"reboots {B}, which" in refusal(cluster, **new, restart_drivers=[A])
    new["restart_drivers"] = [A, B]
    assert f"reaches {B}" in refusal(cluster, **new, left_out_nodes=[B])
    assert "enable off" in refusal(cluster, **new, spec={"driver": {"upgradePolicy": {"enable": False}}})
    taint = {"key": "amd.com/gpu", "value": "present", "effect": "NoSchedule"}
    cluster.api.patch(cluster.api.get("Node", A), {"spec": {"taints": [taint]}})
    cluster.api.patch(cluster.api.get("Node", B), {"spec": {"unschedulable": True}})
    message = refusal(cluster, **new)
    assert f"{A} has the taint amd.com/gpu" in message and f"{B} is cordoned" in message
    for name in (A, B):
        cluster.api.patch(cluster.api.get("Node", name), {"spec": {"taints": None, "unschedulable": None}})

    container = {"name": "train", "image": "train", "resources": {"limits": {"amd.com/gpu": "1"}}}
    labels, pod_spec = {"app": "training"}, {"nodeName": A, "containers": [container]}
    cluster.api.create(manifest("Pod", "training", "default", {"labels": labels}, spec=pod_spec))
    rule = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    budget = cluster.api.create(manifest("PodDisruptionBudget", "keep", "default", spec=rule))
    wait_until(lambda: cluster.api.list("PodDisruptionBudget", "default")[0]["status"]["currentHealthy"], "the budget")
    assert "default/keep" in refusal(cluster, **new)
    cluster.api.delete(budget)
    parameters = {"driver": {"kernelModuleConfig": {"parameters": ["noretry=1"]}}}
    assert "nothing evicts default/training" in refusal(cluster, spec=parameters, restart_drivers=True)


@step
def test_a_version_that_only_the_device_config_got_fails_and_is_then_rolled_out_as_planned(cluster):
    edit(cluster, spec={"driver": {"version": "30.20.1"}})
    assert all("held at the driver 30.10" in node["reason"] and not node["ok"] for node in wait(cluster))
    assert not succeeds(run(cluster, driver_version="30.20.1", restart_drivers=[A]))["changed"]
    done = as_planned(cluster, driver_version="30.20.1", restart_drivers=[A, B])
    assert [done[key] for key in (*DISRUPTION, "gpu_pods")] == [[CONFIG], [A, B], [A, B], ["default/training"]]
    assert all(node["ok"] for node in wait(cluster))
    assert (loaded(cluster), boots(cluster)) == (["30.20.1"] * 2, [2, 2])


@step
def test_the_playbook_takes_the_driver_from_a_recipe_and_tests_every_node(cluster, tmp_path):
    for chip in ("mi300x", "mi350x"):
        recipe = (
            f"name: site-{chip}\ncriteria: {{accelerator: {chip}}}\ndevice_config: {{driver: {{version: '30.30'}}}}"
        )
        (tmp_path / f"{chip}.yml").write_text(recipe)
    node = {"gpu_node_ip": "192.0.2.31", "gpu_node_provider": "manual", "gpu_node_mac": "52:54:00:aa:bb:cc"}
    settings = {"recipes_paths": [str(tmp_path)], "amd_operator_restart_drivers": "true"}
    hosts = {f"gpu-1.{site.CLUSTER_DOMAIN}": node | {"gpu_node_gpus": {"model": "MI300X"}}}
    inventory = {"all": {"vars": settings}, "gpu_nodes": {"hosts": hosts}}
    done = run_playbook(paths.CHECKOUT / "playbooks/upgrade.yml", inventory, cluster=cluster)
    assert done.returncode == 0, done.output
    assert (loaded(cluster), boots(cluster)) == (["30.30"] * 2, [3, 3])
    assert all(f"{name} 6.16.13 ROCm passed" in done.folded for name in (A, B))


@step
def test_site_follows_a_driver_change_on_a_node_that_the_inventory_lacks(cluster):
    address = cluster.api.get("Node", A)["status"]["addresses"][0]["address"]
    node = {"gpu_node_name": A, "gpu_node_ip": address, "gpu_node_gpus": {"model": "MI300X", "count": 2}}
    node |= {"gpu_node_provider": "manual", "gpu_node_mac": "52:54:00:aa:bb:cc"}
    settings = {"amd_operator_driver_version": "30.10", "amd_operator_restart_drivers": True}
    inventory = {"gpu_nodes": {"hosts": {f"{A}.{site.CLUSTER_DOMAIN}": node}, "vars": settings}}
    done = run_playbook(paths.CHECKOUT / "playbooks/site.yml", inventory, "--tags", "amd_operator", cluster=cluster)
    assert done.returncode == 0, done.output
    assert (loaded(cluster), boots(cluster)[1]) == (["30.10"] * 2, 4)


@step
def test_a_later_node_of_a_known_kind_enters_the_pool_and_no_member_reboots_for_that(cluster):
    file = {"path": "/etc/modprobe.d/amdgpu-blacklist.conf", "content": "blacklist amdgpu\n"}
    rollout = {"configs": [{"name": "99-amd", "files": [file]}], "gpu_pool": "amd", "later_nodes": True}
    wait_for_pools(cluster)
    before = boots(cluster)
    join_later(cluster, "later", "MI300X")
    join_later(cluster, "stranger", "MI210")
    wait_until(lambda: file["path"] in files_on(cluster.api, "later"), "the blacklist")
    wait_for_pools(cluster)
    assert boots(cluster) == before and file["path"] not in files_on(cluster.api, "stranger")
    assert not as_planned(cluster, "machine_config_rollout", **rollout, nodes=[A, B])["changed"]
