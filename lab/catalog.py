"""The operators that the lab's catalogs offer."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass

from lab import crds, paths
from lab.api import Object, manifest
from lab.releases import Release

INSTALL_MODES = [
    {"type": mode, "supported": mode in ("OwnNamespace", "SingleNamespace")}
    for mode in ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
]
NFD_WORKER_CONFIG = (
    'sources:\n  pci:\n    deviceClassWhitelist: ["0200", "03", "12"]\n    deviceLabelFields: [vendor]\n'
)
REQUIRED_SECTIONS = "daemonsets dcgm dcgmExporter devicePlugin driver gfd nodeStatusExporter operator toolkit".split()  # noqa: SIM905


@dataclass(frozen=True)
class Package:
    """`channels` lists each channel's versions, oldest first; the first channel is the default."""

    name: str
    catalog: str
    channels: dict[str, list[str]]
    crd: Object
    examples: list[Object]

    def csv_name(self, version: str) -> str:
        # Red Hat's own operators have no v.
        return f"{self.name}.{'' if self.catalog == 'redhat-operators' else 'v'}{version}"

    def description(self, version: str) -> Object:
        """What the catalog and the CSV both say of a release."""
        owned = [
            {"name": self.crd["metadata"]["name"], "version": entry["name"], "kind": self.crd["spec"]["names"]["kind"]}
            for entry in self.crd["spec"]["versions"]
        ]
        return {
            "displayName": self.name,
            "version": version,
            "installModes": INSTALL_MODES,
            "customresourcedefinitions": {"owned": owned},
        }

    @property
    def annotations(self) -> dict[str, str]:
        return {"alm-examples": json.dumps(self.examples)}


def _schema(sections: list[str], required: list[str]) -> Object:
    spec = {"type": "object", "required": required, "properties": dict.fromkeys(sections, crds.OPEN_SCHEMA)}
    return {"type": "object", "properties": {"spec": spec, "status": crds.OPEN_SCHEMA}}


def _nfd(release: Release) -> list[Package]:
    legacy = release.minor < (4, 9)
    file = "old/nodefeaturediscoveries.nfd.openshift.io-4.8-v1.yaml" if legacy else ""
    crd = crds.crd_for("NodeFeatureDiscovery", file, _schema(["operand", "workerConfig"], ["workerConfig"]))
    spec = {
        "operand": {"imagePullPolicy": "IfNotPresent"},
        "workerConfig": {"configData": NFD_WORKER_CONFIG},
        # As in the real bundle, the example has a key that the current CRD has dropped.
        "customConfig": {"configData": ""},
    }
    examples = [manifest("NodeFeatureDiscovery", "nfd-instance", "openshift-nfd", spec=spec)]
    channels = {"4.8": ["4.8.0-202110121407"]} if legacy else {"stable": ["4.21.0-202602171205"]}
    return [
        Package("nfd", "community-operators", {"alpha": ["4.7.0"]}, crd, examples),
        Package("nfd", "redhat-operators", channels, crd, examples),
    ]


def _gpu_operator(release: Release) -> Package:
    legacy = release.minor < (4, 9)
    file = "old/nvidia.com_clusterpolicies-v1.9.1.yaml" if legacy else "nvidia.com_clusterpolicies.yaml"
    crd = crds.crd_for("ClusterPolicy", file, _schema([*REQUIRED_SECTIONS, "mig", "validator"], REQUIRED_SECTIONS))
    if upstream := paths.upstream():
        sample = upstream / f"samples/nvidia-alm-examples-v{'1.9.1' if legacy else '26.7.0'}.json"
        examples = json.loads(sample.read_text())
    else:
        spec: Object = {section: {} for section in REQUIRED_SECTIONS}
        spec["driver" if legacy else "operator"] = {"use_ocp_driver_toolkit": True}
        spec["mig"] = {"strategy": "single"}
        other = {"apiVersion": "nvidia.com/v1alpha1", "kind": "NVIDIADriver", "metadata": {"name": "gpu-driver"}}
        examples = [{**other, "spec": {}}, manifest("ClusterPolicy", "gpu-cluster-policy", spec=spec)]
    if legacy:
        channels = {"v1.9.0": ["1.9.0", "1.9.1"]}
    else:
        channels = {"v26.3": ["26.3.2", "26.3.3"], "v26.7": ["26.7.0"], "stable": ["26.3.2", "26.3.3", "26.7.0"]}
    return Package("gpu-operator-certified", "certified-operators", channels, crd, examples)


@functools.cache
def packages(release: Release) -> list[Package]:
    return [*_nfd(release), _gpu_operator(release)]
