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
from ...stack.nvidia.driver_rules import incomplete_image, misfits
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
from .rule import Sign, rule, saying
from .snapshot import Scene

MELLANOX_ID = "15b3"


def _drivers(scene: Scene) -> Iterator[tuple[Object, Driver | None]]:
    """Each node that should have a driver from the operator, and that driver."""
    policy = dig(scene.site.policy, "spec")
    resources = specs_by_name(scene.all(NVIDIA_DRIVER)) if dig(policy, "driver", "useNvidiaDriverCRD") else {}
    for node in filter(takes_driver, scene.nodes_of("nvidia")) if policy else ():
        yield node, driver_for(labels_of(node), policy, resources)


@rule(
    "scheduling",
    "Add a toleration to the ClusterPolicy's daemonsets.tolerations, which replace the default one. An NVIDIADriver "
    "has its own, to which site.yml adds those.",
)
def taint_not_tolerated(scene: Scene) -> Iterator[Sign]:
    tolerations = dig(scene.site.policy, "spec", "daemonsets", "tolerations") or [DEFAULT_TOLERATION]
    drivers = {name_of(node): driver for node, driver in _drivers(scene)}
    for node in scene.nodes_of("nvidia") if scene.site.policy else ():
        for taint in (taint for taint in lasting_taints(node) if taint["key"] != UNINITIALIZED):
            driver = drivers.get(name_of(node))
            if not tolerates(tolerations, taint):
                yield Sign.on(node, f"the operands do not tolerate its taint {taint['key']}")
            elif driver and not tolerates(driver.tolerations, taint):
                yield Sign.on(node, f"NVIDIADriver {driver.resource} does not tolerate its taint {taint['key']}")


@rule("operators", "Run site.yml, which gives a driver class its images; or correct what the message names.")
def driver_not_reconciled(scene: Scene) -> Iterator[Sign]:
    for node, driver in _drivers(scene):
        for item in scene.all(NVIDIA_DRIVER) if driver and driver.resource else ():
            if driver and name_of(item) == driver.resource and (error := reconcile_error(item)):
                yield Sign(f"NVIDIADriver {driver.resource}", error, name_of(node))


@rule("scheduling", "Run site.yml, which labels the node with its driver class; or widen your NVIDIADriver's selector.")
def no_driver_selects_node(scene: Scene) -> Iterator[Sign]:
    for node, driver in _drivers(scene) if dig(scene.site.policy, "spec", "driver", "useNvidiaDriverCRD") else ():
        if driver is None:
            yield Sign.on(node, "no NVIDIADriver selects it, so it gets no driver pod")


@rule("scheduling", f"Remove the label: `oc label node NODE {DEPLOY_OPERANDS}-`.")
def node_opts_out(scene: Scene) -> Iterator[Sign]:
    for node in filter(opts_out, scene.nodes):
        yield Sign.on(node, f"it has {DEPLOY_OPERANDS}=false")


@rule("driver", "Set the driver's repository, image and version together.")
def driver_image_incomplete(scene: Scene) -> Iterator[Sign]:
    driver = dig(policy := scene.site.policy, "spec", "driver", default={})
    if policy and driver.get("enabled", True) and not driver.get("useNvidiaDriverCRD") and incomplete_image(driver):
        yield Sign(
            f"ClusterPolicy {name_of(policy)}",
            "under OLM the driver's repository and image have no defaults",
            vendor="nvidia",
        )


@rule("driver", "Give these cards a driver of their own, with nvidia_operator_driver_classes or a recipe.")
def driver_does_not_fit(scene: Scene) -> Iterator[Sign]:
    release = Release.installed(scene.site.csvs)
    for node, driver in _drivers(scene):
        if driver and (card := nvidia_card(scene.catalogue, node)):
            branch = driver.version.startswith("sha256:") and release.branch_of(driver.version)
            for problem in misfits(card, {**driver.spec, "version": branch or driver.version}, release.version):
                yield Sign.on(node, problem)


@rule("driver", "Turn driver.rdma on only for the cards that have such a NIC, in a driver class's `spec`.")
def rdma_without_nic(scene: Scene) -> Iterator[Sign]:
    driver = dig(scene.site.policy, "spec", "driver", default={})
    for node in (
        scene.nodes_of("nvidia") if dig(driver, "rdma", "enabled") and not driver.get("useNvidiaDriverCRD") else ()
    ):
        has_nic = any(label.startswith("pci-") and MELLANOX_ID in label for label in nfd_features(node))
        if not has_nic and scene.offers_no_gpu(name_of(node)):
            yield Sign.on(node, "the policy has RDMA on, and NFD shows no Mellanox NIC")


@rule(
    "driver",
    "Run upgrade.yml, which names a GPU pod that is in the way and tries the node again. If it fails again, drain and "
    "reboot one such node at a time.",
)
def driver_upgrade_stuck(scene: Scene) -> Iterator[Sign]:
    is_idle = all(upgrade_state(node) in (UPGRADE_DONE, UPGRADE_QUEUED) for node in scene.site.nodes.values())
    for node in scene.nodes:
        state = upgrade_state(node)
        if state == UPGRADE_FAILED or (is_idle and state == UPGRADE_QUEUED):
            yield Sign.on(node, f"it is {state}, and no upgrade is at work on it")
        elif is_idle and "paused-for-driver-upgrade" in labels_of(node).values():
            yield Sign.on(node, "its operands are left paused-for-driver-upgrade")


@rule("driver", "Take driver.blacklist out, and give the MachineConfig's file another name, as site.yml does.")
def amd_blacklist_conflict(scene: Scene) -> Iterator[Sign]:
    for config in scene.all(DEVICE_CONFIG):
        if dig(config, "spec", "driver", "blacklist"):
            yield Sign(f"DeviceConfig {full_name(config)}", "driver.blacklist does not work on OpenShift", vendor="amd")
    for node in (node for node in scene.nodes if "blacklist-amdgpu.conf" in note(node, "reason")):
        yield Sign.on(node, note(node, "reason"))


@rule(
    "driver", "Set amd_operator_driver_version: the operator's own default no longer builds. Check the image registry."
)
def amd_build_failed(scene: Scene) -> Iterator[Sign]:
    lacking = [name_of(node) for node in scene.nodes_of("amd") if scene.offers_no_gpu(name_of(node))]
    for pod in scene.in_stack(POD) if lacking else ():
        is_build = "openshift.io/build.name" in labels_of(pod) or "build" in name_of(pod).split("-")
        if is_build and dig(pod, "status", "phase") == "Failed":
            yield from (
                Sign(f"Pod {full_name(pod)}", next(scene.words_of(pod), "the build failed"), n) for n in lacking
            )


@rule("allocatable", "Cordon the node, note the card's UUID, reset or replace it, and restart the device plugin.")
def card_unhealthy(scene: Scene) -> Iterator[Sign]:
    for node in scene.nodes:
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
            yield Sign(f"Node {name}", f"only {', '.join(short)} are allocatable", name)


@rule("runtime", "Read that pod's log and `oc describe` it. A driver may take 20 minutes to build.", vague=True)
def operand_not_ready(scene: Scene) -> Iterator[Sign]:
    for name in scene.names:
        own = [pod for pod in scene.troubled_pods if pod["spec"]["nodeName"] == name]
        # The others all wait for the driver.
        if pod := min(own, key=lambda pod: (not is_driver(pod), not trouble_of(pod), name_of(pod)), default=None):
            yield Sign(f"Pod {full_name(pod)}", " | ".join(list(scene.words_of(pod))[:3]) or "it is not ready", name)


@rule("allocatable", "Read the logs of the vendor's operator, and of the device plugin on that node.", vague=True)
def no_gpu_allocatable(scene: Scene) -> Iterator[Sign]:
    return (
        Sign(f"Node {name}", "it offers no GPU", name)
        for name in map(name_of, scene.nodes)
        if scene.offers_no_gpu(name)
    )


RULES = (
    driver_not_reconciled,
    no_driver_selects_node,
    taint_not_tolerated,
    node_opts_out,
    driver_image_incomplete,
    saying(
        "image-name-invalid", "driver", r"InvalidImageName", "Set that part's repository, image and version together."
    ),
    saying(
        "no-driver-image-for-okd",
        "driver",
        r"(pull|manifest unknown).*-(scos|centos|fcos)[0-9]|-(scos|centos|fcos)[0-9].*manifest unknown",
        "NVIDIA publishes no driver image for OKD. Build your own, and name it by its digest.",
    ),
    saying(
        "image-not-pulled",
        "driver",
        r"^(ImagePullBackOff|ErrImagePull)(?!.*-(scos|centos|fcos)[0-9])",
        "Check the image's name, the pull secret, the proxy and, on a disconnected cluster, the mirror.",
    ),
    saying(
        "module-unsigned",
        "driver",
        r"Key was rejected by service|not signed by a key that is trusted",
        "Turn Secure Boot off for that machine, or use signed modules. The advice about nouveau in the log misleads.",
    ),
    saying(
        "mmio-window-too-small",
        "driver",
        r"PCI I/O region assigned to your NVIDIA device is invalid|BAR[0-9] is 0M @ 0x0",
        "Give the VM UEFI and a 64-bit MMIO window larger than all its cards' BARs, as site.yml does for its own.",
    ),
    driver_does_not_fit,
    saying(
        "card-needs-legacy-driver",
        "driver",
        r"supported through the NVIDIA \S+ Legacy drivers",
        "Pin a driver of that branch for these cards, with nvidia_operator_driver_classes.",
    ),
    rdma_without_nic,
    driver_upgrade_stuck,
    saying(
        "driver-in-use",
        "driver",
        r"Could not unload NVIDIA driver kernel modules|failed to uninstall nvidia driver components",
        "Something still holds the old driver. Drain and reboot the node.",
    ),
    amd_blacklist_conflict,
    amd_build_failed,
    saying(
        "runtime-hook-fails",
        "runtime",
        r"error executing hook.*nvidia-container-runtime-hook",
        "Known for crun in OpenShift 4.18.22. Update to 4.18.24 or later, or use runc on the GPU nodes.",
    ),
    saying(
        "mig-without-instances",
        "runtime",
        r"no MIG devices|invalid MIG configuration",
        "The card is in MIG mode with no instances. Set gpu_sharing_mode to mig with a profile, or to none.",
    ),
    saying(
        "fabric-manager-missing",
        "runtime",
        r"system not yet initialized",
        "An HGX board needs Fabric Manager, of the driver's version. In a VM, pass its NVSwitches through too.",
    ),
    saying(
        "card-lost",
        "runtime",
        r"GPU is lost|fallen off the bus|Xid\W+(\(.*\): )?(79|94)\b",
        "Cordon the node, and reset or replace the card.",
    ),
    operand_not_ready,
    card_unhealthy,
    no_gpu_allocatable,
)
