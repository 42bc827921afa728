"""Picks each node's recipe, and checks the node and its cluster against it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ...addresses import host_name
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue, answers_to
from ...gpu.dra import DraGpus
from ...gpu.models import Model
from ...gpu.node_labels import VENDORS, labelled_vendors
from ...gpu.node_reader import managed_vendors
from ...kube.client import Cluster
from ...kube.kinds import NODE
from ...kube.objects import dig, name_of
from .accelerators import accelerator_of, intent_named
from .arguments import amd_arguments, nvidia_arguments
from .checks import hardware_checks, recipe_checks
from .library import Library
from .measure import cluster_facts, node_facts
from .recipe import ARCHITECTURE
from .resolve import Resolved, resolve
from .tuning import tuning_configs


@dataclass(frozen=True)
class NodeRecipe:
    """A node and its recipe. `entry` is its inventory entry, and `expected` the accelerator that the entry names."""

    name: str
    vendor: str
    entry: Mapping[str, Any]
    expected: str | None
    facts: Mapping[str, Any]
    recipe: Resolved


def _members(cluster: Cluster, library: Library, params: Mapping[str, Any]) -> dict[str, NodeRecipe]:
    """The inventory's nodes, and all others that the operators serve."""
    resolved = functools.cache(functools.partial(resolve, library))
    live = {name_of(node): node for node in cluster.items(NODE)}
    served = managed_vendors(filter(labelled_vendors, live.values()))
    entries: dict[str, Mapping[str, Any]] = {name: {"vendor": vendor} for name, vendor in served.items()}
    for entry in params["other_nodes"] or ():
        # If the inventory gives cards by address, only the labels tell the vendor. A node with neither is skipped.
        if (name := host_name(entry["name"])) in entries or entry.get("model"):
            entries[name] = {**entry, **entries.get(name, {})}
    entries |= {host_name(entry["name"]): entry for entry in params["nodes"]}
    members, dra = {}, DraGpus.of(cluster)
    for name, entry in entries.items():
        facts = node_facts(live.get(name), library.catalogue, dra)
        cards: list[Model] = [card for card in library.catalogue.models if answers_to(card, entry.get("model") or "")]
        chips = set(map(accelerator_of, cards))
        expected = chips.pop() if len(chips) == 1 else None
        recipe = resolved(facts["accelerator"] or expected, intent_named(entry.get("intent")))
        vendor = recipe.models[0].vendor if recipe.models else entry.get("vendor") or "nvidia"
        members[name] = NodeRecipe(name, vendor, entry, expected, facts, recipe)
    return members


def _judge(
    member: NodeRecipe, shared: Mapping[str, object], pinned_driver: str | None, installed: bool
) -> dict[str, Any]:
    facts = {**shared, **member.facts, ARCHITECTURE: member.facts[ARCHITECTURE] or shared[ARCHITECTURE]}
    if not installed:
        facts["driver"] = pinned_driver if pinned_driver and "." in pinned_driver else facts["driver"]
        facts["gpu_count"] = facts["gpu_count"] or member.entry.get("gpu_count")
    checks = list(recipe_checks(member.recipe, member.vendor, facts))
    if installed:
        size = member.facts["card"].memory_mib if member.facts["card"] else None
        checks += hardware_checks(member.expected, member.entry.get("gpu_count"), size, facts)
    failed, unknown = ([check for check in checks if check.verdict == verdict] for verdict in ("failed", "unknown"))
    names, card = [recipe.name for recipe in member.recipe.recipes], member.recipe.accelerator
    if failed:
        reason = f"{'; '.join(map(str, failed))}."
    elif any(recipe.accelerators for recipe in member.recipe.recipes):
        reason = f"recipe {', '.join(names)}"
    else:
        plain = f"only the general recipes {', '.join(names)}" if names else "the plain defaults"
        reason = f"{f'there is no recipe for the {card}' if card else 'its card is not known'}, so it gets {plain}"
    if unknown and not failed:
        reason += f"; unknown: {', '.join(dict.fromkeys(check.name for check in unknown))}"
    return {
        "name": member.name,
        "ok": not failed,
        "reason": reason,
        "accelerator": card,
        "intent": member.recipe.intent,
        "recipes": names,
        "checks": list(map(asdict, checks)),
    }


def _refuse_foreign_images(members: Sequence[NodeRecipe]) -> None:
    """An image in an operator's settings runs on all that vendor's nodes, whichever recipe named it."""
    for giver in {id(member.recipe): member for member in members}.values():
        for name, image in giver.recipe.settings["images"].items():
            for other in members if name not in ("smoke_test", "driver") else ():
                found = {other.facts[ARCHITECTURE]} if other.facts[ARCHITECTURE] else other.recipe.architectures
                if other.vendor == giver.vendor and found and found.isdisjoint(image["architectures"]):
                    raise GpuFleetError(
                        f"The image {name} of {giver.recipe.source_of(f'images.{name}')} would also run on "
                        f"{other.name}, which is {', '.join(sorted(found))}, "
                        f"but is for {', '.join(image['architectures'])} only."
                    )


def _pinned_driver(member: NodeRecipe, nvidia: Mapping[str, Any]) -> str | None:
    """The version that the operator's stage is about to give this node."""
    if member.vendor != "nvidia":
        return None
    for entry in nvidia["driver_classes"]:
        if any(answers_to(model, typed) for typed in entry.get("models") or () for model in member.recipe.models):
            return str(entry.get("version") or "").strip()
    return str(nvidia["driver"].get("version") or dig(nvidia["spec"], "driver", "version") or "").strip()


def _rollouts(
    members: Iterable[NodeRecipe], named: Sequence[NodeRecipe], params: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """A pool's tuning follows from all its nodes, and is rolled out for the named ones."""
    names = {member.name for member in named}
    pools: dict[str, dict[str, Resolved]] = {}
    for member in (member for member in members if member.entry.get("tuning", member.name in names)):
        given = member.entry.get("pool") or dig(params[member.vendor], "pool") or ""
        pool = given.strip().lower() or f"tuned-{member.recipe.accelerator or 'gpu'}"
        pools.setdefault(pool, {})[member.name] = member.recipe
    rollouts = tuning_configs({pool: pools[pool] for member in named for pool in pools if member.name in pools[pool]})
    return [{**rollout, "nodes": [name for name in rollout["nodes"] if name in names]} for rollout in rollouts]


def evaluate_recipes(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    catalogue = Catalogue(params["catalogue"])
    members = _members(cluster, Library(params["recipes"], catalogue), params)
    _refuse_foreign_images(list(members.values()))
    named = [members[name] for name in dict.fromkeys(host_name(entry["name"]) for entry in params["nodes"])]
    own = {vendor: params[vendor] or {} for vendor in VENDORS if any(member.vendor == vendor for member in named)}
    result: dict[str, Any] = {"differences": []}
    for_nvidia = functools.partial(nvidia_arguments, catalogue=catalogue)
    for vendor, arguments_of in (("nvidia", for_nvidia), ("amd", amd_arguments)):
        if vendor in own:
            recipes = {id(member.recipe): member.recipe for member in members.values() if member.vendor == vendor}
            result[vendor] = arguments_of(cluster, list(recipes.values()), own[vendor], params["apply"])
            result["differences"] += result[vendor].pop("differences")
    shared = cluster_facts(cluster, own)
    tests = {member.name: dig(member.recipe.settings, "images", "smoke_test") for member in named}
    nodes = [_judge(m, shared, _pinned_driver(m, result.get("nvidia", {})), params["installed"]) for m in named]
    excused = [] if params["check"] else [node for node in nodes if not node["ok"]]
    return {
        **result,
        "nodes": [{**node, "ok": node["ok"] or not params["check"]} for node in nodes],
        "warnings": [f"{node['name']}: {node['reason']}" for node in excused],
        "smoke_tests": [
            {"node": name, "image": t["image"], "command": t.get("command", [])} for name, t in tests.items() if t
        ],
        "rollouts": _rollouts(members.values(), named, params) if params["tuning"] else [],
    }
