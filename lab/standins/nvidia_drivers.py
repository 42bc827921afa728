"""The GPU Operator's driver pods and their upgrades.

Fault `driver-unsigned`: the module does not load. With `new-driver-unsigned`, the drivers that run go on.

A driver builds only with a Driver Toolkit tag for the node, or an entitlement in date on it, and cannot replace one
that a pod still uses. An upgrade takes one node at a time: cordon, evict the GPU pods, restart the driver, uncordon. It
fails on a GPU pod that `podDeletion` does not cover, and a failed node is not tried again until its label is set back.
No node starts while `maxUnavailable` are cordoned or not ready (from 26.7, of its NVIDIADriver), unless it is cordoned.
An NVIDIADriver takes nothing from the ClusterPolicy, and has no default images.
"""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json
import math

from cryptography import x509

from lab.api import ApiFailure, Object, path_of
from lab.catalog import DEFAULT_DRIVERS, GPU_OPERATOR, OTHER_DRIVERS, driver_image
from lab.standins.base import StandIn, condition, daemon_set, is_ready, labels_of, name_of, owned_by
from lab.standins.machine_config import files_on
from lab.standins.nfd import PREFIX
from lab.standins.nvidia import DEFAULT_TOLERATIONS, gpu_pods_on, nvidia_cards, ruling_policy, tolerations_of
from lab.standins.olm import running_csv
from lab.standins.pods import BEHAVIOUR
from lab.standins.workloads import DRIVER_VERSION, write_log
from lab.toolkit import env_of

STATE = "nvidia.com/gpu-driver-upgrade-state"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
COMPONENT = {"app.kubernetes.io/component": "nvidia-driver"}
REVISION, BUILD_SECONDS = "lab/revision", 1.5
VERSION_OF_DIGEST = {
    driver_image(version).partition("@")[2]: version
    for versions in (DEFAULT_DRIVERS.values(), *OTHER_DRIVERS.values())
    for version in versions
}
IMAGE_KEYS = ("repository", "image", "version")


class ReconcileError(Exception):
    pass


def _image(section: Object, default: str = "") -> str:
    repository, image, version = (section.get(key, "") for key in IMAGE_KEYS)
    if not (repository or version or image or default):
        raise ReconcileError("empty image path provided through both CR and ENV")
    if not (repository or version):
        return str(image or default)
    if not (repository and image and version):
        raise ReconcileError("invalid image specification: repository, image and version must all be set")
    return (
        f"{repository}/{image}@{version}" if version.startswith("sha256:") else f"{repository}/{image}:{version}-rhcos"
    )


def _is_26_7(csv: Object) -> bool:
    return tuple(map(int, csv["spec"]["version"].split(".")[:2])) >= (26, 7)


def _driver_daemon_set(name: str, csv: Object, driver: Object, defaults: Object, tolerations: list[Object]) -> Object:
    containers = [{"name": "nvidia-driver-ctr", "image": _image(driver, defaults.get("DRIVER_IMAGE", ""))}]
    for extra in (extra for extra in ("gds", "gdrcopy") if driver.get(extra, {}).get("enabled")):
        image = _image(driver[extra], defaults.get(f"{extra.upper()}_IMAGE", ""))
        containers.append({"name": f"nvidia-{extra}-ctr", "image": image})
    _, _, digest = containers[0]["image"].partition("@")
    rest = {key: driver[key] for key in driver.keys() - {*IMAGE_KEYS, "upgradePolicy", "gds", "gdrcopy"}}
    rendered = json.dumps([name_of(csv), containers, tolerations, rest], sort_keys=True)
    annotations = {
        BEHAVIOUR: "pending",
        DRIVER_VERSION: VERSION_OF_DIGEST.get(digest, "595.91.07") if digest else driver.get("version", "595.91.07"),
        REVISION: hashlib.sha256(rendered.encode()).hexdigest(),
    }
    alone = [{"labelSelector": {"matchLabels": COMPONENT}, "topologyKey": "kubernetes.io/hostname"}]
    item = daemon_set(
        name,
        csv["metadata"]["namespace"],
        annotations,
        nodeSelector={"nvidia.com/gpu.deploy.driver": "true", **driver.get("nodeSelector", {})},
        tolerations=tolerations,
        containers=containers,
        imagePullSecrets=[{"name": secret} for secret in driver.get("imagePullSecrets", [])],
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": alone}},
    )
    item["spec"]["template"]["metadata"]["labels"] = {"app": name, **COMPONENT}
    item["spec"]["updateStrategy"] = {"type": "OnDelete"}
    return item


def _is_driver(item: Object) -> bool:
    return name_of(item).startswith(("nvidia-driver-", "nvidia-gpu-driver-"))


def _selects(item: Object, node: Object) -> bool:
    return bool(item["spec"]["template"]["spec"]["nodeSelector"].items() <= labels_of(node).items())


def _shared_upgrade_policy(policy: Object) -> Object:
    serves_vms = policy["spec"].get("sandboxWorkloads", {}).get("enabled")
    return {} if serves_vms else dict(policy["spec"]["driver"].get("upgradePolicy", {}))


def _has_room(policy: Object, nodes: list[Object]) -> bool:
    most = str(policy.get("maxUnavailable", "25%"))
    limit = math.ceil(int(most[:-1]) * len(nodes) / 100) if most.endswith("%") else int(most)
    return sum(bool(node["spec"].get("unschedulable")) or not is_ready(node) for node in nodes) < limit


def _may_delete(pod: Object, rules: Object) -> bool:
    """The filters of `kubectl drain`."""
    owners = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", []) if owner.get("controller")]
    has_data = any("emptyDir" in volume for volume in pod["spec"].get("volumes", []))
    is_allowed = (owners or rules.get("force")) and (not has_data or rules.get("deleteEmptyDir"))
    return bool(is_allowed) and "DaemonSet" not in owners


class NvidiaDrivers(StandIn):
    kinds = (
        *("ClusterPolicy", "ClusterServiceVersion", "DaemonSet", "GPUCluster", "ImageStream"),
        *("MachineConfig", "NVIDIADriver", "Node", "Pod"),
    )

    def prepare(self) -> None:
        self._loaded: dict[str, str] = {}  # by node: the driver in its kernel

    def reconcile(self) -> None:
        csv, policy = running_csv(self.view, GPU_OPERATOR), ruling_policy(self)
        if not policy and self.view.all("GPUCluster"):
            policy = {"spec": {"driver": {"useNvidiaDriverCRD": True}}}
        if not csv or not policy or not any("nvidia.com/gpu.present" in labels_of(n) for n in self.view.all("Node")):
            return
        namespace, by_resource = csv["metadata"]["namespace"], policy["spec"]["driver"].get("useNvidiaDriverCRD")
        upgrades = self._keep_resources(policy, csv) if by_resource else self._keep_policy(policy, csv)
        sets = {name_of(item): item for item in self.view.all("DaemonSet", namespace) if _is_driver(item)}
        for name in sets.keys() - upgrades.keys():
            keeps_pods = by_resource and _is_26_7(csv) and name.startswith("nvidia-driver-daemonset")
            if not sets[name]["metadata"].get("deletionTimestamp"):
                self.api.delete(sets[name], propagationPolicy="Orphan" if keeps_pods else "Background")
        nodes = {name_of(node): node for node in self.view.all("Node")}
        pods = {
            pod["spec"]["nodeName"]: pod
            for pod in self.view.all("Pod", namespace)
            if REVISION in pod["metadata"].get("annotations", {}) and pod["spec"].get("nodeName") in nodes
        }
        peers = {
            app: {name: nodes[name] for name in pods if not _is_26_7(csv) or _selects(item, nodes[name])}
            for app, item in sets.items()
            if app in upgrades
        }
        for name, pod in pods.items():
            self._build(nodes[name], pod)
            own = next((app for app in sets.keys() & upgrades.keys() if _selects(sets[app], nodes[name])), None)
            is_orphan = not pod["metadata"].get("ownerReferences")
            if own is None or not (is_orphan or labels_of(pod)["app"] == own):
                continue
            if upgrades[own].get("autoUpgrade"):
                revision = sets[own]["spec"]["template"]["metadata"]["annotations"][REVISION]
                outdated = is_orphan or pod["metadata"]["annotations"][REVISION] != revision
                self._upgrade(nodes[name], pod, outdated, upgrades[own], peers[own])
            else:
                self.update(nodes[name], {"metadata": {"labels": {STATE: None}}})

    def _keep_policy(self, policy: Object, csv: Object) -> dict[str, Object]:
        """Returns the upgrade policy of each DaemonSet that should exist."""
        spec, name = policy["spec"], f"nvidia-driver-daemonset-{self.settings.release.rhcos}"
        for item in self.view.all("NVIDIADriver"):
            said = condition("Error", True, "Reconciled", "useNvidiaDriverCRD is not enabled in ClusterPolicy")
            self.update_status(item, {"state": "disabled", "conditions": [said]})
        if not spec["driver"].get("enabled", True):
            return {}
        defaults = env_of(csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0])
        driver = {**spec["driver"], **{extra: spec.get(extra, {}) for extra in ("gds", "gdrcopy")}}
        with contextlib.suppress(ReconcileError):
            self.keep(owned_by(policy, _driver_daemon_set(name, csv, driver, defaults, tolerations_of(policy))))
        return {name: _shared_upgrade_policy(policy)}

    def _keep_resources(self, policy: Object, csv: Object) -> dict[str, Object]:
        upgrades = {}
        for item in self.view.all("NVIDIADriver"):
            name, spec = f"nvidia-gpu-driver-{name_of(item)}", item["spec"]
            own = {"autoUpgrade": True, **spec.get("upgradePolicy", {})}
            upgrades[name] = own if _is_26_7(csv) else _shared_upgrade_policy(policy)
            try:
                tolerations = DEFAULT_TOLERATIONS + spec.get("tolerations", [])
                self.keep(owned_by(item, _driver_daemon_set(name, csv, spec, {}, tolerations)))
            except ReconcileError as error:
                # The state stays what it was.
                state = item.get("status", {}).get("state", "disabled")
                said = condition("Error", True, "ReconcileFailed", f"Error syncing state state-driver: {error}")
            else:
                own_pods = (pod for pod in self.view.all("Pod") if labels_of(pod).get("app") == name)
                state, said = "ready", condition("Ready", True, "Reconciled")
                if not all(map(is_ready, own_pods)):
                    state, said = "notReady", condition("Error", True, "DriverNotReady")
            self.update_status(item, {"state": state, "conditions": [said]})
        return upgrades

    def _build(self, node: Object, pod: Object) -> None:
        name, version = name_of(node), pod["metadata"]["annotations"][DRIVER_VERSION]
        driver = str([container["image"] for container in pod["spec"]["containers"]])
        error = self._error(node, version, is_new=not is_ready(pod))
        if self._loaded.get(name, driver) != driver and gpu_pods_on(self, name):
            error = "failed to uninstall nvidia driver components: resource temporarily unavailable\n"
        if error:
            write_log(self.folder, pod, error)
        else:
            self._loaded[name] = driver
        if error or self.after(BUILD_SECONDS, pod["metadata"]["uid"]):
            self.update(pod, {"metadata": {"annotations": {BEHAVIOUR: "crash-loop" if error else "run"}}})

    def _error(self, node: Object, version: str, is_new: bool) -> str | None:
        toolkit = self.view.get("ImageStream", "driver-toolkit", "openshift") or {}
        tags = [tag["name"] for tag in toolkit.get("spec", {}).get("tags", [])]
        if labels_of(node).get(f"{PREFIX}system-os_release.OSTREE_VERSION") not in tags and not self._entitled(node):
            return "Error: Failed to download metadata for repo 'rhel-8-for-x86_64-baseos-rpms': Status code: 403\n"
        if "driver-unsigned" in self.settings.faults or (is_new and "new-driver-unsigned" in self.settings.faults):
            return "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service\n"
        known = [card for card in nvidia_cards(self, node) if version < "581" or card.family not in ("pascal", "volta")]
        return None if known else "No devices were found\n"

    def _entitled(self, node: Object) -> bool:
        files = files_on(self.view, name_of(node))
        if b"PRIVATE KEY" not in files.get("/etc/pki/entitlement/entitlement-key.pem", b""):
            return False
        certificate = x509.load_pem_x509_certificate(files["/etc/pki/entitlement/entitlement.pem"])
        return certificate.not_valid_after_utc > datetime.datetime.now(datetime.UTC)

    def _upgrade(self, node: Object, pod: Object, outdated: bool, policy: Object, nodes: dict[str, Object]) -> None:
        def move(state: str, annotations: Object | None = None, **spec: bool | None) -> None:
            self.update(node, {"metadata": {"labels": {STATE: state}, "annotations": annotations or {}}, "spec": spec})

        state, is_cordoned = labels_of(node).get(STATE, "upgrade-done"), node["spec"].get("unschedulable")
        if state == "upgrade-done" and outdated:
            move("upgrade-required", {WAS_CORDONED: "true" if is_cordoned else None})
        elif state == "upgrade-done":
            move(state)
        elif state == "upgrade-required":
            states = {name: labels_of(other).get(STATE, "upgrade-done") for name, other in nodes.items()}
            is_busy = bool(set(states.values()) - {"upgrade-done", "upgrade-required"})
            is_busy = is_busy or not _has_room(policy, list(nodes.values()))
            # The real operator waits for its cache to show each state that it has written.
            is_busy = is_busy or any(map(self.view.is_outdated, nodes.values()))
            first = min(name for name in states if states[name] == state)
            is_skipped = labels_of(node).get("nvidia.com/gpu-driver-upgrade.skip") == "true"
            if not is_skipped and (is_cordoned or (not is_busy and name_of(node) == first)):
                move("pod-deletion-required", unschedulable=True)
        elif state == "pod-deletion-required":
            move(self._evict_gpu_pods(name_of(node), policy))
        elif outdated:
            if state == "pod-restart-required" and not pod["metadata"].get("deletionTimestamp"):
                self.api.delete(pod, preconditions={"uid": pod["metadata"]["uid"]})
        elif is_ready(pod):
            stays = WAS_CORDONED in node["metadata"].get("annotations", {})
            move("upgrade-done", {WAS_CORDONED: None}, **({} if stays else {"unschedulable": None}))
        elif any(status["restartCount"] for status in pod["status"].get("containerStatuses", [])):
            move("upgrade-failed")

    def _evict_gpu_pods(self, node: str, policy: Object) -> str:
        """Returns the node's next state. The node is drained only if its GPU pods cannot be deleted."""
        pods, rules = gpu_pods_on(self, node), policy.get("podDeletion", {})
        if not all(_may_delete(pod, rules) for pod in pods) and policy.get("drain", {}).get("enable"):
            anything = {"force": True, "deleteEmptyDir": True}
            pods, rules = [pod for pod in self.view.pods_on(node) if _may_delete(pod, anything)], policy["drain"]
        if not all(_may_delete(pod, rules) for pod in pods):
            return "upgrade-failed"
        for pod in pods:
            name, namespace = name_of(pod), pod["metadata"]["namespace"]
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            with contextlib.suppress(ApiFailure):
                self.api.request("POST", f"{path_of('Pod', name, namespace)}/eviction", eviction)
        return "pod-deletion-required" if pods else "pod-restart-required"
