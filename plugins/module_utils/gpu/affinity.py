"""The pod affinity for each kind of node: with an NVIDIA GPU, with an AMD GPU, or a worker with neither."""

from __future__ import annotations

from typing import Any

from ..errors import GpuFleetError
from .node_labels import VENDORS, presence_labels

NODE_KINDS = (*VENDORS, "none")
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


def node_kind(typed: Any) -> str:
    # An unset variable must not pass for the word "none".
    kind = typed.strip().lower() if isinstance(typed, str) else None
    if kind not in NODE_KINDS:
        raise GpuFleetError(f"A kind of node is one of the words {', '.join(NODE_KINDS)}, not {typed!r}.")
    return str(kind)


def affinity(kind: str) -> dict[str, Any]:
    """Terms are alternatives, and the expressions within a term must all hold."""
    if kind == "none":
        labels = [label for vendor in VENDORS for label in presence_labels(vendor)]
        no_gpu = [{"key": label, "operator": "NotIn", "values": ["true"]} for label in labels]
        terms = [[*no_gpu, *({"key": label, "operator": "DoesNotExist"} for label in CONTROL_PLANE_LABELS)]]
    else:
        terms = [[{"key": label, "operator": "In", "values": ["true"]}] for label in presence_labels(kind)]
    required = {"nodeSelectorTerms": [{"matchExpressions": expressions} for expressions in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
