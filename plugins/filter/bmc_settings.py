from __future__ import annotations

DOCUMENTATION = r"""
name: bmc_settings
short_description: The settings of the role bare_metal, checked and in one spelling
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - An empty value, as a survey leaves it, is unset. It is never given a password.
options:
  _input:
    description: C(bmc), C(has_credentials), C(iso), C(serial), C(boot_device) and C(validate_certs).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: The BMC's address is shown as the Redfish modules take it
  ansible.builtin.debug:
    msg: "{{ ({'bmc': 'https://bmc-3.example.com/', 'has_credentials': true} | gpufleet.openshift.bmc_settings).bmc }}"
"""

RETURN = r"""
_value:
  description: The settings, or only a C(problem).
  type: dict
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Callable

from ..module_utils.errors import GpuFleetError
from ..plugin_utils.redfish import read_settings


def bmc_settings(typed: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return asdict(read_settings(typed))
    except GpuFleetError as error:
        return {"problem": str(error)}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"bmc_settings": bmc_settings}
