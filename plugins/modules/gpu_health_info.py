#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_health_info
short_description: Give each GPU of the cluster's nodes a verdict on its health
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Runs C(nvidia-smi) or C(amd-smi), and reads the NVIDIA driver's lines in the kernel's log, in the pods that the
    vendor's operator already runs. It takes no GPU and changes nothing, so it also runs in check mode.
  - It needs C(get) and C(create) on C(pods/exec) in the operators' namespaces, as C(rbac/health.yml) grants them.
    For AMD's cards the DeviceConfig must enable the metrics exporter.
  - A bad card does not fail the task. What cannot be read is V(unknown), never V(healthy).
options:
  nodes:
    description: The names of the Nodes. All that show a GPU unless given.
    type: list
    elements: str
    default: []
  timeout:
    description: How many seconds the tools may take on a node. The nodes are checked side by side.
    type: int
    default: 60
seealso:
  - plugin: gpufleet.openshift.gpu_health
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Check every GPU
  gpufleet.openshift.gpu_health_info:
  register: health

- name: Stop unless all are healthy
  ansible.builtin.assert:
    that: item.verdict == 'healthy'
    fail_msg: "{{ item.name }} is {{ item.verdict }}: {{ item.reason }}"
  loop: "{{ health.nodes }}"
"""

RETURN = r"""
nodes:
  description: In the order of O(nodes), or else by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The Node., type: str}
    verdict:
      description: The gravest of its cards and findings, in the order V(healthy), V(unknown), V(degraded), V(failed).
      type: str
    reason: {description: The gravest evidence in words. Empty for a healthy node., type: str}
    findings:
      description: Why the tools could not be run on the node, in the form of a card's findings.
      type: list
      elements: dict
    cards:
      description: The physical cards by address. A value that could not be read is null.
      type: list
      elements: dict
      contains:
        address: {description: The PCI address as the node sees it., type: str}
        uuid: {description: The UUID., type: str}
        serial: {description: The serial number., type: str}
        vendor: {description: V(nvidia) or V(amd)., type: str}
        model: {description: The name that the vendor's tool gives., type: str}
        verdict: {description: The gravest of its findings or V(healthy)., type: str}
        action:
          description: V(none), V(restart-job), V(reset), V(reboot) or V(replace); the last that a finding has.
          type: str
        findings:
          description: The gravest first, each with C(id), C(verdict), C(action), C(evidence) and C(remedy).
          type: list
          elements: dict
        notes: {description: What was seen and is no fault of the card., type: list, elements: str}
        load:
          description:
            - Only for a card that the role gpu_health has tested under load. What it found is in C(findings).
            - It has C(result) (V(passed), V(degraded) or V(failed)), C(level), C(time), C(figures), C(image),
              and the node's C(boot_id) at that time.
          type: dict
        checked: {description: The checks for which the card had readings., type: list, elements: str}
"""

from ..module_utils.insight.health.check import check_nodes
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {"nodes": {"type": "list", "elements": "str", "default": []}, "timeout": {"type": "int", "default": 60}}
    )
    module.run_on_cluster(lambda cluster: check_nodes(cluster, module.params))


if __name__ == "__main__":
    main()
