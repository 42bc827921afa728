#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: dns_records_info
short_description: Compare a DNS server's answers with the requested host records
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Finds conflicts and missing records by queries alone. It sees through wildcards and RFC 2317 aliases.
  - Another name on the same address is seen only if the address's PTR leads to it.
  - Without O(server) it asks the first resolver of C(/etc/resolv.conf).
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.netconfig
  - gpufleet.openshift.netconfig.query
  - gpufleet.openshift.netconfig.records
options:
  for_update:
    description: Requires that the server has authority for each name, finds its zone, and returns RV(updates).
    type: bool
    default: false
  wait:
    description: Waits until the server gives the requested answers, and refuses the hosts for which it does not.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Check the records that another team has made
  gpufleet.openshift.dns_records_info:
    server: 192.0.2.2
    wait: true
    records:
      - {name: gpu-1.ocp4.example.com, type: A, value: 192.0.2.31}
      - {name: 192.0.2.31, type: PTR, value: gpu-1.ocp4.example.com}
"""

RETURN = r"""
answered:
  description: Whether the server answered at all.
  returned: success
  type: bool
requests:
  description: What has to be done, as it was before any wait.
  type: list
  elements: str
  returned: success
  sample: ["add gpu-1.ocp4.example.com. IN A 192.0.2.31"]
updates:
  description:
    - The same for M(community.general.nsupdate) or M(community.general.ipa_dnsrecord), as C(host), C(zone), C(record),
      C(type), C(data) and C(state).
  type: list
  elements: dict
  returned: success
refused:
  description: The C(name) of each host whose records were refused, and the C(reason).
  type: list
  elements: dict
  returned: success, or a conflict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import run
from ..module_utils.network.dns.live import inspect_records
from ..module_utils.network.dns.query import SERVER_ARGUMENTS
from ..module_utils.network.dns.request import RECORDS_ARGUMENT
from ..module_utils.network.options import CONFLICT_ARGUMENTS


def main() -> None:
    arguments = {
        "records": RECORDS_ARGUMENT,
        "for_update": {"type": "bool", "default": False},
        "wait": {"type": "bool", "default": False},
    }
    module = AnsibleModule({**arguments, **CONFLICT_ARGUMENTS, **SERVER_ARGUMENTS}, supports_check_mode=True)
    run(module, lambda: inspect_records(module.params))


if __name__ == "__main__":
    main()
