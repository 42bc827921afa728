from __future__ import annotations

DOCUMENTATION = r"""
name: _table
short_description: (private) Rows as aligned lines of text
author: The gpufleet.openshift maintainers
description:
  - The function C(table) of C(plugin_utils/report/tables.py).
"""

from typing import Any, Callable

from ..plugin_utils.report.tables import table


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_table": table}
