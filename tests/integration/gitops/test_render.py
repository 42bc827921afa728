"""render.yml on a cluster whose GPU nodes have joined, and that has no operator yet."""

import json
import os
from types import SimpleNamespace

import pytest

from lab import monitoring
from lab.hardware import profile
from lab.legacy_workloads import write_entitlement
from lab.nodes import record_devices
from lab.openshift import OpenShift
from lab.sandbox import Sandbox, wait_until
from lab.scenarios import STANDINS
from tests.support import gitops
from tests.support.gitops import files_in, succeeded
from tests.support.running import run_playbook
from tests.support.story import step

HOSTS = {
    "compute-0": {"gpu_node_gpus": {"model": "L40S", "count": 2}},
    "compute-1": {"gpu_node_gpus": {"model": "T4", "count": 1}},
}
INVENTORY = {"gpu_nodes": {"hosts": HOSTS, "vars": {"gpu_node_provider": "existing"}}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Sandbox.temporary() as sandbox:
        cluster = OpenShift(sandbox)
        cluster.install()
        monitoring.install(cluster.api)
        record_devices(sandbox.folder, "compute-0", profile("L40S").devices * 2)
        record_devices(sandbox.folder, "compute-1", profile("T4").devices)
        cluster.start_standins(*STANDINS)
        account, folder = gitops.plan_account(cluster), tmp_path_factory.mktemp("git") / "gpus"

        def render(*options, inventory=INVENTORY):
            return gitops.render(cluster, account, folder, inventory, *options)

        certificate = sandbox.folder / "entitlement.pem"
        write_entitlement(certificate)
        yield SimpleNamespace(certificate=certificate, cluster=cluster, folder=folder, render=render)


@step
def test_check_mode_writes_no_file_and_without_an_inventory_only_nfd_is_known(site):
    folder = site.folder.parent / "not yet" / "my gpus"
    run = succeeded(
        site.render("--check", "-e", json.dumps({"render_dir": f" {os.path.relpath(folder)}/ "}), inventory=None)
    )
    assert (run.report["tree"]["path"], folder.parent.exists(), run.changed) == (str(folder), False, 1)
    assert [name for name in run.report["tree"]["written"] if "nfd" not in name] == ["kustomization.yaml"]
    [unseen] = run.report["findings"]
    assert "compute-0" in unseen["object"] and "render again" in unseen["remedy"]


@step
def test_the_inventory_gives_the_whole_tree_before_any_operator_exists(site):
    tree = succeeded(site.render("-e", f"entitlement_certificate={site.certificate}")).report["tree"]
    items = gitops.built(site.cluster, site.folder)
    assert sorted(tree["files"]) == sorted(files_in(site.folder)) and len(items) == len(tree["files"]) - 1
    assert {item["kind"] for item in items} == {
        *("Namespace", "OperatorGroup", "Subscription", "NodeFeatureDiscovery", "NodeFeatureRule", "ClusterPolicy"),
        *("ConfigMap", "PrometheusRule", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
    }
    assert [item for item in items if item["metadata"].keys() - {"name", "namespace", "labels", "annotations"}] == []
    assert [step.split()[0] for step in tree["left"]] == ["approve", "roll", "test"]
    assert site.cluster.api.list("Subscription") == []


@pytest.mark.deep
@step
def test_the_applied_tree_passes_verify_and_leaves_stack_nothing_to_change(site):
    gitops.apply(site.cluster, site.folder)

    def offered():
        return [site.cluster.api.get("Node", name)["status"]["allocatable"].get("nvidia.com/gpu") for name in HOSTS]

    wait_until(lambda: offered() == ["2", "1"], "the GPUs", 180)
    run = succeeded(run_playbook("gpufleet.openshift.verify", INVENTORY, cluster=site.cluster, report=True))
    assert set(run.results.values()) == {"CUDA passed"} and {node["guard"] for node in run.report["nodes"]} == {
        "proved"
    }
    run = succeeded(run_playbook("gpufleet.openshift.stack", INVENTORY, "--check", cluster=site.cluster, report=True))
    assert (run.report["changes"], run.changed) == ([], 0)


@pytest.mark.deep
@step
def test_once_applied_it_renders_to_the_same_bytes_even_with_an_overlay_and_without_the_inventory(site):
    before = files_in(site.folder)
    patch = [
        {"op": "add", "path": "/spec/toolkit/env/-", "value": {"name": "THEIRS", "value": "1"}},
        {"op": "add", "path": "/spec/driver/env", "value": [{"name": "PROXY_PASSWORD", "value": "hunter22"}]},
    ]
    patches = [{"target": {"kind": "ClusterPolicy"}, "patch": json.dumps(patch)}]
    overlay = site.folder.parent
    (overlay / "kustomization.yaml").write_text(json.dumps({"resources": [site.folder.name], "patches": patches}))
    succeeded(gitops.oc(site.cluster, "apply", "-k", overlay))
    run = succeeded(site.render(inventory=None))
    gitops.assert_same(before, site.folder)
    assert (run.changed, run.report["findings"]) == (0, [])


@pytest.mark.deep
@step
def test_a_stage_that_fails_for_one_node_leaves_the_tree_as_it_is(site):
    before, mig = files_in(site.folder), {"gpu_sharing_mode": "mig", "gpu_sharing_profile": "1g.10gb"}
    hosts = {**HOSTS, "compute-1": HOSTS["compute-1"] | mig}
    inventory = {"gpu_nodes": {**INVENTORY["gpu_nodes"], "hosts": hosts}}
    run = site.render("-e", "gpu_monitoring_state=absent", inventory=inventory)
    assert (run.returncode, list(run.errors), run.report["tree"]) == (2, [("gpu_sharing", "compute-1")], None), (
        run.output
    )
    gitops.assert_same(before, site.folder)


@pytest.mark.deep
@step
def test_what_a_stage_takes_off_is_pruned(site):
    tree = succeeded(site.render("-e", "gpu_monitoring_state=absent gpu_tenancy_state=absent")).report["tree"]
    assert {name.partition("_")[0] for name in tree["removed"]} >= {"prometheusrule", "validatingadmissionpolicy"}
    assert [name for name, text in files_in(site.folder).items() if "monitoring" in text or "tenancy" in text] == []
    assert "ACCEPT_NVIDIA_VISIBLE" not in files_in(site.folder)["clusterpolicy_gpu-cluster-policy.yaml"]


@pytest.mark.parametrize("narrowing", ["--limit=compute-0", "--skip-tags=gpu_monitoring"])
def test_a_narrowed_run_is_refused(narrowing, tmp_path):
    run = run_playbook("gpufleet.openshift.render", INVENTORY, narrowing, "-e", f"render_dir={tmp_path}")
    assert (run.returncode, list(run.failed_tasks), files_in(tmp_path)) == (2, ["Refuse to render a part"], {})
