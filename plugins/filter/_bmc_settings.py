from __future__ import annotations

DOCUMENTATION = r"""
name: _bmc_settings
short_description: (private) A BMC's settings, checked
author: The gpufleet.openshift maintainers
description:
  - The function C(bmc_settings) of C(plugin_utils/redfish.py).
"""

from typing import Any, Callable

from ..plugin_utils.redfish import bmc_settings


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_bmc_settings": bmc_settings}
