"""The GPU pool: which one it is, and which nodes may be moved into it."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...gpu.node_reader import read_with_devices
from ...kube.kinds import MACHINE_CONFIG_POOL, Object
from ...kube.objects import MANAGED_BY, dig, labels_of, name_of, timestamp
from ...kube.selectors import label_selector
from ..later_nodes.node_rules import POOL_LABEL
from ..pools import MASTER, ROLE, WORKER, pools_selecting, selects_config
from .request import Options

USUAL_NAME = "gpu"
# A node this young that offers no GPU is assumed to be still joining.
NEW_FOR_SECONDS = 24 * 3600
# Labels that NFD and the vendors' operators set, and would take away again.
DETECTED_LABELS = ("feature.node.kubernetes.io/", "nvidia.com/", "amd.com/", "beta.amd.com/")


def gpu_pool_name(pools: Collection[str], given: str = "") -> str:
    """Without a name given, the pool `gpu`, or else the only one with that word in its name."""
    if given in (MASTER, WORKER):
        raise GpuFleetError(f"{given} cannot be the GPU pool. To reach all its nodes, give it as a config's pool.")
    alike = sorted(name for name in pools if "gpu" in name.replace("s-", "-").removesuffix("s").split("-"))
    alike = [name for name in alike if not {"no", "non"} & set(name.split("-"))]
    if given or USUAL_NAME in pools or not alike:
        return given or USUAL_NAME
    if len(alike) > 1:
        raise GpuFleetError(f"The pools {', '.join(alike)} could each be the GPU pool. Name the one that is meant.")
    return alike[0]


def role_label(pool: str) -> str:
    return f"node-role.kubernetes.io/{pool}"


def new_pool(name: str) -> Object:
    spec = {
        "machineConfigSelector": {"matchExpressions": [{"key": ROLE, "operator": "In", "values": [WORKER, name]}]},
        "nodeSelector": {"matchLabels": {role_label(name): ""}},
    }
    labels = {**MANAGED_BY, f"pools.operator.machineconfiguration.openshift.io/{name}": ""}
    return MACHINE_CONFIG_POOL.new(name, metadata={"labels": labels}, spec=spec)


def config_labels(pool: Object) -> dict[str, str]:
    """Labels that make this pool select a config, without a custom pool's config reaching the workers."""
    name = name_of(pool)
    labels = {ROLE: name}
    for requirement in label_selector(dig(pool, "spec", "machineConfigSelector")).anchors:
        own = sorted(requirement.values - {WORKER, MASTER})
        labels[requirement.key] = name if name in requirement.values or not own else own[0]
    if not selects_config(pool, labels):
        raise GpuFleetError(
            f"The pool {name} selects no role of its own, so a config for it would reach other pools too. "
            f"Give its machineConfigSelector `{ROLE} In [worker, {name}]`."
        )
    return labels


def with_labels(node: Object, labels: Mapping[str, str]) -> Object:
    return {**node, "metadata": {**node["metadata"], "labels": {**labels_of(node), **labels}}}


def _joining_labels(node: Object, pool: Object) -> dict[str, str]:
    selector = label_selector(dig(pool, "spec", "nodeSelector") or None)
    labels = {
        unmet.key: min(unmet.values, default="")
        for unmet in selector.requirements
        if not unmet.holds(labels_of(node))
        and unmet.key
        and not unmet.key.startswith((*DETECTED_LABELS, "kubernetes.io/"))
    }
    if POOL_LABEL in labels:
        labels[role_label(name_of(pool))] = ""
    return labels if selector.matches({**labels_of(node), **labels}) else {}


def _is_new(node: Object, dra: DraGpus, now: float) -> bool:
    allocatable = dig(node, "status", "allocatable", default={})
    offers_gpus = any(
        name.startswith(("nvidia.com/", "amd.com/")) and count != "0" for name, count in allocatable.items()
    )
    since = timestamp(now - NEW_FOR_SECONDS)
    if offers_gpus or node["metadata"].get("creationTimestamp", "") < since:
        return False
    gpus = read_with_devices(node, dra)
    return gpus.allocation is not None and not gpus.allocatable


@dataclass
class Moves:
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by node
    left_out: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def plan_moves(
    pool: Object,
    pools: Collection[Object],
    nodes: Mapping[str, Object],
    options: Options,
    also_needed_on: Collection[str],
    dra: DraGpus,
) -> Moves:
    """`options.nodes` must be in the pool. Those of `also_needed_on` should be, but a rollout can do without them."""
    moves, name = Moves(), name_of(pool)
    for node_name in (wanted for wanted in dict.fromkeys((*options.nodes, *also_needed_on)) if wanted in nodes):
        node, is_required = nodes[node_name], node_name in options.nodes
        homes = pools_selecting(node, pools)
        if homes == [name]:
            continue
        consent = options.consent.covers(node_name) or (is_required and _is_new(node, dra, time.time()))
        labels = _joining_labels(node, pool)
        if homes == [MASTER]:
            problem = f"{node_name} is a control plane node and cannot join the pool {name}. Aim at the pool master."
        elif others := [home for home in homes if home not in (WORKER, name)]:
            problem = (
                f"{node_name} is in the custom pool {others[0]}, and a node in two is no longer updated. "
                f"Aim at the pool {others[0]}, or take the node out of it."
            )
        elif not labels:
            problem = f"No label that may be set by hand puts {node_name} into the pool {name}. See its nodeSelector."
        elif not consent:
            problem = (
                f"{node_name} is an existing node that needs the config too, and moving it to the pool {name} "
                f"reboots it. Consent with {options.consent_name}."
            )
        else:
            moves.labels[node_name] = labels
            continue
        (moves.refusals if is_required or consent else moves.left_out).append(problem)
    return moves


def creation_refusals(
    name: str, pools: Collection[Object], nodes: Mapping[str, Object], options: Options, dra: DraGpus
) -> Iterator[str]:
    """A new pool takes every node that already has its label. `pools` includes it."""
    for node_name, node in nodes.items():
        homes = pools_selecting(node, pools)
        if name not in homes:
            continue
        has_label = f"{node_name} has the label node-role.kubernetes.io/{name}, so creating the pool {name} would"
        if others := [home for home in homes if home != name]:
            yield (
                f"{has_label} put it in two custom pools, and it would no longer be updated. "
                f"Take that label off, or aim at the pool {others[0]}."
            )
        elif not (
            options.consent.covers(node_name) or (node_name in options.nodes and _is_new(node, dra, time.time()))
        ):
            yield f"{has_label} move and reboot it. Take that label off, or consent with {options.consent_name}."
