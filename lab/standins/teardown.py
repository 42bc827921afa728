"""What the operators do when their resources are deleted.

Only a running operator clears its finalizer. A DeviceConfig's waits for its Module's, which KMM clears once no pod
uses the driver. A ClusterPolicy has none: its operands are collected as garbage, and every label of NVIDIA's stays on
the nodes. So do NFD's, unless `prunerOnDelete` is set. A resource that no plugin advertises stays, as 0.

The real garbage collector takes up to 30 s to learn of a new CRD, so its part is done here too.
"""

from __future__ import annotations

from lab.api import Object, manifest
from lab.standins.amd import ready_label
from lab.standins.base import StandIn, is_terminating, labels_of, name_of, owned_by
from lab.standins.nfd import PREFIX, WRITTEN
from lab.standins.olm import operator_namespace
from lab.standins.workloads import PLUGIN_APP

NFD_FINALIZER, MODULE_FINALIZER = "nfd-finalizer", "kmm.node.kubernetes.io/module-finalizer"
AMD_FINALIZER = "amd.node.kubernetes.io/deviceconfig-finalizer"
OWNERS = ("ClusterPolicy", "DeviceConfig", "GPUCluster", "NVIDIADriver", "NodeFeatureDiscovery")


class Teardown(StandIn):
    kinds = (*OWNERS, "ClusterServiceVersion", "DaemonSet", "DeviceClass", "Module", "Node", "Pod", "RuntimeClass")

    def prepare(self) -> None:
        self._with_plugin: set[str] = set()

    def reconcile(self) -> None:
        self._collect_garbage()
        self._withdraw_nvidia_gpus()
        for package, kind, finalizer, finalize in (
            ("nfd", "NodeFeatureDiscovery", NFD_FINALIZER, self._finalize_instance),
            ("amd-gpu-operator", "DeviceConfig", AMD_FINALIZER, self._finalize_config),
            ("kernel-module-management", "Module", MODULE_FINALIZER, self._finalize_module),
        ):
            for item in self.view.all(kind) if operator_namespace(self.view, package) else ():
                others = [each for each in item["metadata"].get("finalizers", []) if each != finalizer]
                if not is_terminating(item):
                    self.update(item, {"metadata": {"finalizers": [*others, finalizer]}})
                    self._keep_module(item)
                elif finalize(item):
                    self.update(item, {"metadata": {"finalizers": others}})

    def _collect_garbage(self) -> None:
        for item in (*self.view.all("DaemonSet"), *self.view.all("DeviceClass"), *self.view.all("RuntimeClass")):
            for owner in item["metadata"].get("ownerReferences", []):
                if owner["kind"] in OWNERS and self._is_gone(owner, item["metadata"].get("namespace", "")):
                    with self.tolerating_races():
                        self.api.delete(item, preconditions={"uid": item["metadata"]["uid"]})

    def _is_gone(self, owner: Object, namespace: str) -> bool:
        if any(item["metadata"]["uid"] == owner["uid"] for item in self.view.all(owner["kind"])):
            return False
        live = self.api.get(owner["kind"], owner["name"], namespace)
        return live is None or live["metadata"]["uid"] != owner["uid"]

    def _withdraw(self, node: Object, domain: str) -> None:
        counts = {name: "0" for name in node["status"]["allocatable"] if name.startswith(domain)}
        self.api.set_status(node, {"capacity": counts, "allocatable": counts})

    def _withdraw_nvidia_gpus(self) -> None:
        plugins = (pod for pod in self.view.all("Pod") if labels_of(pod).get("app") == PLUGIN_APP)
        running = {pod["spec"].get("nodeName", "") for pod in plugins}
        if not self.view.all("ClusterPolicy"):
            for node in filter(None, (self.view.get("Node", name) for name in self._with_plugin - running)):
                self._withdraw(node, "nvidia.com/")
            self._with_plugin.clear()
        self._with_plugin |= running

    def _finalize_instance(self, instance: Object) -> bool:
        self.api.delete(manifest("DaemonSet", "nfd-worker", instance["metadata"]["namespace"]))
        for node in self.view.all("Node") if instance["spec"].get("prunerOnDelete") else ():
            written = filter(None, node["metadata"].get("annotations", {}).get(WRITTEN, "").split(","))
            labels = dict.fromkeys(name if "/" in name else PREFIX + name for name in written)
            self.api.patch(node, {"metadata": {"labels": labels, "annotations": {WRITTEN: None}}})
        return True

    def _keep_module(self, config: Object) -> None:
        name, namespace = name_of(config), config["metadata"]["namespace"]
        if (
            config["kind"] == "DeviceConfig"
            and config.get("status", {}).get("driver")
            and not self.view.get("Module", name, namespace)
            and operator_namespace(self.view, "kernel-module-management")
        ):
            spec = {"selector": config["spec"].get("selector", {})}
            self.api.ensure(owned_by(config, manifest("Module", name, namespace, spec=spec)))

    def _selected(self, item: Object) -> list[Object]:
        selector = item.get("spec", {}).get("selector", {})
        return [node for node in self.view.all("Node") if selector.items() <= labels_of(node).items()]

    def _finalize_config(self, config: Object) -> bool:
        """It clears only the nodes that its selector still matches."""
        name, namespace = name_of(config), config["metadata"]["namespace"]
        own = ("amd.com/gpu.", "beta.amd.com/gpu.", f"kmm.node.kubernetes.io/version-module.{namespace}.{name}")
        for node in self._selected(config):
            self._withdraw(node, "amd.com/")
            labels = dict.fromkeys(label for label in labels_of(node) if label.startswith((*own, ready_label(config))))
            self.api.patch(node, {"metadata": {"labels": labels}})
        if module := self.api.get("Module", name, namespace):
            self.api.delete(module)
        return module is None

    def _finalize_module(self, module: Object) -> bool:
        pods = (pod for node in self._selected(module) for pod in self.view.pods_on(name_of(node)))
        running = (pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed"))
        return not any("amd.com/gpu" in str(pod["spec"]["containers"]) for pod in running)
