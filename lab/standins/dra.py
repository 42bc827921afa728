"""The vendors' DRA drivers: NVIDIA's under a GPUCluster, and AMD's under a DeviceConfig with `draDriver.enable`.

A GPUCluster does nothing beside a ClusterPolicy. Its pods have no toleration but those that it lists. It brings no
container toolkit and no GPU Feature Discovery. Its validator and its exporter hold claims with admin access, so they
are deleted before the kubelet plugin. A node's ResourceSlice goes when its plugin has been down for a while.

Faults: `dra-plugin-crashes`; `dra-card-missing`, NVIDIA's plugin finds one card too few.
"""

from __future__ import annotations

from lab.api import Object, manifest
from lab.catalog import GPU_OPERATOR
from lab.claims import AMD, NVIDIA, PLUGIN_OF
from lab.containers import cards_of
from lab.nvidia_smi import Card
from lab.standins.amd import MODULE_VERSIONS, ready_label
from lab.standins.base import StandIn, condition, daemon_set, is_ready, is_terminating, labels_of, name_of, owned_by
from lab.standins.nvidia import PCI_LABELS
from lab.standins.olm import operator_namespace
from lab.standins.pods import BEHAVIOUR
from lab.standins.workloads import DRIVER_VERSION, PLUGINS_ARE_RUN, running_driver, write_log

PLUGIN, VALIDATOR, EXPORTER = "nvidia-dra-driver-kubelet-plugin", "nvidia-dra-validator", "nvidia-dcgm-exporter-dra"
OPERANDS = ("driver", "dra-driver", "dra-validator", "dcgm-dra", "dcgm-exporter-dra")
FINALIZER, ADMIN_ACCESS = "gpucluster.nvidia.com/dra-resourceclaim", "resource.kubernetes.io/admin-access"
CRASH = "Error: error creating driver: failed to create device library: failed to locate libnvidia-ml.so.1\n"
WIPED_AFTER_SECONDS = 1


def _device_class(name: str, expression: str) -> Object:
    return manifest("DeviceClass", name, spec={"selectors": [{"cel": {"expression": expression}}]})


def _strings(**texts: str) -> Object:
    return {name: {"string": text} for name, text in texts.items()}


def _device(index: int, card: Card, version: str) -> Object:
    """A semantic version has no leading zeros."""
    shared = {"driverVersion": {"version": ".".join(str(int(part)) for part in version.split("."))}}
    capacity = {"memory": {"value": f"{card.profile.memory_mib}Mi"}}
    if card.profile.vendor == "amd":
        own = _strings(type="amdgpu", pciAddr=card.address, productName=card.profile.product, family="AI")
        return {"name": f"gpu-{index}-{128 + index}", "attributes": own | shared, "capacity": capacity}
    product, family = card.profile.product.replace("-", " "), card.profile.family.replace("-", " ").title()
    own = _strings(type="gpu", uuid=f"GPU-{card.uuid}", productName=product, brand="Nvidia", architecture=family)
    own["resource.kubernetes.io/pciBusID"] = {"string": card.address}
    return {"name": f"gpu-{index}", "attributes": own | shared, "capacity": capacity}


def _operand(name: str, operand: str, cluster: Object, namespace: str, annotations: Object | None = None) -> Object:
    placement = {
        "nodeSelector": {f"nvidia.com/gpu.deploy.{operand}": "true"},
        "tolerations": cluster["spec"].get("daemonsets", {}).get("tolerations", []),
    }
    return owned_by(cluster, daemon_set(name, namespace, annotations, **placement))


class Dra(StandIn):
    kinds = (
        *("ClusterPolicy", "ClusterServiceVersion", "DaemonSet", "DeviceClass", "DeviceConfig", "GPUCluster"),
        *("Namespace", "Node", "Pod", "ResourceClaimTemplate", "ResourceSlice"),
    )

    def prepare(self) -> None:
        (self.folder / PLUGINS_ARE_RUN).touch()

    def reconcile(self) -> None:
        namespace = operator_namespace(self.view, GPU_OPERATOR)
        for cluster in self.view.all("GPUCluster") if namespace else ():
            self._reconcile_cluster(cluster, str(namespace))
        for config in self.view.all("DeviceConfig") if operator_namespace(self.view, "amd-gpu-operator") else ():
            self._reconcile_config(config)
        for node in self.view.all("Node"):
            for driver in (NVIDIA, AMD):
                self._run_plugin(node, driver)

    def _reconcile_cluster(self, cluster: Object, namespace: str) -> None:
        if is_terminating(cluster):
            self._finalize(cluster, namespace)
            return
        self.update(cluster, {"metadata": {"finalizers": [FINALIZER]}})
        if policies := self.view.all("ClusterPolicy"):
            why = "a ClusterPolicy CR and GPUCluster CR may not exist at the same time"
            message = f'A ClusterPolicy CR "{name_of(policies[0])}" exists; {why}'
            said = condition("Error", True, "PrerequisiteNotMet", message)
            self.update_status(cluster, {"state": "notReady", "namespace": namespace, "conditions": [said]})
            return
        if home := self.view.get("Namespace", namespace):
            self.update(home, {"metadata": {"labels": {ADMIN_ACCESS: "true"}}})
        for node in self.view.all("Node"):
            if any(labels_of(node).get(label) == "true" for label in PCI_LABELS):
                labels = ["nvidia.com/gpu.present", *(f"nvidia.com/gpu.deploy.{operand}" for operand in OPERANDS)]
                self.update(node, {"metadata": {"labels": {key: labels_of(node).get(key) or "true" for key in labels}}})
        for name, kind in ((NVIDIA, "gpu"), ("mig.nvidia.com", "mig")):
            selector = f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == '{kind}'"
            self.keep(owned_by(cluster, _device_class(name, selector)))
        self.keep(_operand(PLUGIN, "dra-driver", cluster, namespace, {BEHAVIOUR: "pending", PLUGIN_OF: NVIDIA}))
        validator = _operand(VALIDATOR, "dra-validator", cluster, namespace)
        for labels in (
            validator["spec"]["selector"]["matchLabels"],
            validator["spec"]["template"]["metadata"]["labels"],
        ):
            labels["app"] = "nvidia-operator-validator"
        self._keep_with_claim(cluster, validator, {"allocationMode": "ExactCount", "count": 1})
        if "dcgmExporter" in cluster["spec"] and cluster["spec"]["dcgmExporter"].get("enabled", True):
            exporter = _operand(EXPORTER, "dcgm-exporter-dra", cluster, namespace)
            self._keep_with_claim(cluster, exporter, {"allocationMode": "All"})
        if all(map(is_ready, self.view.all("Pod", namespace))):
            state, said = "ready", condition("Ready", True, "Reconciled")
        else:
            state, said = (
                "notReady",
                condition("Error", True, "OperandNotReady", "Waiting for operand pods to be ready"),
            )
        self.update_status(cluster, {"state": state, "namespace": namespace, "conditions": [said]})

    def _keep_with_claim(self, cluster: Object, operand: Object, amount: Object) -> None:
        name, namespace = name_of(operand), operand["metadata"]["namespace"]
        request = {"name": "gpu", "exactly": {"deviceClassName": NVIDIA, "adminAccess": True, **amount}}
        spec = {"spec": {"devices": {"requests": [request]}}}
        if ADMIN_ACCESS in labels_of(self.view.get("Namespace", namespace) or operand):
            self.keep(owned_by(cluster, manifest("ResourceClaimTemplate", name, namespace, spec=spec)))
        pod = operand["spec"]["template"]["spec"]
        pod["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": name}]
        pod["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
        self.keep(operand)

    def _finalize(self, cluster: Object, namespace: str) -> None:
        for item in filter(None, (self.view.get("DaemonSet", name, namespace) for name in (VALIDATOR, EXPORTER))):
            with self.tolerating_races():
                self.api.delete(item)
        if not any(pod["spec"].get("resourceClaims") for pod in self.view.all("Pod", namespace)):
            self.update(cluster, {"metadata": {"finalizers": []}})

    def _reconcile_config(self, config: Object) -> None:
        spec, section = config["spec"], config["spec"].get("draDriver", {})
        name, namespace = f"{name_of(config)}-dra-driver", config["metadata"]["namespace"]
        if is_terminating(config) or not is_ready(config):
            return
        if not section.get("enable"):
            if live := self.view.get("DaemonSet", name, namespace):
                self.api.delete(live)
            return
        # Nothing owns it, so it outlives the DeviceConfig.
        self.keep(_device_class(AMD, f"device.driver == '{AMD}'"))
        uses_kmm = "driver" in spec and spec["driver"].get("enable", True)
        selector = (section.get("selector") or spec.get("selector", {})) | (
            {ready_label(config): ""} if uses_kmm else {}
        )
        version = MODULE_VERSIONS.get(spec.get("driver", {}).get("version"), "6.12.12")
        annotations = {PLUGIN_OF: AMD, "lab/module-version": version}
        placement = {"nodeSelector": selector, "tolerations": section.get("tolerations", [])}
        self.keep(owned_by(config, daemon_set(name, namespace, annotations, **placement)))

    def _run_plugin(self, node: Object, driver: str) -> None:
        name, pods = name_of(node), self.view.pods_on(name_of(node))
        plugin = next((pod for pod in pods if pod["metadata"].get("annotations", {}).get(PLUGIN_OF) == driver), None)
        source, key = (
            (running_driver(self, name), DRIVER_VERSION) if driver == NVIDIA else (plugin, "lab/module-version")
        )
        if plugin:
            behaviour = (
                "pending" if not source else "crash-loop" if "dra-plugin-crashes" in self.settings.faults else "run"
            )
            if behaviour == "crash-loop" and plugin["metadata"]["annotations"].get(BEHAVIOUR) != behaviour:
                write_log(self.folder, plugin, CRASH)
            self.update(plugin, {"metadata": {"annotations": {BEHAVIOUR: behaviour}}})
        live = self.view.get("ResourceSlice", f"{name}-{driver}")
        if plugin and source and is_ready(plugin):
            cards = [card for card in cards_of(self.folder, name) if card.profile.vendor in driver and card.is_listed]
            cards = cards[: -1 if driver == NVIDIA and "dra-card-missing" in self.settings.faults else None]
            devices = [_device(n, card, source["metadata"]["annotations"][key]) for n, card in enumerate(cards)]
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": devices}
            self.keep(owned_by({**node, "apiVersion": "v1"}, manifest("ResourceSlice", f"{name}-{driver}", spec=spec)))
        elif live and self.after(WIPED_AFTER_SECONDS, live["metadata"]["uid"]):
            with self.tolerating_races():
                self.api.delete(live)
