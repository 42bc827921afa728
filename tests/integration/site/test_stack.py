"""stack.yml, and the provider `existing`, on a cluster whose GPU nodes joined by other means."""

import json

import pytest

from lab import monitoring
from lab.containers import plant
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import Sandbox
from lab.scenarios import STANDINS, Lab
from tests.support.running import run_playbook
from tests.support.story import step

STACK = "gpufleet.openshift.stack"


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox)
        started.cluster.install()
        monitoring.install(started.cluster.api)
        record_devices(sandbox.folder, "compute-0", profile("L40S").devices * 2)
        record_devices(sandbox.folder, "compute-1", profile("T4").devices)
        started.cluster.start_standins(*STANDINS)
        yield started


def stack(lab, *options, inventory=None):
    return run_playbook(STACK, inventory, *options, cluster=lab.cluster, report=True)


def packages(lab):
    return sorted(item["spec"]["name"] for item in lab.cluster.api.list("Subscription"))


@step
def test_a_plan_before_nfd_says_what_it_cannot_know_and_changes_nothing(lab):
    # Settings that pass their check plan nothing for a vendor that may have no node.
    run = stack(lab, "--check", "-e", "nvidia_operator_version=26.3.3 amd_operator_approval=automatic")
    assert (run.returncode, run.report["kind"], run.report["nodes"], packages(lab)) == (0, "plan", [], []), run.output
    assert {change["stage"] for change in run.report["changes"]} == {"nfd"}
    [unseen] = run.report["findings"]
    assert unseen["id"] == "unknown" and "compute-0" in unseen["object"]


@step
def test_what_needs_no_node_is_refused_before_nfd_is_installed(lab):
    recipe = lab.sandbox.folder / "orphan.yml"
    recipe.write_text("name: orphan\nbase: h1000\ncriteria: {intent: training}")
    mistakes = {
        "nfd": ("stack_node_selector", "zone in a", "stack_node_selector is 'zone in a'"),
        "recipes": ("recipes_paths", str(recipe), "no base named h1000"),
        "entitlement": ("entitlement_certificate", "lost.pem", "Cannot read the entitlement"),
        "nvidia_operator": ("nvidia_operator_version", "26.3.99", "has no version 26.3.99"),
        "amd_operator": ("amd_operator_channel", "nightly", "has no channel nightly"),
        "gpu_tenancy": ("gpu_tenancy_quotas", [{"gpus": 1}], "Quota 1 needs"),
    }
    run = stack(lab, "-e", json.dumps({name: value for name, value, _said in mistakes.values()}))
    assert (run.returncode, run.changed, packages(lab)) == (2, 0, []), run.output
    assert [stage for stage, own in mistakes.items() if own[2] not in run.errors.get((stage, "the cluster"), "")] == []


@step
def test_without_a_gpu_node_it_fails_and_has_installed_only_nfd(lab):
    run = stack(lab, "-e", "stack_node_selector=kubernetes.io/hostname=compute-2")
    assert run.returncode == 2 and list(run.errors) == [("nfd", "the cluster")], run.output
    assert packages(lab) == ["nfd"]


@step
def test_with_no_inventory_and_no_variable_cuda_passes_and_the_guard_is_proved(lab):
    plan, run = stack(lab, "--check"), stack(lab)
    assert run.returncode == 0, run.output
    assert [(node["name"], node["gpus"], node["result"], node["guard"]) for node in run.report["nodes"]] == [
        ("compute-0", "2 x NVIDIA-L40S", "CUDA passed", "proved"),
        ("compute-1", "1 x Tesla-T4", "CUDA passed", "proved"),
    ]
    assert [[card["verdict"] for card in node["cards"]] for node in run.report["nodes"]] == [
        ["healthy"] * 2,
        ["healthy"],
    ]
    assert run.output.index("The cluster is ocp4.example.com") < run.output.index("changed:")
    assert plan.report["changes"] == run.report["changes"], plan.output
    assert "gpu_monitoring" in {change["stage"] for change in run.report["changes"]}
    again = stack(lab)
    assert (again.returncode, again.changed, again.report["changes"], again.results) == (0, 0, [], run.results)


@step
def test_site_takes_a_joined_node_by_its_name_alone_and_remove_refuses_it(lab):
    inventory = {"gpu_nodes": {"hosts": {"Compute-1": {"gpu_node_provider": "existing"}}}}
    run = run_playbook("gpufleet.openshift.site", inventory, cluster=lab.cluster, report=True)
    assert (run.returncode, run.changed, run.results) == (0, 0, {"compute-1": "CUDA passed"}), run.output
    assert run.report["stages"][0] == "nfd"
    options = ("-e", "node_remove_nodes=compute-1")
    run = run_playbook("gpufleet.openshift.remove", inventory, *options, cluster=lab.cluster, report=True)
    assert (run.returncode, run.changed, list(run.errors)) == (2, 0, [("node_remove", "compute-1")]), run.output
    assert not lab.cluster.api.get("Node", "compute-1")["spec"].get("unschedulable")


@step
def test_a_node_that_the_inventory_names_has_its_own_variables_and_the_others_do_not_get_them(lab):
    shared = {"gpu_node_provider": "existing", "gpu_sharing_mode": "time-slicing", "gpu_sharing_replicas": 3}
    run = stack(lab, inventory={"gpu_nodes": {"hosts": {"compute-1": {}}, "vars": shared}})
    assert run.returncode == 0, run.output
    assert {gpu["node"]: gpu["allocatable"] for gpu in run.report["gpus"]} == {"compute-0": 2, "compute-1": 3}


@step
def test_a_failed_card_fails_its_node_and_the_report_names_it(lab):
    plant(lab.sandbox.folder, "compute-0", {1: ["remap-failed"]})
    options, env = ("--tags", "gpu_health"), {"ANSIBLE_SHOW_CUSTOM_STATS": "true"}
    run = run_playbook("gpufleet.openshift.verify", None, *options, cluster=lab.cluster, env=env, report=True)
    assert "gpufleet" in run.output.partition("CUSTOM STATS")[2], "AWX gets the artifact of a failed job too"
    assert run.results == {"compute-0": "FAILED at gpu_health", "compute-1": "done, not tested"}, run.output
    sound, bad = run.report["nodes"][0]["cards"]
    assert (sound["verdict"], bad["verdict"], bad["action"]) == ("healthy", "failed", "replace")
    [(_, named)] = run.errors
    assert run.returncode == 2 and all(bad[key] in named for key in ("address", "serial", "uuid"))


@step
def test_upgrade_finds_the_nodes_too(lab):
    options = ("--check", "-e", "nvidia_operator_version=26.7.0")
    run = run_playbook("gpufleet.openshift.upgrade", None, *options, cluster=lab.cluster, report=True)
    assert run.results == {"compute-0": "planned", "compute-1": "planned"} and run.report["changes"], run.output


def test_an_inventory_that_was_not_read_stops_the_run(lab, tmp_path):
    run = stack(lab, inventory=tmp_path / "mistyped.yml")
    assert (run.returncode, run.changed, list(run.errors)) == (2, 0, [("preflight", "the cluster")]), run.output


def test_limit_is_refused_since_it_would_not_narrow_the_run(lab):
    run = stack(lab, "--limit", "gpu-1", inventory={"gpu_nodes": {"hosts": {"gpu-1": {}}}})
    assert run.returncode == 2 and "stack_node_selector" in run.folded and run.report is None, run.output
