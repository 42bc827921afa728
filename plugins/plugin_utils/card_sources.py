"""Where discover.yml looks for cards. It takes an inventory that is still incomplete, so nothing here is checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .providers import providers_of
from .settings.variables import VARIABLES

HostVars = Mapping[str, Mapping[str, Any]]
SYSTEMS = [name for name, provider in providers_of("passthrough_vm").items() if provider.has_own_hosts]


def _plain(typed: Any) -> str:
    return str(typed or "").strip().lower().removesuffix(".")


def _host_with_login(system: str, hosts: Sequence[str], hostvars: HostVars) -> str | None:
    """The cards are wanted before the first node is written down."""
    prefix = f"passthrough_vm_{system}_"
    logins = {name for name, variable in VARIABLES.items() if name.startswith(prefix) and variable.is_secret}
    return next((host for host in hosts if logins.intersection(iter(hostvars[host]))), None)


def card_sources(groups: Mapping[str, Sequence[str]], hostvars: HostVars, in_play: Sequence[str]) -> dict[str, Any]:
    """`systems` has the providers with hosts of their own, each with the host whose variables lead to it."""
    nodes = {host: _plain(hostvars[host].get("gpu_node_provider")) for host in groups.get("gpu_nodes", ())}
    named = {_plain(hostvars[host].get("gpu_node_hypervisor")) for host in nodes if nodes[host] not in SYSTEMS}
    systems = {
        system: next((host for host in in_play if nodes.get(host) == system), None)
        or _host_with_login(system, in_play, hostvars)
        for system in SYSTEMS
    }
    others = (host for host in groups["all"] if host not in nodes)
    return {
        # The cluster's variables are usually on the group gpu_nodes, where a play on localhost would miss them.
        "settings_host": next(iter(nodes), "localhost"),
        "named": sorted(named - {""}),
        "hypervisors": [host for host in others if host in groups.get("hypervisors", ()) or _plain(host) in named],
        "systems": {system: host for system, host in systems.items() if host},
    }
