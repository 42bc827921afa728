"""The NVIDIA GPU Operator and its operands. Faults: `driver-unsigned`, `unhealthy-card`.

The driver builds only with a Driver Toolkit tag for the node, or an entitlement in date on it. As in the real one, the
ClusterPolicy is `ready` with no GPU node at all, and with operands that no node admits.
"""

from __future__ import annotations

import datetime

from cryptography import x509

from lab.api import Object
from lab.hardware import Profile, gpus_among
from lab.nodes import devices_of
from lab.standins.base import StandIn, condition, daemon_set, is_ready, labels_of, name_of
from lab.standins.machine_config import files_on
from lab.standins.nfd import PREFIX
from lab.standins.olm import operator_namespace
from lab.standins.pods import BEHAVIOUR
from lab.standins.workloads import driver_is_up, write_log

PCI_LABELS = [f"{PREFIX}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de")]
DRIVER, PLUGIN, DISCOVERY, VALIDATOR = "driver", "device-plugin", "gpu-feature-discovery", "operator-validator"
DEFAULT_TOLERATIONS = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
BUILD_SECONDS = 1.5


class Nvidia(StandIn):
    kinds = ("ClusterPolicy", "ClusterServiceVersion", "DaemonSet", "ImageStream", "MachineConfig", "Node", "Pod")

    def prepare(self) -> None:
        self._apps = {
            DRIVER: f"nvidia-driver-daemonset-{self.settings.release.rhcos}",
            "container-toolkit": "nvidia-container-toolkit-daemonset",
            PLUGIN: "nvidia-device-plugin-daemonset",
            DISCOVERY: "gpu-feature-discovery",
            VALIDATOR: "nvidia-operator-validator",
        }

    def reconcile(self) -> None:
        namespace = operator_namespace(self.view, "gpu-operator-certified")
        policies = sorted(self.view.all("ClusterPolicy"), key=lambda item: item["metadata"]["creationTimestamp"])
        if not namespace or not policies:
            return
        nodes = [node for node in self.view.all("Node") if self._select(node)]
        pods = self.view.all("Pod", namespace)
        if nodes:
            self._deploy(namespace, policies[0]["spec"]["daemonsets"].get("tolerations") or DEFAULT_TOLERATIONS)
        for node in nodes:
            own = {labels_of(pod).get("app"): pod for pod in pods if pod["spec"].get("nodeName") == name_of(node)}
            self._run_operands(node, {operand: own[app] for operand, app in self._apps.items() if app in own})
        if all(map(is_ready, pods)):
            state, said = "ready", condition("Ready", True, "Reconciled" if nodes else "NoGPUNodes")
        else:
            state, said = "notReady", condition("Error", True, "OperandNotReady")
        conditions = {"conditions": [said]} if self.settings.release.minor > (4, 8) else {}
        self.update_status(policies[0], {"state": state, **conditions})

    def _select(self, node: Object) -> bool:
        present = any(labels_of(node).get(label) == "true" for label in PCI_LABELS)
        if present or "nvidia.com/gpu.present" in labels_of(node):
            deploy = present and labels_of(node).get("nvidia.com/gpu.deploy.operands") != "false"
            labels = {f"nvidia.com/gpu.deploy.{operand}": "true" if deploy else None for operand in self._apps}
            self.update(node, {"metadata": {"labels": {**labels, "nvidia.com/gpu.present": str(present).lower()}}})
        return present

    def _deploy(self, namespace: str, tolerations: list[Object]) -> None:
        for operand, app in self._apps.items():
            if live := self.view.get("DaemonSet", app, namespace):
                self.update(live, {"spec": {"template": {"spec": {"tolerations": tolerations}}}})
            else:
                placement = {"nodeSelector": {f"nvidia.com/gpu.deploy.{operand}": "true"}, "tolerations": tolerations}
                self.api.ensure(daemon_set(app, namespace, {BEHAVIOUR: "pending"}, **placement))

    def _behave(self, pod: Object, behaviour: str) -> None:
        self.update(pod, {"metadata": {"annotations": {BEHAVIOUR: behaviour}}})

    def _run_operands(self, node: Object, pods: dict[str, Object]) -> None:
        cards = [card for card in gpus_among(devices_of(self.folder, name_of(node))) if card.vendor == "nvidia"]
        offered = node["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0"
        driver_up = driver_is_up(self, name_of(node))
        for operand, pod in pods.items():
            if operand != DRIVER:
                self._behave(pod, "run" if driver_up and (offered or operand != VALIDATOR) else "pending")
            elif error := self._driver_error(node, cards):
                write_log(self.folder, pod, error)
                self._behave(pod, "crash-loop")
            elif self.after(BUILD_SECONDS, pod["metadata"]["uid"]):
                self._behave(pod, "run")
        running = {operand for operand, pod in pods.items() if is_ready(pod)}
        if PLUGIN in running or offered:
            healthy = len(cards) - ("unhealthy-card" in self.settings.faults) if PLUGIN in running else 0
            counts = {"capacity": len(cards), "allocatable": healthy}
            self.update_status(node, {field: {"nvidia.com/gpu": str(count)} for field, count in counts.items()})
        if DISCOVERY in running and cards:
            self.update(node, {"metadata": {"labels": self._features(cards)}})

    def _driver_error(self, node: Object, cards: list[Profile]) -> str | None:
        toolkit = self.view.get("ImageStream", "driver-toolkit", "openshift") or {}
        tags = [tag["name"] for tag in toolkit.get("spec", {}).get("tags", [])]
        if labels_of(node).get(f"{PREFIX}system-os_release.OSTREE_VERSION") not in tags and not self._entitled(node):
            return "Error: Failed to download metadata for repo 'rhel-8-for-x86_64-baseos-rpms': Status code: 403\n"
        if "driver-unsigned" in self.settings.faults:
            return "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service\n"
        return None if cards else "No devices were found\n"

    def _entitled(self, node: Object) -> bool:
        files = files_on(self.view, name_of(node))
        if b"PRIVATE KEY" not in files.get("/etc/pki/entitlement/entitlement-key.pem", b""):
            return False
        certificate = x509.load_pem_x509_certificate(files["/etc/pki/entitlement/entitlement.pem"])
        return certificate.not_valid_after_utc > datetime.datetime.now(datetime.UTC)

    def _features(self, cards: list[Profile]) -> dict[str, str]:
        labels = {
            "gpu.product": cards[0].product,
            "gpu.count": len(cards),
            "gpu.memory": cards[0].memory_mib,
            "gpu.family": cards[0].family,
            "mig.strategy": "single",
        }
        if self.settings.release.minor > (4, 8):
            labels |= {"cuda.driver-version.full": "580.126.20", "gpu.replicas": 1, "gpu.sharing-strategy": "none"}
        else:
            labels |= {"cuda.driver.major": 470, "cuda.driver.minor": 82, "cuda.driver.rev": "01"}
        return {f"nvidia.com/{key}": str(value) for key, value in labels.items()}
