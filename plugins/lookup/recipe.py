from __future__ import annotations

DOCUMENTATION = r"""
name: recipe
short_description: Settings and version floors for an accelerator
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Every recipe whose criteria match applies, general before specific and the user's after the shipped ones.
  - Constraints intersect. Maps merge deeply, and C(env) and tolerations by key.
options:
  accelerator:
    description: A chip such as V(h100), or a board or product label that stands for one.
    type: str
    required: true
  intent:
    description: V(inference) or V(training). Without it, only recipes that name no intent apply.
    type: str
  paths:
    description: Folders or files of recipes, which add to the shipped ones. Relative to where Ansible was started.
    type: list
    elements: str
    default: []
  catalogue:
    description: Further GPU models, as for M(gpufleet.openshift.gpu_facts).
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: The floors for an H100 are shown
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.openshift.recipe', accelerator='h100', intent='inference').constraints }}"
"""

RETURN = r"""
_list:
  description:
    - One map with C(constraints), C(cluster_policy), C(driver), C(device_config), C(images) and C(tuning).
    - C(recipes) names those that applied, C(sources) gives the file of each value by its dotted path, and
      C(memory_mib) the catalogue's size of each board.
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils.errors import GpuFleetError
from ..module_utils.gpu.catalogue import Catalogue
from ..module_utils.stack.recipes.accelerators import accelerator_named, intent_named
from ..module_utils.stack.recipes.library import Library
from ..module_utils.stack.recipes.resolve import resolve
from ..plugin_utils.recipe_files import read_documents

OPTIONS = ("accelerator", "intent", "paths", "catalogue")


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **options: Any) -> list[dict[str, Any]]:
        try:
            if strangers := [*terms, *(name for name in options if name not in OPTIONS)]:
                raise GpuFleetError(f"The lookup recipe takes {'=, '.join(OPTIONS)}=, not {strangers[0]!r}.")
            catalogue = Catalogue(options.get("catalogue"))
            accelerator = accelerator_named(catalogue, str(options.get("accelerator") or "").strip(), boards=True)
            library = Library(read_documents(options.get("paths")), catalogue)
            return [resolve(library, accelerator, intent_named(options.get("intent"))).as_data()]
        except GpuFleetError as error:
            raise AnsibleLookupError(str(error)) from None
