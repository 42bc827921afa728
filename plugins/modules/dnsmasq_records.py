#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: dnsmasq_records
short_description: Add, change and remove host records in the files of dnsmasq
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads C(host-record), C(address), C(ptr-record), C(cname) and hosts tables, and refuses what is taken.
  - Writes a new host in the form that its peers have, and leaves every other byte alone.
  - Given O(service) it also restarts dnsmasq, asks it for the new records and, if that fails, undoes the edit.
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.netconfig
  - gpufleet.openshift.netconfig.files
  - gpufleet.openshift.netconfig.query
  - gpufleet.openshift.netconfig.records
  - gpufleet.openshift.netconfig.service
options:
  path:
    description: The main configuration file.
    type: path
    default: /etc/dnsmasq.conf
"""

EXAMPLES = r"""
- name: Add the node's forward and reverse records
  gpufleet.openshift.dnsmasq_records:
    service: dnsmasq
    records:
      - {name: gpu-1.ocp4.example.com, type: A, value: 192.0.2.31}
      - {name: 192.0.2.31, type: PTR, value: gpu-1.ocp4.example.com}
"""

RETURN = r"""
added:
  description: The C(name), C(type) and C(value) of each record that was added.
  type: list
  elements: dict
  returned: success
removed:
  description: Likewise for those that were removed.
  type: list
  elements: dict
  returned: success
refused:
  description: The C(name) of each host whose records were refused, and the C(reason).
  type: list
  elements: dict
  returned: success, or a conflict
files:
  description: The files that changed.
  type: list
  elements: str
  returned: success
backups:
  description: The copies of their old content.
  type: list
  elements: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import run
from ..module_utils.network.dns.dnsmasq import update_dnsmasq
from ..module_utils.network.dns.query import SERVER_ARGUMENTS
from ..module_utils.network.dns.request import RECORDS_ARGUMENT
from ..module_utils.network.options import FILE_ARGUMENTS, Options
from ..module_utils.network.service import SERVICE_ARGUMENTS


def main() -> None:
    arguments = {"path": {"type": "path", "default": "/etc/dnsmasq.conf"}, "records": RECORDS_ARGUMENT}
    shared = {**FILE_ARGUMENTS, **SERVICE_ARGUMENTS, **SERVER_ARGUMENTS}
    module = AnsibleModule({**arguments, **shared}, supports_check_mode=True)
    run(module, lambda: update_dnsmasq(module.params, Options.of(module)))


if __name__ == "__main__":
    main()
