from __future__ import annotations

DOCUMENTATION = r"""
name: _from_text
short_description: (private) Read a value that a survey gives as text
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description: Text that is a list or a mapping in YAML or JSON becomes one. Other text is trimmed, and other values stay.
"""

from typing import Any, Callable

from ..plugin_utils.settings.typed_text import from_text


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_from_text": from_text}
