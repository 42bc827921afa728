"""Which cluster a system disk belongs to, and whether it may boot. The same for libvirt and oVirt.

An installed disk ignores the Ignition: it rejoins the cluster that it has credentials for, at the release that it has.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..errors import GpuFleetError
from .vm_request import VmSpec

CLUSTER_OPTION = {
    "type": "dict",
    "options": {"id": {"type": "str", "required": True}, "version": {"type": "str", "required": True}},
}
NEW, IN_USE, KEPT = "new", "in-use", "kept"
# Stored beside users' disks and in their engines, so the form can never change.
_RECORD = re.compile(rf"gpufleet\.openshift: cluster=(\S+) version=(\S+) state=({NEW}|{IN_USE}|{KEPT})\b")


@dataclass(frozen=True)
class DiskRecord:
    """A NEW disk has never booted. The version of one that is IN_USE may be behind, since upgrades pass it by."""

    id: str
    version: str
    state: str = IN_USE

    @classmethod
    def found_in(cls, text: str) -> DiskRecord | None:
        match = _RECORD.search(text)
        return cls(*match.groups()) if match else None

    def __str__(self) -> str:
        return f"gpufleet.openshift: cluster={self.id} version={self.version} state={self.state}"

    def written_into(self, text: str) -> str:
        """What else the text says stays."""
        return f"{_RECORD.sub('', text).strip()} {self}".strip()


def record_at_removal(spec: VmSpec, cluster: DiskRecord | None, old: DiskRecord | None) -> DiskRecord | None:
    """The record to write, if any. Only the Node knows what the disk last ran, so it must still exist."""
    node = spec.node
    if not (cluster and node and node.registered and node.version) or spec.delete_disk:
        return None
    if spec.state == "halted" and node.drained_for != "removal":
        return None
    record = DiskRecord(cluster.id, node.version, KEPT)
    return None if record == old or (old and old.state != NEW and old.id != cluster.id) else record


def check_may_boot(
    spec: VmSpec, disk: str, record: DiskRecord | None, cluster: DiskRecord | None, is_attached: bool
) -> None:
    if (record and record.state == NEW) or (record is None and (is_attached or cluster is None)):
        return
    reinstall_advice = (
        "For a new system, delete it with the playbook remove and "
        f"`-e node_remove_nodes={spec.name} -e node_remove_delete_disk=true`, or move it away."
    )
    if record and cluster and record.id != cluster.id:
        raise GpuFleetError(
            f"Its disk {disk} belongs to the cluster {record.id}, and would rejoin that one, not {cluster.id}. "
            f"{reinstall_advice}"
        )
    if record is None:
        problem = "has no record of the cluster and the release that it last ran"
    elif cluster is None:
        if is_attached:
            return
        problem = f"belongs to the cluster {record.id}, and the option cluster does not say which one is meant"
    else:
        is_a_member = is_attached and (record.state == IN_USE or (spec.node and spec.node.registered))
        if is_a_member or record.version == cluster.version:
            return
        problem = f"last ran OpenShift {record.version}, and the cluster now runs {cluster.version}"
    if not spec.boot_kept_disk:
        raise GpuFleetError(
            f"Its kept disk {disk} {problem}, so it is not booted. {reinstall_advice} If you know that it fits, "
            "set passthrough_vm_boot_kept_disk=true for this node."
        )
