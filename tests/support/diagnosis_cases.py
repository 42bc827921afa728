"""Failures as snapshots: the objects, the rule of the first finding, and words of its evidence."""

from typing import NamedTuple

from plugins.module_utils.insight.diagnosis.resource_rules import MODULE
from plugins.module_utils.insight.diagnosis.workload_rules import BUILD, DEPLOYMENT
from plugins.module_utils.kube import kinds
from plugins.module_utils.kube.objects import MANAGED_BY
from plugins.module_utils.stack.proof.smoke_pod import NODE_LABEL
from tests.support.snapshots import (
    AMD,
    AMD_NODE,
    CREATING,
    DONE,
    MACHINES,
    NFD_NAMESPACE,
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
    machine,
    node,
    plugin,
    pod,
    policy,
    refused,
    saying,
)


class Case(NamedTuple):
    rule: str
    words: str
    objects: tuple
    certainty: str = "known"
    severity: str = "error"


def known(rule, words, *objects):
    return Case(rule, words, objects)


def quoted(rule, words, *objects):
    return Case(rule, words, objects, "suspected")


TRAP = "Stopping NVIDIA persistence daemon...\nUnloading NVIDIA driver kernel modules...\n"
WAITS = saying(UNREADY, "waiting for nvidia container stack to be setup\n" * 3)
NEIGHBOUR = pod("gpu-feature-discovery-a", {"gfd": CREATING}, {"toolkit-validation": WAITS})
NO_HANDLER = "Failed to create pod sandbox: rpc error: desc = failed to find runtime handler nvidia from runtime list"
PLUGIN = "nvidia-device-plugin-daemonset-a"
NOT_STARTED = plugin(CREATING, CREATING)
MIG = {"nvidia.com/mig.config": "all-balanced", "nvidia.com/mig.config.state": "success"}
NO_SCC = 'Error creating: pods "nfd-worker-" is forbidden: unable to validate against any security context constraint'
ASKS_FOR_GPU = {"containers": [{"name": "main", "image": "x", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}
MCO = "machineconfiguration.openshift.io/"


def failing_driver(log, **options):
    return NO_GPU, driver(crashed(f"Starting\n{log}\n{TRAP}"), **options), NEIGHBOUR


def validator(**checks):
    order = ("driver", "toolkit", "cuda", "plugin")
    reached = max(map(order.index, checks))
    init = {f"{own}-validation": checks.get(own, DONE if at < reached else CREATING) for at, own in enumerate(order)}
    return pod("nvidia-operator-validator-a", {"validator": CREATING}, init)


def kept_test(log, phase="Failed"):
    ended = {"state": {"terminated": {"exitCode": int(phase == "Failed")}}, "log": log}
    labels = {**MANAGED_BY, NODE_LABEL: "x"}
    return pod("smoke-gpu-0-abcdef", {"test": ended}, namespace="gpu-tests", labels=labels, phase=phase)


def operator(container, name="gpu-operator-5d8-a", namespace=NVIDIA):
    return pod(name, {"manager": container}, namespace=namespace, node="worker-0")


CASES = {
    "no GPU quota": known("machine-failed", "vCPU limit of 0", machine("Failed", 1, errorMessage="vCPU limit of 0")),
    "no capacity in the zone": quoted(
        "machine-not-provisioned",
        "InsufficientInstanceCapacity",
        machine(
            "Provisioning",
            1,
            providerStatus={
                "conditions": [{"reason": "MachineCreationFailed", "message": "InsufficientInstanceCapacity"}]
            },
        ),
    ),
    "an instance that never joins": quoted("machine-without-node", "in 60 minutes", machine("Provisioned")),
    "a Machine whose drain is blocked": quoted(
        "machine-deletion-blocked",
        "disruption budget",
        machine("Deleting", nodeRef={"name": "gpu-0"}),
        {
            **event("Machine", "gpu-t4-abcde", "DrainRequeued", "would violate the disruption budget", MACHINES),
            "type": "Normal",
        },
    ),
    "a drain that emptyDir stops": known(
        "driver-drain-blocked",
        "local storage",
        node({"nvidia.com/gpu.deploy.dcgm": "paused-for-driver-upgrade"}, spec={"unschedulable": True}),
        driver(CREATING, crashed("error: cannot delete Pods with local storage: lab/scratch-1\n"), CREATING),
    ),
    "a module that KMM cannot load": quoted(
        "operand-not-ready",
        "Unknown symbol",
        AMD_NODE,
        device_config({"driver": {"blacklist": True}}),
        pod(
            "kmm-worker-gpu-0-gpus",
            {"worker": crashed("amdgpu: Unknown symbol drm_buddy_init (err -2)")},
            namespace=AMD,
        ),
        pod(
            "gpus-device-plugin-a",
            {"p": CREATING},
            {"driver-init": saying(UNREADY, "amdgpu driver is not loaded")},
            AMD,
        ),
    ),
    "several profiles under the strategy single": known(
        "mig-strategy-mismatch",
        "more than one MIG device type",
        node(MIG),
        plugin(crashed("E0101 10:00:00.000000 1 main.go:1] more than one MIG device type present on node")),
    ),
    "the label of an invalid MIG layout": known(
        "mig-strategy-mismatch", "all-balanced", node({**MIG, "nvidia.com/gpu.product": "NVIDIA-A30-MIG-INVALID"})
    ),
    "another invalid MIG configuration": quoted(
        "operand-not-ready",
        "resource patterns",
        node(MIG),
        plugin(crashed("invalid MIG configuration: MIG profile '1g.6gb' does not match any resource patterns")),
    ),
    "a layout that the manager cannot apply": quoted(
        "mig-config-failed",
        "Insufficient Resources",
        node({**MIG, "nvidia.com/mig.config.state": "failed"}),
        pod(
            "nvidia-mig-manager-a", {"m": saying(UP, 'level=error msg="creating GPU instance: Insufficient Resources"')}
        ),
    ),
    "no constraint admits NFD's worker": known(
        "pod-not-admitted",
        "security context constraint",
        NO_LABELS,
        daemon_set("nfd-worker", NFD_NAMESPACE, {"desiredNumberScheduled": 3, "currentNumberScheduled": 0}),
        event("DaemonSet", "nfd-worker", "FailedCreate", NO_SCC, NFD_NAMESPACE),
    ),
    "a quota refuses the driver": quoted(
        "pod-not-created",
        "exceeded quota",
        NO_GPU,
        NEIGHBOUR,
        event("DaemonSet", "nvidia-driver-daemonset-418", "FailedCreate", "exceeded quota: pods"),
    ),
    "an operator that is scaled down": quoted(
        "pod-not-created", "0 replicas", NO_GPU, DEPLOYMENT.new("gpu-operator", NVIDIA, spec={"replicas": 0})
    ),
    "a driver for another OS build": quoted(
        "pod-missing",
        "OSTREE_VERSION=417",
        NO_GPU,
        NEIGHBOUR,
        daemon_set(
            "nvidia-driver-daemonset-417",
            nodeSelector={"feature.node.kubernetes.io/system-os_release.OSTREE_VERSION": "417"},
        ),
    ),
    "a taint that keeps NFD away": quoted(
        "pod-missing",
        "taint reserved",
        {**NO_LABELS, "spec": {"taints": [{"key": "reserved", "effect": "NoExecute"}]}},
        daemon_set("nfd-worker", NFD_NAMESPACE, tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]),
    ),
    "Fedora CoreOS": known(
        "no-driver-image-for-okd",
        "fedora39",
        NO_GPU,
        NEIGHBOUR,
        driver(refused("ImagePullBackOff", 'Back-off pulling image "nvcr.io/nvidia/driver:535.1-fedora39"')),
    ),
    "a pull whose reason is only in an event": known(
        "image-not-pulled",
        "certificate signed by unknown authority",
        NO_GPU,
        driver(refused("ImagePullBackOff", 'Back-off pulling image "mirror.example.com/driver:1"')),
        event(
            "Pod",
            "nvidia-driver-daemonset-418-a",
            "Failed",
            "Failed to pull image: x509: certificate signed by unknown authority",
        ),
    ),
    "an operator that runs out of memory": known(
        "pod-out-of-memory", "OOMKilled", NO_GPU, operator(crashed("starting", reason="OOMKilled", exitCode=137))
    ),
    "the same operator between two kills": known(
        "pod-out-of-memory",
        "OOMKilled",
        NO_GPU,
        operator(
            {
                **crashed(reason="OOMKilled", exitCode=137, finishedAt=ago(1)),
                "ready": True,
                "state": {"running": {}, "waiting": None},
            }
        ),
    ),
    "an operator that panics": quoted(
        "operator-pod-fails",
        "nil pointer",
        NO_GPU,
        operator(crashed("panic: nil pointer\n\ngoroutine 1 [running]:\nmain.run(0xc0)\n\t/src/main.go:9 +0x1d\n")),
    ),
    "a driver that fails beside a failing operator": quoted(
        "operand-not-ready",
        "No space left",
        *failing_driver("cp: error writing 'x': No space left on device"),
        operator(crashed("error: lease lost")),
    ),
    "a runtime handler that never came": known(
        "runtime-handler-missing",
        "runtime handler nvidia",
        NO_GPU,
        driver(UP),
        NOT_STARTED,
        event("Pod", PLUGIN, "FailedCreatePodSandBox", NO_HANDLER),
    ),
    "a toolkit that crashes, and so adds no handler": quoted(
        "operand-not-ready",
        "read-only file system",
        NO_GPU,
        driver(UP),
        NOT_STARTED,
        event("Pod", PLUGIN, "FailedCreatePodSandBox", NO_HANDLER),
        pod(
            "nvidia-container-toolkit-daemonset-a",
            {"t": crashed('level=error msg="mkdir /usr/x: read-only file system"')},
        ),
    ),
    "a volume that cannot be mounted, while the driver builds": quoted(
        "operand-not-ready",
        'configmap "slices" not found',
        NO_GPU,
        driver(UNREADY),
        NOT_STARTED,
        event("Pod", PLUGIN, "FailedMount", 'SetUp failed: configmap "slices" not found'),
    ),
    "an operand that fits no node": quoted(
        "operand-not-ready",
        "Insufficient cpu",
        NO_GPU,
        plugin(
            CREATING,
            CREATING,
            phase="Pending",
            conditions=[{"type": "PodScheduled", "status": "False", "message": "1 Insufficient cpu"}],
        ),
    ),
    "a vGPU": known(
        "card-not-supported",
        "10de:2236",
        *failing_driver("NVRM: (PCI ID: 10de:2236)\nNVRM: installed in this system is not supported by the"),
    ),
    "closed modules on Blackwell": known(
        "wrong-kernel-module-type",
        "open kernel",
        *failing_driver("NVRM: requires use of the NVIDIA open kernel modules."),
    ),
    "a card on vfio-pci": known(
        "card-held-by-another-driver", "vfio", *failing_driver("NVRM: GPU 0000:3b:00.0 is already bound to vfio-pci.")
    ),
    "a probe that finds no card": quoted(
        "card-not-initialized",
        "No devices were found",
        NO_GPU,
        driver(UNREADY),
        event("Pod", "nvidia-driver-daemonset-418-a", "Unhealthy", "Startup probe failed: No devices were found"),
    ),
    "a repository that cannot be reached": quoted(
        "operand-not-ready",
        "Could not resolve host",
        *failing_driver("Curl error (6): Could not resolve host\nError: Failed to download metadata for repo"),
    ),
    "a build that fails in the other container": quoted(
        "operand-not-ready",
        "implicit declaration",
        NO_GPU,
        driver(
            saying(UNREADY, "Waiting for openshift-driver-toolkit-ctr container to build"),
            toolkit=crashed("nv.c:9:1: error: implicit declaration of function\nmake: *** [all] Error 2"),
        ),
    ),
    "an error in the run before": quoted(
        "operand-not-ready",
        "Exec format error",
        NO_GPU,
        driver(
            {
                **crashed("Starting", previous="modprobe: ERROR: Exec format error"),
                "state": {"running": {}, "waiting": None},
            }
        ),
    ),
    "the CUDA test's own pod": quoted(
        "operand-not-ready",
        "uncorrectable ECC",
        NO_GPU,
        driver(UP),
        validator(cuda=crashed("Error: error validating cuda workload: gave up waiting on pod")),
        pod(
            "nvidia-cuda-validator-a",
            {"v": CREATING},
            {"cuda-validation": crashed("Failed to allocate (uncorrectable ECC error)")},
        ),
    ),
    "a ready plugin that finds nothing": quoted(
        "operand-not-ready",
        "No devices found",
        NO_GPU,
        validator(plugin=UNREADY),
        plugin(saying(UP, "I0101 10:00:00.000000 1 main.go:1] No devices found. Waiting indefinitely.")),
    ),
    "a driver that waits for an hour": Case(
        "operand-not-ready",
        "mellanox ofed",
        (NO_GPU, driver(saying(UNREADY, "waiting for mellanox ofed"), since=60)),
        "unknown",
    ),
    "a ClusterPolicy that lacks something": quoted(
        "policy-not-reconciled",
        "RuntimeClass",
        NO_GPU,
        policy(conditions=condition("Error", "PrerequisiteNotMet", "no RuntimeClass")),
    ),
    "a DeviceConfig that is refused": quoted(
        "amd-config-not-reconciled",
        "secret",
        AMD_NODE,
        device_config(conditions=condition("Error", "ValidationError", "no such secret")),
    ),
    "a Module that reports an error": quoted(
        "amd-config-not-reconciled",
        "no mapping",
        AMD_NODE,
        device_config(),
        MODULE.new("gpus", AMD, status={"conditions": condition("Degraded", "Kernel", "no mapping")}),
    ),
    "a DeviceConfig for other nodes": known(
        "no-device-config-selects-node", "rack", AMD_NODE, device_config({"selector": {"rack": "7"}})
    ),
    "an AMD upgrade that timed out": Case(
        "amd-upgrade-failed",
        "Upgrade-Timed-Out",
        (AMD_NODE, device_config(nodeModuleStatus={"gpu-0": {"status": "Upgrade-Timed-Out"}})),
        "unknown",
    ),
    "a build without a registry": quoted(
        "build-not-started",
        "InvalidOutputReference",
        AMD_NODE,
        device_config(),
        BUILD.new("gpus-build", AMD, status={"phase": "New", "reason": "InvalidOutputReference"}),
    ),
    "a plugin that is switched off": quoted(
        "operand-disabled", "devicePlugin.enabled", NO_GPU, policy({"devicePlugin": {"enabled": False}})
    ),
    "a partition that cannot be made": quoted(
        "amd-partition-failed",
        "Device busy",
        AMD_NODE,
        node({"dcm.amd.com/gpu-config-profile-state": "failure"}, None),
        device_config(),
        pod("gpus-device-config-manager-a", {"m": saying(UP, "Failed to partition: Device busy")}, namespace=AMD),
    ),
    "a crash behind a driver that printed an error and went on": quoted(
        "operand-not-ready",
        "no inotify instance",
        NO_GPU,
        driver(saying(UP, "rm: cannot remove 'x'\nMounting\nDone, now waiting for signal")),
        plugin(crashed("error: no inotify instance is left")),
    ),
    "a crash behind a ready pod whose last line is an error": quoted(
        "operand-not-ready",
        "no inotify instance",
        NO_GPU,
        driver(saying(UP, "rm: cannot remove 'x'")),
        plugin(crashed("error: no inotify instance is left")),
    ),
    "a wait whose cause only an operator's log has": Case(
        "operand-not-ready",
        "no kernel mapping",
        (
            AMD_NODE,
            device_config(),
            operator(saying(UP, "error: no kernel mapping"), "kmm-operator-controller-a", "openshift-kmm"),
            pod("gpus-device-plugin-a", {"p": CREATING}, {"driver-init": UNREADY}, AMD, since=60),
        ),
        "unknown",
    ),
    "an operator that is ready and fails in every round": quoted(
        "operator-pod-fails",
        "cannot render",
        NO_GPU,
        policy(state="notReady"),
        operator(saying(UP, "Reconciling\nerror: cannot render\nrequeued\n" * 5)),
    ),
    "a card that the plugin never found": Case(
        "gpus-missing", "1 of 2 cards", (node({"nvidia.com/gpu.count": "2"}, "1"),), "unknown"
    ),
    "an NFD that may not write": quoted(
        "node-not-labelled",
        "forbidden",
        NO_LABELS,
        pod("nfd-master-a", {"m": saying(UP, "error: nodes is forbidden")}, namespace=NFD_NAMESPACE),
    ),
    "a failed test's pod": quoted(
        "smoke-test-failed", "busy or unavailable", kept_test("Failed to allocate (devices are busy or unavailable)!")
    ),
    "a test that ended well and did not pass": quoted(
        "smoke-test-failed", "mismatch", kept_test("Result mismatch at element 3", "Succeeded")
    ),
    "a test pod that was deleted": quoted(
        "smoke-test-failed",
        "manifest unknown",
        event("Pod", "smoke-gpu-0-abcdef", "Failed", "manifest unknown", "gpufleet"),
    ),
    "a full disk": known(
        "node-under-pressure",
        "DiskPressure",
        node(conditions=[*condition("Ready", "", ""), *condition("DiskPressure", "", "full")]),
    ),
    "a pool that cannot be rendered": quoted(
        "pool-not-rendered",
        "bad Ignition",
        kinds.MACHINE_CONFIG_POOL.new(
            "worker",
            spec={
                "nodeSelector": {"matchLabels": {"node-role.kubernetes.io/worker": ""}},
                "machineConfigSelector": {"matchLabels": {f"{MCO}role": "worker"}},
            },
            status={"conditions": condition("RenderDegraded", "", "bad Ignition")},
        ),
    ),
    "a network that does not start": quoted(
        "platform-pod-fails",
        "MTU",
        node(conditions=[{"type": "Ready", "status": "False", "message": "NetworkPluginNotReady"}]),
        pod(
            "ovnkube-node-a", {"c": crashed("error: interface MTU is too small")}, namespace="openshift-ovn-kubernetes"
        ),
    ),
    "a tenant's pod without its GPU": Case(
        "gpu-pod-fails",
        "Insufficient Permissions",
        (
            pod(
                "train",
                {"main": crashed("loading patient 17\nFailed to initialize NVML: Insufficient Permissions")},
                namespace="team",
                spec=ASKS_FOR_GPU,
            ),
        ),
        "suspected",
        "warning",
    ),
    "a pod that asks for a slice": Case(
        "gpu-resource-not-offered",
        "mig-1g.5gb",
        (
            pod(
                "job",
                {"main": CREATING},
                namespace="team",
                node=None,
                phase="Pending",
                spec={"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/mig-1g.5gb": "1"}}}]},
            ),
        ),
        severity="warning",
    ),
    "an exporter that runs and complains": Case(
        "pod-reports-errors",
        "profiling",
        (pod("nvidia-dcgm-exporter-a", {"e": saying(UP, 'level=error msg="cannot watch profiling fields"')}),),
        "suspected",
        "warning",
    ),
    "a driver that builds": Case(
        "install-in-progress", "the driver is starting", (NO_GPU, driver(UNREADY), NEIGHBOUR), "unknown", "warning"
    ),
}
