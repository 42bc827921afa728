"""Tests under load through the real API server and scheduler, with the shipped rights."""

import contextlib

import pytest
import yaml

from lab import containers, operands, paths
from lab.api import ApiFailure, manifest
from lab.nodes import Slot, record_slots
from lab.sandbox import wait_until
from plugins.module_utils import progress
from plugins.module_utils.insight.health.check import check_nodes
from plugins.module_utils.insight.health.load import pods
from plugins.module_utils.insight.health.load.acceptance import run_load_tests
from plugins.module_utils.insight.repair.operation import Repair
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.kube.kinds import POD
from tests.support.access import wait_for_right
from tests.support.running import failure_of, run_module, succeeds

NODES = {"l40s": ("L40S", 4), "mi210": ("MI210", 2), "shared": ("T4", 2), "busy": ("A10", 2)}
NODES |= dict.fromkeys(("swapped", "killed", "stuck", "raced", "repaired"), ("L4", 1))
FIRST, SECOND = "0000:3a:00.0", "0000:3b:00.0"
MIRRORED = "mirror.example.com/dcgm:4.2.3-1-ubi9"


@pytest.fixture(scope="module")
def lab(openshift):
    api = openshift.api
    operands.install_resources(openshift)
    for number, (name, hardware) in enumerate(NODES.items()):
        operands.add_gpu_node(openshift, name, f"192.0.2.{100 + number}", *hardware)
    api.set_status(api.get("Node", "shared"), {part: {"nvidia.com/gpu": "8"} for part in ("capacity", "allocatable")})
    api.patch(api.get("Node", "l40s"), {"spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}})
    operator = {"name": "gpu-operator", "image": "operator", "env": [{"name": "DCGM_IMAGE", "value": MIRRORED}]}
    api.create(manifest("Pod", "gpu-operator", operands.NAMESPACES["nvidia"], spec={"containers": [operator]}))
    operands.add_namespace(openshift, "tenant")
    for file in ("plan.yml", "run.yml", "health.yml"):
        for item in yaml.safe_load_all((paths.CHECKOUT / "rbac" / file).read_text()):
            api.ensure(item)
    openshift.start_standins("machines", "pods")
    wait_until(lambda: health(openshift, "mi210")["cards"] and health(openshift, "l40s")["cards"], "the right to exec")
    wait_for_right(
        openshift, "gpufleet", "gpufleet-plan", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    )
    return openshift


def connect(lab, account="run"):
    user = f"system:serviceaccount:gpufleet:gpufleet-{account}"
    return Cluster(Connection({"kubeconfig": str(lab.kubeconfig), "impersonate_user": user}))


def health(lab, node):
    return check_nodes(connect(lab), {"nodes": [node], "timeout": 60})["nodes"][0]


def load(lab, *nodes, account="run", **options):
    defaults = {"level": "long", "retest": False, "image": "", "amd_image": "", "timeout": 60, "wait_timeout": 0}
    result = run_load_tests(connect(lab, account), {"nodes": nodes, **defaults, **options}, account == "plan")
    return result["recorded"], *result["nodes"]


def results(node):
    return [card.get("load", {}).get("result") for card in node["health"]["cards"]]


def omitted(node):
    return [(own["result"], own["cards"]) for own in node["omitted"]]


def own_pods(lab):
    return list(connect(lab).items(POD, "gpufleet"))


def job(lab, node, **more):
    container = {"name": "job", "image": "job", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    spec = {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container], **more}
    return lab.api.create(manifest("Pod", f"job-{node}", "tenant", spec=spec))


def status_of(lab, pod):
    return lab.api.get("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])["status"]


def end(lab, pod):
    lab.api.delete(pod, gracePeriodSeconds=0)


def test_all_nodes_are_tested_once_and_what_was_found_is_not_forgotten(lab):
    containers.plant(lab.sandbox.folder, "l40s", {2: ["load-slow"]})
    containers.plant(lab.sandbox.folder, "mi210", {1: ["load-weak"]})
    assert load(lab, "l40s", "later", account="plan")[0] == ["l40s", "later"]
    assert health(lab, "l40s")["verdict"] == "healthy"

    result = succeeds(run_module("_gpu_load_test", {"nodes": ["l40s", "MI210"], "level": " Long"}, cluster=lab))
    nvidia, amd = result["nodes"]
    assert (results(nvidia), results(amd)) == (["passed"] * 4, ["passed", "degraded"])
    assert [[own["id"] for own in card["findings"]] for card in nvidia["health"]["cards"]] == [
        [],
        [],
        ["load-outlier"],
        [],
    ]
    assert not result["changed"] and own_pods(lab) == []
    record = lab.api.get("Node", "l40s")["metadata"]["annotations"]["gpufleet.openshift/load-test"]
    assert MIRRORED in record and all(card.serial in record for card in containers.cards_of(lab.sandbox.folder, "l40s"))

    containers.plant(lab.sandbox.folder, "l40s", {0: ["load-bad-memory"]})
    for options in ({}, {"level": "quick"}, {"account": "plan"}):
        recorded, *nodes = load(lab, "l40s", "mi210", **options)
        assert (recorded, [node["tested"] for node in nodes]) == ([], [[], []])
    assert results(load(lab, "l40s", retest=True)[1]) == ["failed", *["passed"] * 3]
    card = health(lab, "l40s")["cards"][0]
    assert (card["verdict"], card["action"]) == ("failed", "replace") and "faulty" in card["findings"][0]["evidence"]

    containers.plant(lab.sandbox.folder, "l40s", {})
    lab.api.patch(lab.api.get("Node", "l40s"), {"spec": {"unschedulable": True}})
    assert load(lab, "l40s", retest=True)[1]["health"]["verdict"] == "healthy"
    assert omitted(load(lab, "l40s", retest=True)[1])[0][0] == "skipped"


def test_a_busy_card_is_left_to_its_job_and_tested_once_it_is_free(lab):
    jobs = [job(lab, "busy"), job(lab, "shared")]
    wait_until(lambda: all(status_of(lab, own)["phase"] == "Running" for own in jobs), "the jobs")
    _, busy, shared = load(lab, "busy", "shared")
    assert (results(busy), omitted(busy), busy["ok"]) == ([None, "passed"], [("busy", [FIRST])], True)
    assert omitted(shared) == [("busy", [FIRST, SECOND])] and "tenant/job-shared" in shared["omitted"][0]["reason"]
    assert load(lab, "busy")[0] == load(lab, "shared", account="plan")[0] == []
    for own in jobs:
        assert status_of(lab, own)["phase"] == "Running"
        end(lab, own)
    containers.plant(lab.sandbox.folder, "shared", {0: ["in-use"]})
    _, busy, shared = load(lab, "busy", "shared")
    assert (busy["tested"], results(busy)) == ([FIRST], ["passed"] * 2)
    assert (omitted(shared), results(shared)) == ([("busy", [FIRST])], [None, "passed"])
    lab.api.patch(lab.api.get("Node", "shared"), {"metadata": {"annotations": {"lab/one-share-only": ""}}})
    _, shared = load(lab, "shared", retest=True)
    assert (omitted(shared), shared["ok"]) == ([("busy", [FIRST]), ("skipped", [SECOND])], True)


@pytest.mark.deep
def test_a_swapped_card_is_tested_anew(lab):
    containers.plant(lab.sandbox.folder, "swapped", {0: ["load-bad-memory"]})
    assert results(load(lab, "swapped")[1]) == ["failed"]
    record_slots(lab.sandbox.folder, "swapped", [Slot(address=FIRST, card="spare")])
    assert results(load(lab, "swapped")[1]) == ["passed"]


@pytest.mark.deep
def test_a_killed_runs_pod_holds_its_card_for_a_limited_time_and_the_next_run_takes_its_result(lab, monkeypatch):
    containers.plant(lab.sandbox.folder, "killed", {0: ["load-hangs"]})

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(pods, "wait_for_pods", killed)
        load(lab, "killed")
    [pod] = own_pods(lab)
    assert pod["spec"]["activeDeadlineSeconds"] == 5400
    wait_until(lambda: status_of(lab, pod)["phase"] == "Running", "the test")
    waiting = job(lab, "killed")
    wait_until(lambda: "Insufficient nvidia.com/gpu" in str(status_of(lab, waiting)), "the scheduler's refusal")
    containers.plant(lab.sandbox.folder, "killed", {})
    lab.api.patch({**pod, "kind": "Pod"}, {"metadata": {"annotations": {"goes": "on"}}})
    # The job now has the card, so only that pod can have given the result.
    wait_until(lambda: status_of(lab, waiting)["phase"] == "Running", "the job")
    assert results(load(lab, "killed")[1]) == ["passed"] and own_pods(lab) == []


@pytest.mark.deep
@pytest.mark.parametrize(
    ("planted", "options", "said"),
    [
        (["load-hangs"], {"wait_timeout": 1}, "Gave up waiting"),
        (["load-crashes"], {}, "Unable to complete diagnostic"),
        ([], {"image": "missing.example.com/dcgm:4"}, "ImagePullBackOff"),
    ],
)
def test_a_test_that_could_not_run_is_no_pass_and_frees_its_card(lab, planted, options, said):
    containers.plant(lab.sandbox.folder, "stuck", {0: planted})
    recorded, node = load(lab, "stuck", **options)
    assert (recorded, node["ok"], results(node), own_pods(lab)) == ([], False, [None], [])
    assert said in node["reason"]


@pytest.mark.deep
@pytest.mark.parametrize(("name", "address"), [("tested", "192.0.2.120"), ("checked", "192.0.2.121")])
def test_a_tool_that_is_still_starting_is_waited_for(lab, monkeypatch, name, address):
    operands.add_gpu_node(lab, name, address, "MI210", 1)
    exporter = lab.api.get("Pod", f"metrics-exporter-container-{name}", operands.NAMESPACES["amd"])
    lab.api.patch(exporter, {"metadata": {"annotations": {"lab/behaviour": "pending"}}})
    wait_until(lambda: status_of(lab, exporter)["phase"] == "Pending", "the download")
    monkeypatch.setattr(
        progress, "report", lambda _: lab.api.patch(exporter, {"metadata": {"annotations": {"lab/behaviour": None}}})
    )
    if name == "tested":
        assert results(load(lab, name, level="quick")[1]) == ["passed"]
    assert health(lab, name)["verdict"] == "healthy"


def test_a_job_of_low_priority_that_takes_the_card_first_is_not_preempted(lab, monkeypatch):
    classes, make_pod, jobs = "/apis/scheduling.k8s.io/v1/priorityclasses", pods.load_pod, []
    lab.api.request("POST", classes, {"metadata": {"name": "batch"}, "value": -10})

    def start_job():
        with contextlib.suppress(ApiFailure):
            jobs.append(job(lab, "raced", priorityClassName="batch"))
        return jobs

    def after_the_job(*arguments):
        wait_until(start_job, "the class to be known")
        wait_until(lambda: status_of(lab, jobs[0])["phase"] == "Running", "the job")
        return make_pod(*arguments)

    monkeypatch.setattr(pods, "load_pod", after_the_job)
    _, node = load(lab, "raced", level="quick")
    live = lab.api.get("Pod", "job-raced", "tenant")
    assert live and "deletionTimestamp" not in live["metadata"]
    assert omitted(node) == [("busy", [FIRST])] and "gpufleet" not in str(lab.api.request("GET", classes))


def repair(lab, state, **entry):
    nodes = [{"name": "repaired", "can_power": False, "can_swap": False, "problem": "", **entry}]
    params = {"nodes": nodes, "state": state, "action": "auto", "health_timeout": 60, "wait_timeout": 60}
    return Repair(connect(lab), {**params, "drain_check": True, "discard_data": False}, False).run()["nodes"][0]


def test_a_repair_repeats_a_failed_test_after_the_reboot_and_goes_by_that(lab):
    def reboot(boot, *conditions):
        containers.plant(lab.sandbox.folder, "repaired", {0: conditions})
        lab.api.set_status(lab.api.get("Node", "repaired"), {"nodeInfo": {"bootID": boot}})

    def hold():
        return repair(lab, "out", plan=repair(lab, "assessed")["plan"] | {"action": "cordon"})["reason"]

    reboot("first", "load-xid")
    assert load(lab, "repaired", level="medium")[1]["health"]["cards"][0]["action"] == "reset"
    assert "off and on" in hold()

    reboot("second", "load-crashes")
    reason = repair(lab, "checked")["reason"]
    assert "Unable to complete diagnostic" in reason and "replaced" not in reason
    assert repair(lab, "assessed")["plan"]["action"] == "prove"

    containers.plant(lab.sandbox.folder, "repaired", {})
    checked = repair(lab, "checked")
    assert checked["ok"] and results(checked) == ["passed"]

    reboot("second", "load-xid")
    lab.api.patch(lab.api.get("Node", "repaired"), {"spec": {"unschedulable": False}})
    load(lab, "repaired", level="medium", retest=True)
    hold()
    reboot("third", "load-xid")
    assert "a reboot has not cleared it" in repair(lab, "checked")["reason"]


def test_a_wrong_level_and_a_missing_node_are_named(lab):
    assert "quick, medium, long" in failure_of(run_module("_gpu_load_test", {"nodes": [], "level": "3"}, cluster=lab))
    assert "no such Node" in load(lab, "absent")[1]["reason"]
