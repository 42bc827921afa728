"""From the operands' pods to allocatable GPUs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...cluster.pools import note
from ...cluster.tolerations import tolerates
from ...gpu.node_labels import is_gpu_resource, nfd_features
from ...kube.kinds import DEVICE_CONFIG, NVIDIA_DRIVER, Object
from ...kube.objects import dig, full_name, labels_of, lasting_taints, name_of
from ...kube.quantities import amounts, has_finished
from ...machines.join.obstacles import UNINITIALIZED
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
from . import parts
from .pod_faults import is_up
from .progress import is_active
from .resource_rules import operator_complaints
from .rule import SUSPECTED, UNKNOWN, WARNING, Finding, Rule, Symptom, rule
from .snapshot import Snapshot
from .times import MINUTE
from .witnesses import fails_after_driver, node_warnings, other_warnings, pods_of, witnessed

MELLANOX_ID = "15b3"
_WHAT_HOLDS_IT = "See `oc describe node NODE`, and read the log of the gpu-operator Deployment."


def _drivers(snapshot: Snapshot) -> Iterator[tuple[Object, Driver | None]]:
    """Each node that should have a driver from the operator, and that driver."""
    policy = dig(snapshot.stack.driver_policy, "spec")
    resources = specs_by_name(snapshot.all(NVIDIA_DRIVER)) if dig(policy, "driver", "useNvidiaDriverCRD") else {}
    for node in filter(takes_driver, snapshot.nodes_of("nvidia")) if policy else ():
        if not snapshot.vm_workload(node):
            yield node, driver_for(labels_of(node), policy, resources)


def _of_setting(snapshot: Snapshot, rule: Rule, symptom: Symptom) -> Finding:
    """A setting that would keep the driver's pod from being made is not what stops one that is there."""
    pods = [pod for name in ([symptom.node] if symptom.node else snapshot.names) for pod in snapshot.pods_on(name)]
    is_beside = any(parts.part_of(pod) == parts.DRIVER for pod in pods) and not all(
        is_up(p) or has_finished(p) for p in pods
    )
    return Finding(replace(rule, severity=WARNING) if is_beside else rule, symptom)


@rule(
    "scheduling",
    "Add a toleration to the ClusterPolicy's daemonsets.tolerations, which replace the default one, or to the "
    "GPUCluster's. An NVIDIADriver has its own, to which site.yml adds those.",
    is_indirect=True,
)
def taint_not_tolerated(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    policy = snapshot.stack.driver_policy
    # A GPUCluster has no default.
    tolerations = dig(policy, "spec", "daemonsets", "tolerations") or [DEFAULT_TOLERATION] * (
        not snapshot.stack.gpu_cluster
    )
    drivers = {name_of(node): driver for node, driver in _drivers(snapshot)}
    for node in snapshot.nodes_of("nvidia") if policy else ():
        for taint in (taint for taint in lasting_taints(node) if taint["key"] != UNINITIALIZED):
            driver = drivers.get(name_of(node))
            if not tolerates(tolerations, taint):
                said = f"the operands do not tolerate its taint {taint['key']}:{taint['effect']}"
                yield _of_setting(snapshot, taint_not_tolerated, Symptom.on(node, said))
            elif driver and not tolerates(driver.tolerations, taint):
                yield Symptom.on(node, f"NVIDIADriver {driver.resource} does not tolerate its taint {taint['key']}")


@rule("scheduling", "Run site.yml, which labels the node with its driver class; or widen your NVIDIADriver's selector.")
def no_driver_selects_node(snapshot: Snapshot) -> Iterator[Symptom]:
    by_resource = dig(snapshot.stack.driver_policy, "spec", "driver", "useNvidiaDriverCRD")
    for node, driver in _drivers(snapshot) if by_resource else ():
        # Under a GPUCluster a node may bring its own driver.
        if snapshot.stack.gpu_cluster and not snapshot.offers_no_gpu(name_of(node)):
            continue
        if driver is None and not fails_after_driver(snapshot, name_of(node)):
            yield Symptom.on(node, "no NVIDIADriver selects it, so it gets no driver pod")


@rule("scheduling", f"Remove the label: `oc label node NODE {DEPLOY_OPERANDS}-`.")
def node_opts_out(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in filter(opts_out, snapshot.nodes):
        yield Symptom.on(node, f"it has {DEPLOY_OPERANDS}=false")


@rule("driver", "Set the driver's repository, image and version together.", is_indirect=True)
def driver_image_incomplete(snapshot: Snapshot) -> Iterator[Finding]:
    driver = dig(policy := snapshot.stack.policy, "spec", "driver", default={})
    if policy and driver.get("enabled", True) and not driver.get("useNvidiaDriverCRD") and incomplete_image(driver):
        said = "under OLM the driver's repository and image have no defaults"
        symptom = Symptom(f"ClusterPolicy {name_of(policy)}", said, vendor="nvidia")
        yield _of_setting(snapshot, driver_image_incomplete, symptom)


@rule("driver", "Give these cards a driver of their own, with nvidia_operator_driver_classes or a recipe.")
def driver_does_not_fit(snapshot: Snapshot) -> Iterator[Symptom]:
    release = Release.installed(snapshot.stack.csvs)
    for node, driver in _drivers(snapshot):
        if driver and (card := nvidia_card(snapshot.catalogue, node)):
            branch = driver.version.startswith("sha256:") and release.branch_of(driver.version)
            spec = {**driver.spec, "version": branch or driver.version}
            for problem in incompatibilities(card, spec, release.version):
                yield Symptom.on(node, problem)


@rule(
    "driver",
    "Turn driver.rdma on only for the cards that have such a NIC, in a driver class's `spec`.",
    is_effect=True,
    certainty=SUSPECTED,
)
def rdma_without_nic(snapshot: Snapshot) -> Iterator[Symptom]:
    driver = dig(snapshot.stack.policy, "spec", "driver", default={})
    for node in (
        snapshot.nodes_of("nvidia") if dig(driver, "rdma", "enabled") and not driver.get("useNvidiaDriverCRD") else ()
    ):
        name = name_of(node)
        has_nic = any(MELLANOX_ID in label or label.startswith("rdma.") for label in nfd_features(node))
        has_nic |= bool(pods_of(snapshot, name, parts.NIC_DRIVER))
        if snapshot.offers_no_gpu(name) and not (
            has_nic or fails_after_driver(snapshot, name) or snapshot.vm_workload(node)
        ):
            yield Symptom.on(node, "the policy has RDMA on, and NFD shows no Mellanox NIC")


@rule(
    "driver",
    "Run upgrade.yml, which names a GPU pod that is in the way and tries the node again. If it fails again, drain and "
    "reboot one such node at a time.",
    is_effect=True,
)
def driver_upgrade_stuck(snapshot: Snapshot) -> Iterator[Finding]:
    is_idle = all(upgrade_state(node) in (UPGRADE_DONE, UPGRADE_QUEUED) for node in snapshot.stack.nodes.values())
    for node in snapshot.nodes:
        name, state, rule = name_of(node), upgrade_state(node), driver_upgrade_stuck
        if state == UPGRADE_FAILED:
            # No install passes through this state.
            rule, said = replace(rule, is_effect=False, is_indirect=True, certainty=SUSPECTED), f"it is {state}"
        elif state not in (UPGRADE_DONE, UPGRADE_QUEUED) and not is_active(snapshot, node, parts.DRIVER.patience):
            said = f"it is at {state}, and nothing has changed on it for {parts.DRIVER.patience // MINUTE} minutes"
            # The jobs that it waits for may run for days.
            severity = WARNING if state == "wait-for-jobs-required" else rule.severity
            rule = replace(rule, remedy=_WHAT_HOLDS_IT, severity=severity)
        elif is_idle and state == UPGRADE_QUEUED:
            said = f"it is {state}, and no upgrade is at work on it"
        elif is_idle and "paused-for-driver-upgrade" in labels_of(node).values():
            rule, said = replace(rule, is_fallback=True), "its operands are left paused-for-driver-upgrade"
        else:
            continue
        operator = pods_of(snapshot, name, parts.GPU_OPERATOR)
        yield witnessed(snapshot, rule, Symptom.on(node, said), operator, *node_warnings(snapshot, name))


@rule(
    "driver",
    "Take driver.blacklist out, and give the MachineConfig's file another name, as site.yml does.",
    is_indirect=True,
)
def amd_blacklist_conflict(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    for config in snapshot.held(DEVICE_CONFIG, is_needed="amd" in snapshot.vendors):
        if dig(config, "spec", "driver", "blacklist"):
            # It is an error only once the two have fought over the file.
            said = "driver.blacklist does not work on OpenShift"
            symptom = Symptom(f"DeviceConfig {full_name(config)}", said, vendor="amd")
            yield Finding(replace(amd_blacklist_conflict, severity=WARNING), symptom)
    for node in (node for node in snapshot.nodes if "blacklist-amdgpu.conf" in note(node, "reason")):
        yield Symptom.on(node, note(node, "reason"))


@rule(
    "allocatable",
    "Read the device plugin's log. If a card has failed, cordon the node, reset or replace the card, and restart "
    "the device plugin.",
    is_effect=True,
)
def card_unhealthy(snapshot: Snapshot) -> Iterator[Finding]:
    for node in snapshot.nodes:
        # The kubelet withholds every card while the plugin is away, so that says nothing about the cards.
        if snapshot.offers_no_gpu(name_of(node)) or snapshot.vm_workload(node):
            continue
        capacity, offered = (amounts(dig(node, "status", key)) for key in ("capacity", "allocatable"))
        gpus, name = snapshot.stack.gpus(name_of(node)), name_of(node)
        is_claimed = gpus.allocation == "dra"
        if is_claimed:
            capacity, offered = gpus.capacity, gpus.advertised
        is_withheld = any((is_claimed or is_gpu_resource(r)) and 0 < offered.get(r, 0) < n for r, n in capacity.items())
        short = [
            f"{offered.get(r, 0)} of {n} {r}"
            for r, n in capacity.items()
            if (is_claimed or is_gpu_resource(r)) and offered.get(r, 0) < n
        ]
        if not gpus.is_divided and 0 < sum(gpus.allocatable.values()) < (gpus.physical_count or 0):
            short = [f"{sum(gpus.allocatable.values())} of {gpus.physical_count} cards"]
        if short:
            symptom = Symptom.on(node, f"only {', '.join(short)} are allocatable")
            plugins = pods_of(snapshot, name, *parts.PLUGINS)
            own = card_unhealthy if is_withheld else GPUS_MISSING
            yield witnessed(snapshot, own, symptom, plugins, *node_warnings(snapshot, name))


GPUS_MISSING = Rule(
    "gpus-missing",
    "allocatable",
    "Read the device plugin's log on that node, and `oc debug node/NODE -- chroot /host lspci -nnk`.",
    certainty=UNKNOWN,
    is_effect=True,
)


@rule("allocatable", "Read the logs of the vendor's operator, and of the device plugin on that node.", is_fallback=True)
def no_gpu_allocatable(snapshot: Snapshot) -> Iterator[Finding]:
    for node in (node for node in snapshot.nodes if snapshot.offers_no_gpu(name_of(node))):
        name = name_of(node)
        vendor = snapshot.stack.vendors.get(name)
        pods = pods_of(snapshot, name, *(part for part in reversed(parts.PARTS) if vendor and part.vendor == vendor))
        facts = [
            *operator_complaints(snapshot, vendor),
            *node_warnings(snapshot, name),
            *other_warnings(snapshot, vendor),
        ]
        said = "it offers no GPU" + ", and has no pod of its vendor's operator" * (not _has_operands(snapshot, name))
        if workload := snapshot.vm_workload(node):
            said += f". Its workload is {workload}, so its GPUs are for VMs"
        # AMD's device plugin takes the cards' health from the metrics exporter.
        needed = [pod for pod in pods if not parts.part_of(pod).is_optional or "-metrics-exporter" in name_of(pod)]
        yield witnessed(snapshot, no_gpu_allocatable, Symptom.on(node, said), needed, *facts)


def _has_operands(snapshot: Snapshot, name: str) -> bool:
    """True also where the pods cannot be listed."""
    return bool(snapshot.gaps) or any(parts.part_of(pod).is_operand for pod in snapshot.pods_on(name))


RULES = (
    *(no_driver_selects_node, taint_not_tolerated, node_opts_out, driver_image_incomplete, driver_does_not_fit),
    *(rdma_without_nic, driver_upgrade_stuck, amd_blacklist_conflict, card_unhealthy, no_gpu_allocatable),
    GPUS_MISSING,
)
