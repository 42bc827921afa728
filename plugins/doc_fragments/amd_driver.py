from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  driver_version:
    description:
      - The driver's version, such as V(30.20.1).
      - For working nodes, a new one turns on the operator's upgrade policy, which evicts the GPU pods of one node at a
        time and reboots it.
    type: str
  restart_drivers:
    description:
      - Consent to change the driver of working nodes, which ends their GPU pods. A new version also reboots them.
      - V(true), or the names of the Nodes that it holds for.
    type: raw
    default: false
  drain_check:
    description: Whether to refuse a new version while a disruption budget protects a pod that it would end.
    type: bool
    default: true
"""
