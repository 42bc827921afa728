from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  catalogue:
    description:
      - GPU models to add to the shipped catalogue. They take precedence over it.
      - An entry with the name of a shipped model changes only the fields that it gives.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The model's name, as results show it and as requests give it.
        type: str
        required: true
      vendor:
        description: V(nvidia), V(amd), V(intel) or, together with O(catalogue[].vendor_id), any other name.
        type: str
      vendor_id:
        description: The PCI vendor id, four hex digits in quotes.
        type: raw
      device_id:
        description: The PCI device id, in quotes. A device with these ids is a GPU whatever its class.
        type: raw
      subsystem_id:
        description: The PCI subsystem device id, in quotes, where two models have one device id.
        type: raw
      product:
        description: The value of the node label C(nvidia.com/gpu.product) or C(amd.com/gpu.product-name).
        type: str
      system:
        description: The system id, such as V(h100_sxm).
        type: str
      form:
        description: The form factor. A VM that gets all of a host's V(sxm) cards also gets its NVSwitches.
        type: str
      family:
        description: The architecture, such as V(hopper).
        type: str
      memory_mib:
        description: The memory of one card.
        type: int
      aliases:
        description: Other names and product labels of this model.
        type: list
        elements: str
"""
