from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  replace:
    description:
      - Changes an entry that has the same name but other values. Without it, such an entry is a conflict.
      - The refusal lists all that this would delete. The cluster's C(api), C(api-int) and C(*.apps) are never deleted.
      - An address or MAC that another name holds is never taken. Remove that entry first, in the same call if you like.
    type: bool
    default: false
  on_conflict:
    description:
      - With V(fail), one refused host fails the task and nothing changes.
      - With V(skip), the other hosts go ahead, and RV(ignore:refused) lists those that did not.
    type: str
    choices: [fail, skip]
    default: fail
"""

    FILES = r"""
options:
  backup:
    description: Keeps each file's old content beside it, as C(NAME.TIME~).
    type: bool
    default: true
  edit_generated:
    description: Also edits a file whose opening comment says that a program writes it.
    type: bool
    default: false
  lock_timeout:
    description: Seconds to wait for other runs that edit files in the same folder.
    type: int
    default: 300
"""

    SERVICE = r"""
options:
  service:
    description:
      - The server's systemd unit, which must be running. It is restarted; unless it stays up, the edit is undone.
      - Without this and O(restart_command), the files are only edited and checked.
    type: str
  restart_command:
    description: The program and arguments that make the server read its files, in place of C(systemctl restart).
    type: list
    elements: str
"""

    QUERY = r"""
options:
  server:
    description: The DNS server to ask. The default is the address that its configuration listens on, else 127.0.0.1.
    type: str
  port:
    description: Its port. The default is that of its configuration, else 53.
    type: int
  source_address:
    description: The address of this host to ask from, where that selects the view.
    type: str
  wait_timeout:
    description: Seconds to wait for the right answers.
    type: int
    default: 30
"""

    RECORDS = r"""
options:
  records:
    description: A host's address record and the PTR that names it succeed or are refused together.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The FQDN. For a PTR, the reverse name or simply the address.
        type: str
        required: true
      type:
        description: V(A), V(AAAA) or V(PTR).
        type: str
        required: true
      value:
        description: The address or, for a PTR, the host's FQDN. A removal without it takes every value of the type.
        type: str
      state:
        description: V(present) or V(absent).
        type: str
        default: present
"""

    HOSTS = r"""
options:
  hosts:
    description: The reservations.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The host's FQDN.
        type: str
        required: true
      mac:
        description: Its MAC, in quotes. A removal needs none, but where one is given the entry must have it.
        type: raw
      ip:
        description: Its IPv4 address. A removal needs none, but where one is given the entry must have it.
        type: str
      host_name:
        description:
          - What the client must end up being called, the FQDN or its first label.
          - Without it, an existing entry may have either, and a new one gets the FQDN.
        type: str
      state:
        description: V(present) or V(absent).
        type: str
        default: present
"""
