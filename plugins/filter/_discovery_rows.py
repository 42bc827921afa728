from __future__ import annotations

DOCUMENTATION = r"""
name: _discovery_rows
short_description: (private) The rows of discover.yml
author: The gpufleet.openshift maintainers
description:
  - The function C(discovery_rows) of C(plugin_utils/report/discovery.py).
"""

from typing import Any, Callable

from ..plugin_utils.report.discovery import discovery_rows


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_discovery_rows": discovery_rows}
