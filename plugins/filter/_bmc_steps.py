from __future__ import annotations

DOCUMENTATION = r"""
name: _bmc_steps
short_description: (private) The steps that take a server to its goal
author: The gpufleet.openshift maintainers
description:
  - The function C(bmc_steps) of C(plugin_utils/redfish.py).
"""

from typing import Any, Callable

from ..plugin_utils.redfish import bmc_steps


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_bmc_steps": bmc_steps}
