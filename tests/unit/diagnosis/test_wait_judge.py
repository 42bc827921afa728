import pytest

from plugins.module_utils.insight.diagnosis.final_causes import final_causes
from plugins.module_utils.insight.diagnosis.wait_judge import WaitJudge
from plugins.module_utils.kube.node_wait import Outcome
from tests.support.diagnosis_cases import CASES, NEIGHBOUR, NO_HANDLER, NOT_STARTED, PLUGIN, failing_driver, operator
from tests.support.snapshots import NO_GPU, UNREADY, UP, ago, cluster_with, crashed, daemon_set, driver, event, pod
from tests.unit.diagnosis.test_causes import NORMAL

pytestmark = pytest.mark.usefixtures("stopped_clock")
UNSIGNED = "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service"
SANDBOX = event("Pod", PLUGIN, "FailedCreatePodSandBox", NO_HANDLER)


def cause(*objects, is_for_labels=False):
    return final_causes(cluster_with(*objects), ["gpu-0"], is_for_labels).get("gpu-0", {}).get("id")


@pytest.mark.parametrize(
    "name",
    [
        "no constraint admits NFD's worker",
        "Fedora CoreOS",
        "an operator that runs out of memory",
        "a runtime handler that never came",
        "several profiles under the strategy single",
        "a vGPU",
    ],
)
def test_a_cause_that_cannot_heal_is_final(name):
    assert cause(*CASES[name].objects) == CASES[name].rule


def outdated_driver():
    old = driver(crashed(UNSIGNED), labels={"pod-template-generation": "1"})
    old["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "nvidia-driver-daemonset-418"}]
    newer = daemon_set("nvidia-driver-daemonset-418")
    newer["metadata"]["annotations"] = {"deprecated.daemonset.template.generation": "2"}
    return NO_GPU, old, newer


OOM = crashed(reason="OOMKilled", exitCode=137)
MAY_HEAL = {
    **NORMAL,
    "a first crash": (NO_GPU, driver(crashed(UNSIGNED, restarts=1))),
    "a new run": (NO_GPU, driver({**crashed(UNSIGNED), "state": {"running": {}}})),
    "an unknown error": failing_driver("Could not resolve host"),
    "a registry that does not answer": CASES["a pull whose reason is only in an event"].objects,
    "a pod that is about to be replaced": outdated_driver(),
    "a toolkit that has only just started": (
        NO_GPU,
        driver(UP, since=1),
        NOT_STARTED,
        {**SANDBOX, "lastTimestamp": ago(0)},
    ),
    "an exporter that no GPU needs": (NO_GPU, pod("nvidia-dcgm-exporter-a", {"e": OOM})),
    "an operator whose work is done": (NO_GPU, driver(UNREADY), operator(OOM)),
}


@pytest.mark.parametrize("state", MAY_HEAL)
def test_what_may_heal_ends_no_wait(state):
    assert cause(*MAY_HEAL[state]) is None


def test_the_wait_for_labels_ends_only_for_nfd():
    assert cause(*failing_driver(UNSIGNED), is_for_labels=True) is None
    assert cause(*CASES["no constraint admits NFD's worker"].objects, is_for_labels=True) == "pod-not-admitted"


def test_a_look_reads_no_log_while_the_driver_builds():
    cluster = cluster_with(NO_GPU, driver(UNREADY), NEIGHBOUR, pod("nvidia-dcgm-a", {"d": crashed("error")}))
    cluster.text = lambda path, *_, **__: pytest.fail(path)
    assert final_causes(cluster, ["gpu-0"]) == {}


def test_the_judge_looks_seldom_and_gives_up_when_it_has_seen_the_cause_twice():
    cluster, now, looks = cluster_with(*failing_driver(UNSIGNED)), 0, []
    text = cluster.text
    cluster.text = lambda *arguments, **options: looks.append(now) or text(*arguments, **options)
    judge = WaitJudge(cluster, False, lambda: now)
    while not (outcomes := judge(["gpu-0"])):
        now += 1
    assert sorted(set(looks)) == [5, 15] and not outcomes["gpu-0"].ok
    assert "Key was rejected" in outcomes["gpu-0"].reason and "Secure Boot" in outcomes["gpu-0"].reason


def test_a_failure_that_the_wait_saw_itself_gets_its_cause():
    outcomes = {"gpu-0": Outcome(False, "The driver crashes."), "worker-0": Outcome(True, "fine")}
    explained = WaitJudge(cluster_with(*failing_driver(UNSIGNED)), False).explain(outcomes)
    assert explained["gpu-0"].reason.startswith("The driver crashes. The cause is module-unsigned.")
    assert explained["worker-0"] == outcomes["worker-0"]
