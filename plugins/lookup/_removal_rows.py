from __future__ import annotations

DOCUMENTATION = r"""
name: _removal_rows
short_description: How far each node's removal has come
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Private to the role node_remove. A part counts as removed only if the role has noted so.
"""

EXAMPLES = r"""
- name: Show the rows
  ansible.builtin.debug:
    msg: "{{ query('gpufleet.openshift._removal_rows') }}"
"""

RETURN = r"""
_list:
  description: For each host of the play its C(node), its C(result) and what is C(left).
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

PARTS = {"machine": "Node or machine", "reservation": "DHCP reservation", "record": "DNS records"}


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **_options: Any) -> list[dict[str, str]]:
        rows = []
        for host in variables["ansible_play_hosts_all"]:
            own = variables["hostvars"][host]
            left = [shown for part, shown in PARTS.items() if not own.get(f"__node_remove_{part}_is_gone")]
            if host not in variables["ansible_play_hosts"]:
                result = "FAILED"
            elif len(left) == len(PARTS):
                result = "untouched"
            elif variables["ansible_check_mode"]:
                result = "planned"
            else:
                result = "incomplete" if left else "removed"
            rows.append({"node": host, "result": result, "left": ", ".join(left)})
        return rows
