"""The operators that the lab's catalogs offer."""

from __future__ import annotations

import copy
import functools
import hashlib
import json
from dataclasses import dataclass

from lab import crds, paths
from lab.api import Object, manifest
from lab.releases import Release

MODES = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
NFD_WORKER_CONFIG = (
    'sources:\n  pci:\n    deviceClassWhitelist: ["0200", "03", "12"]\n    deviceLabelFields: [vendor]\n'
)
GPU_OPERATOR = "gpu-operator-certified"
REQUIRED_SECTIONS = "daemonsets dcgm dcgmExporter devicePlugin driver gfd nodeStatusExporter operator toolkit"
# GPU Operator release: its default driver
DEFAULT_DRIVERS = {"1.9": "470.82.01", "25.10": "580.95.05", "26.3": "580.126.20", "26.7": "595.91.07"}
# The drivers of other branches that a release names, as DRIVER_IMAGE-<branch>.
OTHER_DRIVERS = {"25.10": ["570.195.03"], "26.3": ["595.71.05"], "26.7": ["580.173.02", "610.57.04"]}
# As in the real bundle, it pins an older driver than the operator's own, and has no toleration.
GPU_CLUSTER_EXAMPLE = manifest(
    "GPUCluster",
    "gpu-cluster",
    spec={
        "draDriver": {"repository": "nvcr.io/nvidia", "image": "dra-driver-nvidia-gpu", "version": "v0.4.1"},
        "dcgmExporter": {"enabled": True},
    },
)


def driver_image(driver_version: str) -> str:
    return f"nvcr.io/nvidia/driver@sha256:{hashlib.sha256(driver_version.encode()).hexdigest()}"


def _operand_images(release: str) -> dict[str, str]:
    """The GPU Operator's environment. No release names an image for GPUDirect Storage."""
    others = {f"DRIVER_IMAGE-{version[:3]}": driver_image(version) for version in OTHER_DRIVERS.get(release, ())}
    gdrcopy = {"GDRCOPY_IMAGE": driver_image(release).replace("/driver@", "/cloud-native/gdrdrv@")} if others else {}
    return {"DRIVER_IMAGE": driver_image(DEFAULT_DRIVERS[release]), **others, **gdrcopy}


@dataclass(frozen=True)
class Package:
    """`channels` lists each channel's versions, oldest first; the first channel is the default."""

    name: str
    catalog: str
    channels: dict[str, list[str]]
    crds: list[Object]
    examples: list[Object]
    install_modes: tuple[str, ...] = MODES[:2]

    def csv_name(self, version: str) -> str:
        # Red Hat's own operators have no v.
        return f"{self.name}.{'' if self.catalog == 'redhat-operators' else 'v'}{version}"

    def crds_of(self, version: str) -> list[Object]:
        return [*self.crds, _gpu_cluster_crd()] if self._has_dra(version) else self.crds

    def _has_dra(self, version: str) -> bool:
        return self.name == GPU_OPERATOR and version.startswith("26.7.")

    def description(self, version: str) -> Object:
        """What the catalog and the CSV both say of a release."""
        owned = [
            {"name": crd["metadata"]["name"], "version": entry["name"], "kind": crd["spec"]["names"]["kind"]}
            for crd in self.crds_of(version)
            for entry in crd["spec"]["versions"]
        ]
        return {
            "displayName": self.name,
            "version": version,
            "installModes": [{"type": mode, "supported": mode in self.install_modes} for mode in MODES],
            "customresourcedefinitions": {"owned": owned},
        }

    def install_strategy(self, version: str) -> Object:
        images = _operand_images(version.rpartition(".")[0]) if self.name == GPU_OPERATOR else {}
        env = [{"name": name, "value": image} for name, image in images.items()]
        template = {"spec": {"containers": [{"name": "manager", "env": env}]}}
        deployment = {"name": self.name, "spec": {"selector": {}, "template": template}}
        return {"strategy": "deployment", "spec": {"deployments": [deployment]}}

    def annotations(self, version: str) -> dict[str, str]:
        """The example NVIDIADriver names the release's own default driver, by its digest."""
        examples = [copy.deepcopy(example) for example in self.examples if example["kind"] != "GPUCluster"]
        if self._has_dra(version):
            examples.append(next((own for own in self.examples if own["kind"] == "GPUCluster"), GPU_CLUSTER_EXAMPLE))
        for example in (example for example in examples if example["kind"] == "NVIDIADriver"):
            example["spec"]["version"] = driver_image(DEFAULT_DRIVERS[version.rpartition(".")[0]]).partition("@")[2]
        return {"alm-examples": json.dumps(examples)}


def _schema(required: str, optional: str) -> Object:
    sections = dict.fromkeys(f"{required} {optional}".split(), crds.OPEN_SCHEMA)
    spec = {"type": "object", "required": required.split(), "properties": sections}
    return {"type": "object", "properties": {"spec": spec, "status": crds.OPEN_SCHEMA}}


def _gpu_cluster_crd() -> Object:
    schema = _schema("draDriver", "daemonsets dcgm dcgmExporter hostPaths")
    message = "GPUCluster is a singleton, metadata.name must be 'gpu-cluster'"
    schema["x-kubernetes-validations"] = [{"rule": "self.metadata.name == 'gpu-cluster'", "message": message}]
    return crds.crd_for("GPUCluster", schema=schema)


def _examples(upstream_file: str, own: list[Object]) -> list[Object]:
    folder = paths.upstream()
    return list(json.loads((folder / "samples" / upstream_file).read_text())) if folder else own


def _nfd(legacy: bool) -> list[Package]:
    file = "old/nodefeaturediscoveries.nfd.openshift.io-4.8-v1.yaml" if legacy else ""
    owned = [crds.crd_for("NodeFeatureDiscovery", file, _schema("workerConfig", "operand"))]
    owned += [] if legacy else [crds.crd_for("NodeFeatureRule")]
    spec = {
        "operand": {"imagePullPolicy": "IfNotPresent", "image": "registry.example.com/nfd"},
        "workerConfig": {"configData": NFD_WORKER_CONFIG},
        # As in the real bundle, the example has a key that the current CRD has dropped.
        "customConfig": {"configData": ""},
    }
    examples = [manifest("NodeFeatureDiscovery", "nfd-instance", "openshift-nfd", spec=spec)]
    channels = {"4.8": ["4.8.0-202110121407"]} if legacy else {"stable": ["4.21.0-202602171205"]}
    return [
        Package("nfd", "community-operators", {"alpha": ["4.7.0"]}, owned, examples),
        Package("nfd", "redhat-operators", channels, owned, examples),
    ]


def _gpu_operator(legacy: bool) -> Package:
    schema = _schema(REQUIRED_SECTIONS, "mig migManager validator" + ("" if legacy else " cdi gdrcopy gds"))
    spec: Object = {**{section: {} for section in REQUIRED_SECTIONS.split()}, "mig": {"strategy": "single"}}
    if legacy:
        policy = manifest("ClusterPolicy", "gpu-cluster-policy", spec=spec)
        owned = [crds.crd_for("ClusterPolicy", "old/nvidia.com_clusterpolicies-v1.9.1.yaml", schema)]
        examples = _examples("nvidia-alm-examples-v1.9.1.json", [policy])
        return Package(GPU_OPERATOR, "certified-operators", {"v1.9.0": ["1.9.0", "1.9.1"]}, owned, examples)
    spec["driver"] = {"upgradePolicy": {"autoUpgrade": True}}
    spec["dcgmExporter"] = {"config": {"name": ""}, "serviceMonitor": {"enabled": True}}
    driver = manifest("NVIDIADriver", "gpu-driver", spec={"repository": "nvcr.io/nvidia", "image": "driver"})
    examples = _examples(
        "nvidia-alm-examples-v26.7.0.json", [driver, manifest("ClusterPolicy", "gpu-cluster-policy", spec=spec)]
    )
    owned = [
        crds.crd_for("ClusterPolicy", "nvidia.com_clusterpolicies.yaml", schema),
        crds.crd_for("NVIDIADriver", "nvidia.com_nvidiadrivers.yaml"),
    ]
    channels = {"v26.3": ["26.3.2", "26.3.3"], "v25.10": ["25.10.1"], "v26.7": ["26.7.0"]}
    channels["stable"] = ["25.10.1", "26.3.2", "26.3.3", "26.7.0"]
    return Package(GPU_OPERATOR, "certified-operators", channels, owned, examples)


def _amd() -> list[Package]:
    driver = {"image": "my.registry.example.com/placeholder", "version": "30.20.1"}
    example = manifest("DeviceConfig", "test", "placeholder", spec={"driver": driver})
    owned = [crds.crd_for("DeviceConfig", "amd.com_deviceconfigs.yaml")]
    examples = _examples("amd-alm-examples-v1.5.2.json", [example])
    modules = [crds.own_crd("Module")]
    return [
        Package("kernel-module-management", "redhat-operators", {"stable": ["2.5.1"]}, modules, [], MODES[3:]),
        Package("amd-gpu-operator", "certified-operators", {"alpha": ["1.4.1", "1.5.2"]}, owned, examples, MODES[3:]),
    ]


@functools.cache
def packages(release: Release) -> list[Package]:
    legacy = release.minor < (4, 9)
    return [*_nfd(legacy), _gpu_operator(legacy), *([] if legacy else _amd())]
