"""The console's dashboard. The console draws only some of Grafana's older panels: singlestat, graph and table."""

from __future__ import annotations

import itertools
import json

from ...kube.kinds import CONFIG_MAP, Object
from . import series
from .writes import own_object

DASHBOARD_NAMESPACE = "openshift-config-managed"
_CARD = {"node": "Node", "gpu": "GPU"}


def _chosen(name: str) -> str:
    return f'{name}{{node=~"$node"}}'


def _number(title: str, query: str, unit: str = "short") -> Object:
    return {
        "type": "singlestat",
        "title": title,
        "span": 3,
        "format": unit,
        "decimals": 0,
        "targets": [{"expr": query}],
    }


def _graph(title: str, name: str, unit: str = "short") -> Object:
    target = {"expr": f"max by (node, gpu) ({_chosen(name)})", "legendFormat": "{{node}} GPU {{gpu}}"}
    look = {"span": 6, "legend": {"show": True}, "yaxes": [{"format": unit}]}
    return {"type": "graph", "title": title, **look, "targets": [target]}


def _table(title: str, labels: dict[str, str], values: dict[str, tuple[str, str]]) -> Object:
    """The console joins the queries' rows by all their labels, so each query must have the same."""
    targets, styles = [], [{"pattern": label, "alias": heading, "type": "string"} for label, heading in labels.items()]
    columns: list[Object] = []
    for letter, (heading, (query, unit)) in zip("ABCDEF", values.items()):
        targets.append({"refId": letter, "expr": f"max by ({', '.join(labels)}) ({query})", "instant": True})
        kind = "number" if heading else "hidden"
        columns.append({"pattern": f"Value #{letter}", "alias": heading, "type": kind, "unit": unit, "decimals": 0})
    return {"type": "table", "title": title, "span": 12, "styles": [*styles, *columns], "targets": targets}


def _rows() -> dict[str, list[Object]]:
    held, used = _chosen(series.HELD_UTILIZATION), _chosen(series.UTILIZATION)
    # An alert for an exporter names no node.
    firing = 'ALERTS{alertstate="firing", alertname=~"GPU.+", vendor=~"nvidia|amd", node=~"$node|"}'
    cards = {
        "Utilization": (used, "percentunit"),
        "Memory used": (_chosen(series.MEMORY_USED), "bytes"),
        "Memory": (_chosen(series.MEMORY_TOTAL), "bytes"),
        "Temperature (°C)": (_chosen(series.TEMPERATURE), "short"),
        "Uncorrectable errors": (_chosen(series.UNCORRECTABLE), "short"),
    }
    holders = {
        "Utilization": (held, "percentunit"),
        "Peak in 24 hours": (f"max_over_time({held}[24h]) and {held}", "percentunit"),
    }
    return {
        "Overview": [
            _number("GPUs", f"count({_chosen(series.PRESENT)})"),
            _number("Held by pods", f"count(count by (node, gpu) ({held})) or vector(0)"),
            _number("Mean utilization", f"avg({used})", "percentunit"),
            _number("Firing alerts", f"count({firing}) or vector(0)"),
            _table("Alerts", {"alertname": "Alert", "severity": "Severity", **_CARD}, {"": (firing, "short")}),
            _table("Cards", {**_CARD, "model": "Model", "card": "UUID or serial number"}, cards),
        ],
        "Use": [
            _graph("Utilization", series.UTILIZATION, "percentunit"),
            _graph("Memory used", series.MEMORY_USED, "bytes"),
            _table("Who holds the GPUs", {"workload_namespace": "Namespace", "workload_pod": "Pod", **_CARD}, holders),
        ],
        "Health": [
            _graph("Temperature (°C)", series.TEMPERATURE),
            _graph("Power (W)", series.POWER),
            _graph("Uncorrectable ECC errors", series.UNCORRECTABLE),
            _graph("PCIe replays per second", series.PCIE_REPLAYS),
        ],
    }


def dashboard() -> Object:
    numbers = itertools.count(1)
    rows = [
        {"title": title, "showTitle": True, "panels": [{"id": next(numbers), **panel} for panel in panels]}
        for title, panels in _rows().items()
    ]
    # The console hides a variable unless `hide` is 0.
    query = f"label_values({series.PRESENT}, node)"
    node = {"name": "node", "type": "query", "query": query, "includeAll": True, "hide": 0}
    board = {"title": "GPU fleet", "tags": ["gpu"], "templating": {"list": [node]}, "rows": rows}
    data = {"gpu-fleet.json": json.dumps(board, indent=1) + "\n"}
    return own_object(CONFIG_MAP, DASHBOARD_NAMESPACE, {"console.openshift.io/dashboard": "true"}, data=data)
