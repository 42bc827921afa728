"""The GPU Operator's driver pods and their upgrades. Fault `driver-unsigned`: the module does not load.

A driver builds only with a Driver Toolkit tag for the node, or an entitlement in date on it. An upgrade takes one node
at a time: cordon, evict the GPU pods, restart the driver, uncordon.
"""

from __future__ import annotations

import contextlib
import datetime

from cryptography import x509

from lab.api import ApiFailure, Object, path_of
from lab.catalog import DEFAULT_DRIVERS, GPU_OPERATOR, driver_image
from lab.standins.base import StandIn, daemon_set, is_ready, labels_of, name_of
from lab.standins.machine_config import files_on
from lab.standins.nfd import PREFIX
from lab.standins.nvidia import nvidia_cards, ruling_policy, tolerations_of
from lab.standins.olm import running_csv
from lab.standins.pods import BEHAVIOUR
from lab.standins.workloads import DRIVER_VERSION, write_log

STATE = "nvidia.com/gpu-driver-upgrade-state"
BUILD_SECONDS = 1.5


def _image_and_version(driver: Object, csv: Object) -> tuple[str, str]:
    pinned = driver.get("version", "")
    if pinned and not pinned.startswith("sha256:"):
        return f"{driver.get('repository', '')}/{driver.get('image', '')}:{pinned}-rhcos", pinned
    [default] = csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0]["env"]
    image = f"{driver['repository']}/{driver['image']}@{pinned}" if pinned else default["value"]
    return image, {driver_image(version): version for version in DEFAULT_DRIVERS.values()}.get(image, "595.91.07")


class NvidiaDrivers(StandIn):
    kinds = (
        *("ClusterPolicy", "ClusterServiceVersion", "DaemonSet", "ImageStream"),
        *("MachineConfig", "NVIDIADriver", "Node", "Pod"),
    )

    def reconcile(self) -> None:
        csv, policy = running_csv(self.view, GPU_OPERATOR), ruling_policy(self)
        if not csv or not policy or not any("nvidia.com/gpu.present" in labels_of(n) for n in self.view.all("Node")):
            return
        namespace, wanted = csv["metadata"]["namespace"], self._daemon_sets(policy, csv)
        for live in self.view.all("DaemonSet", namespace):
            if "-driver-" in name_of(live) and name_of(live) not in wanted:
                self.api.delete(live)
        for item in wanted.values():
            self.keep(item)
        nodes = {name_of(node): node for node in self.view.all("Node")}
        pods = {
            pod["spec"]["nodeName"]: pod
            for pod in self.view.all("Pod", namespace)
            if labels_of(pod).get("app") in wanted and pod["spec"].get("nodeName") in nodes
        }
        for name, pod in pods.items():
            self._build(nodes[name], pod)
        if policy["spec"]["driver"].get("upgradePolicy", {}).get("autoUpgrade"):
            self._upgrade(nodes, pods, wanted)

    def _daemon_sets(self, policy: Object, csv: Object) -> dict[str, Object]:
        drivers = {f"nvidia-driver-daemonset-{self.settings.release.rhcos}": policy["spec"]["driver"]}
        if policy["spec"]["driver"].get("useNvidiaDriverCRD"):
            drivers = {f"nvidia-gpu-driver-{name_of(item)}": item["spec"] for item in self.view.all("NVIDIADriver")}
        wanted = {}
        for name, driver in drivers.items():
            image, version = _image_and_version(driver, csv)
            selector = {"nvidia.com/gpu.deploy.driver": "true", **driver.get("nodeSelector", {})}
            wanted[name] = daemon_set(
                name,
                csv["metadata"]["namespace"],
                {BEHAVIOUR: "pending", DRIVER_VERSION: version, "lab/operator": name_of(csv)},
                nodeSelector=selector,
                tolerations=tolerations_of(policy),
                containers=[{"name": "nvidia-driver-ctr", "image": image}],
            )
            wanted[name]["spec"]["updateStrategy"] = {"type": "OnDelete"}
        return wanted

    def _build(self, node: Object, pod: Object) -> None:
        if error := self._error(node, pod["metadata"]["annotations"][DRIVER_VERSION]):
            write_log(self.folder, pod, error)
        if error or self.after(BUILD_SECONDS, pod["metadata"]["uid"]):
            self.update(pod, {"metadata": {"annotations": {BEHAVIOUR: "crash-loop" if error else "run"}}})

    def _error(self, node: Object, version: str) -> str | None:
        toolkit = self.view.get("ImageStream", "driver-toolkit", "openshift") or {}
        tags = [tag["name"] for tag in toolkit.get("spec", {}).get("tags", [])]
        if labels_of(node).get(f"{PREFIX}system-os_release.OSTREE_VERSION") not in tags and not self._entitled(node):
            return "Error: Failed to download metadata for repo 'rhel-8-for-x86_64-baseos-rpms': Status code: 403\n"
        if "driver-unsigned" in self.settings.faults:
            return "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service\n"
        known = [card for card in nvidia_cards(self, node) if version < "581" or card.family not in ("pascal", "volta")]
        return None if known else "No devices were found\n"

    def _entitled(self, node: Object) -> bool:
        files = files_on(self.view, name_of(node))
        if b"PRIVATE KEY" not in files.get("/etc/pki/entitlement/entitlement-key.pem", b""):
            return False
        certificate = x509.load_pem_x509_certificate(files["/etc/pki/entitlement/entitlement.pem"])
        return certificate.not_valid_after_utc > datetime.datetime.now(datetime.UTC)

    def _upgrade(self, nodes: dict[str, Object], pods: dict[str, Object], wanted: dict[str, Object]) -> None:
        def move(node: Object, state: str, **spec: bool | None) -> None:
            self.update(node, {"metadata": {"labels": {STATE: state}}, "spec": spec})

        states = {name: labels_of(node).get(STATE, "upgrade-done") for name, node in nodes.items()}
        queue = sorted(name for name, state in states.items() if state == "upgrade-required")
        is_busy = bool(set(states.values()) - {"upgrade-done", "upgrade-required"})
        for name, pod in pods.items():
            marks = wanted[labels_of(pod)["app"]]["spec"]["template"]["metadata"]["annotations"]
            outdated = any(pod["metadata"]["annotations"][key] != marks[key] for key in marks.keys() - {BEHAVIOUR})
            if states[name] == "upgrade-done":
                move(nodes[name], "upgrade-required" if outdated else "upgrade-done")
            elif states[name] == "upgrade-required":
                if not is_busy and name == queue[0]:
                    move(nodes[name], "pod-deletion-required", unschedulable=True)
            elif outdated:
                if self._evict_gpu_pods(name):
                    move(nodes[name], "pod-restart-required")
                    self.api.delete(pod, preconditions={"uid": pod["metadata"]["uid"]})
            elif is_ready(pod):
                move(nodes[name], "upgrade-done", unschedulable=None)
            elif any(status["restartCount"] for status in pod["status"].get("containerStatuses", [])):
                move(nodes[name], "upgrade-failed")

    def _evict_gpu_pods(self, node: str) -> bool:
        """Whether none is left."""
        users = [
            pod
            for pod in self.view.all("Pod")
            if pod["spec"].get("nodeName") == node
            and pod["status"]["phase"] == "Running"
            and "nvidia.com/" in str([container.get("resources") for container in pod["spec"]["containers"]])
        ]
        for pod in users:
            name, namespace = name_of(pod), pod["metadata"]["namespace"]
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            with contextlib.suppress(ApiFailure):
                self.api.request("POST", f"{path_of('Pod', name, namespace)}/eviction", eviction)
        return not users
