"""What looks like a known cause, like progress or like a fault, and is not."""

import pytest

from plugins.module_utils.gpu.node_labels import NFD
from plugins.module_utils.insight.diagnosis.diagnose import run_rules
from plugins.module_utils.insight.diagnosis.final_causes import final_causes
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from plugins.module_utils.kube import kinds
from plugins.module_utils.kube.node_wait import Waiting
from plugins.module_utils.stack.nvidia.allocatable import gpu_state
from tests.support.diagnosis_cases import CASES, MCO, MIG, NOT_STARTED, PLUGIN, failing_driver, kept_test, validator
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
    cluster_with,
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
NOT_INITIALIZED = validator(cuda=crashed("Failed to allocate device vector A (error code system not yet initialized)!"))
WENT_ON = "".join(f"Starting the daemon {letter}\n" for letter in "abcdefghijklmnopqrstuvwxyz")
RDMA = policy({"driver": {"rdma": {"enabled": True}}})
WORKER = "node-role.kubernetes.io/worker"
PAST_THE_DRIVER = (NO_GPU, driver(UP), plugin(crashed("error: no inotify instance is left")))
OLD = {"creationTimestamp": ago(600)}


def aged(item):
    return {**item, "metadata": {**item["metadata"], **OLD}}


def unpulled(image, why):
    return NO_GPU, driver(refused("ErrImagePull", f'Failed to pull image "{image}": {why}'))


def nfd(config):
    return kinds.NFD_INSTANCE.new("nfd-instance", NFD_NAMESPACE, spec={"workerConfig": {"configData": config}})


def tenant(container, namespace="team", name="job", **more):
    return pod(name, {"main": container}, namespace=namespace, **more)


# The words that no id or remedy may hold, the words of the evidence, and the objects.
LOOKALIKES = {
    "headers of a release that needs no entitlement": (
        *("entitlement", "kernel-devel"),
        failing_driver("Error: Unable to find a match: kernel-devel-5.14.0-570.62.1.el9_6.x86_64"),
    ),
    "headers of a repository that cannot be reached": (
        *("entitlement", "Could not resolve"),
        failing_driver("Curl error: Could not resolve host\nUnable to find a match: kernel-headers-4.18.0-305.el8"),
    ),
    "a licence server's refusal": ("entitlement", "403", failing_driver("error: no licence, status code: 403")),
    "a Fabric Manager that was started": (
        *("fabric-manager-missing", "not yet initialized"),
        (NO_GPU, driver(saying(UP, "Starting NVIDIA fabric manager daemon...")), NOT_INITIALIZED),
    ),
    "the same, seen by the smoke test": (
        *("fabric-manager-missing", "not yet initialized"),
        (
            driver(saying(UP, "Starting NVIDIA fabric manager daemon...")),
            kept_test("error: system not yet initialized"),
        ),
    ),
    "a card in confidential mode": (
        *("fabric", "not yet initialized"),
        (node({"nvidia.com/cc.mode.state": "on"}), driver(UP), NOT_INITIALIZED),
    ),
    "one's own image for OKD": (
        "okd",
        "unauthorized",
        unpulled("quay.example.com/nvidia/driver:1-scos4", "unauthorized"),
    ),
    "OKD behind a proxy": ("okd", "proxyconnect", unpulled("nvcr.io/nvidia/driver:1-scos4", "proxyconnect tcp: EOF")),
    "a pull onto a full disk": ("pull secret", "no space", unpulled("nvcr.io/a:1", "no space left on device")),
    "a placeholder for an image": (
        *("together", "FILLED"),
        (NO_GPU, driver(refused("InvalidImageName", 'Failed to apply default image tag "FILLED_IN"'))),
    ),
    "another runtime's handler": (
        *("toolkit", "kata"),
        (NO_GPU, NOT_STARTED, event("Pod", PLUGIN, "FailedCreatePodSandBox", "failed to find runtime handler kata")),
    ),
    "a contained memory error": ("card-lost", "94", failing_driver("NVRM: Xid (PCI:0000:3b:00): 94, Contained")),
    "a card that sleeps": (
        *("card-lost", "responding"),
        failing_driver("NVRM: installed in this system has fallen off the bus and is not responding to commands."),
    ),
    "an error that the program got over": (
        *("driver-in-use", "No space"),
        failing_driver(f"rmmod: ERROR: Module nvidia_uvm is in use\n{WENT_ON}cp: error: No space left"),
    ),
    "a fallback that built the driver": (
        *("toolkit", "Unknown symbol"),
        failing_driver("broken driver toolkit detected\nLoading NVIDIA driver kernel modules...\nUnknown symbol x"),
    ),
    "instances that a pod may not see": (
        *("mig-without-instances", "permissions"),
        (node(MIG), plugin(crashed("error: no MIG devices found: insufficient permissions"))),
    ),
    "a plugin that has gone": ("card-unhealthy", "no GPU", (node(capacity={"nvidia.com/gpu": "2"}),)),
    "a card that the plugin never found": ("card-unhealthy", "1 of 2", (node({"nvidia.com/gpu.count": "2"}, "1"),)),
    "a pod that is rejected for its topology": (
        *("card has failed", "Topology"),
        (tenant(CREATING, phase="Failed", reason="UnexpectedAdmissionError", message="Topology of nvidia.com/gpu"),),
    ),
    "an NFD that does not look for GPUs": (
        *("card-absent", "deviceClassWhitelist"),
        (node(NO_CARD, None), nfd('sources: {pci: {deviceClassWhitelist: ["0200"]}}')),
    ),
    "an NFD that cannot write": (
        *("nfd-absent", "forbidden"),
        (NO_LABELS, pod("nfd-master-a", {"m": saying(UP, "error: nodes is forbidden")}, namespace=NFD_NAMESPACE)),
    ),
    "a NIC that NFD labels by its driver": ("rdma-without", "no GPU", (node({f"{NFD}rdma.capable": "true"}), RDMA)),
    "a driver on the host that works": (
        *("operand-disabled", "no GPU"),
        (NO_GPU, policy({"driver": {"enabled": False}}), plugin(UP)),
    ),
    "a drain that a finalizer holds": (
        *("budget", "terminate"),
        (
            node(
                gpus="1", annotations={f"{MCO}reason": "failed to drain node: error when waiting for pod to terminate"}
            ),
        ),
    ),
    "OpenShift's own pod that may not evict": (
        *("upgradePolicy", "Cannot evict"),
        (
            NO_GPU,
            tenant(crashed("error: Cannot evict pod as it would violate"), "openshift-machine-config-operator"),
        ),
    ),
    "a degraded node of the pool worker": (
        *("machineConfigSelector", "not found"),
        (
            node(gpus="1", annotations={f"{MCO}state": "Degraded", f"{MCO}reason": "rendered-1 not found"}),
            kinds.MACHINE_CONFIG_POOL.new("worker", spec={"nodeSelector": {"matchLabels": {WORKER: ""}}}),
        ),
    ),
    "a driver that was built without its toolkit": (
        *("toolkit", "inotify"),
        (*PAST_THE_DRIVER, kinds.IMAGE_STREAM.new("driver-toolkit", "openshift", spec={"tags": [{"name": "latest"}]})),
    ),
    "an image that is named after a proxy": (
        *("pull secret", "rbac-proxy"),
        (NO_GPU, driver(refused("ImagePullBackOff", 'Back-off pulling image "example.com/rbac-proxy"'))),
    ),
    "a DaemonSet that selects the node": (
        *("tolerations", "it selects the node"),
        (NO_GPU, daemon_set("nvidia-driver-daemonset")),
    ),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_no_cause_is_claimed_for_what_only_looks_like_it(name):
    claim, words, objects = LOOKALIKES[name]
    found = findings(*objects)
    assert words in found[0]["evidence"], found
    assert [own for own in found if claim.lower() in f"{own['id']} {own['remedy'].split('`')[0]}".lower()] == []


def test_an_iso_that_fails_for_another_reason_is_not_laid_to_the_proxy():
    def first(log):
        ended = {"state": {"terminated": {"exitCode": 1}}, "log": log}
        cluster = cluster_with(
            kinds.PROXY.new("cluster", spec={"httpsProxy": "http://proxy.example.com"}),
            kinds.NAMESPACE.new("openshift-node-joiner-a"),
            tenant(ended, "openshift-node-joiner-a", phase="Failed"),
        )
        return run_rules(Snapshot(cluster, ["gpu-9"]))["findings"][0]

    other = first("error: invalid MAC address")
    assert other["id"] == "node-absent" and "invalid MAC" in other["evidence"] and "oc logs" in other["remedy"]
    assert first("error: x509: unknown authority")["id"] == "node-image-fails-behind-proxy"


UPGRADE = "nvidia.com/gpu-driver-upgrade-state"
INSTALLING = {"phase": "Installing", "reason": "InstallWaiting", "lastTransitionTime": ago(1)}
SUBSCRIBED = kinds.SUBSCRIPTION.new("nfd", NFD_NAMESPACE, status={"installedCSV": None, "lastUpdated": ago(1)})
STUCK = {
    "a Subscription that OLM only keeps touching": (NO_LABELS, aged(SUBSCRIBED)),
    "a CSV that fails and is tried again": (
        NO_LABELS,
        aged(kinds.CSV.new("nfd.v4.18.0", NFD_NAMESPACE, status=INSTALLING)),
    ),
    "a drain for a driver": (node({UPGRADE: "drain-required"}, "1"), aged(driver(UP, since=600))),
    "a change of MIG layout": (
        node({**MIG, "nvidia.com/mig.config.state": "pending"}),
        aged(pod("nvidia-mig-manager-a", {"m": UP}, since=600)),
    ),
    "an upgrade of AMD's driver": (
        aged(AMD_NODE),
        aged(device_config(nodeModuleStatus={"gpu-0": {"status": "Upgrade-Started", "upgradeStartTime": ago(600)}})),
    ),
    "a DeviceConfig that nothing acts on": (
        aged(AMD_NODE),
        {**device_config(), "metadata": {**device_config()["metadata"], "creationTimestamp": ago(20)}},
    ),
    "a policy whose pods are old": (NO_GPU, policy(state="notReady"), aged(driver(UP, since=600))),
    "a DeviceConfig whose pods are old": (
        AMD_NODE,
        device_config(),
        aged(pod("gpus-node-labeller-a", {"l": CREATING}, {"driver-init": UNREADY}, AMD, since=600)),
    ),
    "a reboot of unknown age": (
        node(annotations={f"{MCO}state": "Working"}, conditions=[{"type": "Ready", "status": "Unknown"}]),
    ),
}


@pytest.mark.parametrize("name", STUCK)
def test_what_shows_no_recent_progress_is_an_error(name):
    found = findings(*STUCK[name])
    assert found[0]["severity"] == "error" and "install-in-progress" not in str(found), found


SANDBOX = {"sandboxWorkloads": {"enabled": True}}
VM_HOST = {"nvidia.com/gpu.workload.config": "vm-passthrough", "nvidia.com/gpu.deploy.vfio-manager": "true"}


def test_a_host_of_vms_needs_no_driver_and_offers_containers_nothing():
    offer = {"nvidia.com/gpu": "0", "nvidia.com/GA102GL_A10": "2"}
    host = node(VM_HOST, allocatable=offer, capacity={**offer, "nvidia.com/gpu": "2"})
    assert findings(host, policy({**SANDBOX, "driver": {"useNvidiaDriverCRD": True}})) == []


def test_a_host_of_vms_that_offers_nothing_is_not_said_to_lack_the_containers_parts():
    selector = {"nvidia.com/gpu.deploy.driver": "true"}
    [only] = findings(node(VM_HOST), policy(SANDBOX), daemon_set("nvidia-driver-daemonset", nodeSelector=selector))
    assert only["id"] == "no-gpu-allocatable" and "vm-passthrough" in only["evidence"]


HELD = failing_driver("NVRM: GPU 0000:3b:00.0 is already bound to nouveau.")
MISMATCH = CASES["several profiles under the strategy single"].objects[1]
HEALS = {
    "a MachineConfig is on its way": (*HELD[1:], node(annotations={f"{MCO}desiredConfig": "rendered-2"})),
    "the MIG manager has not run yet": (node(MIG), pod("nvidia-mig-manager-a", {"m": CREATING}), MISMATCH),
    "the node was short of memory": (NO_GPU, driver(crashed(reason="OOMKilled", exitCode=137))),
    "the registry of one's own image is away": (
        NO_GPU,
        driver(refused("ImagePullBackOff", 'Back-off pulling image "quay.example.com/nvidia/driver:1-scos4"')),
    ),
    "the image is being built": (
        AMD_NODE,
        device_config(),
        pod("gpus-build-b", {"b": UP}, namespace=AMD, node="worker-0"),
        pod("kmm-worker-gpu-0", {"w": refused("ImagePullBackOff", "manifest unknown")}, namespace=AMD),
    ),
}


@pytest.mark.parametrize("name", HEALS)
def test_no_wait_ends_for_what_is_about_to_heal(name):
    assert final_causes(cluster_with(*HEALS[name]), ["gpu-0"]) == {}


def test_a_sidecar_that_crashes_while_the_driver_builds_ends_no_wait():
    containers = {"nvidia-driver-ctr": UNREADY, "nvidia-peermem-ctr": crashed()}
    building = pod("nvidia-driver-daemonset-a", containers, labels={"app": "nvidia-driver-daemonset"}, namespace=NVIDIA)
    assert isinstance(gpu_state(NO_GPU, 1, [building], policy(), lambda *_: ""), Waiting)
