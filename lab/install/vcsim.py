"""Builds the lab's vCenter from lab/servers/vcsim and Debian's source of govmomi."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from lab import cache, paths
from lab.errors import LabError

SOURCE = paths.CHECKOUT / "lab/servers/vcsim"
GOPATH = Path("/usr/share/gocode")
# Optimising would only lengthen the build.
FLAGS = ["-gcflags=github.com/...=-N -l -dwarf=false", "-ldflags=-s -w"]


def _can_build() -> bool:
    return bool(shutil.which("go")) and (GOPATH / "src/github.com/vmware/govmomi").is_dir()


def _build(program: Path) -> None:
    if not _can_build():
        raise LabError("The lab's vCenter needs Debian's golang-go and golang-github-vmware-govmomi-dev.")
    print("Building the lab's vCenter", flush=True)
    settings = {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOCACHE": str(paths.STATE / "tools/go-cache")}
    subprocess.run(["go", "build", *FLAGS, "-o", program, "."], cwd=SOURCE, env=os.environ | settings, check=True)


def program() -> Path:
    """Built on first use, and again when its source changes."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(SOURCE.glob("*.go")))).hexdigest()
    built = paths.STATE / "tools" / f"vcsim-{digest[:12]}"
    if not built.exists():
        cache.fill(built, _build)
    return built


def build_if_possible() -> None:
    """Elsewhere than on Debian, the rest of the lab still works."""
    if _can_build():
        program()
