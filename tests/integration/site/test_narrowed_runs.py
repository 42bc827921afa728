"""On a cluster whose two nodes work: a run acts on what it was asked, and on nothing else."""

import pytest

from lab.api import manifest
from lab.legacy_workloads import write_entitlement
from lab.sandbox import wait_until
from lab.scenarios import KVM_1, KVM_2, gpu_node
from lab.standins.machine_config import reboots
from tests.support.operators import plan_and_run
from tests.support.recipes import write
from tests.support.running import failure_of, run_module, run_playbook, succeeds
from tests.support.servers import snapshot
from tests.support.story import step
from tests.support.tenants import container, pod

pytestmark = pytest.mark.deep

FIRST, SECOND, THIRD = (f"gpu-{number}.ocp4.example.com" for number in (1, 2, 3))
TUNED = "base: l40s\ncriteria: {intent: %s}\ntuning: {sysctls: {vm.swappiness: %s}}"


def nodes(first=None, second=None):
    return gpu_node(1, KVM_1, "L40S", gpu_node_intent="training", **first or {}) | gpu_node(
        2, KVM_2, "T4", **second or {}
    )


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    write(folder, a=TUNED % ("training", 1), b=TUNED % ("inference", 2))
    return {"recipes_paths": [str(folder)], "recipes_tuning": True}


@pytest.fixture(scope="module")
def play(lab, recipes):
    """gpu-1 is tuned for training, and gpu-2 runs a job."""

    def run(playbook, hosts, *options, **variables):
        inventory = lab.inventory_with(hosts, recipes | variables)
        return run_playbook(f"gpufleet.openshift.{playbook}", inventory, *options, report=True)

    # Variables of the site's that have the names of a play's own.
    added = run("site", nodes(), "-e", "model=x", "-e", "count=many", "-e", "fqdn=x", "-e", "addresses=x")
    assert added.returncode == 0, added.output
    lab.cluster.api.create(pod("default", container(gpus=1), name="job", nodeName=SECOND))
    wait_until(lambda: lab.cluster.api.get("Pod", "job", "default")["status"]["phase"] == "Running", "the job")
    return run


@pytest.fixture(scope="module")
def harmless(lab, play):
    """Runs a playbook that must change nothing."""

    def run(*arguments, **variables):
        before = snapshot(lab)
        done = play(*arguments, **variables)
        assert snapshot(lab) == before
        return done

    return run


def refusal(run):
    assert run.returncode and run.changed == 0, run.output
    return " ".join((run.errors if run.report else run.failed_tasks).values())


@step
def test_a_run_for_one_node_changes_nothing(harmless):
    run = harmless("site", nodes(), "--limit", SECOND)
    assert (run.returncode, run.changed) == (0, 0), run.output


@step
def test_one_nodes_consent_does_not_slice_the_other(harmless):
    sliced = {"gpu_sharing_mode": "time-slicing", "gpu_sharing_replicas": 2}
    run = harmless("site", nodes({"gpu_sharing_disrupt_workloads": True}), "--tags", "gpu_sharing", **sliced)
    assert f"Cannot share the GPUs of {SECOND}: default/job" in refusal(run)


@step
def test_another_tuning_for_a_shared_pool_is_refused_as_in_the_whole_run(harmless):
    hosts = nodes() | gpu_node(3, KVM_1, "L40S", gpu_node_intent="inference")
    run = harmless("site", hosts, "--tags", "recipes", "--limit", THIRD, "-e", "recipes_move_existing_nodes=true")
    assert f"{FIRST} and {THIRD} would share the pool tuned-l40s, but their tuning differs" in refusal(run)

    # Without gpu-1 in the inventory, the cluster still knows that it is in the pool.
    run = harmless("site", {THIRD: hosts[THIRD]}, "--tags", "recipes")
    assert f"reaches {FIRST}" in refusal(run) and "recipes_move_existing_nodes" in refusal(run)


@step
def test_a_run_for_one_node_does_not_rewrite_the_cluster_policy(harmless):
    options = ("--tags", "nvidia_operator", "--limit", FIRST, "-e", "nvidia_operator_restart_drivers=true")
    run = harmless("site", nodes(), *options, nvidia_operator_cluster_policy={"mig": {"strategy": "mixed"}})
    assert f"reaches {SECOND}, which this run leaves out" in refusal(run)


@step
def test_a_run_for_one_node_neither_restarts_the_others_operands_nor_takes_its_guard(lab, harmless):
    before = snapshot(lab)
    for module, arguments in (
        ("_nvidia_sharing", {"nodes": [{"name": FIRST, "mode": "time-slicing", "replicas": 2}]}),
        ("_gpu_tenancy_guard", {"state": "protected", "admission": "none"}),
    ):
        result = run_module(module, arguments | {"left_out_nodes": [SECOND]}, cluster=lab.cluster)
        assert f"reaches {SECOND}, which this run leaves out" in failure_of(result)
    assert snapshot(lab) == before
    run = harmless("upgrade", nodes(), "-e", f"survey_node_fqdn={FIRST}", nvidia_operator_driver_version="580.95.05")
    assert f"reaches {SECOND}, which this run leaves out" in refusal(run)


@step
def test_a_stage_alone_knows_the_recipes(harmless, tmp_path):
    write(tmp_path, a="base: t4\ncluster_policy: {mig: {strategy: mixed}}")
    plan = harmless("plan", nodes(), "--tags", "nvidia_operator", recipes_paths=[str(tmp_path)]).report
    assert [change["change"] for change in plan["changes"]] == ["write ClusterPolicy gpu-cluster-policy"]


@step
def test_a_plan_looks_whatever_the_sites_variables_are_called_and_fails_if_it_cannot(harmless):
    run = harmless(
        "plan", nodes(), "--tags", "dns_records,nfd", "-e", "stage=prod", "-e", "entry=x", dns_records_host=""
    )
    assert run.returncode and run.report["stages"] == ["dns_records", "nfd"], run.output
    assert [{stage: own["state"] for stage, own in node["stages"].items()} for node in run.report["nodes"]] == [
        {"dns_records": "failed", "nfd": "ok"}
    ] * 2

    nothing = harmless("plan", nodes(), "--tags", "prod")
    assert nothing.returncode and [finding["id"] for finding in nothing.report["findings"]] == ["nothing-looked-at"]
    assert "matches no host of the group gpu_nodes" in refusal(harmless("plan", nodes(), "--limit", KVM_1))
    assert "Leave out --limit" in refusal(
        harmless("site", nodes(), "--limit", FIRST, "-e", f"survey_node_fqdn={SECOND}")
    )


@step
def test_a_pause_that_a_killed_run_left_is_lifted_or_is_an_error(lab, play):
    api, pool, before = lab.cluster.api, manifest("MachineConfigPool", "tuned-l40s"), reboots(lab.cluster.api)

    def pause():
        changes = {"metadata": {"annotations": {"gpufleet.openshift/paused-for": "99-tuned-l40s-tuning"}}}
        api.request(
            "PATCH",
            f"/apis/{pool['apiVersion']}/machineconfigpools/tuned-l40s",
            changes | {"spec": {"paused": True}},
            fieldManager="gpufleet",
        )

    def is_paused():
        return api.get("MachineConfigPool", "tuned-l40s")["spec"]["paused"]

    pause()
    mistaken = nodes(second={"gpu_node_mac": "no MAC"})
    assert play("site", mistaken, preflight_cluster_domain="prod.example.com").returncode and is_paused()
    assert play("site", mistaken).returncode and not is_paused()

    pause()
    api.patch(manifest("MachineConfig", "99-tuned-l40s-tuning"), {"spec": {"kernelArguments": ["quiet"]}})
    said = f"resuming it may reboot {FIRST}"
    assert said in play("site", mistaken).errors["pool-paused", "MachineConfigPool tuned-l40s"]
    for playbook, *options in (("site", "--tags", "dns_records"), ("verify",), ("plan", "--tags", "dns_records")):
        run = play(playbook, nodes(), *options)
        errors = [finding for finding in run.report["findings"] if finding["severity"] == "error"]
        assert run.returncode and [(f["id"], said in f["evidence"]) for f in errors] == [("pool-paused", True)], (
            run.output
        )
    assert succeeds(run_module("_paused_pools", {}, cluster=lab.cluster))["stuck"] and reboots(api) == before

    # Its own stage finishes it, and the plan knows that.
    assert play("plan", nodes(), "--tags", "recipes").returncode == 0
    assert play("site", nodes(), "--tags", "recipes").returncode == 0 and not is_paused()


@step
def test_with_consent_to_move_a_node_the_plan_lists_what_the_run_does(lab, play, recipes, tmp_path):
    write(tmp_path, c="base: t4\ntuning: {kernel_arguments: [iommu=pt]}")
    options = {"recipes_paths": [*recipes["recipes_paths"], str(tmp_path)]}
    hosts = nodes(second={"recipes_move_existing_nodes": True})
    plan, run = (play(playbook, hosts, "--tags", "recipes", **options).report for playbook in ("plan", "site"))
    assert (run["changes"], run["reboots"]) == (plan["changes"], plan["reboots"]) and run["reboots"] == [SECOND]

    one, certificate = {"nvidia.com/gpu": "1"}, tmp_path / "entitlement.pem"
    lab.cluster.api.set_status(lab.cluster.api.get("Node", "compute-1"), {"capacity": one, "allocatable": one})
    write_entitlement(certificate)
    arguments = {"certificate": certificate, "nodes": ["compute-1"], "move_existing_nodes": ["compute-1"]}
    assert plan_and_run(lab.cluster, "_cluster_entitlement", arguments)["rebooted"] == ["compute-1"]
