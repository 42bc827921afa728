"""Which operators are installed, wherever and by whomever."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..kube.client import Cluster
from ..kube.kinds import CSV, Object
from ..kube.objects import dig, labels_of, name_of

# OLM copies a cluster-wide operator's CSV into every namespace.
ORIGINALS = "!olm.copiedFrom"
GPU_OPERATOR, AMD_OPERATOR, KMM, NFD = "gpu-operator-certified", "amd-gpu-operator", "kernel-module-management", "nfd"
USUAL_NAMESPACES = {
    GPU_OPERATOR: "nvidia-gpu-operator",
    AMD_OPERATOR: "openshift-amd-gpu",
    KMM: "openshift-kmm",
    NFD: "openshift-nfd",
}
OPERATOR_OF_VENDOR = {"nvidia": GPU_OPERATOR, "amd": AMD_OPERATOR}
# NFD serves both vendors.
VENDOR_OF_PACKAGE = {**{package: vendor for vendor, package in OPERATOR_OF_VENDOR.items()}, KMM: "amd"}


@dataclass(frozen=True)
class Install:
    namespace: str
    version: str


def version_of(csv: Object) -> str:
    return str(dig(csv, "spec", "version") or version_in(name_of(csv)))


def version_in(csv_name: str) -> str:
    return csv_name.partition(".")[2].removeprefix("v")


def succeeded(csv: Object | None) -> bool:
    return dig(csv, "status", "phase") == "Succeeded"


def is_release_of(csv: Object, package: str) -> bool:
    own_label = f"operators.coreos.com/{package}.{csv['metadata']['namespace']}"
    return own_label in labels_of(csv) or bool(re.match(rf"{re.escape(package)}\.v?\d", name_of(csv)))


def original_csvs(cluster: Cluster) -> list[Object]:
    return list(cluster.items(CSV, labelSelector=ORIGINALS))


def gpu_operators(csvs: Iterable[Object]) -> dict[str, Install]:
    """By package. During an upgrade the release that works counts."""
    return {
        package: Install(csv["metadata"]["namespace"], version_of(csv))
        for csv in sorted(csvs, key=succeeded)
        for package in USUAL_NAMESPACES
        if is_release_of(csv, package)
    }


def namespace_of(cluster: Cluster, package: str) -> str:
    install = gpu_operators(original_csvs(cluster)).get(package)
    return install.namespace if install else USUAL_NAMESPACES[package]
