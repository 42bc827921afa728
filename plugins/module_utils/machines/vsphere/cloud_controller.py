"""Refuses a VM that the cluster's cloud controller would not find, whose Node would stay `uninitialized` for ever.

The controller searches the datacenters of its config for the one VM whose guest reports the Node's name.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...wording import listing
from .connection import SETTINGS
from .host import Host
from .inventory import Inventory
from .model import Listed, Network
from .tags import tags_session

CONFIG = "See `oc get infrastructure cluster -o yaml` and the ConfigMap cloud-provider-config in openshift-config."


class CloudController:
    """`search` is the result of _vsphere_cloud_info."""

    def __init__(self, inventory: Inventory, search: Mapping[str, Any]) -> None:
        self._inventory, self._search = inventory, search

    def _datacenters(self) -> list[str]:
        if not self._search.get("vcenters"):
            why = self._search.get("msg") or "its config names none."
            raise GpuFleetError(f"It is unknown which vCenter the cluster's cloud controller searches: {why} {CONFIG}")
        hostname = self._inventory.session.endpoint.hostname
        for vcenter in self._search["vcenters"]:
            if vcenter["server"].lower().removesuffix(".") == hostname.removesuffix("."):
                return list(vcenter["datacenters"])
        raise GpuFleetError(
            f"The cluster's cloud controller would not find it on {hostname}, as it knows only "
            f"{listing([each['server'] for each in self._search['vcenters']])}. If that is the same vCenter, use that "
            f"name in {SETTINGS}. {CONFIG}"
        )

    def _is_searched(self, host: Any, datacenters: Sequence[str]) -> bool:
        path = self._inventory.path(self._inventory.datacenter(host))
        return not datacenters or any(path.endswith("/" + name.strip("/")) for name in datacenters)

    def _check_tags(self, host: Host, places: Sequence[Any]) -> None:
        """Both tags must be on or above the host, or both on or above the pool, or the folder."""
        if not (wanted := set(self._search.get("tag_categories") or ())):
            return
        with tags_session(self._inventory.session.endpoint) as tags:
            for start in (host.ref, *places):
                if wanted <= {name for ref in self._inventory.lineage(start) for name in tags.categories_on(ref)}:
                    return
        raise GpuFleetError(
            f"The cluster has zones, so its cloud controller needs tags of {' and '.join(sorted(wanted))} "
            f"on {host.name} or above it. Take a host of one of the cluster's failure domains, or tag this one."
        )

    def check(self, name: str, own: Listed | None, host: Host, places: Sequence[Any], network: Network | None) -> None:
        """`name` is the Node's. `places` are the VM's folder and resource pool."""
        inventory, datacenters = self._inventory, self._datacenters()
        if not self._is_searched(host.ref, datacenters):
            raise GpuFleetError(
                f"The cloud controller would not find it in {inventory.path(inventory.datacenter(host.ref))}, "
                f"as it searches only the datacenters {listing(datacenters)}. {CONFIG}"
            )
        for vm in inventory.vms:
            if vm is not own and vm.host_name.lower() == name.lower() and self._is_searched(vm.host, datacenters):
                raise GpuFleetError(
                    f"The guest of {inventory.path_of(vm)} also calls itself {name}, and the cloud controller "
                    "gives up when two do. Remove that VM, or give the node another name."
                )
        networks = self._search.get("networks") or ()
        if network and networks and network.name.lower() not in (each.lower() for each in networks):
            raise GpuFleetError(
                f"The cloud controller takes a node's address only from {' or '.join(dict.fromkeys(networks))}, "
                f"not from {network.name}. Set passthrough_vm_vsphere_network."
            )
        self._check_tags(host, places)
