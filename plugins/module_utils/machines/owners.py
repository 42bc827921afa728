"""Machines that the cluster manages itself. Its controllers would undo, or trip over, what we do to them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..kube.client import ApiError, Cluster
from ..kube.kinds import Kind, Object
from ..kube.objects import annotations_of, dig, full_name, name_of

MACHINE = Kind("machine.openshift.io/v1beta1", "Machine", "machines", True)
BARE_METAL_HOST = Kind("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts", True)
MACHINE_ANNOTATIONS = ("machine.openshift.io/machine", "cluster.x-k8s.io/machine")


def _macs_of(host: Object) -> set[str]:
    nics = dig(host, "status", "hardware", "nics", default=())
    macs = [dig(host, "spec", "bootMACAddress"), *(nic.get("mac") for nic in nics)]
    return {mac.lower().replace("-", ":") for mac in macs if mac}


@dataclass
class Owners:
    machines: list[Object] = field(default_factory=list)
    hosts: list[Object] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, cluster: Cluster) -> Owners:
        owners = cls()
        for kind, found in ((MACHINE, owners.machines), (BARE_METAL_HOST, owners.hosts)):
            try:
                found += cluster.items(kind)
            except ApiError as error:
                if error.status != 403:
                    raise
                owners.unreadable.append(f"{kind.plural}.{kind.api_version.partition('/')[0]}")
        return owners

    def objection(self, name: str, mac: str | None, node: Object | None) -> str:
        """Why this machine is not ours to power or delete; empty if it is."""
        return next(self._objections(name, mac, node), "")

    def _objections(self, name: str, mac: str | None, node: Object | None) -> Iterator[str]:
        for machine in self.machines:
            if dig(machine, "status", "nodeRef", "name") == name:
                yield (
                    f"{name} belongs to Machine {full_name(machine)}. Remove it through its MachineSet, or with "
                    f"`oc delete machines.machine.openshift.io -n {machine['metadata']['namespace']} "
                    f"{name_of(machine)}`."
                )
        for host in self.hosts:
            if mac in _macs_of(host) or dig(host, "status", "hardware", "hostname") == name:
                yield (
                    f"{name} belongs to BareMetalHost {full_name(host)}, whose operator powers and installs it. "
                    f"See `oc get baremetalhost -n {host['metadata']['namespace']} {name_of(host)}`."
                )
        for annotation in MACHINE_ANNOTATIONS if node else ():
            if owner := annotations_of(node or {}).get(annotation):
                yield (
                    f"{name} belongs to Machine {owner}, says its annotation {annotation}. Delete that Machine or, "
                    f"if it is gone, run `oc annotate node {name} {annotation}-`."
                )
        if self.unreadable:
            yield (
                f"It is unknown whether the cluster manages {name} itself: these credentials may not list "
                f"{' or '.join(self.unreadable)}. Check with `oc auth can-i --list`."
            )
