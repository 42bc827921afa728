"""The alerts, and the PrometheusRule of each vendor. A `failed` card is critical, and a `degraded` one a warning."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...gpu import nvidia_faults as faults
from ...kube.kinds import Object
from . import series
from .amd import THERMAL_LIMITS
from .scraping import PROMETHEUS_RULE, Exporter
from .series import NVIDIA, Metrics
from .writes import own_object

MANUAL_PAGE = "docs/monitoring.md"
FATAL_XIDS = {*faults.NEEDS_RESET, faults.OFF_THE_BUS, faults.NO_POWER_CABLE, faults.NEEDS_REBOOT}
# A metric does not say whether an NVLink 5 error was fatal. If it was, Xid 154 follows.
IGNORED_XIDS = {0, *faults.OF_THE_APPLICATION, *faults.HARMLESS, *faults.NVLINK_5}
_CARD = "GPU {{ $labels.gpu }} of {{ $labels.node }} ({{ $labels.model }}, {{ $labels.card }})"


class Alert(NamedTuple):
    severity: str
    lasting: str
    summary: str
    description: str


ALERTS = {
    "GPUFailedWithXid": Alert(
        "critical", "0m", "A GPU has reported a fatal error.", _CARD + " has reported Xid {{ $labels.xid }}."
    ),
    "GPUReportedXid": Alert(
        "warning",
        "0m",
        "A GPU has reported an error that is not an application's.",
        _CARD + " has reported Xid {{ $labels.xid }}.",
    ),
    "GPUUncorrectableMemoryErrors": Alert(
        "critical",
        "1m",
        "A GPU has uncorrectable ECC errors.",
        _CARD + " has had {{ $value }} uncorrectable ECC errors, and needs a reset.",
    ),
    "GPUMemoryWornOut": Alert(
        "critical", "1m", "A GPU's memory is beyond repair.", _CARD + " has no spare memory left, and must be replaced."
    ),
    "GPUMemoryRepairPending": Alert(
        "warning", "5m", "A GPU's memory waits for a repair.", _CARD + " needs a reset to stop using faulty memory."
    ),
    "GPUUnhealthy": Alert(
        "critical", "5m", "AMD's exporter calls a GPU unhealthy.", _CARD + " is unhealthy, and gets no new pods."
    ),
    "GPUMissing": Alert(
        "critical",
        "15m",
        "A node has lost a GPU.",
        "{{ $labels.node }} reports {{ $value }} GPUs fewer than it did. A card may have fallen off the bus.",
    ),
    "GPUPCIeLinkNarrow": Alert(
        "warning", "15m", "A GPU's PCIe link is too narrow.", "The PCIe link of " + _CARD + " runs at x{{ $value }}."
    ),
    "GPUThermalSlowdown": Alert(
        "warning", "5m", "A GPU is slowed down by heat.", _CARD + " is too hot. Check the server's fans and air flow."
    ),
    "GPUPowerBrakeSlowdown": Alert(
        "warning", "5m", "A GPU is slowed down by its server.", _CARD + " is braked. Check the server's power supplies."
    ),
    "GPUNVLinkErrors": Alert(
        "warning", "0m", "An NVLink has gone down.", "An NVLink of " + _CARD + " has had to recover in the last hour."
    ),
    "GPUFabricNotReady": Alert(
        "critical", "15m", "A GPU has not joined its fabric.", _CARD + " cannot run CUDA. See the Fabric Manager's log."
    ),
    "GPUExporterDown": Alert(
        "warning",
        "30m",
        "A node's GPUs are not monitored.",
        "The exporter {{ $labels.pod }} gives no reading of any GPU, so no other alert can fire for its node.",
    ),
    "GPUHeldIdle": Alert(
        "info",
        "24h",
        "A pod has held a GPU for a day without using it.",
        "The pod {{ $labels.workload_namespace }}/{{ $labels.workload_pod }} has left " + _CARD + " idle for a day.",
    ),
}


def _any_of(values: Iterable[object]) -> str:
    return "|".join(map(str, values))


def _shared(exporter: Exporter, metrics: Metrics) -> dict[str, str]:
    own = f'{{vendor="{exporter.vendor}"}}'
    # By serial number, so that neither a swapped card nor a new partitioning counts.
    cards = f"count by (node) (count by (node, card) ({series.PRESENT}{own}))"
    targets = f'max by (instance, pod) (up{{namespace="{exporter.namespace}", service=~"{metrics.service}"}})'
    return {
        "GPUUncorrectableMemoryErrors": f"{series.UNCORRECTABLE}{own} > 0",
        "GPUMissing": f"max_over_time({cards}[6h:5m]) - {cards} > 0",
        "GPUExporterDown": f"{targets} unless on (instance) count by (instance) ({metrics.any_reading})",
        # The window bridges a restart of the exporter.
        "GPUHeldIdle": f"max_over_time({series.HELD_UTILIZATION}{own}[15m]) < 0.005",
    }


def _narrow_link() -> str:
    """The link's speed is not judged: it drops when the card idles. A vGPU has no link, and Grace uses another."""

    def named(words: Iterable[str]) -> str:
        return f"(.*[ -])?({_any_of(words)})([ -].*)?"

    unjudged = f"GRID .*|.*-[0-9]+[ABCQ]|{named(['G[HB][23]00'])}"
    width = NVIDIA("PCIE_LINK_WIDTH", f'modelName!~"{unjudged}"')
    sound = [
        NVIDIA(
            "PCIE_LINK_WIDTH", f'modelName=~"{named(m for m, own in faults.NARROW_BY_DESIGN.items() if own == lanes)}"'
        )
        + f" >= {lanes}"
        for lanes in sorted(set(faults.NARROW_BY_DESIGN.values()))
    ]
    return NVIDIA.by_card(" unless ".join([f"({width} > 0) < {NVIDIA('PCIE_MAX_LINK_WIDTH')}", *sound]))


def _slowed_down(condition: str) -> str:
    """For over a quarter of the time, since a card at its limit goes in and out. `condition` has {} for the bits."""
    reasons = NVIDIA.by_card(f"{NVIDIA('CLOCK_THROTTLE_REASONS')} or {NVIDIA('CLOCKS_EVENT_REASONS')}")
    return f"avg_over_time(({condition.replace('{}', reasons)})[10m:30s]) > 0.25"


def _nvidia_alerts() -> dict[str, str]:
    dcgm, fabric = NVIDIA, NVIDIA("FABRIC_MANAGER_STATUS")
    retired = f"{dcgm('RETIRED_SBE')} + {dcgm('RETIRED_DBE')} >= {faults.MAX_RETIRED_PAGES}"
    return {
        "GPUFailedWithXid": f'max_over_time({series.NEW_XID}{{xid=~"{_any_of(sorted(FATAL_XIDS))}"}}[1h])',
        "GPUReportedXid": f'max_over_time({series.NEW_XID}{{xid!~"{_any_of(sorted(FATAL_XIDS | IGNORED_XIDS))}"}}[1h])',
        "GPUMemoryWornOut": dcgm.by_card(f"{dcgm('ROW_REMAP_FAILURE')} > 0 or {retired}"),
        "GPUMemoryRepairPending": dcgm.by_card(f"{dcgm('ROW_REMAP_PENDING')} > 0 or {dcgm('RETIRED_PENDING')} > 0"),
        "GPUPCIeLinkNarrow": _narrow_link(),
        # The bits 0x20 and 0x40 are heat. 0x80 is the brake, and so is 0x8 without heat. A power cap, 0x4, is normal.
        "GPUThermalSlowdown": _slowed_down("{} % 128 >= bool 32"),
        "GPUPowerBrakeSlowdown": _slowed_down(
            "({} % 256 >= bool 128) + ({} % 16 >= bool 8) * ({} % 128 < bool 32) > bool 0"
        ),
        "GPUNVLinkErrors": dcgm.by_card(f"increase({dcgm('NVLINK_RECOVERY_ERROR_COUNT_TOTAL')}[1h]) > 0"),
        # Not started, in progress, failed. A card without a fabric gives 0.
        "GPUFabricNotReady": dcgm.by_card(f"{fabric} == 1 or {fabric} == 2 or {fabric} == 4"),
    }


def _amd_alerts(amd: Metrics) -> dict[str, str]:
    samples = f"rate({amd('gpu_violation_current_accumulated_counter')}[10m])"
    too_hot = (
        f"rate({amd(f'gpu_violation_{limit}_residency_accumulated')}[10m]) / {samples} > 0.25"
        for limit in THERMAL_LIMITS
    )
    return {
        "GPUUnhealthy": amd.by_card(f"{amd('gpu_health')} == 0"),
        "GPUMemoryRepairPending": amd.by_card(f"{amd('gpu_ecc_deferred_total')} > 0"),
        "GPUThermalSlowdown": amd.by_card(" or ".join(too_hot)),
    }


def _alert_rule(name: str, query: str, exporter: Exporter, manual_url: str) -> Object:
    alert, page = ALERTS[name], f"{MANUAL_PAGE}#{name.lower()}"
    annotations = {
        "summary": alert.summary,
        "description": f"{alert.description} See {page} in the collection gpufleet.openshift.",
        **({"runbook_url": f"{manual_url.rstrip('/')}/{page}"} if manual_url else {}),
    }
    labels = {"severity": alert.severity, "namespace": exporter.namespace, "vendor": exporter.vendor}
    return {"alert": name, "expr": query, "for": alert.lasting, "labels": labels, "annotations": annotations}


def prometheus_rule(exporter: Exporter, manual_url: str) -> Object:
    """No query joins the platform's own metrics, which user-workload monitoring would not let it read."""
    if exporter.vendor == "nvidia":
        metrics, recorded, queries = NVIDIA, series.nvidia_series(), _nvidia_alerts()
    else:
        metrics = series.amd_metrics(exporter.metric_prefix)
        recorded, queries = series.amd_series(metrics), _amd_alerts(metrics)
    queries |= _shared(exporter, metrics)
    rules = [{"record": name, "expr": query, "labels": {"vendor": exporter.vendor}} for name, query in recorded.items()]
    rules += [_alert_rule(name, queries[name], exporter, manual_url) for name in ALERTS if name in queries]
    # One group, so that each rule sees what those before it have recorded.
    group = {"name": f"gpufleet-{exporter.vendor}", "rules": rules}
    return own_object(PROMETHEUS_RULE, exporter.namespace, spec={"groups": [group]})
