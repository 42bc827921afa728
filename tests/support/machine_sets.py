"""The manual's table of the fields in which a GPU MachineSet differs from its source."""

import re

from lab import clouds
from lab.paths import CHECKOUT
from plugins.module_utils.kube.merging import leaves, merge

PROVIDER = "spec.template.spec.providerSpec.value."
ARGO = {"argocd.argoproj.io/tracking-id": "machines:machine.openshift.io/MachineSet:openshift-machine-api/worker"}
# For each cloud, a worker's settings that are all wrong for a GPU.
UNFIT = {
    "AWS": {
        "spotMarketOptions": {},
        "marketType": "Spot",
        "capacityReservationId": "cr-0123456789abcdef0",
        "placementGroupName": "web",
        "placementGroupPartition": 2,
        "networkInterfaceType": "EFA",
        "placement": {"tenancy": "host", "host": {"affinity": "AnyAvailable"}},
    },
    "Azure": {"spotVMOptions": {}, "capacityReservationGroupID": "/subscriptions/1/web", "availabilitySet": "web"},
    "GCP": {
        "preemptible": True,
        "provisioningModel": "Spot",
        "onHostMaintenance": "Migrate",
        "disks": [{"boot": True, "image": "rhcos", "sizeGb": 128, "type": "hyperdisk-balanced"}],
    },
}


def documented_fields(platform):
    rows = re.findall(rf"^\| (All|{platform}) \| (.*?) \|", (CHECKOUT / "docs/machine-sets.md").read_text(), re.M)
    return {PROVIDER * (cloud != "All") + field for cloud, cell in rows for field in re.findall(r"`(.*?)`", cell)}


def differing_fields(platform, source, derived):
    """A field that the manual does not have is given by its whole path."""

    def values(item):
        metadata = {key: item["metadata"].get(key) for key in ("name", "labels", "annotations")}
        spec = item["spec"]["template"]["spec"]["providerSpec"]["value"]
        empty = {PROVIDER + key: {} for key, value in spec.items() if value == {}}
        return dict(leaves({"metadata": metadata, "spec": item["spec"]})) | empty

    before, after, fields = values(source), values(derived), documented_fields(platform)
    paths = [path for path in before | after if before.get(path) != after.get(path)]
    return {next((field for field in fields if f"{path}.".startswith(f"{field}.")), path) for path in paths}


def with_template(machine_set, provider=None, **machine):
    spec = {"providerSpec": {"value": provider or {}}, **machine}
    return merge(machine_set, {"spec": {"template": {"spec": spec}}})


def unfit_worker(platform):
    """An infra set of spot instances that Argo CD and Hive own, and that is autoscaled."""
    source = clouds.worker_set(platform, clouds.CLOUDS[platform].zones[0], 0, "infra")
    role = "node-role.kubernetes.io/infra"
    source = with_template(
        source, UNFIT[platform], metadata={"labels": {role: ""}}, taints=[{"key": role, "effect": "NoSchedule"}]
    )
    sizes = {"machine.openshift.io/GPU": "0", "machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "9"}
    metadata = {"annotations": ARGO | sizes, "labels": {"hive.openshift.io/machine-pool": "infra"}}
    labels = {"machine.openshift.io/cluster-api-machine-role": "infra", "app.kubernetes.io/instance": "machines"}
    return merge(source, {"metadata": metadata, "spec": {"template": {"metadata": {"labels": labels}}}})
