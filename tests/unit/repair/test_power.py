"""Switching a server or an oVirt VM on, and off and on."""

import pytest

from plugins.module_utils.machines.ovirt.model import Vm
from plugins.module_utils.machines.ovirt.plan import power_on
from plugins.module_utils.machines.vm_request import VmSpec
from plugins.plugin_utils.redfish import Machine, Settings, steps_to


@pytest.mark.parametrize(
    ("goal", "is_on", "switched"),
    [
        ("started", True, []),
        ("started", False, ["on"]),
        ("restarted", False, ["on"]),
        ("restarted", True, ["off", "on"]),
    ],
)
def test_a_machine_is_switched_only_as_far_as_it_must_be_and_never_installed(goal, is_on, switched):
    settings, presence = Settings("bmc", "https://files.example.com/node.iso", "", "Cd", True), {"owned": ""}
    steps = steps_to(goal, Machine("1", "On" if is_on else "Off"), presence, settings, {"given": True})
    assert (steps.power_off, steps.power_on, steps.install) == ("off" in switched, "on" in switched, False)
    calls = power_on(VmSpec("vm", goal), Vm("1", "vm", "up" if is_on else "down")).calls["vm"]
    assert [{"stopped": "off", "running": "on"}[call["state"]] for call in calls] == switched
