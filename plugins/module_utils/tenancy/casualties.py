"""The workloads that the guard would take a GPU from, or keep from starting again."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..kube.client import Cluster
from ..kube.kinds import POD
from ..kube.objects import full_name
from ..kube.selectors import UNFINISHED
from ..proof.node_gpus import gpu_requests, vendor_of_resource
from .admission import refusal_of
from .audit import gpu_hosts
from .exposure import BY_VARIABLE, exposures
from .site import Site, is_platform
from .taints import TAINTS, tolerates
from .usage import Usage

SHOWN = 30


class NewRules(NamedTuple):
    """What is about to begin: the toolkit's refusal, the admission policy's, these nodes' taint, these quotas."""

    settings: bool
    admission: bool
    taints: Collection[str]
    quotas: Mapping[str, Mapping[str, int]]


def casualties(
    cluster: Cluster, site: Site, rules: NewRules, exempt: Collection[str], with_taint: bool
) -> Iterator[dict[str, Any]]:
    settings, admission, taints, quotas = rules
    usage, users = Usage(()), []
    hosts = gpu_hosts(cluster, site, None) if settings else {}
    for pod in cluster.items(POD, fieldSelector=UNFINISHED) if any(rules) else ():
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
        if (node in taints or (taints and not node) or namespace in quotas) and (requested := gpu_requests(pod)):
            usage.add(pod)
            users.append((pod, requested))
            taint = TAINTS[vendor_of_resource(next(iter(requested)))]
            meets_taint = node in taints or (not node and any(TAINTS[site.vendors[name]] == taint for name in taints))
            if meets_taint and not tolerates(pod["spec"].get("tolerations"), taint):
                reasons.append(f"a new pod like it would find no GPU node: it does not tolerate {taint['key']}")
        yield from ({"pod": full_name(pod), "node": node, "reason": reason} for reason in reasons)
    for pod, requested in users:
        namespace = pod["metadata"]["namespace"]
        for name, limit in quotas.get(namespace, {}).items():
            if name in requested and (used := usage.by_namespace[namespace][name]) > limit:
                reason = f"a new pod like it would be over quota: its namespace uses {used} {name}, and gets {limit}"
                yield {"pod": full_name(pod), "node": pod["spec"].get("nodeName", ""), "reason": reason}


def casualty_lines(found: list[dict[str, Any]]) -> str:
    more = [f"... and {len(found) - SHOWN} more, in `affected`."] if len(found) > SHOWN else []
    return "\n".join([*(f"{entry['pod']}: {entry['reason']}." for entry in found[:SHOWN]), *more])
