from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_nodes
short_description: A cluster's GPU nodes, grouped by vendor and model
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Adds each node that M(gpufleet.openshift.gpu_cluster_info) finds. The file's name must end in C(.yml) or
    C(.yaml).
  - A host is in the groups C(gpu_vendor_VENDOR) and C(gpu_model_MODEL). It has that module's values with the prefix
    C(gpu_), such as C(gpu_physical_count), its labels as C(gpu_labels), and its internal address as C(ansible_host).
extends_documentation_fragment:
  - constructed
  - inventory_cache
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.connection
options:
  plugin:
    description: Marks the file as this plugin's.
    type: str
    required: true
    choices: [gpufleet.openshift.gpu_nodes]
  group:
    description: The group of all these hosts. Not C(gpu_nodes), which holds the nodes that the playbooks are to add.
    type: str
    default: cluster_gpu_nodes
  label_selector:
    description: Only nodes that match, written as for C(oc get nodes -l).
    type: str
  systems:
    description: System ids to report in place of the catalogue's, by node name or by model.
    type: dict
    default: {}
  usage:
    description: Whether to read the pods as well, for C(gpu_requested) and C(gpu_free).
    type: bool
    default: false
"""

EXAMPLES = r"""
# cluster.gpu_nodes.yml
plugin: gpufleet.openshift.gpu_nodes
context: production
compose:
  ansible_user: "'core'"
groups:
  large: (gpu_physical_count or 0) >= 4
keyed_groups:
  - key: gpu_sharing
    prefix: sharing
cache: true
cache_plugin: ansible.builtin.jsonfile
cache_connection: ~/.cache/ansible-inventory
cache_timeout: 300
"""

import hashlib
import json
import re
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable

from ..module_utils.errors import GpuFleetError
from ..module_utils.gpu.cluster_gpus import add_usage, gpu_nodes
from ..module_utils.gpu.dra import DraGpus
from ..module_utils.kube.client import Cluster
from ..module_utils.kube.connection import CONNECTION_OPTIONS, Connection
from ..module_utils.kube.objects import dig, labels_of

QUESTION = (*CONNECTION_OPTIONS, "catalogue", "label_selector", "systems", "usage")


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "gpufleet.openshift.gpu_nodes"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".yml", ".yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        question = {name: self.get_option(name) for name in QUESTION}
        try:
            nodes = self._nodes(question, path, may_reuse=cache)
        except GpuFleetError as error:
            raise AnsibleParserError(str(error)) from None
        group = self.inventory.add_group((self.get_option("group") or "").strip() or "cluster_gpu_nodes")
        for node in nodes:
            self._add(node, group)

    def _nodes(self, question: dict[str, Any], path: str, may_reuse: bool) -> list[dict[str, Any]]:
        connection = Connection(question)
        if not self.get_option("cache"):
            return _read(Cluster(connection), question)
        # The file may stay the same while `oc login` or the environment leads to another cluster.
        asked = json.dumps([connection.host, question], sort_keys=True, default=str)
        key = f"{self.get_cache_key(path)}_{hashlib.sha256(asked.encode()).hexdigest()[:16]}"
        nodes = self._cache.get(key) if may_reuse else None
        if nodes is None:
            nodes = self._cache[key] = _read(Cluster(connection), question)
        return list(nodes)

    def _add(self, node: dict[str, Any], group_of_all: str) -> None:
        host, strict = self.inventory.add_host(node["name"], group_of_all), self.get_option("strict")
        variables = {f"gpu_{key}": value for key, value in node.items() if key not in ("name", "address")}
        if node["address"]:
            variables["ansible_host"] = node["address"]
        for name, value in variables.items():
            self.inventory.set_variable(host, name, value)
        for key in ("vendor", "model"):
            group = re.sub(r"[^a-z0-9]+", "_", f"gpu_{key}_{node[key] or 'unknown'}".lower())
            self.inventory.add_child(self.inventory.add_group(group), host)
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), {}, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), {}, host, strict)


def _read(cluster: Cluster, question: dict[str, Any]) -> list[dict[str, Any]]:
    nodes, dra = [], DraGpus.of(cluster)
    for node, described in gpu_nodes(cluster, question, dra):
        internal = (a["address"] for a in dig(node, "status", "addresses", default=()) if a["type"] == "InternalIP")
        nodes.append({**described, "labels": labels_of(node), "address": next(internal, None)})
    if question["usage"]:
        add_usage(cluster, nodes, dra)
    return nodes
