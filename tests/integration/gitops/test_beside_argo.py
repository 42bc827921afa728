"""Argo CD has the rendered tree, and site.yml or stack.yml does what is left."""

import pytest
import yaml

from lab import monitoring
from lab.hardware import profile
from lab.nodes import record_devices
from lab.openshift import OpenShift
from lab.sandbox import Sandbox, wait_until
from lab.scenarios import STANDINS, Lab
from plugins.module_utils.kube.ownership import RENDERED
from plugins.module_utils.stack.gitops.waves import OPERATORS
from tests.support import gitops
from tests.support.gitops import files_in, succeeded
from tests.support.running import run_module, run_playbook, succeeds

pytestmark = pytest.mark.deep


def written_by_runs(cluster, since, items):
    """Those of the tree's objects that anything but the sync has written since then."""
    owned = {(item["kind"].lower()[:-1], item["metadata"].get("namespace"), item["metadata"]["name"]) for item in items}
    return [
        entry["requestURI"]
        for entry in cluster.writes()[since:]
        for target in [entry.get("objectRef", {})]
        for kind, namespace, name in owned
        if "fieldManager=gpufleet" in entry["requestURI"] and target.get("resource", "").startswith(kind)
        if (target.get("name"), namespace and target.get("namespace")) == (name, namespace)
    ]


def test_site_yml_adds_the_nodes_and_writes_nothing_that_argo_owns(sandbox, tmp_path):
    lab = Lab(sandbox)
    lab.start("mixed")
    cluster, inventory = lab.cluster, yaml.safe_load(lab.inventory.read_text())
    account, (nvidia, amd) = gitops.plan_account(cluster), inventory["gpu_nodes"]["hosts"]
    inventory["gpu_nodes"]["hosts"][nvidia] |= {"gpu_sharing_mode": "time-slicing", "gpu_sharing_replicas": 2}
    del inventory["gpu_nodes"]["hosts"][nvidia]["gpu_sharing_profile"]
    inventory["gpu_nodes"]["hosts"][amd]["gpu_node_vendor"] = "amd"

    left = succeeded(gitops.render(cluster, account, tmp_path, inventory)).report["tree"]["left"]
    for name in (nvidia, amd):
        assert f"taint Node {name}" in left and any(step.startswith(f"add the node {name}") for step in left)
    before, items = files_in(tmp_path), gitops.sync(cluster, tmp_path)
    assert {"DeviceConfig", "MachineConfig", "MachineConfigPool", "ClusterPolicy"} <= {item["kind"] for item in items}

    since = len(cluster.writes())
    run = succeeded(run_playbook("gpufleet.openshift.site", inventory, cluster=cluster, report=True))
    assert run.results == {nvidia: "CUDA passed", amd: "ROCm passed"}
    assert cluster.api.get("Node", nvidia)["status"]["allocatable"]["nvidia.com/gpu"] == "2"
    assert written_by_runs(cluster, since, items) == []
    left = succeeded(gitops.render(cluster, account, tmp_path, inventory)).report["tree"]["left"]
    gitops.assert_same(before, tmp_path)
    assert [step.split()[0] for step in left] == ["test"]


def test_machine_sets_come_from_the_tree_and_the_autoscaler_keeps_their_size(tmp_path):
    with Sandbox.temporary() as sandbox:
        lab = Lab(sandbox)
        lab.start("cloud")
        cluster, inventory = lab.cluster, yaml.safe_load(lab.inventory.read_text())
        inventory["all"]["vars"]["gpu_machine_sets"][1]["min_replicas"] = 2
        inventory["all"]["vars"] |= {"gpu_sharing_mode": "time-slicing", "gpu_sharing_replicas": 2}
        account = gitops.plan_account(cluster)
        succeeded(gitops.render(cluster, account, tmp_path, inventory))
        # Argo CD waits at the Subscriptions until a run or a person has approved the InstallPlan.
        first = [item for item in gitops.tracked(cluster, tmp_path) if gitops.wave_of(item) <= OPERATORS]
        succeeded(gitops.oc(cluster, "apply", "-f", "-", stdin=gitops.as_list(first)))
        [step] = succeeds(run_module("olm_operator", {"package": "gpu-operator-certified"}, cluster=cluster))["steps"]
        assert step.startswith("approve InstallPlan")
        before, items = files_in(tmp_path), gitops.sync(cluster, tmp_path)
        sizes = [item["spec"].get("replicas") for item in items if item["kind"] == "MachineSet"]
        assert sizes == [1, None] and not any("-new-" in text for text in before.values())

        def sets():
            own = cluster.api.list("MachineSet")
            return [item for item in own if RENDERED in item["metadata"].get("annotations", {})]

        wait_until(lambda: all(item.get("status", {}).get("readyReplicas") for item in sets()), "the nodes", 120)
        since = len(cluster.writes())
        run = succeeded(run_playbook("gpufleet.openshift.stack", inventory, cluster=cluster, report=True))
        assert list(run.results.values()) == ["CUDA passed"] * 3
        assert [uri.partition("?")[0].rpartition("-")[2] for uri in written_by_runs(cluster, since, items)] == ["t4"]
        succeeded(gitops.render(cluster, account, tmp_path, inventory))
        gitops.assert_same(before, tmp_path)
        gitops.sync(cluster, tmp_path)
        assert [item["spec"]["replicas"] for item in sets()] == [1, 2]


def test_all_that_a_run_has_made_moves_into_the_tree_and_applying_it_changes_no_setting(sandbox, tmp_path):
    cluster = OpenShift(sandbox)
    cluster.install()
    monitoring.install(cluster.api)
    record_devices(sandbox.folder, "compute-0", profile("T4").devices)
    cluster.start_standins(*STANDINS)
    node = {"gpu_node_provider": "existing", "gpu_node_gpus": {"model": "T4", "count": 1}}
    settings = {
        "nvidia_operator_driver_classes": [{"name": "small", "models": ["T4"]}],
        "gpu_tenancy_mode": "enforce",
        "gpu_tenancy_quotas": [{"namespaces": ["default"], "gpus": 1}],
    }
    account, inventory = gitops.plan_account(cluster), {"gpu_nodes": {"hosts": {"compute-0": node}, "vars": settings}}
    run = succeeded(gitops.render(cluster, account, tmp_path, inventory))
    assert "has no ClusterPolicy or NVIDIADriver yet" in run.folded
    assert not any("sha256:<" in text for text in files_in(tmp_path).values())

    since = len(cluster.writes())
    succeeded(run_playbook("gpufleet.openshift.stack", inventory, cluster=cluster))
    made = [e["objectRef"] for e in cluster.writes()[since:] if e["verb"] == "create" and "gpufleet" in e["requestURI"]]
    succeeded(gitops.render(cluster, account, tmp_path, inventory))
    before, items = files_in(tmp_path), gitops.built(cluster, tmp_path)
    lasting = sorted(target["name"] for target in made if target["resource"] != "pods")
    # The plan's account brought the namespace gpufleet.
    assert sorted(item["metadata"]["name"] for item in items) == sorted([*lasting, "gpufleet"])

    def specs():
        places = [(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace", "")) for item in items]
        return {place: cluster.api.get(*place).get("spec") for place in places}

    settled = specs()
    gitops.sync(cluster, tmp_path)
    assert specs() == settled
    succeeded(gitops.render(cluster, account, tmp_path, inventory))
    gitops.assert_same(before, tmp_path)
