"""YAML that Kubernetes reads as it was meant, and that is the same for the same data."""

from __future__ import annotations

import re
from typing import Any

# Go reads the PCI ids 1e30 and 0880 as numbers, and y and n as booleans. PyYAML would leave them bare.
_AMBIGUOUS = re.compile(r"[-+.]?[0-9].*|[yn]", re.IGNORECASE)


def yaml_text(data: Any) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: yaml.SafeDumper, value: str) -> yaml.ScalarNode:
        style = "|" if "\n" in value else '"' if _AMBIGUOUS.fullmatch(value) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return str(yaml.dump(data, Dumper=Dumper, sort_keys=True, width=1 << 30))
