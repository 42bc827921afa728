from __future__ import annotations

DOCUMENTATION = r"""
name: _card_sources
short_description: (private) The hypervisors and systems that discover.yml reads
author: The gpufleet.openshift maintainers
description:
  - The function C(card_sources) of C(plugin_utils/card_sources.py).
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.card_sources import card_sources


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[Any]:
        return [card_sources(variables["groups"], variables["hostvars"], variables["ansible_play_hosts"])]
