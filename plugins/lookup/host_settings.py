from __future__ import annotations

DOCUMENTATION = r"""
name: host_settings
short_description: Settings for a delegate, from its own variables before the task's
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - A delegated task sees the variables of the host that it runs for, not those of the host that it runs on.
    This returns each variable with a prefix as the delegate has it, or else as the task has it.
  - An empty value, as a survey leaves it, is unset.
options:
  _terms:
    description: Inventory hosts.
    type: list
    elements: str
    required: true
  prefix:
    description: What the variables' names start with.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: The hypervisor's bridge is shown
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.openshift.host_settings', 'kvm-1.example.com', prefix='passthrough_vm_').bridge }}"
"""

RETURN = r"""
_list:
  description: For each host, the values that are set, by name without the prefix.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase


def _is_set(value: Any) -> bool:
    return value is not None and bool(str(value).strip())


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        prefix = self.get_option("prefix")
        names = [name for name in variables if name.startswith(prefix)]
        fallbacks = {name: self._templar.template(variables[name]) for name in names}
        settings = []
        for host in map(variables["hostvars"].__getitem__, terms):
            own = {name: host[name] for name in host if name.startswith(prefix)}
            layers = [*fallbacks.items(), *own.items()]
            settings.append({name.removeprefix(prefix): value for name, value in layers if _is_set(value)})
        return settings
