"""Installs packages from conda-forge, without conda."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path

import rattler

from lab import paths


def install(packages: Sequence[str], prefix: Path) -> None:
    cache = (paths.STATE / "tools" / "cache").resolve()

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

    asyncio.run(solve_and_install())
