"""The vSphere cloud controller's part in a join: it takes the taint off a Node whose VM it finds.

It searches only the vCenter and the datacenters of its config, for the one VM whose guest reports the Node's name.
Zones are not simulated.
"""

from __future__ import annotations

import json
import re

from lab import site
from lab.kubelet import UNINITIALIZED
from lab.servers.vsphere import DATACENTER, SERVICE
from lab.standins.base import StandIn, name_of


class VsphereCloud(StandIn):
    kinds = ("Node",)

    def _searches_the_lab(self) -> bool:
        config = (self.api.get("ConfigMap", "cloud-provider-config", "openshift-config") or {}).get("data", {})
        sections = re.findall(r'\[VirtualCenter "(.+)"\]\s*datacenters = "(.*)"', config.get("config", ""))
        return any(server in (site.SERVICES, "127.0.0.1") and DATACENTER in own.split(",") for server, own in sections)

    def reconcile(self) -> None:
        for node in self.view.all("Node"):
            taints = node["spec"].get("taints", [])
            if UNINITIALIZED in taints and self._searches_the_lab():
                vms = json.loads((self.folder / SERVICE / "vms.json").read_text())
                found = [vm for vm in vms if vm["host_name"].lower() == name_of(node)]
                if len(found) == 1 and found[0]["running"] and found[0]["host_name"] == name_of(node):
                    others = [taint for taint in taints if taint != UNINITIALIZED]
                    self.update(node, {"spec": {"providerID": f"vsphere://{found[0]['uuid']}", "taints": others}})
