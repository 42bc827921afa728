"""Which provider and server a node has in a stage, and which host calls them for it."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from typing import Callable

from ...module_utils.errors import GpuFleetError
from ..providers import EXISTING, HYPERVISOR, MACHINE_PROVIDERS, NETWORK_STAGES, Provider, providers_of
from .records import Node


def _is_installed(collection: str) -> bool:
    try:
        return importlib.util.find_spec(f"ansible_collections.{collection}") is not None
    except ModuleNotFoundError:
        return False


def _provider(node: Node, stage: str) -> Provider | None:
    if stage not in NETWORK_STAGES or node["provider"] == EXISTING.name:
        provider = MACHINE_PROVIDERS[node["provider"]]
        return provider if provider.stage == stage else None
    providers, name = providers_of(stage), str(node["settings"][stage]["provider"]).lower()
    if name not in providers:
        raise GpuFleetError(f"Set {stage}_provider (now {name}) to one of {', '.join(providers)}.")
    return providers[name]


def _server(node: Node, provider: Provider) -> str:
    settings = node["settings"][provider.stage]
    server = settings.get("host") or (node["hypervisor"] if provider.server == HYPERVISOR else provider.server)
    missing = [name for name in provider.needs if not settings[name]] + ["host"] * (server is None)
    if missing:
        what = "the server's name in the inventory" if missing[0] == "host" else "the server's name"
        raise GpuFleetError(f"With the provider {provider.name}, set {provider.stage}_{missing[0]} to {what}.")
    if provider.collection and not _is_installed(provider.collection):
        command = f"ansible-galaxy collection install {provider.collection}"
        raise GpuFleetError(f"The provider {provider.name} needs a collection. Run `{command}`.")
    return str(server)


def serve(nodes: list[Node], stage: str, settings_of: Callable[[str, str], object]) -> Iterator[tuple[str, str]]:
    """Gives each node its provider, its server and the host that makes its calls. Yields those that have none, and why.

    The first node of a batch calls for all, with its own variables, so servers work side by side.
    """
    callers: dict[str, str] = {}
    for node in nodes:
        try:
            if provider := _provider(node, stage):
                served = {"provider": provider.name, "server": _server(node, provider)}
                own = (
                    node["host"]
                    if provider.is_per_node
                    else stage in NETWORK_STAGES and settings_of(node["host"], stage)
                )
                node["served"][stage] = served | {"caller": callers.setdefault(repr((served, own)), node["host"])}
        except GpuFleetError as error:
            yield node["name"], str(error)
