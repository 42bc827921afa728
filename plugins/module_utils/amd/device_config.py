"""The AMD GPU Operator's DeviceConfig."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..consent import Consent, refuse_if_left_out
from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.kinds import DEVICE_CONFIG, MACHINE_CONFIG, NODE, Kind, Object
from ..kube.objects import dig, full_name, labels_of, name_of
from ..machine_config.ignition import files_of, kernel_arguments
from ..machine_config.pools import ROLE, WORKER
from ..nfd.rules import AMD_LABEL
from ..olm.config import apply_changes, oldest, plan_change, schema_of
from ..tenancy.operator_writes import guard_device_config

REGISTRY = Kind("imageregistry.operator.openshift.io/v1", "Config", "configs", False)
_BLACKLISTING = re.compile(rb"^\s*blacklist\s+amdgpu\b|modprobe\.blacklist=\S*\bamdgpu\b", re.MULTILINE)


def starting_point(example: Object, namespace: str) -> Object:
    """Of the example only the driver's version is of use; its registry, secret and namespace are placeholders."""
    driver = {"enable": True, "version": dig(example, "spec", "driver", "version")}
    spec = {"selector": {AMD_LABEL: "true"}, "driver": {key: value for key, value in driver.items() if value}}
    return DEVICE_CONFIG.new("amd-gpus", namespace, spec=spec)


def blacklisted_on_all_workers(cluster: Cluster) -> bool:
    configs = list(cluster.items(MACHINE_CONFIG, labelSelector=f"{ROLE}={WORKER}"))
    texts = [file.content for config in configs for file in files_of(config).values()]
    texts += [argument.encode() for config in configs for argument in kernel_arguments(config)]
    return any(map(_BLACKLISTING.search, texts))


def _check_driver(cluster: Cluster, driver: Object) -> None:
    if not driver.get("version"):
        raise GpuFleetError("Set amd_operator_driver_version: the operator's own default no longer builds.")
    if driver.get("blacklist"):
        raise GpuFleetError("driver.blacklist does not work on OpenShift. The role writes a MachineConfig instead.")
    state = dig(cluster.get(REGISTRY, "cluster"), "spec", "managementState", default="absent")
    if not driver.get("image") and state not in ("Managed", "Unmanaged"):
        raise GpuFleetError(
            f"The AMD driver is built into the cluster's image registry, which is {state.lower()}. Enable it "
            "(`oc edit configs.imageregistry.operator.openshift.io cluster`), or set driver.image to one of yours."
        )


def _nodes_selected_by(cluster: Cluster, config: Object) -> list[str]:
    selector = dig(config, "spec", "selector", default={})
    return [name_of(node) for node in cluster.items(NODE) if selector.items() <= labels_of(node).items()]


def ensure_device_config(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    settings = dict(params["spec"] or {})
    if version := (params["driver_version"] or "").strip():
        settings["driver"] = {**(settings.get("driver") or {}), "version": version}
    schema, live = schema_of(cluster, DEVICE_CONFIG, check_mode), oldest(cluster.items(DEVICE_CONFIG))
    start = starting_point(params["example"] or {}, params["namespace"])
    guarded = guard_device_config(cluster, plan_change(DEVICE_CONFIG, schema, live, start, settings), schema, params)
    change = guarded.change
    driver = change.after.get("driver") or {}
    out_of_tree = driver.get("enable", True)
    if out_of_tree and change.is_needed:
        _check_driver(cluster, driver)
    apply_changes(cluster, [change], check_mode=True)
    served = _nodes_selected_by(cluster, live) if live and change.is_needed else []
    refuse_if_left_out(served, params["left_out_nodes"] or (), f"This changes {change}.")
    reloads = dig(live, "status", "driver", "availableNumber") and "driver" in change.patch["spec"]
    if lacking := Consent.parse(params["restart_drivers"], "restart_drivers").lacking(served if reloads else ()):
        raise GpuFleetError(
            f"This reloads the driver on {', '.join(lacking)}, which ends the GPU pods there. "
            "Consent with restart_drivers (in the role: amd_operator_restart_drivers)."
        )
    guarded.record(cluster, check_mode)
    return {
        **apply_changes(cluster, [change], check_mode),
        "name": full_name(change.item),
        "needs_blacklist": bool(out_of_tree) and not blacklisted_on_all_workers(cluster),
    }
