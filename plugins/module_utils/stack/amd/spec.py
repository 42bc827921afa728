"""Reads a DeviceConfig's spec. The CRD's defaults apply only inside a section that exists."""

from __future__ import annotations

from collections.abc import Iterable

from ...cluster.operators import AMD_OPERATOR, gpu_operators, original_csvs
from ...kube.client import Cluster
from ...kube.kinds import Object
from ...kube.objects import dig, labels_of, name_of
from ...kube.version import numbers_of
from ..dra import runs_amd_dra_driver
from ..nfd.rules import AMD_LABEL

# Earlier operators always run the device plugin.
FIRST_WITH_PLUGIN_SWITCH = (1, 5)
PLUGIN_ON = {"enableDevicePlugin": True, "enableNodeLabeller": True}
UPGRADE_ADVICE = "Name that version in amd_operator_driver_version, and consent with amd_operator_restart_drivers."


def _is_on(parent: Object, section: str, key: str) -> bool:
    return section in parent and bool(dig(parent, section, key, default=True))


def builds_driver(spec: Object) -> bool:
    return _is_on(spec, "driver", "enable") and spec["driver"].get("driverType") != "pf-passthrough"


def runs_plugin(spec: Object) -> bool:
    return _is_on(spec, "devicePlugin", "enableDevicePlugin")


def runs_labeller(spec: Object) -> bool:
    return _is_on(spec, "devicePlugin", "enableNodeLabeller")


def runs_upgrades(spec: Object) -> bool:
    return builds_driver(spec) and _is_on(spec["driver"], "upgradePolicy", "enable")


def has_plugin_switch(cluster: Cluster) -> bool:
    """An operator that is still to be installed counts as a recent one."""
    install = gpu_operators(original_csvs(cluster)).get(AMD_OPERATOR)
    return install is None or numbers_of(install.version) >= FIRST_WITH_PLUGIN_SWITCH


def plugin_problem(config: str, spec: Object, has_switch: bool) -> str:
    """Why no node can offer a GPU; empty if the device plugin or the DRA driver runs."""
    if not has_switch or runs_plugin(spec) or runs_amd_dra_driver(spec):
        return ""
    return (
        f"DeviceConfig {config} runs no device plugin, so its nodes offer no amd.com/gpu. To run one, set "
        "devicePlugin.enableDevicePlugin to true in amd_operator_device_config, with draDriver.enable false."
    )


def selected_nodes(spec: Object, nodes: Iterable[Object]) -> list[Object]:
    """Without a selector, the driver goes to the nodes that have AMD's label."""
    selector = spec.get("selector") or {AMD_LABEL: "true"}
    return [node for node in nodes if selector.items() <= labels_of(node).items()]


def version_label(config: Object) -> str:
    """Kernel Module Management loads the driver only while this node label equals the DeviceConfig's version."""
    return f"kmm.node.kubernetes.io/version-module.{config['metadata']['namespace']}.{name_of(config)}"


def module_status(config: Object, node: Object) -> Object:
    return dict(dig(config, "status", "nodeModuleStatus", name_of(node), default={}))


def loaded_image(config: Object, node: Object) -> str:
    """The image's tag ends in the driver's version. The label amd.com/gpu.driver-version is the kernel module's."""
    return str(module_status(config, node).get("containerImage") or "")
