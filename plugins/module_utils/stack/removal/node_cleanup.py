"""Takes off a Node what the operators and the collection leave on it. It is one write."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ...cluster.later_nodes.node_rules import POOL_LABEL
from ...cluster.operators import AMD_OPERATOR, GPU_OPERATOR, NFD
from ...gpu.node_labels import LOAD_TEST_ANNOTATION, vendor_of_resource
from ...kube.diffs import object_diff
from ...kube.kinds import NODE, Object
from ...kube.merging import merge
from ...kube.objects import annotations_of, is_cordoned, labels_of, taints_of
from ..nvidia.gpu_pods import CORDONED_FOR
from ..nvidia.labels import UPGRADE_DONE, UPGRADE_QUEUED, upgrade_state
from ..proof.smoke_test import PROOF_ANNOTATION as SMOKE_PROOF
from ..tenancy.probe import PROOF_ANNOTATION as GUARD_PROOF
from ..tenancy.taints import MARK
from .components import COMPONENTS, NFD_NOTES, nfd_list

_UPGRADE_NOTES = "nvidia.com/gpu-driver-upgrade"
_WAS_CORDONED = f"{_UPGRADE_NOTES}.node-initial-state.unschedulable"
_AMD_UPGRADE_TAINT = "amd-gpu-driver-upgrade"


def _as_text(taint: Object) -> str:
    return f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"


@dataclass(frozen=True)
class NodeCleanup:
    """`packages` are the operators that leave. The GPUs of `served_vendors` stay on offer, and so stay guarded."""

    packages: Collection[str]
    served_vendors: Collection[str]
    keeps_pool_label: bool

    def _own_taint(self, node: Object) -> str:
        key = annotations_of(node).get(MARK, "")
        return "" if vendor_of_resource(key) in self.served_vendors else key

    def _annotations(self, node: Object) -> Iterator[str]:
        yield from (SMOKE_PROOF, LOAD_TEST_ANNOTATION)
        if "nvidia" not in self.served_vendors:
            yield from (GUARD_PROOF, CORDONED_FOR)
        if self._own_taint(node):
            yield MARK
        if GPU_OPERATOR in self.packages:
            yield from (key for key in annotations_of(node) if key.startswith(_UPGRADE_NOTES))
        if NFD in self.packages:
            yield from nfd_list(node, "feature-annotations")
            yield from (key for key in annotations_of(node) if key.startswith(NFD_NOTES))

    def _removes(self, node: Object, taint: Object) -> bool:
        return (
            _as_text(taint) == f"{self._own_taint(node)}=present:NoSchedule"
            or (AMD_OPERATOR in self.packages and taint["key"] == _AMD_UPGRADE_TAINT)
            or (NFD in self.packages and _as_text(taint) in nfd_list(node, "taints"))
        )

    def _uncordons(self, node: Object) -> bool:
        """Nobody would be left to undo the cordon of an unfinished driver upgrade or MIG change."""
        is_upgrading = GPU_OPERATOR in self.packages and upgrade_state(node) not in (UPGRADE_DONE, UPGRADE_QUEUED)
        is_ours = "nvidia" not in self.served_vendors and CORDONED_FOR in annotations_of(node)
        return is_cordoned(node) and (is_ours or (is_upgrading and _WAS_CORDONED not in annotations_of(node)))

    def patch(self, node: Object) -> Object:
        """Empty for a node that is clean."""
        labels = [label for each in COMPONENTS if each.package in self.packages for label in each.labels_on(node)]
        labels += [POOL_LABEL] if POOL_LABEL in labels_of(node) and not self.keeps_pool_label else []
        annotations = [key for key in self._annotations(node) if key in annotations_of(node)]
        metadata = {"labels": dict.fromkeys(labels), "annotations": dict.fromkeys(annotations)}
        taints = [taint for taint in taints_of(node) if not self._removes(node, taint)]
        spec: Object = {"taints": taints or None} if taints != taints_of(node) else {}
        spec |= {"unschedulable": None} if self._uncordons(node) else {}
        parts = {"metadata": {key: value for key, value in metadata.items() if value}, "spec": spec}
        return {key: value for key, value in parts.items() if value}

    def diff(self, node: Object) -> Object:
        patch = self.patch(node)
        shown = {"labels": labels_of(node), "annotations": annotations_of(node)}
        before = {part: {key: shown[part][key] for key in keys} for part, keys in patch.get("metadata", {}).items()}
        before |= {key: node["spec"][key] for key in patch.get("spec", ())}
        return object_diff(NODE, node, before, merge({}, patch.get("spec", {})))
