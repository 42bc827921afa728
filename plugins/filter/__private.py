"""The filters that only the collection's own tasks use."""

from __future__ import annotations

from typing import Any, Callable

from ..plugin_utils.redfish import bmc_notes, bmc_settings, bmc_steps
from ..plugin_utils.report.discovery import discovery_rows
from ..plugin_utils.report.tables import table


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {f"_{own.__name__}": own for own in (bmc_notes, bmc_settings, bmc_steps, discovery_rows, table)}
