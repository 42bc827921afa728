"""The kinds of object that the collection reads and writes. Knowing them saves the API discovery."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Object = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool

    def path(self, name: str | None = None, namespace: str | None = None) -> str:
        parts = ["apis" if "/" in self.api_version else "api", *self.api_version.split("/")]
        if self.namespaced and namespace:
            parts += ["namespaces", namespace]
        parts += [self.plural] if name is None else [self.plural, name]
        return "/" + "/".join(quote(part, safe=":") for part in parts)

    def new(self, name: str, namespace: str | None = None, **body: Any) -> Object:
        metadata = {"name": name, **body.pop("metadata", {})}
        if self.namespaced:
            metadata["namespace"] = namespace
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **body}


CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", True)
EVENT = Kind("v1", "Event", "events", True)
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods", True)
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", True)
SECRET = Kind("v1", "Secret", "secrets", True)
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", True)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", True)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False)
_ADMISSION = "admissionregistration.k8s.io/v1"
ADMISSION_POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
ADMISSION_BINDING = Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False)
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
CSR = Kind("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests", False)
DEVICE_CLASS = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", False)
RESOURCE_CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", True)
RESOURCE_CLAIM_TEMPLATE = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", True)
RESOURCE_SLICE = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", False)

CLUSTER_VERSION = Kind("config.openshift.io/v1", "ClusterVersion", "clusterversions", False)
INFRASTRUCTURE = Kind("config.openshift.io/v1", "Infrastructure", "infrastructures", False)
PROXY = Kind("config.openshift.io/v1", "Proxy", "proxies", False)
IMAGE_STREAM = Kind("image.openshift.io/v1", "ImageStream", "imagestreams", True)
MACHINE_CONFIG = Kind("machineconfiguration.openshift.io/v1", "MachineConfig", "machineconfigs", False)
MACHINE_CONFIG_POOL = Kind("machineconfiguration.openshift.io/v1", "MachineConfigPool", "machineconfigpools", False)
MACHINE_SET = Kind("machine.openshift.io/v1beta1", "MachineSet", "machinesets", True)

CATALOG_SOURCE = Kind("operators.coreos.com/v1alpha1", "CatalogSource", "catalogsources", True)
CSV = Kind("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "clusterserviceversions", True)
INSTALL_PLAN = Kind("operators.coreos.com/v1alpha1", "InstallPlan", "installplans", True)
OPERATOR_GROUP = Kind("operators.coreos.com/v1", "OperatorGroup", "operatorgroups", True)
PACKAGE_MANIFEST = Kind("packages.operators.coreos.com/v1", "PackageManifest", "packagemanifests", True)
SUBSCRIPTION = Kind("operators.coreos.com/v1alpha1", "Subscription", "subscriptions", True)

NFD_INSTANCE = Kind("nfd.openshift.io/v1", "NodeFeatureDiscovery", "nodefeaturediscoveries", True)
# This API group exists in every release that has rules; later releases copy them to the upstream group.
NFD_RULE = Kind("nfd.openshift.io/v1alpha1", "NodeFeatureRule", "nodefeaturerules", True)
DEVICE_CONFIG = Kind("amd.com/v1alpha1", "DeviceConfig", "deviceconfigs", True)
NVIDIA_DRIVER = Kind("nvidia.com/v1alpha1", "NVIDIADriver", "nvidiadrivers", False)
CLUSTER_POLICY = Kind("nvidia.com/v1", "ClusterPolicy", "clusterpolicies", False)
GPU_CLUSTER = Kind("nvidia.com/v1alpha1", "GPUCluster", "gpuclusters", False)
HARDWARE_PROFILE = Kind("infrastructure.opendatahub.io/v1", "HardwareProfile", "hardwareprofiles", True)
ACCELERATOR_PROFILE = Kind("dashboard.opendatahub.io/v1", "AcceleratorProfile", "acceleratorprofiles", True)
