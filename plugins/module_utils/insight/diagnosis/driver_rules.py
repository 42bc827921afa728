"""From the operands' pods to allocatable GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from ...cluster.pools import note
from ...cluster.tolerations import tolerates
from ...gpu.node_labels import is_gpu_resource, nfd_features
from ...gpu.node_reader import read_gpu_node
from ...kube.kinds import DEVICE_CONFIG, NVIDIA_DRIVER, POD, Object
from ...kube.objects import dig, full_name, labels_of, lasting_taints, name_of
from ...kube.pod_state import trouble_of
from ...kube.quantities import amounts
from ...machines.join.obstacles import UNINITIALIZED
from ...stack.nvidia.allocatable import is_driver, reconcile_error
from ...stack.nvidia.driver_rules import incompatibilities, incomplete_image
from ...stack.nvidia.driver_specs import DEFAULT_TOLERATION, Driver, driver_for, specs_by_name
from ...stack.nvidia.labels import (
    DEPLOY_OPERANDS,
    UPGRADE_DONE,
    UPGRADE_FAILED,
    UPGRADE_QUEUED,
    opts_out,
    takes_driver,
    upgrade_state,
)
from ...stack.nvidia.nodes import nvidia_card
from ...stack.nvidia.release import Release
from .rule import Symptom, log_rule, rule
from .snapshot import Snapshot

MELLANOX_ID = "15b3"


def _drivers(snapshot: Snapshot) -> Iterator[tuple[Object, Driver | None]]:
    """Each node that should have a driver from the operator, and that driver."""
    policy = dig(snapshot.stack.policy, "spec")
    resources = specs_by_name(snapshot.all(NVIDIA_DRIVER)) if dig(policy, "driver", "useNvidiaDriverCRD") else {}
    for node in filter(takes_driver, snapshot.nodes_of("nvidia")) if policy else ():
        yield node, driver_for(labels_of(node), policy, resources)


@rule(
    "scheduling",
    "Add a toleration to the ClusterPolicy's daemonsets.tolerations, which replace the default one. An NVIDIADriver "
    "has its own, to which site.yml adds those.",
)
def taint_not_tolerated(snapshot: Snapshot) -> Iterator[Symptom]:
    tolerations = dig(snapshot.stack.policy, "spec", "daemonsets", "tolerations") or [DEFAULT_TOLERATION]
    drivers = {name_of(node): driver for node, driver in _drivers(snapshot)}
    for node in snapshot.nodes_of("nvidia") if snapshot.stack.policy else ():
        for taint in (taint for taint in lasting_taints(node) if taint["key"] != UNINITIALIZED):
            driver = drivers.get(name_of(node))
            if not tolerates(tolerations, taint):
                yield Symptom.on(node, f"the operands do not tolerate its taint {taint['key']}")
            elif driver and not tolerates(driver.tolerations, taint):
                yield Symptom.on(node, f"NVIDIADriver {driver.resource} does not tolerate its taint {taint['key']}")


@rule("operators", "Run site.yml, which gives a driver class its images; or correct what the message names.")
def driver_not_reconciled(snapshot: Snapshot) -> Iterator[Symptom]:
    for node, driver in _drivers(snapshot):
        for item in snapshot.all(NVIDIA_DRIVER) if driver and driver.resource else ():
            if driver and name_of(item) == driver.resource and (error := reconcile_error(item)):
                yield Symptom(f"NVIDIADriver {driver.resource}", error, name_of(node))


@rule("scheduling", "Run site.yml, which labels the node with its driver class; or widen your NVIDIADriver's selector.")
def no_driver_selects_node(snapshot: Snapshot) -> Iterator[Symptom]:
    by_resource = dig(snapshot.stack.policy, "spec", "driver", "useNvidiaDriverCRD")
    for node, driver in _drivers(snapshot) if by_resource else ():
        if driver is None:
            yield Symptom.on(node, "no NVIDIADriver selects it, so it gets no driver pod")


@rule("scheduling", f"Remove the label: `oc label node NODE {DEPLOY_OPERANDS}-`.")
def node_opts_out(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in filter(opts_out, snapshot.nodes):
        yield Symptom.on(node, f"it has {DEPLOY_OPERANDS}=false")


@rule("driver", "Set the driver's repository, image and version together.")
def driver_image_incomplete(snapshot: Snapshot) -> Iterator[Symptom]:
    driver = dig(policy := snapshot.stack.policy, "spec", "driver", default={})
    if policy and driver.get("enabled", True) and not driver.get("useNvidiaDriverCRD") and incomplete_image(driver):
        yield Symptom(
            f"ClusterPolicy {name_of(policy)}",
            "under OLM the driver's repository and image have no defaults",
            vendor="nvidia",
        )


@rule("driver", "Give these cards a driver of their own, with nvidia_operator_driver_classes or a recipe.")
def driver_does_not_fit(snapshot: Snapshot) -> Iterator[Symptom]:
    release = Release.installed(snapshot.stack.csvs)
    for node, driver in _drivers(snapshot):
        if driver and (card := nvidia_card(snapshot.catalogue, node)):
            branch = driver.version.startswith("sha256:") and release.branch_of(driver.version)
            spec = {**driver.spec, "version": branch or driver.version}
            for problem in incompatibilities(card, spec, release.version):
                yield Symptom.on(node, problem)


@rule("driver", "Turn driver.rdma on only for the cards that have such a NIC, in a driver class's `spec`.")
def rdma_without_nic(snapshot: Snapshot) -> Iterator[Symptom]:
    driver = dig(snapshot.stack.policy, "spec", "driver", default={})
    for node in (
        snapshot.nodes_of("nvidia") if dig(driver, "rdma", "enabled") and not driver.get("useNvidiaDriverCRD") else ()
    ):
        has_nic = any(label.startswith("pci-") and MELLANOX_ID in label for label in nfd_features(node))
        if not has_nic and snapshot.offers_no_gpu(name_of(node)):
            yield Symptom.on(node, "the policy has RDMA on, and NFD shows no Mellanox NIC")


@rule(
    "driver",
    "Run upgrade.yml, which names a GPU pod that is in the way and tries the node again. If it fails again, drain and "
    "reboot one such node at a time.",
)
def driver_upgrade_stuck(snapshot: Snapshot) -> Iterator[Symptom]:
    is_idle = all(upgrade_state(node) in (UPGRADE_DONE, UPGRADE_QUEUED) for node in snapshot.stack.nodes.values())
    for node in snapshot.nodes:
        state = upgrade_state(node)
        if state == UPGRADE_FAILED or (is_idle and state == UPGRADE_QUEUED):
            yield Symptom.on(node, f"it is {state}, and no upgrade is at work on it")
        elif is_idle and "paused-for-driver-upgrade" in labels_of(node).values():
            yield Symptom.on(node, "its operands are left paused-for-driver-upgrade")


@rule("driver", "Take driver.blacklist out, and give the MachineConfig's file another name, as site.yml does.")
def amd_blacklist_conflict(snapshot: Snapshot) -> Iterator[Symptom]:
    for config in snapshot.all(DEVICE_CONFIG):
        if dig(config, "spec", "driver", "blacklist"):
            yield Symptom(
                f"DeviceConfig {full_name(config)}", "driver.blacklist does not work on OpenShift", vendor="amd"
            )
    for node in (node for node in snapshot.nodes if "blacklist-amdgpu.conf" in note(node, "reason")):
        yield Symptom.on(node, note(node, "reason"))


@rule(
    "driver", "Set amd_operator_driver_version: the operator's own default no longer builds. Check the image registry."
)
def amd_build_failed(snapshot: Snapshot) -> Iterator[Symptom]:
    lacking = [name_of(node) for node in snapshot.nodes_of("amd") if snapshot.offers_no_gpu(name_of(node))]
    for pod in snapshot.in_stack(POD) if lacking else ():
        is_build = "openshift.io/build.name" in labels_of(pod) or "build" in name_of(pod).split("-")
        if is_build and dig(pod, "status", "phase") == "Failed":
            yield from (
                Symptom(f"Pod {full_name(pod)}", next(snapshot.messages_of(pod), "the build failed"), n)
                for n in lacking
            )


@rule("allocatable", "Cordon the node, note the card's UUID, reset or replace it, and restart the device plugin.")
def card_unhealthy(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in snapshot.nodes:
        capacity, offered = (amounts(dig(node, "status", key)) for key in ("capacity", "allocatable"))
        gpus, name = read_gpu_node(node), name_of(node)
        short = [
            f"{offered.get(r, 0)} of {n} {r}"
            for r, n in capacity.items()
            if is_gpu_resource(r) and offered.get(r, 0) < n
        ]
        if not gpus.is_divided and 0 < sum(gpus.allocatable.values()) < (gpus.physical_count or 0):
            short = [f"{sum(gpus.allocatable.values())} of {gpus.physical_count} cards"]
        if short:
            yield Symptom(f"Node {name}", f"only {', '.join(short)} are allocatable", name)


@rule("runtime", "Read that pod's log and `oc describe` it. A driver may take 20 minutes to build.", is_fallback=True)
def operand_not_ready(snapshot: Snapshot) -> Iterator[Symptom]:
    for name in snapshot.names:
        own = [pod for pod in snapshot.failing_pods if pod["spec"]["nodeName"] == name]
        # The others all wait for the driver.
        if pod := min(own, key=lambda pod: (not is_driver(pod), not trouble_of(pod), name_of(pod)), default=None):
            yield Symptom(
                f"Pod {full_name(pod)}", " | ".join(list(snapshot.messages_of(pod))[:3]) or "it is not ready", name
            )


@rule("allocatable", "Read the logs of the vendor's operator, and of the device plugin on that node.", is_fallback=True)
def no_gpu_allocatable(snapshot: Snapshot) -> Iterator[Symptom]:
    return (
        Symptom(f"Node {name}", "it offers no GPU", name)
        for name in map(name_of, snapshot.nodes)
        if snapshot.offers_no_gpu(name)
    )


RULES = (
    driver_not_reconciled,
    no_driver_selects_node,
    taint_not_tolerated,
    node_opts_out,
    driver_image_incomplete,
    log_rule(
        "image-name-invalid", "driver", r"InvalidImageName", "Set that part's repository, image and version together."
    ),
    log_rule(
        "no-driver-image-for-okd",
        "driver",
        r"(pull|manifest unknown).*-(scos|centos|fcos)[0-9]|-(scos|centos|fcos)[0-9].*manifest unknown",
        "NVIDIA publishes no driver image for OKD. Build your own, and name it by its digest.",
    ),
    log_rule(
        "image-not-pulled",
        "driver",
        r"^(ImagePullBackOff|ErrImagePull)(?!.*-(scos|centos|fcos)[0-9])",
        "Check the image's name, the pull secret, the proxy and, on a disconnected cluster, the mirror.",
    ),
    log_rule(
        "module-unsigned",
        "driver",
        r"Key was rejected by service|not signed by a key that is trusted",
        "Turn Secure Boot off for that machine, or use signed modules. The advice about nouveau in the log misleads.",
    ),
    log_rule(
        "mmio-window-too-small",
        "driver",
        r"PCI I/O region assigned to your NVIDIA device is invalid|BAR[0-9] is 0M @ 0x0",
        "Give the VM UEFI and a 64-bit MMIO window larger than all its cards' BARs, as site.yml does for its own.",
    ),
    driver_does_not_fit,
    log_rule(
        "card-needs-legacy-driver",
        "driver",
        r"supported through the NVIDIA \S+ Legacy drivers",
        "Pin a driver of that branch for these cards, with nvidia_operator_driver_classes.",
    ),
    rdma_without_nic,
    driver_upgrade_stuck,
    log_rule(
        "driver-in-use",
        "driver",
        r"Could not unload NVIDIA driver kernel modules|failed to uninstall nvidia driver components",
        "Something still holds the old driver. Drain and reboot the node.",
    ),
    amd_blacklist_conflict,
    amd_build_failed,
    log_rule(
        "runtime-hook-fails",
        "runtime",
        r"error executing hook.*nvidia-container-runtime-hook",
        "Known for crun in OpenShift 4.18.22. Update to 4.18.24 or later, or use runc on the GPU nodes.",
    ),
    log_rule(
        "mig-without-instances",
        "runtime",
        r"no MIG devices|invalid MIG configuration",
        "The card is in MIG mode with no instances. Set gpu_sharing_mode to mig with a profile, or to none.",
    ),
    log_rule(
        "fabric-manager-missing",
        "runtime",
        r"system not yet initialized",
        "An HGX board needs Fabric Manager, of the driver's version. In a VM, pass its NVSwitches through too.",
    ),
    log_rule(
        "card-lost",
        "runtime",
        r"GPU is lost|fallen off the bus|Xid\W+(\(.*\): )?(79|94)\b",
        "Cordon the node, and reset or replace the card.",
    ),
    operand_not_ready,
    card_unhealthy,
    no_gpu_allocatable,
)
