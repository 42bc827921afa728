"""Which labels the settings of a NodeFeatureDiscovery let a card have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ...cluster.later_nodes.node_rules import passes
from ...gpu.node_labels import OPERATOR_LABELS
from ...kube.kinds import Object
from ...kube.objects import dig


def worker_config(instance_spec: Object) -> Any:
    """None if it cannot be read."""
    import yaml

    try:
        return yaml.safe_load(dig(instance_spec, "workerConfig", "configData", default="")) or {}
    except yaml.YAMLError:
        return None


def has_pci(sources: Any) -> bool:
    """In a list of sources, the last entry that covers PCI decides."""
    words = [word for word in sources if word in ("all", "pci", "-pci")] if isinstance(sources, list) else ["all"]
    return bool(words) and words[-1] != "-pci"


def sees_pci(instance_spec: Object) -> bool:
    return has_pci(dig(worker_config(instance_spec), "core", "featureSources"))


def label_warnings(instance: str, spec: Object, vendors: Iterable[str]) -> Iterator[str]:
    """Warns of settings that suppress the labels, even with a NodeFeatureRule."""
    if not sees_pci(spec):
        yield f"{instance} leaves pci out of core.featureSources, so NFD sees no card. Correct that in nfd_spec."
    for labels in (OPERATOR_LABELS[vendor] for vendor in vendors):
        if not any(passes(spec.get("labelWhiteList"), label) for label in labels):
            yield f"The spec.labelWhiteList of {instance} drops the label {labels[0]}. Correct that in nfd_spec."
