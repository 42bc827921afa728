"""What NVIDIA's MIG manager leaves on a node when it fails.

After its first successful change, a manager pod no longer restarts the operands that it paused for a change that fails.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.objects import labels_of

MIG_LABEL, MIG_STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"


def left_paused(node: Object) -> list[str]:
    """The labels of the operands that are still paused although the manager has finished."""
    labels = labels_of(node)
    paused = (key for key, value in labels.items() if value == "paused-for-mig-change")
    is_idle = labels.get(MIG_STATE) in ("success", "failed")
    return [key for key in paused if is_idle and key.startswith("nvidia.com/gpu.deploy.")]


def resume_operands(cluster: Cluster, names: Iterable[str]) -> None:
    def patch(node: Object) -> Object:
        labels = dict.fromkeys(left_paused(node), "true")
        return {"metadata": {"labels": labels}} if labels else {}

    for name in names:
        cluster.update(NODE, name, None, patch)
