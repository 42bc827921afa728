"""What NVIDIA's DCGM exporter and AMD's metrics exporter give for some cards: only what their settings enable.

As the real one, the DCGM exporter does not start with a malformed list or a field that its release does not know. It
leaves out what a card does not support, keeps a card's last Xid, and has a series for each MIG instance, which lacks
the utilization. AMD's has every field unless its settings list some, and gives empty labels for a card without a pod.
"""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.errors import LabError

Version = tuple[int, ...]
_DEV = "DCGM_FI_DEV_"
XID_COUNT = "DCGM_EXP_XID_ERRORS_COUNT"
# The built-in list, with the readings of a sound and busy card.
_BUILT_IN = {
    "SM_CLOCK": 1410,
    "MEM_CLOCK": 1593,
    "MEMORY_TEMP": 50,
    "GPU_TEMP": 61,
    "POWER_USAGE": 250,
    "GPU_UTIL": 80,
    "MEM_COPY_UTIL": 30,
    "FB_FREE": 30720,
    "FB_USED": 10240,
    "FB_RESERVED": 570,
    "TOTAL_ENERGY_CONSUMPTION": 9000,
    **dict.fromkeys(("PCIE_REPLAY_COUNTER", "ENC_UTIL", "DEC_UTIL", "XID_ERRORS", "NVLINK_BANDWIDTH_TOTAL"), 0),
    **dict.fromkeys(("VGPU_LICENSE_STATUS", "ROW_REMAP_FAILURE"), 0),
    **dict.fromkeys(("UNCORRECTABLE_REMAPPED_ROWS", "CORRECTABLE_REMAPPED_ROWS"), 0),
}
_PROFILING = ("GR_ENGINE_ACTIVE", "PIPE_TENSOR_ACTIVE", "DRAM_ACTIVE", "PCIE_TX_BYTES", "PCIE_RX_BYTES")
BUILT_IN = {_DEV + name: value for name, value in _BUILT_IN.items()} | {f"DCGM_FI_PROF_{n}": 0.8 for n in _PROFILING}
_OTHERS = {
    "PCIE_LINK_WIDTH": 16,
    "PCIE_MAX_LINK_WIDTH": 16,
    "PCIE_LINK_GEN": 4,
    "PCIE_MAX_LINK_GEN": 4,
    "FB_TOTAL": 41530,
    **dict.fromkeys(("ECC_DBE_VOL_TOTAL", "ECC_DBE_AGG_TOTAL", "ECC_SBE_VOL_TOTAL", "ROW_REMAP_PENDING"), 0),
    **dict.fromkeys(("RETIRED_SBE", "RETIRED_DBE", "RETIRED_PENDING", "FABRIC_MANAGER_STATUS"), 0),
    **dict.fromkeys(("CLOCK_THROTTLE_REASONS", "CLOCKS_EVENT_REASONS", "NVLINK_RECOVERY_ERROR_COUNT_TOTAL"), 0),
}
_DCGM_READINGS: dict[str, float] = BUILT_IN | {_DEV + name: value for name, value in _OTHERS.items()}
_KNOWN_SINCE: dict[str, Version] = {
    **dict.fromkeys((f"{_DEV}FB_RESERVED", f"{_DEV}ROW_REMAP_PENDING"), (3, 0)),
    XID_COUNT: (3, 3, 5),
    **dict.fromkeys((f"{_DEV}CLOCKS_EVENT_REASONS", f"{_DEV}FABRIC_MANAGER_STATUS"), (4, 1)),
}
_VIOLATIONS = ("processor_hot", "ppt", "socket_thermal", "vr_thermal", "hbm_thermal")
_AMD_READINGS: dict[str, float] = {
    "gpu_health": 1,
    "gpu_gfx_activity": 80,
    "gpu_used_vram": 10240,
    "gpu_total_vram": 196592,
    "gpu_junction_temperature": 61,
    "gpu_power_usage": 400,
    "pcie_speed": 32,
    "pcie_max_speed": 32,
    **dict.fromkeys(("pcie_replay_count", "gpu_ecc_uncorrect_total", "gpu_ecc_correct_total"), 0),
    **dict.fromkeys(("gpu_ecc_deferred_total", "gpu_violation_current_accumulated_counter"), 0),
    **{f"gpu_violation_{limit}_residency_accumulated": 0 for limit in _VIOLATIONS},
}


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float

    @property
    def series(self) -> str:
        return f"{self.name}{{{','.join(f'{key}={json.dumps(value)}' for key, value in self.labels.items())}}}"


@dataclass
class Card:
    """`readings` are those that differ from a sound card's, without DCGM's prefix. None is not supported."""

    model: str = "NVIDIA A100-SXM4-40GB"
    readings: dict[str, float | None] = field(default_factory=dict)
    # `namespace/name` of the pod that holds it.
    pod: str = ""
    mig_instances: int = 0
    # Those of the last five minutes.
    recent_xids: Sequence[int] = ()
    serial: str = ""

    @property
    def workload(self) -> dict[str, str]:
        namespace, _, name = self.pod.partition("/")
        return {"container": name and "main", "namespace": namespace, "pod": name}


def _enabled_fields(counters: str | None, dcgm: Version) -> list[str]:
    if counters is None:
        return [name for name in BUILT_IN if _KNOWN_SINCE.get(name, ()) <= dcgm]
    rows = csv.reader(line for line in counters.splitlines() if line and not line.startswith("#"))
    names = []
    for row in ([column.strip(" ") for column in row] for row in rows):
        if len(row) != 3 or row[1] not in ("gauge", "counter", "histogram", "summary", "label"):
            raise LabError(f"malformed CSV record: {row}")
        if row[0] not in (*_DCGM_READINGS, XID_COUNT, "DCGM_FI_DRIVER_VERSION") or _KNOWN_SINCE.get(row[0], ()) > dcgm:
            raise LabError(f"could not find DCGM field {row[0]}")
        names += [] if row[1] == "label" else [row[0]]
    return names


def dcgm_samples(counters: str | None, dcgm: Version, node: str, cards: Sequence[Card]) -> Iterator[Sample]:
    """`counters` is the text of the list, or None for the built-in one."""
    names = _enabled_fields(counters, dcgm)
    for index, card in enumerate(cards):
        identity = {"gpu": str(index), "UUID": f"GPU-{card.serial or f'{node}-{index}'}", "modelName": card.model}
        identity |= {"hostname" if dcgm >= (4, 5, 3) else "Hostname": node, **(card.workload if card.pod else {})}
        instances = [{"GPU_I_PROFILE": "1g.5gb", "GPU_I_ID": str(n)} for n in range(card.mig_instances)]
        for name, labels in ((name, identity | own) for name in names for own in instances or [{}]):
            value = card.readings.get(name.removeprefix(_DEV), _DCGM_READINGS.get(name))
            if name == XID_COUNT:
                counts = [Sample(name, labels | {"xid": str(xid)}, 1) for xid in card.recent_xids]
                yield from counts or [Sample(name, labels, 0)]
            elif value is not None and not (instances and name == f"{_DEV}GPU_UTIL"):
                has_code = name == f"{_DEV}XID_ERRORS" and dcgm >= (3, 3, 6)
                yield Sample(name, labels | ({"err_code": str(value)} if has_code else {}), value)


def amd_samples(settings: str | None, node: str, cards: Sequence[Card]) -> Iterator[Sample]:
    """`settings` is the text of config.json, if there is one."""
    config = json.loads(settings or "{}")
    prefix = config.get("CommonConfig", {}).get("MetricsFieldPrefix", "")
    listed = [name.lower() for name in config.get("GPUConfig", {}).get("Fields", ())]
    for index, card in enumerate(cards):
        labels = {"gpu_id": str(index), "card_model": card.model, "serial_number": card.serial or f"{node}-{index}"}
        labels |= {"hostname": node, **card.workload}
        for name, usual in _AMD_READINGS.items():
            value = card.readings.get(name, usual)
            if value is not None and (name in listed or not listed):
                yield Sample(prefix + name, labels, value)
