"""Brings a DHCP server's files to the wished state, or leaves them as they were."""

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
from .model import Reservation, Wish
from .naming import ask_resolvers
from .plan import Plan, make_plan
from .request import read_wishes

FORMATS: dict[str, Callable[[Workspace, str], DhcpConfig]] = {
    "isc": IscConfig,
    "kea": KeaConfig,
    "dnsmasq": DnsmasqConfig,
}


def _entries_equal_to(wishes: Sequence[Wish], config: DhcpConfig) -> list[Reservation]:
    related = [(entry, wish) for wish in wishes for entry in config.holdings.related_to(wish)]
    return [entry for entry, wish in related if wish.mac in entry.macs and not entry.differences(wish)]


def carry_out(plan: Plan, before: DhcpConfig) -> None:
    """Edits the workspace, and raises unless the intended entries are all that differs."""
    workspace, config = before.workspace, before

    def read_anew() -> DhcpConfig:
        return type(before)(workspace, before.path)

    # Each step gets a fresh reading, since edits of neighbouring entries may meet at a comma.
    doomed = [entry for entry, _ in plan.remove]
    if plan.change:
        workspace.apply(edit for entry, wish in plan.change for edit in before.change(entry, wish))
        config = read_anew()
    if doomed:
        same_entry = dict(zip(before.holdings.reservations, config.holdings.reservations))
        workspace.apply(config.remove([same_entry[entry] for entry in doomed]))
        config = read_anew()
    if plan.add:
        workspace.apply(config.add(plan.add))
        config = read_anew()
    if config is before:
        return
    wishes = [*plan.add, *(wish for _, wish in plan.change)]
    written = _entries_equal_to(wishes, config)
    if len(written) != len(wishes) or config.facts(written) != before.facts([*doomed, *(e for e, _ in plan.change)]):
        raise GpuFleetError(
            f"The entries cannot be edited in {before.path} without changing other settings too, "
            "as happens when a file is included twice. Nothing was changed: make this edit by hand."
        )


def update_hosts(params: dict[str, Any], options: Options) -> dict[str, Any]:
    """The module dhcp_hosts."""
    wishes, service, path = read_wishes(params["hosts"]), Service.of(params), os.path.abspath(params["path"])
    with locked([path], options.lock_timeout):
        config = FORMATS[params["format"]](Workspace(), path)
        dns = ask_resolvers(wishes if params["ask_dns"] else [], config.holdings, options.replace)
        plan = make_plan(wishes, config.holdings, options.replace, dns.refused)
        listed = options.refusals(plan.refused)
        carry_out(plan, config)
        result = Deployment(config.workspace, path, config.checker(), service, options).run(plan.warnings)
        # Where check mode predicts a change, the missing records may be planned too.
        is_prediction = options.check_mode and result["changed"]
        result["warnings"] += dns.unanswered + ([] if is_prediction else dns.missing_records)
        return {**result, **plan.summary(), "refused": listed}
