"""Has Python keep the bytecode of the collection's controller code, as it does for any other package.

Ansible's own importer compiles a collection's files anew in each process, which takes longer than most cluster tasks.
This file does not travel to managed hosts.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_PACKAGES = tuple(f"{__name__}.{name}." for name in ("module_utils", "modules", "plugin_utils"))


class _SourceFileFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(_PACKAGES)):
            return None
        file = Path(next(iter(path)), f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if file.is_file() else None


sys.meta_path.insert(0, _SourceFileFinder)
