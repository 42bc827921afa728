"""Calls _vsphere_vms on the lab's vCenter."""

import json

from lab.servers.vsphere import vim
from plugins.plugin_utils.inventory import derived_mac
from tests.support.running import run_module, succeeds

HOST, OTHER_HOST = "esx-1.example.com", "esx-2.example.com"
CARDS = {HOST: ["L40S", "L40S", "L40S", "H100-80GB-HBM3"], OTHER_HOST: ["T4"]}
FIRST, SECOND, THIRD = (f"0000:{bus}:00.0" for bus in (31, 32, 33))
A, B = "gpu-1.ocp4.example.com", "gpu-2.ocp4.example.com"
CLUSTER = {"id": "cluster-1", "version": "4.20.1"}
IGNITION = json.dumps({"ignition": {"version": "3.2.0"}, "passwd": {"users": [{"name": "a-secret-token"}]}})


def vm(name=A, model="L40S", count=1, **more):
    return {"name": name, "host": HOST, "mac": derived_mac(name), "gpus": {"model": model, "count": count}} | more


def reconfigure(machine, *changes, **settings):
    specs = [vim.vm.device.VirtualDeviceSpec(**change) for change in changes]
    machine.ReconfigVM_Task(vim.vm.ConfigSpec(deviceChange=specs, **settings))


class Calls:
    def __init__(self, vsphere):
        self.vsphere = vsphere

    def run(self, *vms, check=False, env=None, **options):
        usual = {"connection": self.vsphere.connection_from_outside, "cluster": CLUSTER, "ignition": IGNITION}
        return run_module("_vsphere_vms", usual | {"vms": list(vms)} | options, check=check, diff=True, env=env)

    def does(self, wish, **options):
        [own] = succeeds(self.run(wish, **options))["vms"]
        assert own["ok"], own["reason"]
        return own

    def reasons(self, *wishes, **options):
        """Of a plan that refuses each."""
        own = succeeds(self.run(*wishes, check=True, **options))["vms"]
        assert not any(each["ok"] or each["actions"] for each in own), own
        return [each["reason"] for each in own]

    def refuses(self, wish, **options):
        return self.reasons(wish, **options)[0]

    def cards(self):
        return {card["address"]: card for card in succeeds(self.run())["cards"] if card["host"] == HOST}

    def state(self, name=A):
        return next(each for each in self.vsphere.vms() if each["name"] == name)
