from __future__ import annotations

DOCUMENTATION = r"""
name: satisfies
short_description: Whether a version is in a range
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - A range is clauses such as V(>= 4.14) with commas between them, which must all hold. V(||) separates alternatives.
  - A leading V(v), leading zeros and V(+build) make no difference, and a missing part is 0.
  - A pre-release such as V(-rc.1) is below its release. A date stamp or a vendor's build, such as V(-gke.1318000), is
    above it and compared part by part.
  - Anything else is an error, and so is an unquoted number with a dot, since YAML reads 4.20 as 4.2.
options:
  _input:
    description: The version.
    type: str
    required: true
  wanted:
    description: The range.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: The release is a supported one
  ansible.builtin.assert:
    that: version is gpufleet.openshift.satisfies('>= 4.14, < 4.20 || >= 4.21.3')
"""

RETURN = r"""
_value:
  description: Whether it is.
  type: bool
"""

from typing import Any, Callable

from ansible.errors import AnsibleFilterError

from ..module_utils.errors import GpuFleetError
from ..module_utils.stack.recipes import versions


def satisfies(version: object, wanted: object) -> bool:
    try:
        return versions.satisfies(version, wanted)
    except GpuFleetError as error:
        raise AnsibleFilterError(str(error)) from None


class TestModule:
    def tests(self) -> dict[str, Callable[..., Any]]:
        return {"satisfies": satisfies}
