"""Nodes that have only virtual functions of AMD's cards, as on Azure.

The operator loads the driver with other parameters for those, on all the nodes of a DeviceConfig alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...cluster.machine_config.gpu_pool import with_labels
from ...errors import GpuFleetError
from ...gpu.catalogue import SHIPPED_MODELS
from ...gpu.node_reader import read_gpu_node, vendors_of
from ...gpu.pci_scan import PciScan
from ...kube.kinds import Object
from ...kube.objects import labels_of, name_of
from ...wording import listing
from ..nfd.rules import AMD_LABEL, AMD_VIRTUAL_LABEL
from .spec import selected_nodes


def _is_virtual(node: Object) -> bool:
    """A plan may come before the rule has given the label."""
    labels = labels_of(node)
    cards = PciScan.read(labels, "amd", SHIPPED_MODELS).cards
    is_scanned = bool(cards) and all(card.is_virtual for card in cards)
    return AMD_LABEL not in labels and (AMD_VIRTUAL_LABEL in labels or is_scanned)


def first_selector(nodes: Iterable[Object]) -> dict[str, str]:
    """For a new DeviceConfig. Whole cards come first."""
    are_virtual = {_is_virtual(node) for node in nodes if "amd" in vendors_of(node)}
    return {AMD_VIRTUAL_LABEL if are_virtual == {True} else AMD_LABEL: "true"}


def refuse_unserved(nodes: Iterable[Object], specs: Sequence[Object]) -> None:
    """`specs` are those of all DeviceConfigs. Such a node would reboot for the blacklist, and then get no driver."""
    virtual = [with_labels(node, {AMD_VIRTUAL_LABEL: "true"}) for node in nodes if _is_virtual(node)]
    idle = (node for node in virtual if not read_gpu_node(node).allocatable)
    if names := [name_of(node) for node in idle if not any(selected_nodes(spec, [node]) for spec in specs)]:
        raise GpuFleetError(
            f"The AMD cards of {listing(names)} are virtual functions, which no DeviceConfig selects. Their driver "
            "needs other parameters than that of whole cards, so create a second DeviceConfig with the selector "
            f'`{AMD_VIRTUAL_LABEL}: "true"`, or leave them out of the run. See `oc get deviceconfig -A -o yaml`.'
        )
