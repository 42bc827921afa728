"""Installs etcd, Kubernetes and oc from conda-forge, without conda."""

from __future__ import annotations

import asyncio

import rattler

from lab import paths

PACKAGES = {
    "1.34": ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd", "openshift-cli"],
    "1.21": ["kubernetes-server=1.21", "etcd"],
}


async def _install(minor: str) -> None:
    cache = paths.STATE / "tools" / "cache"
    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES[minor],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, paths.kubernetes_bin(minor).parent, cache_dir=cache, show_progress=False)


def install() -> None:
    for minor, packages in PACKAGES.items():
        stamp = paths.kubernetes_bin(minor).parent / "installed"
        if not stamp.exists() or stamp.read_text().split() != packages:
            print(f"Installing into .lab/ from conda-forge: {' '.join(packages)}", flush=True)
            asyncio.run(_install(minor))
            stamp.write_text(" ".join(packages))
