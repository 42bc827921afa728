"""AMD's metrics exporter, through the DeviceConfigs. Nothing here is part of the driver's settings."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from ...kube.client import Cluster
from ...kube.kinds import CONFIG_MAP, DEVICE_CONFIG, Object
from ...kube.merging import DELETE
from ...kube.objects import dig, name_of
from ..amd.device_config import exporter_section, tolerations_for_exporter
from .scraping import Exporter
from .writes import Plan, title, undo_of, with_undo

SECTION, KEY = "metricsExporter", "config.json"
FIRST_TO_GRANT_DISCOVERY = (1, 4, 1)
THERMAL_LIMITS = ("processor_hot", "socket_thermal", "vr_thermal", "hbm_thermal")
# What the alerts and the dashboard read. The exporter has them all unless its settings list fields.
NEEDED = (
    *("GPU_HEALTH", "GPU_GFX_ACTIVITY", "GPU_USED_VRAM", "GPU_TOTAL_VRAM", "GPU_POWER_USAGE", "PCIE_REPLAY_COUNT"),
    *("GPU_JUNCTION_TEMPERATURE", "GPU_EDGE_TEMPERATURE", "GPU_ECC_UNCORRECT_TOTAL", "GPU_ECC_DEFERRED_TOTAL"),
    "GPU_VIOLATION_CURRENT_ACCUMULATED_COUNTER",
    *(f"GPU_VIOLATION_{limit.upper()}_RESIDENCY_ACCUMULATED" for limit in THERMAL_LIMITS),
)
# What the API server fills in once the section exists.
_DEFAULTS = {
    "port": 5000,
    "serviceType": "ClusterIP",
    "podResourceAPISocketPath": "/var/lib/kubelet/pod-resources",
    "resource": {"limits": {"cpu": "2", "memory": "4G"}, "requests": {"cpu": "500m", "memory": "512M"}},
}
_FIELD_LIST = re.compile(r'"GPUConfig"\s*:.*?"Fields"\s*:\s*\[', re.DOTALL)


def _enabled(live: Object) -> Object:
    section = dig(live, "spec", SECTION)
    if dig(section, "enable") is not None:
        return {}
    spec = live.get("spec") or {}
    undo = {"had_section": section is not None, "tolerations": tolerations_for_exporter(spec)}
    return with_undo({"spec": exporter_section(spec)}, undo)


def _restored(live: Object) -> Object:
    record, section = undo_of(live), dig(live, "spec", SECTION, default={})
    if record is None:
        return {}
    # The test runner stops without the exporter.
    if not section.get("enable") or dig(live, "spec", "testRunner", "enable"):
        return with_undo({}, None)
    added = record.get("tolerations") or []
    kept = {key: value for key, value in section.items() if key != "enable" and value != _DEFAULTS.get(key)}
    if not record.get("had_section") and kept in ({}, {"tolerations": added}):
        return with_undo({"spec": {SECTION: None}}, None)
    tolerations = {"tolerations": [entry | DELETE for entry in added]} if added else {}
    return with_undo({"spec": {SECTION: {"enable": None, **tolerations}}}, None)


def _settings_in(config_map: Object | None) -> Object:
    """The exporter too goes by its defaults if it cannot read them."""
    try:
        settings = json.loads(dig(config_map, "data", KEY, default=""))
    except ValueError:
        return {}
    return settings if isinstance(settings, dict) else {}


def _with_fields(config_map: Object, fields: Sequence[str], edited_text: str) -> Object:
    """The edited text keeps the site's layout, and counts only if it says what is meant."""
    settings = _settings_in(config_map)
    settings["GPUConfig"]["Fields"] = list(fields)
    is_right = _settings_in({"data": {KEY: edited_text}}) == settings
    return {"data": {KEY: edited_text if is_right else json.dumps(settings, indent=2)}}


def _listed_fields(config_map: Object) -> list[str]:
    fields = dig(_settings_in(config_map), "GPUConfig", "Fields")
    return fields if isinstance(fields, list) else []


def _quoted(fields: Sequence[str]) -> str:
    return "".join(f'"{name}", ' for name in fields)


def _extended_fields(live: Object) -> Object:
    listed = _listed_fields(live)
    lacking = [name for name in NEEDED if name not in {str(own).upper() for own in listed}]
    if not listed or not lacking:
        return {}
    text = _FIELD_LIST.sub(lambda start: start[0] + _quoted(lacking), live["data"][KEY], count=1)
    earlier = [name for name in dig(undo_of(live), "fields", default=()) if name in listed]
    return with_undo(_with_fields(live, [*lacking, *listed], text), {"fields": [*lacking, *earlier]})


def _restored_fields(live: Object) -> Object:
    if (record := undo_of(live)) is None:
        return {}
    added, listed = record.get("fields") or [], _listed_fields(live)
    kept = [name for name in listed if name not in added]
    text = dig(live, "data", KEY, default="").replace(_quoted(added), "", 1)
    return with_undo(_with_fields(live, kept, text) if kept != listed else {}, None)


def _prefix_in(config_map: Object | None) -> str:
    """The exporter ignores one that is no valid name."""
    prefix = str(dig(_settings_in(config_map), "CommonConfig", "MetricsFieldPrefix", default=""))
    return prefix if re.fullmatch(r"[a-zA-Z_]\w*", prefix, re.ASCII) else ""


def plan_exporter(
    cluster: Cluster, plan: Plan, configs: Sequence[Object], namespace: str, operator: tuple[int, ...]
) -> Exporter | None:
    services, config_maps = [], {}
    for config in configs:
        section, name = dig(config, "spec", SECTION, default={}), title(DEVICE_CONFIG, config)
        if section.get("enable") is False:
            plan.notes.append(f"The GPUs of {name} are not monitored, since its {SECTION}.enable is false.")
            continue
        plan.add(plan.edit(DEVICE_CONFIG, config, _enabled))
        settings_name = dig(section, "config", "name", default="")
        if settings_name not in config_maps:
            config_maps[settings_name] = cluster.get(CONFIG_MAP, settings_name, namespace) if settings_name else None
        if dig(section, "prometheus", "serviceMonitor", "enable"):
            continue
        if dig(section, "rbacConfig", "enable"):
            plan.notes.append(
                f"The exporter of {name} asks for credentials, so it gets no ServiceMonitor from here. "
                f"Unless you have one, set {SECTION}.prometheus.serviceMonitor there."
            )
        else:
            services.append({"app.kubernetes.io/service": f"{name_of(config)}-metrics-exporter"})
    if not config_maps:
        return None
    for config_map in filter(None, config_maps.values()):
        plan.add(plan.edit(CONFIG_MAP, config_map, _extended_fields))
    prefixes = sorted(set(map(_prefix_in, config_maps.values())))
    prefix = f"({'|'.join(prefixes)})" if prefixes[1:] else prefixes[0]
    return Exporter("amd", namespace, "exporter-port", services, prefix, operator >= FIRST_TO_GRANT_DISCOVERY)


def plan_restoring(cluster: Cluster, plan: Plan, configs: Sequence[Object], namespace: str) -> None:
    for config in configs:
        plan.add(plan.edit(DEVICE_CONFIG, config, _restored))
    for config_map in cluster.items(CONFIG_MAP, namespace):
        plan.add(plan.edit(CONFIG_MAP, config_map, _restored_fields))
