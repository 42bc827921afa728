"""The AMD GPU Operator with Kernel Module Management.

Its own driver loads only with KMM installed, a version that builds, and the kernel's `amdgpu` blacklisted on the node.
As in the real one, the DeviceConfig is Ready as soon as it has been reconciled.
"""

from __future__ import annotations

from lab.api import Object
from lab.hardware import gpus_among
from lab.nodes import devices_of
from lab.standins.base import StandIn, condition, is_ready, labels_of, name_of
from lab.standins.machine_config import files_on
from lab.standins.olm import operator_namespace

BUILD_SECONDS = 1
OUTDATED_DEFAULT = "6.2.2"


class Amd(StandIn):
    kinds = ("ClusterServiceVersion", "DeviceConfig", "MachineConfig", "Node")

    def reconcile(self) -> None:
        namespace = operator_namespace(self.view, "amd-gpu-operator")
        for config in self.view.all("DeviceConfig", namespace) if namespace else ():
            selector = config["spec"].get("selector", {})
            nodes = [node for node in self.view.all("Node") if selector.items() <= labels_of(node).items()]
            driver = config["spec"].get("driver", {})
            loaded = [node for node in nodes if self._loads(driver, node)]
            for node in loaded:
                self._advertise(node, driver.get("version", "6.10.5"))
            counts = {
                "nodesMatchingSelectorNumber": len(nodes),
                "desiredNumber": len(nodes),
                "availableNumber": len(loaded),
            }
            modules = {name_of(node): {"containerImage": "amdgpu_kmod"} for node in loaded}
            ready = [condition("Ready", True, "OperatorReady")]
            self.update_status(config, {"conditions": ready, "driver": counts, "nodeModuleStatus": modules})

    def _loads(self, driver: Object, node: Object) -> bool:
        if not driver.get("enable", True):
            return is_ready(node)
        files = files_on(self.view, name_of(node))
        return (
            is_ready(node)
            and operator_namespace(self.view, "kernel-module-management") is not None
            and driver.get("version", OUTDATED_DEFAULT) != OUTDATED_DEFAULT
            and "my.registry" not in driver.get("image", "")
            and any(path.startswith("/etc/modprobe.d/") and b"blacklist amdgpu" in text for path, text in files.items())
            and self.after(BUILD_SECONDS, node["metadata"]["uid"])
        )

    def _advertise(self, node: Object, driver_version: str) -> None:
        cards = [card for card in gpus_among(devices_of(self.folder, name_of(node))) if card.vendor == "amd"]
        if not cards:
            return
        device = cards[0].devices[0].device
        labels = {
            "amd.com/gpu.device-id": device,
            "amd.com/gpu.product-name": cards[0].product,
            "amd.com/gpu.vram": f"{cards[0].memory_mib // 1024}G",
            "amd.com/gpu.driver-version": driver_version,
            f"beta.amd.com/gpu.device-id.{device}": str(len(cards)),
        }
        self.update(node, {"metadata": {"labels": labels}})
        self.update_status(node, {field: {"amd.com/gpu": str(len(cards))} for field in ("capacity", "allocatable")})
