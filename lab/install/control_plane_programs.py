"""Installs etcd, Kubernetes and oc from conda-forge."""

from __future__ import annotations

from lab import paths
from lab.install import conda

PACKAGES = {
    "1.34": ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd", "openshift-cli"],
    "1.21": ["kubernetes-server=1.21", "etcd"],
}


def install() -> None:
    for minor, packages in PACKAGES.items():
        stamp = paths.kubernetes_bin(minor).parent / "installed"
        if not stamp.exists() or stamp.read_text().split() != packages:
            print(f"Installing into .lab/ from conda-forge: {' '.join(packages)}", flush=True)
            conda.install(packages, stamp.parent)
            stamp.write_text(" ".join(packages))
