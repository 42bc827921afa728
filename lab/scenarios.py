"""Whole labs: a cluster, the site's servers, hypervisors and an inventory of nodes to add."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import yaml

from lab import brownfield, clouds, crds, legacy_workloads, monitoring, site
from lab.api import manifest
from lab.hardware import profile
from lab.nodes import record_devices
from lab.openshift import OpenShift
from lab.sandbox import Sandbox
from lab.servers.bind import Bind
from lab.servers.dhcpd import Dhcpd
from lab.servers.image_mirror import ImageMirror
from lab.servers.libvirt import Hypervisor

STANDINS = (
    *("pods", "machines", "package_server", "olm", "machine_config"),
    *("nfd", "nvidia", "nvidia_drivers", "amd", "teardown"),
)
SERVICES_HOST = f"ns1.{site.ZONE}"
HYPERVISORS = {
    f"kvm-1.{site.ZONE}": ["L40S", "L40S", "L40S", "H100-80GB-HBM3"],
    f"kvm-2.{site.ZONE}": ["T4", "T4", "MI300X"],
}
KVM_1, KVM_2 = HYPERVISORS


class Lab:
    """Starts a scenario in an open sandbox, or attaches to one that runs."""

    def __init__(self, sandbox: Sandbox, cards: dict[str, list[str]] = HYPERVISORS) -> None:
        self.sandbox, self._cards = sandbox, cards
        self.cluster = OpenShift(sandbox)
        self.dns, self.dhcp = Bind(sandbox), Dhcpd(sandbox)
        self.hypervisors = {name: Hypervisor(sandbox, name) for name in cards}
        self.inventory = sandbox.folder / "inventory.yml"

    def start(self, scenario: str = "default") -> None:
        nodes, variables = SCENARIOS[scenario](self)
        connection = {"gpu_cluster_connection": {"kubeconfig": str(self.cluster.kubeconfig)}}
        inventory = self.inventory_with(nodes, variables) if nodes else {"all": {"vars": connection | variables}}
        self.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))

    def start_site(self, release: str) -> None:
        self.dns.start()
        self.dhcp.start()
        for name, hypervisor in self.hypervisors.items():
            hypervisor.start(self._cards[name])
        self.cluster.install(release)
        ImageMirror(self.sandbox).start(self.cluster)

    def inventory_with(self, nodes: dict[str, Any], variables: dict[str, Any] | None = None) -> dict[str, Any]:
        hosts = {name: hypervisor.host_vars() for name, hypervisor in self.hypervisors.items()}
        settings = {
            "dns_records_host": SERVICES_HOST,
            "dhcp_reservations_host": SERVICES_HOST,
            **self.dns.role_vars(),
            **self.dhcp.role_vars(),
            "gpu_cluster_connection": {"kubeconfig": str(self.cluster.kubeconfig)},
        }
        return {
            "all": {"hosts": {SERVICES_HOST: self.dns.host_vars(), **hosts}},
            "gpu_nodes": {"hosts": nodes, "vars": settings | (variables or {})},
        }


def gpu_node(number: int, hypervisor: str, model: str, count: int = 1, **more: Any) -> dict[str, Any]:
    """An inventory's entry for gpu-<number>."""
    variables = {
        "gpu_node_ip": f"192.0.2.{30 + number}",
        "gpu_node_hypervisor": hypervisor,
        "gpu_node_gpus": {"model": model, "count": count},
    }
    return {f"gpu-{number}.{site.CLUSTER_DOMAIN}": variables | more}


NodesAndVariables = tuple[dict[str, Any], dict[str, Any]]


def _default(lab: Lab) -> NodesAndVariables:
    """A current OpenShift that has never had a GPU."""
    lab.start_site("current")
    monitoring.install(lab.cluster.api)
    lab.cluster.start_standins(*STANDINS)
    return gpu_node(1, KVM_1, "L40S", 2) | gpu_node(2, KVM_2, "T4"), {}


def _legacy(lab: Lab) -> NodesAndVariables:
    """OpenShift 4.8 with a past: an old NFD CRD, expired entitlements, a sick Ceph and a forgotten GPU."""
    lab.start_site("legacy")
    crds.install(lab.cluster.api, [crds.own_crd("NodeFeatureDiscovery", ["v1alpha1"])])
    record_devices(lab.sandbox.folder, "compute-0", profile("T4").devices)
    # The old NFD is gone, but not its label.
    old_label = {"feature.node.kubernetes.io/pci-10de.present": "true"}
    lab.cluster.api.patch(manifest("Node", "compute-0"), {"metadata": {"labels": old_label}})
    legacy_workloads.install(lab.cluster)
    lab.cluster.start_standins(*STANDINS, "rook")
    legacy_workloads.wait_until_sick(lab.cluster)
    certificate = lab.sandbox.folder / "entitlement.pem"
    legacy_workloads.write_entitlement(certificate)
    return gpu_node(1, KVM_2, "T4"), {"entitlement_certificate": str(certificate), "entitlement_pool": "worker"}


def _brownfield(lab: Lab) -> NodesAndVariables:
    """Argo CD has installed NFD and the GPU Operator under other names, and compute-0 has a working GPU."""
    lab.start_site("current")
    record_devices(lab.sandbox.folder, "compute-0", profile("T4").devices)
    lab.cluster.start_standins(*STANDINS)
    brownfield.install(lab.cluster)
    monitoring.install(lab.cluster.api)
    # The guard's settings would have to go through Argo CD's repository.
    return gpu_node(1, KVM_1, "L40S"), {"gpu_tenancy_mode": "audit"}


def _mixed(lab: Lab) -> NodesAndVariables:
    """An NVIDIA node with MIG, and an AMD node of which the inventory gives only the card's address. With taints."""
    _default(lab)
    nvidia = gpu_node(1, KVM_1, "H100", gpu_sharing_mode="mig", gpu_sharing_profile="1g.10gb")
    return nvidia | gpu_node(2, KVM_2, "", gpu_node_gpus=["0000:33:00.0"]), {"gpu_tenancy_mode": "enforce"}


def _tenancy(lab: Lab) -> NodesAndVariables:
    """A shared cluster with OpenShift AI, and four cards in compute-0. The inventory enforces the guard."""
    lab.start_site("current")
    record_devices(lab.sandbox.folder, "compute-0", profile("A30").devices * 4)
    file = "infrastructure.opendatahub.io_hardwareprofiles.yaml"
    crds.install(lab.cluster.api, [crds.crd_for("HardwareProfile", file)])
    for name in ("redhat-ods-applications", "rhods-notebooks", "team-a"):
        lab.cluster.api.create(manifest("Namespace", name))
    lab.cluster.start_standins(*STANDINS)
    quotas = [{"namespaces": ["team-a"], "gpus": 2}]
    guard = {"gpu_tenancy_mode": "enforce", "gpu_tenancy_quotas": quotas, "gpu_tenancy_default_quota": 0}
    return gpu_node(1, KVM_2, "T4"), guard


def _cloud(lab: Lab) -> NodesAndVariables:
    """A cluster that the installer made on AWS. Its GPU nodes come from MachineSets, so the inventory has no hosts."""
    clouds.start(lab.cluster, "AWS", *STANDINS)
    fixed = {"name": "l40s", "instance_type": "g6e.2xlarge", "replicas": 1}
    ranged = {"name": "t4", "instance_type": "g4dn.xlarge", "zone": "us-east-1b", "min_replicas": 0, "max_replicas": 4}
    return {}, {"gpu_machine_sets": [fixed, ranged]}


def _dra(lab: Lab) -> NodesAndVariables:
    """An NVIDIA and an AMD node whose GPUs go to claims, with the guard enforced."""
    lab.start_site("current")
    monitoring.install(lab.cluster.api)
    lab.cluster.start_standins(*STANDINS, "dra")
    nvidia = {"nvidia_operator_allocation": "dra", "nvidia_operator_channel": "v26.7"}
    variables = {**nvidia, "amd_operator_allocation": "dra", "gpu_tenancy_mode": "enforce"}
    return gpu_node(1, KVM_1, "L40S", 2) | gpu_node(2, KVM_2, "MI300X"), variables


SCENARIOS: dict[str, Callable[[Lab], NodesAndVariables]] = {
    "default": _default,
    "legacy": _legacy,
    "brownfield": _brownfield,
    "mixed": _mixed,
    "tenancy": _tenancy,
    "cloud": _cloud,
    "dra": _dra,
}
