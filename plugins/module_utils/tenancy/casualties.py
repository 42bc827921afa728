"""The workloads that the guard would take a GPU from, or keep from starting again."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ..fleet.cluster_gpus import UNFINISHED
from ..kube.client import Cluster
from ..kube.kinds import POD
from ..kube.objects import full_name
from ..proof.node_gpus import gpu_users
from .admission import refusal_of
from .audit import gpu_hosts
from .exposure import BY_VARIABLE, exposures
from .site import Site, is_platform
from .taints import TAINTS, tolerates

SHOWN = 30


class News(NamedTuple):
    """What is about to begin: the toolkit's refusal, the admission policy's, and the taint on these nodes."""

    settings: bool
    admission: bool
    taints: Collection[str]


def casualties(
    cluster: Cluster, site: Site, news: News, exempt: Collection[str], with_taint: bool
) -> Iterator[dict[str, Any]]:
    settings, admission, taints = news
    hosts = gpu_hosts(cluster, site, None) if settings else {}
    for pod in cluster.items(POD, fieldSelector=UNFINISHED) if settings or admission or taints else ():
        namespace, node = pod["metadata"]["namespace"], pod["spec"].get("nodeName", "")
        if namespace in site.stack_namespaces:
            continue
        reasons = []
        for found in exposures(pod, hosts[node]) if node in hosts else ():
            # The platform's images are not CUDA images.
            if found.route in BY_VARIABLE and not (found.route == "image" and is_platform(namespace)):
                reasons.append(f"container {found.container} would lose any GPU at its next start: {found.reason}")
        judged = admission and not is_platform(namespace) and namespace not in exempt
        if judged and (refusal := refusal_of(pod, site.runtime.runtime_classes, with_taint)):
            reasons.append(f"a new pod like it would be refused: {refusal}")
        if node in taints and gpu_users([pod]):
            taint = TAINTS[site.vendors[node]]
            if not tolerates(pod["spec"].get("tolerations"), taint):
                reasons.append(f"a new pod like it would find no GPU node: it does not tolerate {taint['key']}")
        yield from ({"pod": full_name(pod), "node": node, "reason": reason} for reason in reasons)


def listing(found: list[dict[str, Any]]) -> str:
    more = [f"... and {len(found) - SHOWN} more, in `affected`."] if len(found) > SHOWN else []
    return "\n".join([*(f"{entry['pod']}: {entry['reason']}." for entry in found[:SHOWN]), *more])
