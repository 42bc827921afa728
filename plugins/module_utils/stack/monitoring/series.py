"""The recorded series, which have the same names and labels for both vendors, however the exporter is scraped."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

CARD = "node, gpu, card, model"
WORKLOAD = "workload_namespace, workload_pod"
PRESENT = "gpufleet:gpu_present"
UTILIZATION = "gpufleet:gpu_utilization:ratio"
HELD_UTILIZATION = "gpufleet:gpu_held_utilization:ratio"
MEMORY_USED = "gpufleet:gpu_memory_used:bytes"
MEMORY_TOTAL = "gpufleet:gpu_memory_total:bytes"
TEMPERATURE = "gpufleet:gpu_temperature:celsius"
POWER = "gpufleet:gpu_power:watts"
UNCORRECTABLE = "gpufleet:gpu_uncorrectable_errors"
PCIE_REPLAYS = "gpufleet:gpu_pcie_replays:rate5m"
LAST_XID, NEW_XID = "gpufleet:gpu_last_xid", "gpufleet:gpu_new_xid"
MIB = 2**20


def _copied(query: str, *pairs: tuple[str, str]) -> str:
    for source, target in pairs:
        query = f'label_replace({query}, "{target}", "$1", "{source}", "(.+)")'
    return query


@dataclass(frozen=True)
class Metrics:
    """How one vendor's exporter names things. `prefix` may be a pattern with alternatives."""

    prefix: str
    # The exporter's label, and ours.
    labels: tuple[tuple[str, str], ...]
    # A pattern for the exporter's Services.
    service: str
    # A selector for what a working exporter gives for each card.
    any_reading: str

    def __call__(self, name: str, matchers: str = "") -> str:
        if "|" in self.prefix:
            return f'{{__name__=~"{self.prefix}{name}"{", " * bool(matchers)}{matchers}}}'
        return self.prefix + name + (f"{{{matchers}}}" if matchers else "")

    def by_card(self, query: str, more: str = "", how: str = "max") -> str:
        """A card has a series for each MIG instance, each pod that shares it and each ServiceMonitor."""
        return f"{how} by ({CARD}{', ' * bool(more)}{more}) ({_copied(query, *self.labels)})"

    def held(self, utilization: Callable[[str], str]) -> str:
        """Prometheus renames the labels of the pod that holds a card, unless it is told to honor them."""
        renamed = utilization('exported_pod!=""')
        honored = utilization(f'exported_pod="", pod!="", pod!~"{self.service}-.+"')
        workloads = (
            _copied(query, (f"{prefix}namespace", "workload_namespace"), (f"{prefix}pod", "workload_pod"))
            for query, prefix in ((renamed, "exported_"), (honored, ""))
        )
        return self.by_card(" or ".join(workloads), WORKLOAD)


# Hostname became hostname in the exporter 4.8.2.
_NVIDIA_LABELS = (("Hostname", "node"), ("hostname", "node"), ("UUID", "card"), ("modelName", "model"))
_AMD_LABELS = (("hostname", "node"), ("gpu_id", "gpu"), ("serial_number", "card"), ("card_model", "model"))
NVIDIA = Metrics(
    "DCGM_FI_DEV_", _NVIDIA_LABELS, "nvidia-dcgm-exporter(-dra)?", '{__name__=~"DCGM_FI_DEV_.+", UUID!=""}'
)


def amd_metrics(prefix: str) -> Metrics:
    readings = f'{{__name__=~"{prefix}gpu_(total_vram|used_vram|gfx_activity)", gpu_id!=""}}'
    return Metrics(prefix, _AMD_LABELS, ".+-metrics-exporter", readings)


def _xids_of(gauge: str) -> str:
    return f'count_values by ({CARD}) ("xid", {gauge} > 0)'


def nvidia_series() -> dict[str, str]:
    dcgm = NVIDIA

    def of_instances(mebibytes: str) -> str:
        return f"sum by ({CARD}) ({dcgm.by_card(mebibytes, 'GPU_I_ID')}) * {MIB}"

    def utilization(matchers: str) -> str:
        """A MIG instance has only the second."""
        return f"({dcgm('GPU_UTIL', matchers)} / 100 or DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{matchers}}})"

    # The gauge keeps its last Xid, also after a reset, so only a change is news. The counter misses none, but is newer.
    changed = f"({_xids_of(LAST_XID)} unless {_xids_of(f'{LAST_XID} offset 10m')}) and on (card) {PRESENT} offset 10m"
    counted = dcgm.by_card('DCGM_EXP_XID_ERRORS_COUNT{xid!=""} > 0', "xid")
    return {
        PRESENT: dcgm.by_card(dcgm.any_reading, how="group"),
        UTILIZATION: dcgm.by_card(utilization(""), how="avg"),
        HELD_UTILIZATION: dcgm.held(utilization),
        MEMORY_USED: of_instances(dcgm("FB_USED")),
        MEMORY_TOTAL: of_instances(f"{dcgm('FB_USED')} + {dcgm('FB_FREE')}"),
        TEMPERATURE: dcgm.by_card(dcgm("GPU_TEMP")),
        POWER: dcgm.by_card(dcgm("POWER_USAGE")),
        UNCORRECTABLE: dcgm.by_card(dcgm("ECC_DBE_VOL_TOTAL")),
        PCIE_REPLAYS: dcgm.by_card(f"rate({dcgm('PCIE_REPLAY_COUNTER')}[5m])"),
        LAST_XID: dcgm.by_card(dcgm("XID_ERRORS")),
        NEW_XID: f"{counted} or ({changed})",
    }


def amd_series(amd: Metrics) -> dict[str, str]:
    def utilization(matchers: str) -> str:
        return f"{amd('gpu_gfx_activity', matchers)} / 100"

    return {
        PRESENT: amd.by_card(amd.any_reading, how="group"),
        UTILIZATION: amd.by_card(utilization("")),
        HELD_UTILIZATION: amd.held(utilization),
        MEMORY_USED: f"{amd.by_card(amd('gpu_used_vram'))} * {MIB}",
        MEMORY_TOTAL: f"{amd.by_card(amd('gpu_total_vram'))} * {MIB}",
        # Each model has one of the two sensors, and older exporters give 0 for the other.
        TEMPERATURE: amd.by_card(f"{amd('gpu_junction_temperature')} > 0 or {amd('gpu_edge_temperature')} > 0"),
        POWER: amd.by_card(amd("gpu_power_usage")),
        UNCORRECTABLE: amd.by_card(amd("gpu_ecc_uncorrect_total")),
        PCIE_REPLAYS: amd.by_card(f"rate({amd('pcie_replay_count')}[5m])"),
    }
