"""Opens a support bundle or a must-gather, packed or not, in place of a cluster."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, TypeVar

from ....errors import GpuFleetError
from ....kube.client import Cluster
from ....kube.module import ClusterModule
from ....module import run
from .cluster import MALFORMED, Layout, StoredCluster
from .files import read_files
from .must_gather import MustGather
from .own_bundle import INDEX, OwnBundle

T = TypeVar("T")


def _layout(path: Path) -> Layout:
    files = read_files(path)
    roots = [name.removesuffix(INDEX) for name in files if name.endswith(f"/{INDEX}")]
    if len(roots) > 1:
        raise GpuFleetError(f"{path} holds {len(roots)} support bundles. Name one of them.")
    if roots:
        return OwnBundle(str(path), files, roots[0])
    if (gathered := MustGather(str(path), files)).is_empty:
        if gathered.damage:
            raise GpuFleetError(f"In {path}, {gathered.damage[0]}. Nothing else can be diagnosed, so collect it again.")
        raise GpuFleetError(
            f"{path} is neither a support bundle nor a must-gather: it holds no Node, pod or ClusterPolicy that can be "
            "read. Name the .tar.gz file that diagnosis_bundle wrote, or the folder that `oc adm must-gather` made."
        )
    return gathered


def on_stored(source: str, work: Callable[[Cluster], T]) -> T:
    path = Path(source.strip()).expanduser().resolve()
    try:
        return work(StoredCluster(_layout(path)))
    except MALFORMED as error:
        raise GpuFleetError(
            f"{path} holds an object that no cluster would serve ({error!r}). Collect it again."
        ) from None


def run_on_source(module: ClusterModule, work: Callable[[Cluster], dict[str, Any]]) -> None:
    """Ends the module with what `work` makes of the files that its option `source` names, or else of the cluster."""
    if source := (module.params["source"] or "").strip():
        run(module, lambda: on_stored(source, work))
    else:
        module.run_on_cluster(work)
