#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: zone_records
short_description: Add, change and remove host records in hand-kept BIND zone files
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Writes each record where its peers are, moves the serial forward in its own style and leaves every other byte alone.
  - Sees what the zone has through C($INCLUDE) and C($GENERATE), and refuses a name or address that is taken.
  - Checks the result with C(named-checkzone). Given O(rndc_command) it also reloads the zones, asks the server for
    the records and, if that fails, undoes the edit with a higher serial.
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.netconfig
  - gpufleet.openshift.netconfig.files
  - gpufleet.openshift.netconfig.query
  - gpufleet.openshift.netconfig.records
options:
  path:
    description: The zone's main file.
    type: path
  origin:
    description: The name of the zone in O(path).
    type: str
  zones:
    description: Several zones. Each record goes into the closest one.
    type: list
    elements: dict
    suboptions:
      path:
        description: The zone's main file.
        type: path
        required: true
      origin:
        description: Its name.
        type: str
        required: true
  config:
    description: The server's C(named.conf). Unless zones are named, they are found there.
    type: path
  view:
    description: The view to edit, where a zone differs between views.
    type: str
  directory:
    description:
      - Where a relative C($INCLUDE) starts, for a zone that O(config) does not declare.
      - The default is the zone file's folder or, if the file is not there, one of the two above it.
    type: path
  rndc_command:
    description:
      - The program and arguments that control the server, usually V([rndc]).
      - A dynamic zone needs it, and is frozen for the edit and then thawed.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Add the node's address to a zone file
  gpufleet.openshift.zone_records:
    path: /var/named/example.com.db
    origin: example.com
    records:
      - {name: gpu-1.ocp4.example.com, type: A, value: 192.0.2.31}

- name: Add the node's forward and reverse records, and reload BIND
  gpufleet.openshift.zone_records:
    config: /etc/named.conf
    rndc_command: [rndc]
    records:
      - {name: gpu-1.ocp4.example.com, type: A, value: 192.0.2.31}
      - {name: 192.0.2.31, type: PTR, value: gpu-1.ocp4.example.com}
"""

RETURN = r"""
serial:
  description: The zone's serial after the call; of several zones, the first one's.
  type: int
  returned: success
zones:
  description: The C(origin), C(path) and C(serial) of each zone concerned.
  type: list
  elements: dict
  returned: success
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
from ..module_utils.network.dns.query import SERVER_ARGUMENTS
from ..module_utils.network.dns.request import RECORDS_ARGUMENT
from ..module_utils.network.dns.zone_update import update_zones
from ..module_utils.network.options import FILE_ARGUMENTS, Options


def main() -> None:
    zone = {"path": {"type": "path", "required": True}, "origin": {"type": "str", "required": True}}
    arguments = {
        "path": {"type": "path"},
        "origin": {"type": "str"},
        "zones": {"type": "list", "elements": "dict", "options": zone},
        "config": {"type": "path"},
        "view": {"type": "str"},
        "directory": {"type": "path"},
        "rndc_command": {"type": "list", "elements": "str"},
        "records": RECORDS_ARGUMENT,
    }
    module = AnsibleModule({**arguments, **FILE_ARGUMENTS, **SERVER_ARGUMENTS}, supports_check_mode=True)
    run(module, lambda: update_zones(module.params, Options.of(module)))


if __name__ == "__main__":
    main()
