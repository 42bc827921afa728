"""Calling gpu_vms on a hypervisor of the lab."""

import json
import xml.etree.ElementTree as ET

from lab import site
from tests.support.running import run_module, succeeds

IGNITION = json.dumps({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": "data:,a-secret-token"}]}}})


def vm(number, gpus=None, **more):
    return {"name": f"gpu-{number}", "mac": f"52:54:00:aa:00:{number:02x}", "gpus": gpus or {"model": "L40S"}, **more}


def call(host, vms, check=False, diff=False, **options):
    settings = {"uri": host.uri, "sysfs_root": host.sysfs.root, "storage_dir": host.images, "bridge": site.BRIDGE}
    return run_module("gpu_vms", {**settings, "vms": vms, **options}, check=check, diff=diff, sandbox=host.sandbox)


def only(result):
    (outcome,) = succeeds(result)["vms"]
    return outcome


def refusal(result):
    assert not only(result)["ok"], result
    return only(result)["reason"]


def held_by(host, name):
    addresses = ET.fromstring(host.virsh("dumpxml", name)).iterfind("devices/hostdev/source/address")
    return ["{domain}:{bus}:{slot}.{function}".format(**address.attrib).replace("0x", "") for address in addresses]
