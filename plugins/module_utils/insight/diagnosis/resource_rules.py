"""What the operators report in their own resources and labels, and settings there that leave a part out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...kube.kinds import DEVICE_CONFIG, NFD_INSTANCE, NVIDIA_DRIVER, Kind, Object
from ...kube.objects import dig, full_name, labels_of, name_of
from ...stack.amd.allocatable import UNDER_WAY
from ...stack.amd.spec import module_status, selected_nodes
from ...stack.dra import kind_of, runs_amd_dra_driver
from ...stack.nvidia.labels import opts_out
from ...stack.nvidia.mig_manager import MIG_LABEL, MIG_STATE, left_paused
from . import parts
from .known_errors import MIG_STRATEGY_MISMATCH
from .pod_faults import is_up
from .progress import MIG_CHANGING, is_amd_upgrading, is_dividing
from .rule import SUSPECTED, UNKNOWN, Finding, Symptom, rule
from .snapshot import Snapshot
from .witnesses import pods_of, witnessed

MODULE = Kind("kmm.sigs.x-k8s.io/v1beta1", "Module", "modules", True)
PARTITION_LABEL = "dcm.amd.com/gpu-config-profile"
# These say only that pods are not ready, and a lost race is run again at once.
_WAITING_REASONS = ("OperandNotReady", "DriverNotReady", "NodeStatusExporterNotReady", "NoMatchingNodes")
_LOST_RACE = "the object has been modified"
_SWITCHES = {"driver": "driver", "toolkit": "container-toolkit", "devicePlugin": "device-plugin"}
_DRA_SWITCHES = {"driver": "driver", "draDriver": "dra-driver"}


def errors_of(item: Object) -> list[str]:
    """The messages of its conditions that report an error of its own."""
    return [
        ": ".join(filter(None, (own.get("reason"), own.get("message"))))
        for own in dig(item, "status", "conditions", default=())
        if own.get("status") == "True"
        and own.get("type", "").endswith(("Error", "Degraded", "Failed"))
        and own.get("reason") not in _WAITING_REASONS
        and _LOST_RACE not in own.get("message", "")
    ]


def nfd_complaints(snapshot: Snapshot) -> list[str]:
    instances = snapshot.held(NFD_INSTANCE, is_needed=False)
    return [f"NodeFeatureDiscovery {name_of(item)} says {said}" for item in instances for said in errors_of(item)]


def operator_complaints(snapshot: Snapshot, vendor: str | None) -> list[str]:
    """What the vendor's resources say of a node that waits, where they report no error."""
    if vendor == "amd":
        loaders = [(own, dig(own, "status", "moduleLoader")) for own in snapshot.held(MODULE, is_needed=False)]
        return [
            f"Module {name_of(item)} is loaded on {loader.get('availableNumber', 0)} of {loader['desiredNumber']} nodes"
            for item, loader in loaders
            if loader and loader.get("desiredNumber", 0) > loader.get("availableNumber", 0)
        ]
    policy = snapshot.stack.driver_policy
    conditions = dig(policy, "status", "conditions", default=())
    said = (own for own in conditions if own.get("status") == "True" and own.get("reason") != "Reconciled")
    return [
        f"The {kind_of(policy).name} says {own.get('reason')}: {own.get('message')}"
        for own in said
        if own.get("message")
    ]


@rule(
    "operators",
    "Correct what it names, and read the log of the gpu-operator Deployment.",
    is_indirect=True,
    certainty=SUSPECTED,
)
def policy_not_reconciled(snapshot: Snapshot) -> Iterator[Symptom]:
    policy = snapshot.stack.driver_policy
    if policy and (errors := errors_of(policy)):
        yield Symptom(f"{kind_of(policy).name} {name_of(policy)}", errors[0], vendor="nvidia")


@rule(
    "operators",
    "Correct what it names, and read the log of the gpu-operator Deployment. A class of site.yml is mended by a run.",
    is_indirect=True,
    certainty=SUSPECTED,
)
def driver_not_reconciled(snapshot: Snapshot) -> Iterator[Symptom]:
    nodes = snapshot.nodes_of("nvidia")
    is_used = dig(snapshot.stack.driver_policy, "spec", "driver", "useNvidiaDriverCRD")
    for item in snapshot.held(NVIDIA_DRIVER, is_needed=bool(is_used)) if nodes else ():
        for node in nodes if errors_of(item) else ():
            is_selected = dig(item, "spec", "nodeSelector", default={}).items() <= labels_of(node).items()
            if is_selected and (is_used or snapshot.offers_no_gpu(name_of(node))):
                yield Symptom(f"NVIDIADriver {name_of(item)}", errors_of(item)[0], name_of(node))


@rule("operators", "Correct what it names, and read the log of its operator.", is_indirect=True, certainty=SUSPECTED)
def amd_config_not_reconciled(snapshot: Snapshot) -> Iterator[Symptom]:
    configs = snapshot.held(DEVICE_CONFIG, is_needed="amd" in snapshot.vendors)
    # The AMD GPU Operator names its Module after the DeviceConfig. Other drivers have Modules too.
    modules = snapshot.held(MODULE, is_needed=False) if configs else []
    ours = [item for item in modules if full_name(item) in map(full_name, configs)]
    for kind, items in ((DEVICE_CONFIG, configs), (MODULE, ours)):
        for item in items:
            yield from (Symptom(f"{kind.name} {full_name(item)}", said, vendor="amd") for said in errors_of(item)[:1])


@rule("scheduling", "Give the node the labels that a DeviceConfig selects, or widen its selector.", is_indirect=True)
def no_device_config_selects_node(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in (node for node in snapshot.nodes_of("amd") if snapshot.offers_no_gpu(name_of(node))):
        configs = snapshot.all(DEVICE_CONFIG)
        if configs and not any(selected_nodes(own.get("spec") or {}, [node]) for own in configs):
            asked = (f"{name_of(own)} has the selector {dig(own, 'spec', 'selector') or 'amd-gpu'}" for own in configs)
            yield Symptom.on(node, f"no DeviceConfig selects it: {'; '.join(asked)}")


@rule(
    "driver",
    "Read the log of the AMD GPU Operator. Once the cause is gone, run upgrade.yml again.",
    is_indirect=True,
    certainty=UNKNOWN,
)
def amd_upgrade_failed(snapshot: Snapshot) -> Iterator[Finding]:
    for node in snapshot.nodes_of("amd"):
        for config in snapshot.held(DEVICE_CONFIG):
            state = str(module_status(config, node).get("status"))
            is_stuck = state in UNDER_WAY and not is_amd_upgrading(snapshot, config, node)
            if is_stuck or state.endswith(("-Failed", "-Timed-Out")):
                said = f"{name_of(node)} is {state}" + ", and shows no progress" * is_stuck
                symptom = Symptom(f"DeviceConfig {full_name(config)}", said, name_of(node))
                yield witnessed(
                    snapshot, amd_upgrade_failed, symptom, pods_of(snapshot, name_of(node), parts.AMD_OPERATOR)
                )


def _switched_off(snapshot: Snapshot, node: Object) -> Iterator[str]:
    labels, spec = labels_of(node), dig(snapshot.stack.policy, "spec")
    if snapshot.stack.vendors.get(name_of(node)) == "amd":
        for config in snapshot.held(DEVICE_CONFIG):
            plugin = [] if runs_amd_dra_driver(config.get("spec")) else [("devicePlugin", "enableDevicePlugin")]
            for keys in (("driver", "enable"), *plugin):
                if dig(config, "spec", *keys) is False and selected_nodes(config["spec"], [node]):
                    yield f"DeviceConfig {name_of(config)} has {'.'.join(keys)}: false"
        return
    for section, operand in (_DRA_SWITCHES if snapshot.has_nvidia_dra else _SWITCHES).items():
        if dig(spec, section, "enabled") is False:
            yield f"the ClusterPolicy has {section}.enabled: false"
        if (value := labels.get(label := f"nvidia.com/gpu.deploy.{operand}")) in ("false", "pre-installed"):
            yield f"it has the label {label}={value}"


@rule(
    "allocatable",
    "Turn that part on, unless the node gets it in another way.",
    is_effect=True,
    certainty=SUSPECTED,
)
def operand_disabled(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in snapshot.nodes:
        is_served = name_of(node) in snapshot.stack.vendors and not opts_out(node) and not snapshot.vm_workload(node)
        # A plugin starts only after the parts before it, so the node has got those in another way.
        is_served &= not any(map(is_up, pods_of(snapshot, name_of(node), *parts.PLUGINS)))
        if is_served and snapshot.offers_no_gpu(name_of(node)) and (facts := list(_switched_off(snapshot, node))):
            yield Symptom.on(node, f"it offers no GPU, and {', and '.join(facts)}")


@rule(
    "runtime",
    "Read nvidia-mig-manager's log on that node, and run the stage gpu_sharing with a gpu_sharing_mode (or none).",
    certainty=SUSPECTED,
)
def mig_config_failed(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    for node in snapshot.nodes_of("nvidia"):
        name, labels = name_of(node), labels_of(node)
        product = labels.get("nvidia.com/gpu.product", "")
        # The layout all-enabled makes no instances, which gives the same label.
        is_divided = labels.get(MIG_STATE) == "success" and labels.get(MIG_LABEL) not in ("all-enabled", "all-disabled")
        # The label stays from before a reboot, until the manager runs again.
        if not all(map(is_up, pods_of(snapshot, name, parts.DRIVER, parts.TOOLKIT))):
            continue
        if labels.get(MIG_STATE) == "failed":
            symptom = Symptom.on(node, f"its MIG layout {labels.get(MIG_LABEL)} has {MIG_STATE}=failed")
            yield witnessed(snapshot, mig_config_failed, symptom, pods_of(snapshot, name, parts.MIG_MANAGER))
        elif labels.get(MIG_STATE) in MIG_CHANGING and not is_dividing(snapshot, node):
            said = f"its MIG layout {labels.get(MIG_LABEL)} stays at {MIG_STATE}={labels[MIG_STATE]}"
            own = replace(mig_config_failed, remedy="Read nvidia-mig-manager's log on that node.", is_indirect=True)
            yield witnessed(snapshot, own, Symptom.on(node, said), pods_of(snapshot, name, parts.MIG_MANAGER))
        elif left_paused(node):
            yield Symptom.on(node, "the MIG manager has left its operands paused-for-mig-change")
        elif is_divided and product.endswith("MIG-INVALID") and snapshot.offers_no_gpu(name):
            said = f"it is labelled {product}: the layout {labels.get(MIG_LABEL)} does not fit mig.strategy single"
            yield Finding(replace(MIG_STRATEGY_MISMATCH, link="runtime", is_final=False), Symptom.on(node, said))


@rule("runtime", "Read the log of the device config manager on that node.", certainty=SUSPECTED, is_indirect=True)
def amd_partition_failed(snapshot: Snapshot) -> Iterator[Finding]:
    for node in snapshot.nodes_of("amd"):
        if labels_of(node).get(f"{PARTITION_LABEL}-state") == "failure":
            said = f"its partition profile {labels_of(node).get(PARTITION_LABEL)} has {PARTITION_LABEL}-state=failure"
            managers = pods_of(snapshot, name_of(node), parts.PARTITION_MANAGER)
            yield witnessed(snapshot, amd_partition_failed, Symptom.on(node, said), managers)


RULES = (
    *(policy_not_reconciled, driver_not_reconciled, amd_config_not_reconciled, no_device_config_selects_node),
    *(amd_upgrade_failed, operand_disabled, mig_config_failed, amd_partition_failed),
)
