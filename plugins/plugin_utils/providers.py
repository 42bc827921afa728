"""The providers of DNS records, DHCP reservations and machines.

Each row of PROVIDERS has the file roles/STAGE/tasks/providers/NAME.yml.
"""

from __future__ import annotations

from dataclasses import dataclass

CONTROLLER, HYPERVISOR = "localhost", "the node's hypervisor"


@dataclass(frozen=True)
class Provider:
    stage: str
    name: str
    # Where its calls go if STAGE_host names no host.
    server: str = ""
    # The variables, less the stage's prefix, that it cannot do without.
    needs: tuple[str, ...] = ()
    collection: str = ""
    # Whether its file runs for each node, and not once for the nodes that share a server and its settings.
    is_per_node: bool = False
    # Whether it only tells people what to do.
    only_asks: bool = False
    # Whether gpu_node_hypervisor is a name in the provider's own system, and not an inventory host.
    has_own_hosts: bool = False
    # The module that answers for its VMs, as gpu_vms does.
    module: str = ""
    # Which of the cluster's RHCOS images it boots: one of boot_source.PLATFORMS.
    boot_image: str = ""
    # The cluster platform whose cloud controller knows its machines.
    platform: str = ""
    can_eject: bool = False
    # Whether it switches a machine off and on, and whether it exchanges a bad card and keeps it from other machines.
    can_power: bool = False
    can_swap: bool = False

    @property
    def makes_vms(self) -> bool:
        return self.stage == "passthrough_vm"

    @property
    def runs_on_hypervisor(self) -> bool:
        """Whether its calls are made on an inventory host, whose own variables then count."""
        return self.makes_vms and not self.has_own_hosts


PROVIDERS = (
    Provider("dns_records", "bind", needs=("host",)),
    Provider("dns_records", "dnsmasq", needs=("host",)),
    Provider("dns_records", "nsupdate", CONTROLLER, needs=("server",)),
    Provider("dns_records", "freeipa", CONTROLLER, needs=("ipa_host",)),
    Provider("dns_records", "external", CONTROLLER, only_asks=True),
    Provider("dhcp_reservations", "isc", needs=("host",)),
    Provider("dhcp_reservations", "kea", needs=("host",)),
    Provider("dhcp_reservations", "dnsmasq", needs=("host",)),
    Provider("dhcp_reservations", "libvirt", HYPERVISOR),
    Provider("dhcp_reservations", "external", CONTROLLER, only_asks=True),
    Provider(
        "passthrough_vm", "libvirt", HYPERVISOR, module="gpu_vms", boot_image="qemu", can_power=True, can_swap=True
    ),
    # The engine does not tell where a guest finds a card, and has no way to withhold one.
    Provider(
        "passthrough_vm",
        "ovirt",
        HYPERVISOR,
        collection="ovirt.ovirt",
        is_per_node=True,
        has_own_hosts=True,
        module="_ovirt_gpu_vm_info",
        can_power=True,
    ),
    # KubeVirt chooses among a host's cards, and has no way to withhold one.
    Provider(
        "passthrough_vm",
        "kubevirt",
        CONTROLLER,
        has_own_hosts=True,
        module="_kubevirt_vms",
        boot_image="kubevirt",
        can_power=True,
    ),
    Provider(
        "passthrough_vm",
        "vsphere",
        CONTROLLER,
        has_own_hosts=True,
        module="_vsphere_vms",
        boot_image="vmware",
        platform="VSphere",
        can_power=True,
        can_swap=True,
    ),
    Provider("bare_metal", "redfish", is_per_node=True, can_eject=True, can_power=True),
    Provider("bare_metal", "manual", is_per_node=True, only_asks=True),
)
# In these STAGE_provider chooses the provider. In the others gpu_node_provider does.
NETWORK_STAGES = ("dns_records", "dhcp_reservations")


def providers_of(*stages: str) -> dict[str, Provider]:
    return {provider.name: provider for provider in PROVIDERS if provider.stage in stages}


# A node that has joined by other means. No stage serves its name, its address or its machine.
EXISTING = Provider("", "existing")
MACHINE_PROVIDERS = providers_of("passthrough_vm", "bare_metal") | {EXISTING.name: EXISTING}
VM_MODULES = tuple(provider.module for provider in PROVIDERS if provider.makes_vms)
