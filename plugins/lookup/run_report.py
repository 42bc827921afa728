from __future__ import annotations

DOCUMENTATION = r"""
name: run_report
short_description: The report of a play, as data
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads the results that the collection's roles have registered. The manual's page on reports gives the format.
options:
  _terms:
    description: V(plan), V(run), V(verification) or V(diagnosis).
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: The run's changes are shown
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.openshift.run_report', 'run').changes }}"
"""

RETURN = r"""
_list:
  description: The report.
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils.inventory import read_node
from ..plugin_utils.report.document import KINDS, document


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[dict[str, Any]]:
        kind, groups = str(terms[0]).strip().lower(), variables["groups"]
        if kind not in KINDS:
            raise AnsibleLookupError(f"A report is of a {', '.join(KINDS)}, not of a {kind!r}.")
        hosts = [host for host in variables["ansible_play_hosts_all"] if host in groups.get("gpu_nodes", ())]
        of_host = {host: variables["hostvars"][host] for host in hosts}
        nodes = [read_node(host, own, groups["all"]).as_data() for host, own in of_host.items()]
        # A play on localhost is about every GPU node of the cluster.
        results = (variables.get(name) or {} for name in ("__verify_found", "diagnosis_result", "__report_gpus"))
        found = () if hosts else next((result["nodes"] for result in results if "nodes" in result), ())
        nodes += [{"host": "", "name": node["name"], "vendor": node.get("vendor")} for node in found]
        return [document(kind, nodes, variables, of_host, variables["ansible_play_hosts"])]
