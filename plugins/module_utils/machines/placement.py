"""Is the VM that the caller names the machine that the Node runs on? The same for libvirt and oVirt."""

from __future__ import annotations

from ..errors import GpuFleetError
from .allocation import Holder
from .vm_request import POWER_ON_STATES, VmSpec

ADVICE = "Set gpu_node_provider and gpu_node_hypervisor to where it runs."


def check_is_the_nodes_machine(spec: VmSpec, vm: Holder | None, has_kept_disk: bool) -> None:
    """Otherwise a second machine would start under the Node's name, or a removal would switch off the wrong one."""
    node = spec.node
    if vm is None and spec.state in POWER_ON_STATES:
        raise GpuFleetError(f"There is no such VM here to switch on. {ADVICE}")
    if not (node and node.registered) or (vm and (vm.running or spec.state == "halted")):
        return
    if vm is None and node.ready:
        raise GpuFleetError(
            f"Its Node is Ready, but there is no such VM here, so it runs elsewhere. {ADVICE} "
            "To move a node, remove it from there first."
        )
    # A Node stays Ready for most of a minute after we have drained it and shut it down.
    if node.ready and not node.drained_for:
        raise GpuFleetError(
            f"Its Node is Ready, but the VM here is off, so it runs elsewhere. {ADVICE} "
            "If the VM has only just stopped, run this again in a minute."
        )
    if vm is None and not has_kept_disk and spec.state in ("present", "stopped"):
        raise GpuFleetError(
            f"Its Node exists and is not Ready, but neither its VM nor its disk is here. {ADVICE} If its machine "
            f"is gone for good, first run the playbook remove with `-e node_remove_nodes={spec.name} "
            "-e node_remove_allow_not_ready=true`."
        )
