"""Clusters on AWS, Azure and GCP: what each cloud sells, and the worker MachineSets that the installer writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab import site
from lab.api import Object, manifest
from lab.openshift import OpenShift
from lab.sandbox import wait_until

NAMESPACE, CLUSTER_ID = "openshift-machine-api", "ocp4-x7k2p"
KINDS = ("ClusterAutoscaler", "Machine", "MachineAutoscaler", "MachineSet")
PREFIX = "machine.openshift.io/"
CLUSTER_LABEL, SET_LABEL = f"{PREFIX}cluster-api-cluster", f"{PREFIX}cluster-api-machineset"
GCP_ACCELERATORS = {"nvidia-tesla-t4": "T4", "nvidia-tesla-p4": "P4", "nvidia-tesla-v100": "V100-SXM2-16GB"}


@dataclass(frozen=True)
class InstanceType:
    cpus: int
    memory_gib: int
    model: str = ""
    gpus: int = 0
    architecture: str = "amd64"
    # Whether the region's last zone lacks it.
    is_rare: bool = False


@dataclass(frozen=True)
class Cloud:
    platform: str
    region: str
    zones: tuple[str, ...]
    type_field: str
    types: dict[str, InstanceType]
    worker_spec: Callable[[str], Object]
    set_suffix: Callable[[str], str]

    def zone_of(self, provider_spec: Object) -> str:
        return str(provider_spec.get("placement", {}).get("availabilityZone") or provider_spec.get("zone") or "")

    def type_of(self, provider_spec: Object) -> InstanceType | None:
        """With the cards that GCP attaches on request. Only Azure ignores letter case."""
        name = provider_spec.get(self.type_field, "")
        spelled = {known.lower(): known for known in self.types}.get(name.lower()) if self.platform == "Azure" else name
        found = self.types.get(spelled or "")
        if found and (attached := provider_spec.get("gpus")):
            model = GCP_ACCELERATORS.get(attached[0]["type"], "")
            return InstanceType(found.cpus, found.memory_gib, model, attached[0].get("count") or 1)
        return found


def _aws_worker(zone: str) -> Object:
    def named(suffix: str) -> Object:
        return {"filters": [{"name": "tag:Name", "values": [f"{CLUSTER_ID}-{suffix}"]}]}

    disk = {"encrypted": True, "iops": 0, "kmsKey": {"arn": ""}, "volumeSize": 120, "volumeType": "gp3"}
    return {
        "kind": "AWSMachineProviderConfig",
        "ami": {"id": "ami-0123456789abcdef0"},
        "blockDevices": [{"ebs": disk}],
        "capacityReservationId": "",
        "credentialsSecret": {"name": "aws-cloud-credentials"},
        "deviceIndex": 0,
        "iamInstanceProfile": {"id": f"{CLUSTER_ID}-worker-profile"},
        "instanceType": "m6i.xlarge",
        "metadataServiceOptions": {},
        "placement": {"availabilityZone": zone, "region": zone[:-1]},
        "securityGroups": [named("node"), named("lb")],
        "subnet": named(f"subnet-private-{zone}"),
        "tags": [{"name": f"kubernetes.io/cluster/{CLUSTER_ID}", "value": "owned"}],
    }


def _azure_worker(zone: str) -> Object:
    gallery = f"/resourceGroups/{CLUSTER_ID}-rg/providers/Microsoft.Compute/galleries/gallery_ocp4_x7k2p"
    image = dict.fromkeys(("offer", "publisher", "sku", "version"), "")
    managed = {"securityProfile": {"diskEncryptionSet": {}}, "storageAccountType": "Premium_LRS"}
    return {
        "kind": "AzureMachineProviderSpec",
        "acceleratedNetworking": True,
        "credentialsSecret": {"name": "azure-cloud-credentials", "namespace": NAMESPACE},
        "diagnostics": {},
        "image": image | {"resourceID": f"{gallery}/images/{CLUSTER_ID}-gen2/versions/latest"},
        "location": "eastus",
        "managedIdentity": f"{CLUSTER_ID}-identity",
        "natRule": None,
        "networkResourceGroup": f"{CLUSTER_ID}-rg",
        "osDisk": {"diskSettings": {}, "diskSizeGB": 128, "managedDisk": managed, "osType": "Linux"},
        "publicIP": False,
        "publicLoadBalancer": CLUSTER_ID,
        "resourceGroup": f"{CLUSTER_ID}-rg",
        "securityProfile": {"settings": {}},
        "subnet": f"{CLUSTER_ID}-worker-subnet",
        "vmSize": "Standard_D4s_v3",
        "vnet": f"{CLUSTER_ID}-vnet",
        "zone": zone,
    }


def _gcp_worker(zone: str) -> Object:
    image = "projects/rhcos-cloud/global/images/rhcos-9-6-20260217-1-gcp-x86-64"
    return {
        "kind": "GCPMachineProviderSpec",
        "canIPForward": False,
        "credentialsSecret": {"name": "gcp-cloud-credentials"},
        "deletionProtection": False,
        "disks": [{"autoDelete": True, "boot": True, "image": image, "sizeGb": 128, "type": "pd-ssd"}],
        "machineType": "n2-standard-4",
        "networkInterfaces": [{"network": f"{CLUSTER_ID}-network", "subnetwork": f"{CLUSTER_ID}-worker-subnet"}],
        "projectID": "example",
        "region": zone[:-2],
        "serviceAccounts": [{"email": f"{CLUSTER_ID}-w@example.com", "scopes": ["cloud-platform"]}],
        "shieldedInstanceConfig": {},
        "tags": [f"{CLUSTER_ID}-worker"],
        "zone": zone,
    }


_AWS_TYPES = {
    "m6i.xlarge": InstanceType(4, 16),
    "m6g.xlarge": InstanceType(4, 16, architecture="arm64"),
    "g4dn.xlarge": InstanceType(4, 16, "T4", 1),
    "g4dn.2xlarge": InstanceType(8, 32, "T4", 1),
    "g4dn.12xlarge": InstanceType(48, 192, "T4", 4),
    "g6.xlarge": InstanceType(4, 16, "L4", 1),
    "g6e.2xlarge": InstanceType(8, 64, "L40S", 1),
    "g6e.12xlarge": InstanceType(48, 384, "L40S", 4),
    "p4d.24xlarge": InstanceType(96, 1152, "A100-SXM4-40GB", 8, is_rare=True),
    "p5.48xlarge": InstanceType(192, 2048, "H100-80GB-HBM3", 8, is_rare=True),
}
_AZURE_TYPES = {
    "Standard_D4s_v3": InstanceType(4, 16),
    "Standard_NC4as_T4_v3": InstanceType(4, 28, "T4", 1),
    "Standard_NC24ads_A100_v4": InstanceType(24, 220, "A100-80GB-PCIe", 1),
    "Standard_ND96isr_MI300X_v5": InstanceType(96, 1850, "MI300X", 8, is_rare=True),
}
_GCP_TYPES = {
    "n2-standard-4": InstanceType(4, 16),
    "n1-standard-4": InstanceType(4, 15),
    "g2-standard-4": InstanceType(4, 16, "L4", 1),
    "a2-highgpu-1g": InstanceType(12, 85, "A100-SXM4-40GB", 1),
    "a3-highgpu-8g": InstanceType(208, 1872, "H100-80GB-HBM3", 8, is_rare=True),
}
_AWS_ZONES, _GCP_ZONES = (tuple(region + zone for zone in "abc") for region in ("us-east-1", "us-central1-"))
CLOUDS = {
    "AWS": Cloud("AWS", "us-east-1", _AWS_ZONES, "instanceType", _AWS_TYPES, _aws_worker, str),
    "Azure": Cloud("Azure", "eastus", ("1", "2", "3"), "vmSize", _AZURE_TYPES, _azure_worker, "eastus{}".format),
    "GCP": Cloud("GCP", "us-central1", _GCP_ZONES, "machineType", _GCP_TYPES, _gcp_worker, lambda zone: zone[-1]),
}


def cloud_of(provider_spec: Object) -> Cloud:
    return next(cloud for name, cloud in CLOUDS.items() if provider_spec["kind"].startswith(name))


def worker_set(platform: str, zone: str, replicas: int = 1, pool: str = "worker") -> Object:
    cloud = CLOUDS[platform]
    name = f"{CLUSTER_ID}-{pool}-{cloud.set_suffix(zone)}"
    common = {"apiVersion": f"{PREFIX}v1beta1", "metadata": {}, "userDataSecret": {"name": "worker-user-data"}}
    roles = {f"{PREFIX}cluster-api-machine-{key}": "worker" for key in ("role", "type")}
    selected = {CLUSTER_LABEL: CLUSTER_ID, SET_LABEL: name}
    machine = {"lifecycleHooks": {}, "metadata": {}, "providerSpec": {"value": common | cloud.worker_spec(zone)}}
    template = {"metadata": {"labels": selected | roles}, "spec": machine}
    spec = {"replicas": replicas, "selector": {"matchLabels": selected}, "template": template}
    labels = {CLUSTER_LABEL: CLUSTER_ID} | (roles if platform == "Azure" else {})
    return manifest("MachineSet", name, NAMESPACE, {"labels": labels}, spec=spec)


def start(cluster: OpenShift, platform: str = "AWS", *standins: str, workers: Sequence[int] = (1, 1, 0)) -> None:
    """Starts a cluster with the Machine API, the autoscaler and these other stand-ins."""
    cluster.install(nodes=False, more_kinds=KINDS)
    for name, address in site.EXISTING_NODES.items():
        if name.startswith("control"):
            cluster.add_node(name, address, ["master"])
    cluster.start_standins(*standins, "machine_api", "autoscaler")
    move_to(cluster, platform, workers)


def move_to(cluster: OpenShift, platform: str, workers: Sequence[int] = (1, 1, 0)) -> None:
    """Replaces every MachineSet with the installer's for that platform, which have so many `workers` in each zone."""
    api, cloud = cluster.api, CLOUDS[platform]
    for item in (item for kind in ("ClusterAutoscaler", "MachineAutoscaler", "MachineSet") for item in api.list(kind)):
        api.delete(item)
    wait_until(lambda: not api.list("Machine") and not api.list("MachineAutoscaler"), "the old Machines to go")
    status = {"platform": platform, "platformStatus": {"type": platform}}
    api.set_status(manifest("Infrastructure", "cluster"), status)
    for zone, replicas in zip(cloud.zones, workers, strict=True):
        api.create(worker_set(platform, zone, replicas))

    def are_ready() -> bool:
        return [item.get("status", {}).get("readyReplicas", 0) for item in api.list("MachineSet")] == list(workers)

    wait_until(are_ready, "the workers")
