"""Virtual environments for the programs that cannot share .venv: other releases of Ansible, and Galaxy's importer."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lab import paths
from lab.install import conda


@dataclass(frozen=True)
class Environment:
    name: str
    packages: tuple[str, ...]
    # Installed without what they depend on.
    bare_packages: tuple[str, ...] = ()
    # From conda-forge. Empty means this process's own.
    python: str = ""

    def install(self) -> Path:
        """The folder of its programs. Quick when it is there."""
        tools = (paths.STATE / "tools").resolve()
        folder, requirements = tools / self.name, paths.CHECKOUT / "requirements.txt"
        stamp, wanted = folder / "installed", f"{self}\n{requirements.read_text()}"
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing into .lab/: {' '.join(self.packages + self.bare_packages)}", flush=True)
            python = _conda_python(self.python, tools) if self.python else Path(sys.executable)
            subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
            pip = [str(folder / "bin/pip"), "install", "--quiet", "--no-compile"]
            subprocess.run([*pip, "-r", requirements, *self.packages], check=True)
            if self.bare_packages:
                subprocess.run([*pip, "--no-deps", *self.bare_packages], check=True)
            stamp.write_text(wanted)
        return folder / "bin"


def _conda_python(version: str, tools: Path) -> Path:
    prefix = tools / f"python-{version}"
    conda.install([f"python={version}"], prefix)
    return prefix / "bin/python"


# The collections in 2.16's own bundle are older than galaxy.yml allows. Bundle 10.1 has its community.general floor.
OLDEST_ANSIBLE = Environment("ansible-oldest", ("ansible-core~=2.16.0",), ("ansible==10.1.0",))
NEWEST_ANSIBLE = Environment("ansible-newest", ("ansible-core~=2.22.0",), ("ansible==15.0.0",), python="3.13")
# It caps ansible-lint and attrs below the versions in .venv.
GALAXY_IMPORTER = Environment("galaxy-importer", ("galaxy-importer==0.4.44",))
