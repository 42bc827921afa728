"""The first finding for failures, and no error for what a normal install goes through."""

import pytest

from plugins.module_utils.gpu.node_labels import NFD
from plugins.module_utils.kube import kinds
from tests.support.diagnosis_cases import (
    CASES,
    MCO,
    MIG,
    NEIGHBOUR,
    NO_HANDLER,
    NO_SCC,
    NOT_STARTED,
    PLUGIN,
    failing_driver,
    kept_test,
    operator,
    validator,
)
from tests.support.snapshots import (
    AMD,
    AMD_NODE,
    CREATING,
    NFD_NAMESPACE,
    NO_CARD,
    NO_GPU,
    NO_LABELS,
    NVIDIA,
    UNREADY,
    UP,
    ago,
    condition,
    crashed,
    daemon_set,
    device_config,
    driver,
    event,
    findings,
    node,
    plugin,
    pod,
    policy,
    refused,
    saying,
)

pytestmark = pytest.mark.usefixtures("stopped_clock")


@pytest.mark.parametrize("name", CASES)
def test_the_first_finding_shows_the_cause_and_how_sure_it_is(name):
    case = CASES[name]
    first, *_ = found = findings(*case.objects)
    assert (first["id"], first["certainty"], first["severity"]) == (case.rule, case.certainty, case.severity), found
    assert case.words in first["evidence"] and first["remedy"] and "COMMAND" not in first["remedy"]


def test_an_unknown_error_is_quoted_without_status_words_or_traps_and_gets_the_next_command():
    [only] = findings(*failing_driver("+ modprobe nvidia\nfrobnicator: could not align the widget"))
    assert only["evidence"].startswith(
        "Starting | frobnicator: could not align the widget (container nvidia-driver-ctr"
    )
    assert f"oc logs -n {NVIDIA} nvidia-driver-daemonset-418-a -c nvidia-driver-ctr --previous" in only["remedy"]


def test_of_a_tenants_log_only_what_is_about_the_gpu_is_quoted():
    assert "patient" not in str(findings(*CASES["a tenant's pod without its GPU"].objects))


def test_a_secret_in_an_event_is_taken_out():
    said = event("Pod", PLUGIN, "FailedMount", "cannot fetch https://me:hunter22x@vault.example.com")
    [first, *_] = findings(NO_GPU, NOT_STARTED, said)
    assert "vault.example.com" in first["evidence"] and "hunter22x" not in first["evidence"]


BUILDING = """\
+ set -o errexit
Starting installation of NVIDIA driver version 580.82.07
  CC [M]  /usr/src/nvidia/nv-report-err.o
nv.c:12:3: warning: cannot optimize this loop [-Wunsafe-loop]
Skipping BTF generation for nvidia.ko due to unavailability of vmlinux
WARNING: Unable to determine the default X library path.
Waiting for openshift-driver-toolkit-ctr container to build the precompiled driver ...
"""
VALIDATING = """\
time="2025-01-01T10:00:00Z" level=info msg="No pre-installed driver detected on the host: error: no such file"
time="2025-01-01T10:00:00Z" level=warning msg="failed to validate the driver, retrying after 5 seconds"
"""
NO_NVML = "E0101 10:00:00.000000 1 factory.go:1] could not load NVML library"
ROLLING = policy(state="notReady", conditions=condition("Error", "OperandNotReady", "states not ready: [state-driver]"))
SANDBOX = event("Pod", PLUGIN, "FailedCreatePodSandBox", NO_HANDLER)
TOOLKIT = "nvidia-container-toolkit-daemonset-a"
NFD_CSV = {"phase": "Installing", "reason": "InstallWaiting", "message": "deployment not available"}
NORMAL = {
    "an operator is being installed": (NO_LABELS, kinds.CSV.new("nfd.v4.18.0", NFD_NAMESPACE, status=NFD_CSV)),
    "NFD's worker starts": (NO_LABELS, pod("nfd-worker-a", {"w": CREATING}, namespace=NFD_NAMESPACE)),
    "its account comes a moment later": (
        NO_GPU,
        ROLLING,
        event("DaemonSet", "nvidia-driver-daemonset", "FailedCreate", 'serviceaccount "x" not found', count=3),
    ),
    "the policy is new": (NO_GPU, ROLLING, daemon_set("nvidia-driver-daemonset")),
    "the operator loses a race": (
        NO_GPU,
        policy(state="notReady", conditions=condition("Error", "ReconcileFailed", "the object has been modified")),
    ),
    "the driver manager has paused the operands": (
        node({"nvidia.com/gpu.deploy.dcgm": "paused-for-driver-upgrade"}),
        driver(CREATING, UNREADY, CREATING),
    ),
    "the driver builds, and the rest waits or crashes": (
        NO_GPU,
        ROLLING,
        driver(saying(UNREADY, BUILDING), since=15),
        NEIGHBOUR,
        NOT_STARTED,
        SANDBOX,
        event(
            "Pod", "nvidia-driver-daemonset-418-a", "Unhealthy", "Startup probe failed: NVIDIA kernel module not loaded"
        ),
        pod(TOOLKIT, {"t": CREATING}, {"driver-validation": saying(UNREADY, VALIDATING)}, since=15),
        pod("nvidia-dcgm-exporter-a", {"e": crashed("fatal: the engine cannot be reached")}),
    ),
    "a container of the driver's pod crashes until the module is there": (
        NO_GPU,
        pod(
            "nvidia-driver-daemonset-a", {"nvidia-driver-ctr": UNREADY, "nvidia-peermem-ctr": crashed("failed to load")}
        ),
    ),
    "the toolkit starts": (NO_GPU, driver(UP), pod(TOOLKIT, {"t": CREATING}), NOT_STARTED, SANDBOX),
    "an event has outlived its cause": (
        NO_GPU,
        driver(UP, since=2),
        pod(TOOLKIT, {"t": UP}, since=1),
        plugin(CREATING, CREATING, since=20),
        {**SANDBOX, "lastTimestamp": ago(1.5)},
    ),
    "a crash is from before the driver": (NO_GPU, driver(UP, since=1), plugin(crashed(NO_NVML, finishedAt=ago(3)))),
    "a driver without a probe is ready while it builds": (
        NO_GPU,
        driver(saying(UP, BUILDING)),
        validator(
            driver=saying(UNREADY, f"chroot: failed to run command 'nvidia-smi': No such file\n{VALIDATING}" * 9)
        ),
    ),
    "the operator keeps saying that it waits": (
        NO_GPU,
        ROLLING,
        operator(saying(UP, '{"level":"error","msg":"ClusterPolicy is not ready"}\n' * 9)),
    ),
    "AMD's operator has no resource yet": (
        AMD_NODE,
        kinds.CSV.new("amd-gpu-operator.v1.4.0", AMD, status={"phase": "Succeeded", "lastTransitionTime": ago(0)}),
    ),
    "AMD's operator is still to come": (AMD_NODE,),
    "NFD's rule for AMD is still to come": (node({**NO_CARD, f"{NFD}pci-1002.present": "true"}, None),),
    "NFD's worker has just started": (NO_LABELS, pod("nfd-worker-a", {"w": UP}, namespace=NFD_NAMESPACE, since=0.1)),
    "a driver upgrade has taken a step": (
        node({"nvidia.com/gpu-driver-upgrade-state": "drain-required"}, "1"),
        driver(UP, since=600),
        {**event("Node", "gpu-0", "GPUDriverUpgrade", "drain-required", "default"), "type": "Normal"},
    ),
    "the exporter crashes until DCGM answers": (
        pod("nvidia-dcgm-exporter-a", {"e": crashed("error: no host engine", 1)}),
    ),
    "the driver builds again, after a reboot without Secure Boot": (
        node(conditions=[{"type": "Ready", "status": "True", "lastTransitionTime": ago(2)}]),
        driver(
            {**crashed(BUILDING, previous="Key was rejected by service", finishedAt=ago(9)), "state": {"running": {}}}
        ),
    ),
    "the kubelet is about to report the GPUs": (
        NO_GPU,
        policy(state="notReady", conditions=[{"type": "Ready", "status": "False", "lastTransitionTime": ago(5)}]),
        driver(UP, since=2),
        pod("nvidia-operator-validator-a", {"validator": UP}, since=0.2),
    ),
    "the validator checks": (NO_GPU, driver(UP), validator(cuda=saying(UNREADY, "pod x is curently in Pending phase"))),
    "the node has rebooted": (
        NO_GPU,
        driver({**crashed(BUILDING, reason="Unknown", exitCode=255), "state": {"running": {}}}, since=3),
    ),
    "the node reboots for a MachineConfig": (
        node(
            annotations={f"{MCO}state": "Working"},
            conditions=[{"type": "Ready", "status": "Unknown", "lastTransitionTime": ago(4)}],
        ),
    ),
    "the cards are being divided": (
        node({**MIG, "nvidia.com/mig.config.state": "pending"}),
        plugin(crashed("device 0 has no MIG devices")),
    ),
    "KMM finds that it must build": (
        AMD_NODE,
        device_config(),
        pod("gpus-pull-pod-a", {"p": refused("ImagePullBackOff", "manifest unknown")}, namespace=AMD),
    ),
    "a second build runs after one that failed": (
        AMD_NODE,
        device_config(),
        pod(
            "gpus-build-a",
            {"b": {"state": {"terminated": {"exitCode": 1}}}},
            namespace=AMD,
            node="worker-0",
            phase="Failed",
        ),
        pod("gpus-build-b", {"b": UP}, namespace=AMD, node="worker-0"),
    ),
}


@pytest.mark.parametrize("moment", NORMAL)
def test_a_normal_install_gets_one_warning_and_no_error(moment):
    found = findings(*NORMAL[moment])
    assert [(finding["id"], finding["severity"]) for finding in found] == [("install-in-progress", "warning")], found


PROOF = {"gpufleet.openshift/smoke-test": f'{{"time": "{ago(-1)}"}}'}
HEALTHY = {
    "as it is": (),
    "with the events of its install": (
        driver(saying(UP, BUILDING)),
        plugin(UP),
        SANDBOX,
        daemon_set("nfd-worker", NFD_NAMESPACE, {"desiredNumberScheduled": 2, "currentNumberScheduled": 2}),
        event("DaemonSet", "nfd-worker", "FailedCreate", NO_SCC, NFD_NAMESPACE),
    ),
    "with an evicted operator beside its successor": (
        operator(UP),
        {**operator(CREATING, "gpu-operator-5d8-b"), "status": {"phase": "Failed", "reason": "Evicted"}},
    ),
    "with another operator that crashes": (
        pod("etcd-operator-a", {"m": crashed("error")}, namespace="openshift-operators"),
    ),
    "with a test that has passed since": (node(gpus="1", annotations=PROOF), kept_test("Failed to allocate")),
    "with a test pod that a killed run left": (kept_test("Test PASSED", "Succeeded"),),
}


@pytest.mark.parametrize("state", HEALTHY)
def test_a_healthy_cluster_has_no_finding(state):
    assert findings(*HEALTHY[state]) == []
