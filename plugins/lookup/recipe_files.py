from __future__ import annotations

DOCUMENTATION = r"""
name: recipe_files
short_description: Recipe files, read for gpu_recipe_info
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads the shipped recipes and the user's on the controller, with every number as it was typed.
options:
  paths:
    description: Folders or files of recipes, which add to the shipped ones. Relative to where Ansible was started.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: The recipes' files are listed
  ansible.builtin.debug:
    msg: "{{ query('gpufleet.openshift.recipe_files', paths=['recipes']) | map(attribute='file') }}"
"""

RETURN = r"""
_list:
  description: For each recipe its C(file), its C(content) and the C(rank) of its folder.
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils.errors import GpuFleetError
from ..plugin_utils.recipe_files import read_documents


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **options: Any) -> list[dict[str, Any]]:
        try:
            return read_documents(options.get("paths"))
        except GpuFleetError as error:
            raise AnsibleLookupError(str(error)) from None
