"""Edits a DHCP server's files. A failed edit is undone."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Callable

from ...errors import GpuFleetError
from ..options import Options
from ..service import Deployment, Service
from ..storage import locked
from ..workspace import Workspace
from .config import DhcpConfig
from .dnsmasq import DnsmasqConfig
from .isc import IscConfig
from .kea import KeaConfig
from .model import HostSpec, Reservation
from .naming import Resolvers, ask_resolvers, resolve_address_names
from .plan import Plan, make_plan
from .request import read_specs

FORMATS: dict[str, Callable[[Workspace, str], DhcpConfig]] = {
    "isc": IscConfig,
    "kea": KeaConfig,
    "dnsmasq": DnsmasqConfig,
}


def _entries_equal_to(specs: Sequence[HostSpec], config: DhcpConfig) -> list[Reservation]:
    related = [(entry, spec) for spec in specs for entry in config.existing.related_to(spec)]
    return [entry for entry, spec in related if spec.mac in entry.macs and not entry.differences(spec)]


def apply_plan(plan: Plan, before: DhcpConfig) -> None:
    """Edits the workspace, and raises unless the intended entries are all that differs."""
    workspace, config = before.workspace, before

    def reread() -> DhcpConfig:
        return type(before)(workspace, before.path)

    # Each step gets a fresh reading, since edits of neighbouring entries may meet at a comma.
    to_remove = [entry for entry, _ in plan.remove]
    if plan.change:
        workspace.apply(edit for entry, spec in plan.change for edit in before.change(entry, spec))
        config = reread()
    if to_remove:
        same_entry = dict(zip(before.existing.reservations, config.existing.reservations))
        workspace.apply(config.remove([same_entry[entry] for entry in to_remove]))
        config = reread()
    if plan.add:
        workspace.apply(config.add(plan.add))
        config = reread()
    if config is before:
        return
    specs = [*plan.add, *(spec for _, spec in plan.change)]
    written = _entries_equal_to(specs, config)
    if len(written) != len(specs) or config.facts(written) != before.facts([*to_remove, *(e for e, _ in plan.change)]):
        raise GpuFleetError(
            f"The entries cannot be edited in {before.path} without changing other settings too, "
            "as happens when a file is included twice. Nothing was changed: make this edit by hand."
        )


def update_hosts(params: dict[str, Any], options: Options) -> dict[str, Any]:
    """The module dhcp_hosts."""
    specs, service, path = read_specs(params["hosts"]), Service.of(params), os.path.abspath(params["path"])
    with locked([path], options.lock_timeout):
        config = FORMATS[params["format"]](Workspace(), path)
        resolvers = Resolvers(config.existing, params["ask_dns"])
        resolve_address_names(specs, config.existing, resolvers)
        dns = ask_resolvers(specs, resolvers, options.replace)
        plan = make_plan(specs, config.existing, options.replace, dns.refused, resolvers.has_name_for)
        listed = options.refusals(plan.refused)
        apply_plan(plan, config)
        result = Deployment(config.workspace, path, config.checker(), service, options).run(plan.warnings)
        # Where check mode predicts a change, the missing records may be planned too.
        is_prediction = options.check_mode and result["changed"]
        result["warnings"] += [*resolvers.failures.values(), *([] if is_prediction else dns.missing_records)]
        return {**result, **plan.summary(), "refused": listed}
