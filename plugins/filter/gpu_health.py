from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_health
short_description: Each GPU's verdict, from saved output of nvidia-smi or amd-smi
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Gives the verdicts of M(gpufleet.openshift.gpu_health_info) for a host outside a cluster, or for a support case.
  - For NVIDIA it takes the output of C(nvidia-smi -q -x), and with it that of C(nvidia-smi nvlink --status) and
    C(dmesg). For AMD it takes the JSON of C(amd-smi metric), and with it that of C(list), C(static), C(bad-pages)
    and C(xgmi).
  - Prompts and messages around the output are ignored. Output that shows no card gives one card that is V(unknown).
options:
  _input:
    description: One machine's output, up to 16 MiB. A text, a command's registered result, or a list of those.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Show the verdicts for a saved file
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.file', 'nvidia-smi.xml') | gpufleet.openshift.gpu_health }}"
"""

RETURN = r"""
_value:
  description: The cards, as in RV(gpufleet.openshift.gpu_health_info#module:nodes[].cards). Never empty.
  type: list
  elements: dict
"""

from typing import Any, Callable

from ansible.errors import AnsibleFilterError

from ..module_utils.errors import GpuFleetError
from ..module_utils.insight.health.saved_output import cards_of


def gpu_health(output: Any) -> list[dict[str, Any]]:
    try:
        return cards_of(output)
    except GpuFleetError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"gpu_health": gpu_health}
