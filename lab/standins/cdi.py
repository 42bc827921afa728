"""The Containerized Data Importer: gives each DataVolume its claim, and imports its image into a file.

The claim belongs to the DataVolume and gets a copy of its labels and annotations. With a storage class that waits for
its first consumer, the import begins only once an instance wants the disk. The release's registry needs the pull
secret, which only the nodes have. An image from `missing.example.com` cannot be pulled. Fault `slow-import`: none ends.
"""

from __future__ import annotations

from pathlib import Path

from lab.api import Object, manifest
from lab.files import write_whole
from lab.standins.base import StandIn, condition, is_terminating, labels_of, name_of, owned_by

DEFAULT = "storageclass.kubernetes.io/is-default-class"


def disk_file(folder: Path, claim: Object) -> Path:
    """It holds the URL of the image that it was made from."""
    return folder / "disks" / str(claim["metadata"]["uid"])


def claims_of(instance: Object) -> list[str]:
    volumes = instance["spec"].get("volumes", [])
    names = (
        v.get("dataVolume", {}).get("name") or v.get("persistentVolumeClaim", {}).get("claimName") for v in volumes
    )
    return [name for name in names if name]


class Cdi(StandIn):
    kinds = ("DataVolume", "PersistentVolumeClaim", "StorageClass", "VirtualMachineInstance")

    def reconcile(self) -> None:
        for volume in self.view.all("DataVolume"):
            if not is_terminating(volume):
                self.update_status(volume, self._status_of(volume))

    def _class_of(self, volume: Object) -> Object | None:
        if name := volume["spec"]["storage"].get("storageClassName"):
            return self.view.get("StorageClass", name)
        classes = self.view.all("StorageClass")
        return next((own for own in classes if own["metadata"].get("annotations", {}).get(DEFAULT) == "true"), None)

    def _status_of(self, volume: Object) -> Object:
        name, namespace, storage_class = name_of(volume), volume["metadata"]["namespace"], self._class_of(volume)
        claim = self.view.get("PersistentVolumeClaim", name, namespace)
        if claim and disk_file(self.folder, claim).exists():
            return {"phase": "Succeeded", "progress": "100.0%", "conditions": [condition("Ready", True)]}
        if storage_class is None:
            return {"conditions": [condition("Bound", False, "ErrClaimNotValid", "no storage class to choose")]}
        if claim is None:
            self._make_claim(volume, storage_class)
            return {"phase": "Pending", "conditions": [condition("Bound", False, "NotFound", "No PVC found")]}
        is_wanted = any(name in claims_of(each) for each in self.view.all("VirtualMachineInstance", namespace))
        if storage_class["volumeBindingMode"] == "WaitForFirstConsumer" and not is_wanted:
            return {"phase": "PendingPopulation", "conditions": [condition("Bound", False, "Pending")]}
        return self._import(volume["spec"]["source"]["registry"], claim)

    def _make_claim(self, volume: Object, storage_class: Object) -> None:
        copied = {"labels": labels_of(volume), "annotations": volume["metadata"].get("annotations", {})}
        spec = {
            **volume["spec"]["storage"],
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": name_of(storage_class),
        }
        claim = manifest("PersistentVolumeClaim", name_of(volume), volume["metadata"]["namespace"], copied, spec=spec)
        if self.is_current(volume):
            self.api.ensure(owned_by(volume, claim))

    def _import(self, source: Object, claim: Object) -> Object:
        running = condition("Running", True, "Pod is running")
        if "//missing.example.com/" in source["url"]:
            running = condition("Running", False, "ImagePullFailed", f"failed to pull image: {source['url']}")
        elif source.get("pullMethod") != "node":
            running = condition("Running", False, "ImagePullFailed", "failed to pull image: unauthorized")
        elif "slow-import" not in self.settings.faults:
            write_whole(disk_file(self.folder, claim), source["url"])
            self.after(0.01, claim["metadata"]["uid"])
        return {"phase": "ImportInProgress", "progress": "12.0%", "conditions": [running]}
