"""KubeVirt's controllers and webhooks: a VirtualMachine's instance, its launcher pod, and its machine in the lab.

The real scheduler places the pod. A device that is not permitted, and a quota, leave the VM at Starting, with only a
condition to tell. An instance is a copy of the template at its start, and gets the cluster's eviction strategy,
LiveMigrate, unless it has one. A DataVolume from a template belongs to the VM. A Secret without the key `userdata`
crashes the instance, as does the fault `qemu-fails`. Why a running VM does not join is in this program's log.
"""

from __future__ import annotations

import base64
import json
from collections import Counter
from collections.abc import Iterable

from lab.api import ApiFailure, Object, manifest, path_of
from lab.sandbox import wait_until
from lab.servers import guests
from lab.servers.libvirt import Guest
from lab.standins import https
from lab.standins.base import StandIn, condition, is_terminating, labels_of, name_of, owned_by
from lab.standins.cdi import claims_of, disk_file
from lab.standins.kubevirt_guests import NeverJoins, guest_of, user_data
from lab.standins.kubevirt_rules import eviction_refusals, host_devices, vm_refusals, volume_refusals

PORT, VM, VMI = 9444, "VirtualMachine", "VirtualMachineInstance"
FINALIZERS = {VM: "kubevirt.io/virtualMachineControllerFinalize", VMI: "kubevirt.io/foregroundDeleteVirtualMachine"}
CREATED_BY = "kubevirt.io/created-by"
UNMIGRATABLE = condition("LiveMigratable", False, "HostDeviceNotLiveMigratable")


def _space(item: Object) -> str:
    return str(item["metadata"]["namespace"])


def _phase(item: Object | None) -> str:
    return str((item or {}).get("status", {}).get("phase", ""))


def _reasons(item: Object | None) -> set[str]:
    return {own.get("reason") for own in (item or {}).get("status", {}).get("conditions", [])}


class Kubevirt(StandIn):
    kinds = (VM, VMI, "DataVolume", "PersistentVolumeClaim", "Pod")

    def prepare(self) -> None:
        self._guests: dict[str, Guest | None] = {}  # by the instance's uid
        self._crashed: set[str] = set()  # the VMs' uids
        self._is_called = False
        identity = self.cluster.authority.issue("virt-api", hosts=["127.0.0.1"])
        https.serve(PORT, lambda _address: identity, lambda _url: (404, "not found"), self._review)
        authority = base64.b64encode(self.cluster.authority.certificate.read_bytes()).decode()
        rules = [
            {"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}
            for group, resource in (
                ("kubevirt.io", "virtualmachines"),
                ("cdi.kubevirt.io", "datavolumes"),
                ("", "pods/eviction"),
            )
        ]
        webhook = {
            "name": "validator.kubevirt.io",
            "clientConfig": {"url": f"https://127.0.0.1:{PORT}/", "caBundle": authority},
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
        }
        self.api.ensure(manifest("ValidatingWebhookConfiguration", "virt-api-validator", webhooks=[webhook]))
        wait_until(self._webhook_is_in_force, "KubeVirt's webhook")

    def _webhook_is_in_force(self) -> bool:
        volume = manifest(
            "DataVolume", "trial", spec={"source": {"registry": {"url": "docker://trial"}}, "storage": {}}
        )
        self.api.request("POST", path_of("DataVolume", "", "default"), volume, dryRun="All")
        return self._is_called

    def _refusals(self, request: Object) -> Iterable[str]:
        item, name, namespace = request["object"], request["name"], request["namespace"]
        if item["kind"] == "DataVolume":
            return volume_refusals(item, request["oldObject"], self.view.get("PersistentVolumeClaim", name, namespace))
        if item["kind"] == VM:
            others = [vm for vm in self.api.list(VM) if (_space(vm), name_of(vm)) != (namespace, name)]
            return () if is_terminating(item) else vm_refusals(item, others)
        annotations = (self.view.get("Pod", name, namespace) or item)["metadata"].get("annotations", {})
        return eviction_refusals(self.view.get(VMI, annotations.get("kubevirt.io/domain", ""), namespace))

    def _review(self, body: bytes) -> https.Answer:
        review, self._is_called = json.loads(body), True
        request = review.pop("request")
        refusals = list(self._refusals(request))
        status = {"status": {"code": 422, "message": ", ".join(refusals)}} if refusals else {}
        return 200, json.dumps({**review, "response": {"uid": request["uid"], "allowed": not refusals, **status}})

    def reconcile(self) -> None:
        for instance in self.view.all(VMI):
            with self.tolerating_races():
                self._sync_instance(instance)
        for vm in self.view.all(VM):
            with self.tolerating_races():
                self._sync_vm(vm, self.view.get(VMI, name_of(vm), _space(vm)))

    def _let_go(self, item: Object) -> None:
        others = [name for name in item["metadata"].get("finalizers", []) if name != FINALIZERS[item["kind"]]]
        self.update(item, {"metadata": {"finalizers": others}})

    def _sync_vm(self, vm: Object, instance: Object | None) -> None:
        uid, finalizers = vm["metadata"]["uid"], vm["metadata"].get("finalizers", [])
        is_on = not is_terminating(vm) and (vm["spec"].get("running") or vm["spec"].get("runStrategy") == "Always")
        if not (is_terminating(vm) or FINALIZERS[VM] in finalizers):
            self.update(vm, {"metadata": {"finalizers": [*finalizers, FINALIZERS[VM]]}})
            return
        if not is_on:
            self._crashed.discard(uid)
        elif _phase(instance) == "Failed" and instance and "nodeName" not in instance["status"]:
            self._crashed.add(uid)
        if instance and (not is_on or _phase(instance) == "Failed"):
            if not is_terminating(instance):
                self.api.delete(instance, preconditions={"uid": instance["metadata"]["uid"]})
        elif is_terminating(vm):
            self._let_go(vm)
            return
        elif is_on and instance is None and uid not in self._crashed and self.is_current(vm):
            self._start(vm)
        conditions = (instance or {}).get("status", {}).get("conditions", [])
        self.update_status(vm, {"printableStatus": self._printable(vm, instance, is_on), "conditions": conditions})

    def _start(self, vm: Object) -> None:
        for own in vm["spec"].get("dataVolumeTemplates", []):
            self.api.ensure(owned_by(vm, manifest("DataVolume", name_of(own), _space(vm), spec=own["spec"])))
        template = vm["spec"]["template"]
        metadata = {**template.get("metadata", {}), "finalizers": [FINALIZERS[VMI]]}
        spec = {"evictionStrategy": "LiveMigrate", **template["spec"]}
        self.api.ensure(owned_by(vm, manifest(VMI, name_of(vm), _space(vm), metadata, spec=spec)))

    def _printable(self, vm: Object, instance: Object | None, is_on: bool) -> str:
        volumes = [self.view.get("DataVolume", name, _space(vm)) for name in claims_of(vm["spec"]["template"])]
        is_alive = instance is not None and _phase(instance) != "Failed"
        statuses = {
            "Terminating": is_terminating(vm),
            "Stopping": instance and is_alive and (is_terminating(instance) or not is_on),
            "Running": _phase(instance) == "Running",
            "ErrorPvcNotFound": "FailedPvcNotFound" in _reasons(instance),
            "DataVolumeError": any("ImagePullFailed" in _reasons(volume) for volume in volumes),
            "ErrorUnschedulable": "Unschedulable" in _reasons(instance),
            "Provisioning": any(own and _phase(own) not in ("Succeeded", "PendingPopulation") for own in volumes),
            "CrashLoopBackOff": vm["metadata"]["uid"] in self._crashed,
            "Starting": is_on,
        }
        return next((status for status, holds in statuses.items() if holds), "Stopped")

    def _selectors(self) -> dict[str, str]:
        spec = self.api.list("HyperConverged")[0]["spec"]
        entries = spec.get("virtualization", spec)["permittedHostDevices"]["pciHostDevices"]
        return {own["resourceName"]: own["pciDeviceSelector"] for own in entries if not own.get("disabled")}

    def _sync_instance(self, instance: Object) -> None:
        uid = instance["metadata"]["uid"]
        pod = next((p for p in self.view.all("Pod", _space(instance)) if labels_of(p).get(CREATED_BY) == uid), None)
        if is_terminating(instance):
            self._post(uid, None)
            pods = self.api.list("Pod", _space(instance), labelSelector=f"{CREATED_BY}={uid}")
            for own in pods:
                self.api.delete(own)
            if not pods:
                self._let_go(instance)
        elif _phase(instance) == "Running":
            if pod is None or is_terminating(pod):
                self._post(uid, None)
                self.update_status(instance, {"phase": "Failed"})
        elif _phase(instance) != "Failed":
            self.update_status(instance, self._launched(instance, pod) if pod else self._launch(instance))

    def _launch(self, instance: Object) -> Object:
        def stuck(reason: str, message: str) -> Object:
            return {"phase": "Pending", "conditions": [condition("Synchronized", False, reason, message)]}

        spec, namespace = instance["spec"], _space(instance)
        for name in claims_of(instance):
            if (volume := self.view.get("DataVolume", name, namespace)) and _phase(volume) != "Succeeded":
                return {"phase": "Pending", "conditions": []}
            if not volume and not self.api.get("PersistentVolumeClaim", name, namespace):
                return stuck("FailedPvcNotFound", f"PVC {namespace}/{name} does not exist")
        devices = Counter(device["deviceName"] for device in host_devices(spec))
        for name in devices.keys() - self._selectors().keys():
            return stuck("FailedCreate", f"GPU {name} is not permitted in permittedHostDevices configuration")
        memory = (
            spec["domain"].get("resources", {}).get("requests", {}).get("memory") or spec["domain"]["memory"]["guest"]
        )
        resources = {"limits": {name: str(n) for name, n in devices.items()}, "requests": {"memory": memory}}
        pod_spec = {
            "containers": [{"name": "compute", "image": "registry.example.com/virt-launcher", "resources": resources}],
            "nodeSelector": {"kubevirt.io/schedulable": "true", **spec.get("nodeSelector", {})},
            "tolerations": spec.get("tolerations", []),
        }
        uid = instance["metadata"]["uid"]
        metadata = {
            "labels": {"kubevirt.io": "virt-launcher", CREATED_BY: uid},
            "annotations": {"kubevirt.io/domain": name_of(instance)},
        }
        name = f"virt-launcher-{name_of(instance)}-{uid[:5]}"
        try:
            self.api.ensure(owned_by(instance, manifest("Pod", name, namespace, metadata, spec=pod_spec)))
        except ApiFailure as failure:
            return stuck("FailedCreate", f"failed to create virtual machine pod: {failure}")
        return {"phase": "Scheduling", "conditions": []}

    def _launched(self, instance: Object, pod: Object) -> Object:
        if _phase(pod) != "Running":
            unplaced = [own for own in pod["status"].get("conditions", []) if own.get("reason") == "Unschedulable"]
            conditions = [condition("PodScheduled", False, own["reason"], own["message"]) for own in unplaced]
            return {"phase": "Scheduling", "conditions": conditions}
        drives = [
            own["cloudInitConfigDrive"] for own in instance["spec"].get("volumes", []) if "cloudInitConfigDrive" in own
        ]
        secret = self.api.get("Secret", drives[0]["secretRef"]["name"], _space(instance)) if drives else None
        if drives and secret is None:
            return {"phase": "Scheduling", "conditions": []}
        ignition = user_data(secret) if secret else None
        if (secret and not ignition) or "qemu-fails" in self.settings.faults:
            return {"phase": "Failed", "conditions": []}
        if ignition and instance["metadata"]["uid"] not in self._guests:
            self._post(instance["metadata"]["uid"], self._guest(instance, ignition))
        conditions = [condition("Ready", True), *([UNMIGRATABLE] if host_devices(instance["spec"]) else [])]
        return {"phase": "Running", "nodeName": pod["spec"]["nodeName"], "conditions": conditions}

    def _guest(self, instance: Object, ignition: str) -> Guest | None:
        claim = self.api.get("PersistentVolumeClaim", claims_of(instance)[0], _space(instance))
        home, _, name = instance["spec"]["networks"][0].get("multus", {}).get("networkName", "-").rpartition("/")
        network = self.api.get("NetworkAttachmentDefinition", name, home or _space(instance))
        try:
            if not (claim and disk_file(self.folder, claim).exists()):
                raise NeverJoins("no bootable device")
            return guest_of(instance, disk_file(self.folder, claim), ignition, network, self._selectors())
        except NeverJoins as cause:
            print(f"{name_of(instance)}: {cause}", flush=True)
            return None

    def _post(self, uid: str, guest: Guest | None) -> None:
        if self._guests.get(uid) != guest:
            self._guests[uid] = guest
            guests.post(self.folder.parent, "kubevirt", filter(None, self._guests.values()))
