"""What a VM needs of the host cluster's network, storage and firmware. Each would fail late, or without a word."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ...errors import GpuFleetError
from ...gpu.models import Model
from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig, name_of
from ...kube.version import numbers_of
from .hosts import Host

# OpenShift's Multus lets a pod use only these namespaces' networks beside its own.
GLOBAL_NAMESPACES = ("default", "openshift-multus", "openshift-sriov-network-operator", "openshift-cnv")
DEFAULT_CLASS = ("storageclass.kubevirt.io/is-default-virt-class", "storageclass.kubernetes.io/is-default-class")
# Before this release, OVMF cannot be relied on to give more than its fixed window. No field of a VM sizes that.
DYNAMIC_WINDOW_SINCE, FIXED_WINDOW_MIB = (4, 14), 32 * 1024


def _plugins(definition: Object) -> list[Object]:
    try:
        config = dict(json.loads(dig(definition, "spec", "config", default="{}")))
    except (ValueError, TypeError):
        return []
    return list(config.get("plugins") or [config])


def check_network(name: str, definition: Object | None, namespace: str, host: Host) -> None:
    home = name.partition("/")[0]
    advice = "Set passthrough_vm_kubevirt_network to a bridge or localnet network on the cluster's machine network."
    if home not in (namespace, *GLOBAL_NAMESPACES):
        raise GpuFleetError(f"A VM in {namespace} may not use the network {name}: copy that to {namespace} or default.")
    if definition is None:
        raise GpuFleetError(
            f"The host cluster has no NetworkAttachmentDefinition {name}. {advice} "
            f"See `oc get network-attachment-definitions -n {home}`."
        )
    for plugin in _plugins(definition):
        if plugin.get("ipam") or plugin.get("subnets"):
            raise GpuFleetError(
                f"The network {name} hands out addresses itself, so the node would not get its own from DHCP. {advice}"
            )
        if plugin.get("topology") in ("layer2", "layer3"):
            raise GpuFleetError(f"The network {name} is an overlay, which reaches no other machine. {advice}")
        if plugin.get("type") in ("sriov", "macvlan", "ipvlan"):
            raise GpuFleetError(f"The network {name} is of type {plugin['type']}, which cannot be bridged. {advice}")
    resource = annotations_of(definition).get("k8s.v1.cni.cncf.io/resourceName")
    if resource and resource not in host.offered:
        raise GpuFleetError(f"The network {name} needs {resource}, which {host.name} lacks. See `oc get nncp`.")


def check_spared_by_the_stack(host: Host) -> None:
    """For a host in the node's own cluster. NVIDIA's driver pod begins by taking every card from vfio-pci.

    The operator heeds the first label only with sandboxWorkloads, and then shows it by deploying its vfio-manager.
    """
    is_served_for_vms = host.labels.get("nvidia.com/gpu.deploy.vfio-manager") == "true"
    needed = {} if is_served_for_vms else {"nvidia.com/gpu.deploy.operands": "false"}
    needed = {"nvidia.com/gpu.workload.config": "vm-passthrough", **needed}
    if missing := [f"{key}={value}" for key, value in needed.items() if host.labels.get(key) != value]:
        raise GpuFleetError(
            f"Its host is a node of the cluster that it joins, whose GPU Operator would take the cards from the VMs. "
            f"Prevent that with `oc label node {host.name} --overwrite {' '.join(missing)}`."
        )


def check_storage_class(name: str, classes: Sequence[Object]) -> None:
    names = list(map(name_of, classes))
    has_default = any(annotations_of(own).get(mark) == "true" for own in classes for mark in DEFAULT_CLASS)
    if not (name in names if name else has_default):
        raise GpuFleetError(
            f"The host cluster has no {f'storage class {name}' if name else 'default storage class'}. "
            f"Set passthrough_vm_kubevirt_storage_class to one of its classes: {', '.join(names) or 'it has none'}."
        )


def check_window(models: Sequence[Model], release: str) -> None:
    """Each card also has small BARs, so large ones that only just fit do not. An unknown size counts as too large."""
    needed = sum(model.bar_mib or FIXED_WINDOW_MIB for model in models)
    if needed >= FIXED_WINDOW_MIB and numbers_of(release) < DYNAMIC_WINDOW_SINCE:
        raise GpuFleetError(
            f"Its cards need a 64-bit MMIO window of more than {FIXED_WINDOW_MIB // 1024} GiB, which the firmware of "
            f"OpenShift Virtualization {release} may not give: the driver would fail with `BAR0 is 0M`. Upgrade the "
            f"host cluster to {'.'.join(map(str, DYNAMIC_WINDOW_SINCE))} or later."
        )
