"""The Machine API: its webhook, the controllers of MachineSets and Machines, the drain, and the link to the Node.

As in the real one, a Failed Machine counts as a replica and ties with one that is marked for deletion, a Node registers
before it has its Machine's labels and taints, and a blocked drain leaves no condition on the Machine. Faults, for
instances with GPUs: `cloud-quota` fails them, `cloud-capacity` keeps them in Provisioning with an error,
`instances-held` does so without one, and `instances-never-join` keeps them in Provisioned.
"""

from __future__ import annotations

import base64
import contextlib
import itertools
import json

from lab.api import ApiFailure, Object, manifest, path_of
from lab.clouds import NAMESPACE, PREFIX, cloud_of
from lab.hardware import profile
from lab.nodes import node_manifest, ready_condition, record_devices
from lab.standins import https
from lab.standins.base import StandIn, condition, is_ready, labels_of, name_of
from lab.standins.machine_api_rules import launch_error, refusals

PORT, STEP_SECONDS, EVICTION_RETRY_SECONDS = 5445, 0.2, 1
FINALIZER, DELETE_FIRST = "machine.machine.openshift.io", f"{PREFIX}delete-machine"
LABELS_FROM_ZERO = "capacity.cluster-autoscaler.kubernetes.io/labels"


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def node_name_of(machine: Object) -> str:
    return str(machine.get("status", {}).get("nodeRef", {}).get("name", ""))


def members(machine_set: Object, machines: list[Object]) -> list[Object]:
    """The Machines that count as its replicas, by name."""
    uid, selector = machine_set["metadata"]["uid"], machine_set["spec"]["selector"]["matchLabels"]
    return [
        machine
        for machine in sorted(machines, key=name_of)
        if [owner["uid"] for owner in machine["metadata"].get("ownerReferences", [])] in ([], [uid])
        and selector.items() <= labels_of(machine).items()
        and "deletionTimestamp" not in machine["metadata"]
    ]


def _in_order_of_deletion(machines: list[Object], policy: str) -> list[Object]:
    if policy == "Random":
        by_policy = sorted(machines, key=lambda machine: bool(node_name_of(machine)))
    else:
        by_policy = sorted(machines, key=lambda m: m["metadata"]["creationTimestamp"], reverse=policy == "Newest")
    first = [m for m in machines if annotations_of(m).get(DELETE_FIRST) or m.get("status", {}).get("errorMessage")]
    return first + [machine for machine in by_policy if machine not in first]


def _review(body: bytes) -> https.Answer:
    review = json.loads(body)
    request = review.pop("request")
    message = ", ".join(refusals(request["object"], request.get("oldObject")))
    response = {"uid": request["uid"], "allowed": not message, "status": {"code": 403, "message": message}}
    return 200, json.dumps({**review, "response": response})


class MachineApi(StandIn):
    kinds = ("Machine", "MachineSet", "Node")

    def prepare(self) -> None:
        self._addresses = (f"10.0.{1 + number // 200}.{10 + number % 200}" for number in itertools.count())
        self._attempts: dict[str, int] = {}
        identity = self.cluster.authority.issue("machine-api-webhook", hosts=["127.0.0.1"])
        https.serve(PORT, lambda _address: identity, lambda _url: (404, "not found"), _review)
        authority = base64.b64encode(self.cluster.authority.certificate.read_bytes()).decode()
        rule = {"apiGroups": [PREFIX[:-1]], "apiVersions": ["v1beta1"], "resources": ["machinesets"]}
        webhook = {
            "name": "validation.machineset.machine.openshift.io",
            "clientConfig": {"url": f"https://127.0.0.1:{PORT}/", "caBundle": authority},
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        self.api.ensure(manifest("ValidatingWebhookConfiguration", "machine-api", webhooks=[webhook]))

    def reconcile(self) -> None:
        machines = self.view.all("Machine")
        for machine_set in self.view.all("MachineSet"):
            is_paused = machine_set.get("status", {}).get("authoritativeAPI", "MachineAPI") != "MachineAPI"
            if not is_paused and "deletionTimestamp" not in machine_set["metadata"]:
                with self.tolerating_races():
                    self._keep_replicas(machine_set, members(machine_set, machines))
                    self._annotate(machine_set)
        for machine in machines:
            if not self.view.is_outdated(machine):
                with self.tolerating_races():
                    (self._take_down if "deletionTimestamp" in machine["metadata"] else self._bring_up)(machine)

    def _keep_replicas(self, machine_set: Object, machines: list[Object]) -> None:
        wanted = machine_set["spec"].get("replicas", 1)
        if len(machines) != wanted and self.is_current(machine_set):
            # The watched copy may lack the Machines of the last round.
            machines = members(machine_set, self.api.list("Machine"))
            for _ in range(wanted - len(machines)):
                self._create_machine(machine_set)
            ordered = _in_order_of_deletion(machines, machine_set["spec"].get("deletePolicy") or "Random")
            for machine in ordered[: max(0, len(machines) - wanted)]:
                self.api.delete(machine)
            return
        ready = sum(is_ready(self.view.get("Node", node_name_of(machine)) or {}) for machine in machines)
        counts = {"replicas": len(machines), "readyReplicas": ready, "availableReplicas": ready}
        self.update_status(machine_set, counts | {"observedGeneration": machine_set["metadata"]["generation"]})

    def _create_machine(self, machine_set: Object) -> None:
        template, name = machine_set["spec"]["template"], name_of(machine_set)
        owner = {"apiVersion": f"{PREFIX}v1beta1", "kind": "MachineSet", "name": name, "controller": True}
        owner |= {"uid": machine_set["metadata"]["uid"], "blockOwnerDeletion": True}
        metadata = {"generateName": f"{name}-", "ownerReferences": [owner], "finalizers": [FINALIZER]}
        self.api.create(manifest("Machine", "", NAMESPACE, template["metadata"] | metadata, spec=template["spec"]))

    def _annotate(self, machine_set: Object) -> None:
        """What the autoscaler needs to scale from zero. An unknown type leaves the old values."""
        spec = machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]
        if instance := cloud_of(spec).type_of(spec):
            sizes = {"vCPU": instance.cpus, "memoryMb": instance.memory_gib * 1024, "GPU": instance.gpus}
            given = [pair for pair in annotations_of(machine_set).get(LABELS_FROM_ZERO, "").split(",") if pair]
            labels = {"kubernetes.io/arch": instance.architecture} | dict(pair.split("=", 1) for pair in given)
            annotations = {PREFIX + key: str(size) for key, size in sizes.items()}
            annotations[LABELS_FROM_ZERO] = ",".join(map("=".join, labels.items()))
            self.update(machine_set, {"metadata": {"annotations": annotations}})

    def _bring_up(self, machine: Object) -> None:
        phase, spec = machine.get("status", {}).get("phase"), machine["spec"]["providerSpec"]["value"]
        instance = cloud_of(spec).type_of(spec)
        faults = self.settings.faults if instance and instance.gpus else []
        if not phase:
            self.update_status(machine, {"phase": "Provisioning"})
        elif phase == "Running":
            self._link(machine)
        elif not self.after(STEP_SECONDS, (machine["metadata"]["uid"], phase)):
            return
        elif phase == "Provisioning" and "instances-held" not in faults:
            self._launch(machine, spec)
        elif phase == "Provisioned" and "instances-never-join" not in faults:
            self._join(machine, spec)

    def _launch(self, machine: Object, spec: Object) -> None:
        cloud, error = cloud_of(spec), launch_error(spec, self.settings.faults)
        kind = "MachineCreation" if cloud.platform == "AWS" else "MachineCreated"
        reason = "MachineCreationFailed" if error else "MachineCreationSucceeded"
        created = condition(kind, not error, reason, error.message if error else "Machine successfully created")
        status: Object = {"providerStatus": {"conditions": [created]}}
        if error and error.is_final:
            status |= {"phase": "Failed", "errorReason": "InvalidConfiguration", "errorMessage": error.message}
        elif not error:
            taken = {node["status"]["addresses"][0]["address"] for node in self.view.all("Node")}
            address = next(address for address in self._addresses if address not in taken)
            host = f"ip-{address.replace('.', '-')}.ec2.internal" if cloud.platform == "AWS" else name_of(machine)
            addresses = [{"type": "InternalIP", "address": address}, {"type": "InternalDNS", "address": host}]
            status |= {"phase": "Provisioned", "addresses": addresses}
        self.update_status(machine, status)

    def _join(self, machine: Object, spec: Object) -> None:
        """First the Node registers, then it is linked, and then it is Ready."""
        address, name = (entry["address"] for entry in machine["status"]["addresses"])
        if not self.is_current(machine):
            return
        if (node := self.api.get("Node", name)) is None:
            self._register(machine, spec, name, address)
        elif not node_name_of(machine):
            self.update_status(machine, {"nodeRef": {"kind": "Node", "name": name, "uid": node["metadata"]["uid"]}})
        elif f"{PREFIX}machine" not in annotations_of(node):
            self._link(machine)
        else:
            self.api.set_status(node, {"conditions": [ready_condition(True)]})
            self.api.set_status(machine, {"phase": "Running"})

    def _register(self, machine: Object, spec: Object, name: str, address: str) -> None:
        cloud = cloud_of(spec)
        instance, zone = cloud.type_of(spec), cloud.zone_of(spec)
        assert instance
        record_devices(self.folder, name, profile(instance.model).devices * instance.gpus if instance.gpus else [])
        release, cpus = self.settings.release, str(instance.cpus)
        node = node_manifest(name, address, release, cpu=cpus, ready=False, architecture=instance.architecture)
        node["metadata"]["labels"] |= {
            "node.kubernetes.io/instance-type": spec[cloud.type_field],
            "topology.kubernetes.io/region": cloud.region,
            "topology.kubernetes.io/zone": f"{cloud.region}-{zone}" if zone.isdigit() else zone,
        }
        node["spec"]["providerID"] = f"{cloud.platform.lower()}:///{zone}/{machine['metadata']['uid']}"
        self.api.patch(self.api.create(node), {"spec": node["spec"]})
        self.api.patch(machine, {"spec": {"providerID": node["spec"]["providerID"]}})

    def _link(self, machine: Object) -> None:
        """Labels and taints that were removed from the Node come back. Those removed from the Machine stay."""
        if node := self.view.get("Node", node_name_of(machine)):
            given, taints = machine["spec"].get("metadata", {}), node["spec"].get("taints", [])
            present = [(taint["key"], taint["effect"]) for taint in taints]
            missing = [t for t in machine["spec"].get("taints", []) if (t["key"], t["effect"]) not in present]
            annotations = {f"{PREFIX}machine": f"{NAMESPACE}/{name_of(machine)}", **given.get("annotations", {})}
            metadata = {"labels": given.get("labels", {}), "annotations": annotations}
            self.update(node, {"metadata": metadata, "spec": {"taints": taints + missing}})

    def _take_down(self, machine: Object) -> None:
        hooks, name = machine["spec"].get("lifecycleHooks", {}), node_name_of(machine)
        node = self.view.get("Node", name)
        if machine.get("status", {}).get("phase") != "Deleting":
            self.update_status(machine, {"phase": "Deleting"})
            return
        is_excluded = f"{PREFIX}exclude-node-draining" in annotations_of(machine)
        if node and not is_excluded and (hooks.get("preDrain") or not self._drain(node)):
            return
        if not hooks.get("preTerminate"):
            # The cloud's controller deletes a Node whose instance is gone, linked or not.
            for entry in machine["status"].get("addresses", [])[1:]:
                self.api.delete(manifest("Node", entry["address"]))
                for pod in self.api.list("Pod", fieldSelector=f"spec.nodeName={entry['address']}"):
                    self.api.delete(pod, gracePeriodSeconds=0)
            self.update(machine, {"metadata": {"finalizers": []}})

    def _drain(self, node: Object) -> bool:
        """Evicts all but the DaemonSets' pods, those with no controller too. True once they are gone."""
        name = name_of(node)
        self.update(node, {"spec": {"unschedulable": True}})
        attempt = self._attempts.get(name, 0)
        if not self.after(EVICTION_RETRY_SECONDS * bool(attempt), ("eviction", name, attempt)):
            return False
        self._attempts[name] = attempt + 1
        left = [pod for pod in self.api.list("Pod", fieldSelector=f"spec.nodeName={name}") if not is_daemon(pod)]
        for pod in left:
            identity = {key: pod["metadata"][key] for key in ("name", "namespace")}
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": identity}
            with contextlib.suppress(ApiFailure):
                self.api.request("POST", f"{path_of('Pod', *identity.values())}/eviction", eviction)
        return not left


def is_daemon(pod: Object) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", []))
