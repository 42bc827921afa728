"""Everything the lab needs beyond the virtual environment. Quick when it is all there."""

from __future__ import annotations

import subprocess
import sys

from lab import paths
from lab.errors import LabError
from lab.install import control_plane_programs, system_packages, vcsim


def link_collection() -> None:
    # The parts are linked one by one: a link to the checkout, inside the checkout, would be a loop.
    collection = paths.COLLECTIONS / "ansible_collections/gpufleet/openshift"
    collection.mkdir(parents=True, exist_ok=True)
    for part in ("galaxy.yml", "meta", "playbooks", "plugins", "rbac", "recipes", "roles"):
        if not (collection / part).is_symlink():
            (collection / part).symlink_to(f"../../../../../{part}")


if __name__ == "__main__":
    try:
        system_packages.install()
        control_plane_programs.install()
        link_collection()
        vcsim.build_if_possible()
    except (LabError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
