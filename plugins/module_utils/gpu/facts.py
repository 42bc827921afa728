"""One host's GPUs, as gpu_facts reports them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from . import pci_ids
from .cards import find_cards, nvswitches
from .catalogue import Catalogue
from .pci import read_bus
from .vendor_tools import UNKNOWN_DETAILS, ask_vendor_tools


def gather(params: Mapping[str, Any]) -> dict[str, Any]:
    root = params["sysfs_root"].strip() or "/sys"
    bus = read_bus(root)
    names = [params["pci_ids"]] if params["pci_ids"] else pci_ids.USUAL_PLACES
    cards = find_cards(bus, Catalogue(params["catalogue"]), names)
    vendors = [card.model.vendor for card in cards] if params["vendor_tools"] else []
    details, warnings = ask_vendor_tools(vendors, params["tool_timeout"])
    warnings += [
        f"The ids of PCI device {function.address} could not be read, so it is unknown whether it is a GPU."
        for function in bus
        if not (function.vendor_id and function.pci_class)
    ]
    warnings += [
        f"The device id of the GPU {card.address} could not be read, so its model is unknown."
        for card in cards
        if not card.pci.device_id
    ]
    warnings += [f"{path} does not exist." for path in (root, params["pci_ids"]) if path and not os.path.exists(path)]
    gpus = [{**card.as_facts(), **UNKNOWN_DETAILS, **details.get(card.address, {})} for card in cards]
    switches = [switch.address for switch in nvswitches(bus)]
    return {"ansible_facts": {"gpus": gpus, "gpu_nvswitches": switches}, "warnings": warnings}
