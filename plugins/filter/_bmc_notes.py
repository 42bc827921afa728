from __future__ import annotations

DOCUMENTATION = r"""
name: _bmc_notes
short_description: (private) What to tell the user about a server's steps
author: The gpufleet.openshift maintainers
description:
  - The function C(bmc_notes) of C(plugin_utils/redfish.py).
"""

from typing import Any, Callable

from ..plugin_utils.redfish import bmc_notes


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_bmc_notes": bmc_notes}
