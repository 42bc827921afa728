"""Whether a DeviceConfig runs AMD's DRA driver. The operator refuses one that also runs the device plugin."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ...kube.kinds import NODE, Object
from ...kube.objects import dig
from ...kube.version import numbers_of
from ..dra import (
    DEVICE_PLUGIN,
    DRA,
    has_amd_slices,
    read_allocation,
    require_dra_api,
    require_plugin_at_work,
    runs_amd_dra_driver,
)
from .spec import FIRST_WITH_PLUGIN_SWITCH, PLUGIN_ON, has_plugin_switch, runs_plugin

PLUGIN_OFF = {"devicePlugin": {**PLUGIN_ON, "enableDevicePlugin": False}}


def allocation_defaults(cluster: Cluster, change: Change, params: Mapping[str, Any], dra: DraGpus) -> Object:
    """Settings for a new DeviceConfig. A switch is refused, since the cards in use would be handed out again."""
    allocation, has_slices = read_allocation(params.get("allocation"), "amd"), has_amd_slices(dra)
    uses_dra = runs_amd_dra_driver(change.before) or (has_slices and not runs_plugin(change.before))
    if dra.is_forbidden and not (uses_dra or (change.exists and runs_plugin(change.before))):
        require_plugin_at_work(cluster.items(NODE), "amd")
    how = "To switch, end all GPU pods, and set draDriver.enable and devicePlugin.enableDevicePlugin yourself."
    if allocation == DEVICE_PLUGIN and uses_dra:
        raise GpuFleetError(f"This cluster's AMD GPUs are handed out by DRA. Unset amd_operator_allocation. {how}")
    if allocation == DRA and change.exists and not uses_dra:
        raise GpuFleetError(f"{change} exists without DRA, and amd_operator_allocation is for a new one. {how}")
    if allocation == DRA and (dig(change.settings, "draDriver", "enable") is False or _asks_for_plugin(change)):
        raise GpuFleetError(
            "amd_operator_allocation is dra, and amd_operator_device_config or a recipe contradicts it."
        )
    if not (uses_dra or allocation == DRA):
        return {}
    require_dra_api(cluster)
    if change.exists:
        # Inside that section, the CRD's default turns the plugin on.
        is_new_section = "devicePlugin" in change.after and "devicePlugin" not in change.before
        return {"devicePlugin": {"enableDevicePlugin": False}} if is_new_section else {}
    version = params.get("operator_version") or ""
    if not has_plugin_switch(cluster) or (version and numbers_of(version) < FIRST_WITH_PLUGIN_SWITCH):
        raise GpuFleetError("DRA needs AMD GPU Operator 1.5 or later. See amd_operator_version.")
    return PLUGIN_OFF if has_slices else {**PLUGIN_OFF, "draDriver": {"enable": True}}


def _asks_for_plugin(change: Change) -> bool:
    return dig(change.settings, "devicePlugin", "enableDevicePlugin") is True
