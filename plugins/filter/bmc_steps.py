from __future__ import annotations

DOCUMENTATION = r"""
name: bmc_steps
short_description: What is to be done to a server, from what its BMC and the cluster say
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Finds the machine by its MAC. One that is a Node, or is on its way to becoming one, is never installed.
positional: managers, goal, mac, presence, settings, consent, idrac
options:
  _input:
    description: The result of M(community.general.redfish_info) for the systems, their cards, media and boot override.
    type: dict
    required: true
  managers:
    description: Its result for the managers' virtual media, if it was asked.
    type: dict
    required: true
  goal:
    description: V(armed) plans nothing, and checks that the next boot is from the ISO.
    type: str
    choices: [installed, ejected, powered_off, armed]
    required: true
  mac:
    description: The machine's MAC, as the lookup C(gpufleet.openshift.node_specs) spells it.
    type: str
    required: true
  presence:
    description: The machine's entry from M(gpufleet.openshift.__node_presence_info).
    type: dict
    required: true
  settings:
    description: From the filter C(gpufleet.openshift.bmc_settings).
    type: dict
    required: true
  consent:
    description: Whether consent to install it is C(given), and else the C(advice). Without it, it is not installed.
    type: dict
  idrac:
    description: For a Dell server, the result of M(ansible.builtin.uri) for its iDRAC's attributes.
    type: dict
"""

EXAMPLES = r"""
- name: The steps are shown
  ansible.builtin.debug:
    msg: "{{ (systems | gpufleet.openshift.bmc_steps(managers, 'installed', mac, presence, settings)).told }}"
"""

RETURN = r"""
_value:
  description: The C(machine), the steps in words as C(told), and a key for each step. Or only a C(problem).
  type: dict
"""

from dataclasses import asdict
from typing import Any, Callable

from ..module_utils.errors import GpuFleetError
from ..plugin_utils.redfish import Data, Settings, check_will_boot_iso, read_machine, steps_to


def bmc_steps(
    systems: Data,
    managers: Data,
    goal: str,
    mac: str,
    presence: Data,
    settings: Data,
    consent: Data | None = None,
    idrac: Data | None = None,
) -> dict[str, Any]:
    checked = Settings(**settings)
    try:
        machine = read_machine(systems, managers, mac, checked, idrac or {})
        if goal == "armed":
            check_will_boot_iso(machine, checked)
            return {"machine": asdict(machine)}
        return {"machine": asdict(machine), **asdict(steps_to(goal, machine, presence, checked, consent or {}))}
    except GpuFleetError as error:
        return {"problem": str(error)}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"bmc_steps": bmc_steps}
