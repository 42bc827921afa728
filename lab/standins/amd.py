"""The AMD GPU Operator with Kernel Module Management (KMM), the device plugin and the node labeller.

Its own driver loads only with KMM installed, a version that builds, the kernel's `amdgpu` blacklisted on the node, and
the node's version label equal to the DeviceConfig's version. The operator sets that label once; only an upgrade policy
moves it. As in the real one, the DeviceConfig is Ready as soon as it has been reconciled.

The metrics exporter is a real DaemonSet. It has only the tolerations that it is given, and with KMM it runs only where
the module is loaded. The plugin's pod would be made along with its pod, so no GPU is offered before that pod exists.

Fault: `amd-card-unhealthy`, for which the device plugin withholds one card of each node.
"""

from __future__ import annotations

import contextlib
import secrets

from lab.api import ApiFailure, Object, path_of
from lab.hardware import gpus_among
from lab.nodes import devices_of
from lab.standins.base import StandIn, condition, daemon_set, is_ready, is_terminating, labels_of, name_of, owned_by
from lab.standins.machine_config import REBOOTS, files_on
from lab.standins.olm import operator_namespace

BUILD_SECONDS = 1
EXPORTER = "metrics-exporter-container"
OUTDATED_DEFAULT = "6.2.2"
# The releases that build, and the version that each one's kernel module reports.
MODULE_VERSIONS = {"6.4.1": "6.12.12", "30.10": "6.14.14", "30.20.1": "6.16.6", "30.30": "6.16.13"}
UPGRADE_TAINT = {"key": "amd-gpu-driver-upgrade", "value": "true", "effect": "NoSchedule"}
UNDER_WAY = ("Upgrade-Started", "Reboot-In-Progress", "Upgrade-In-Progress")
# The real CRD's, for the lab's own CRD, which has none. Each holds only in a section that exists.
DEFAULTS: dict[str, Object] = {
    "driver": {"enable": True},
    "devicePlugin": {"enableDevicePlugin": True, "enableNodeLabeller": True},
    "upgradePolicy": {"rebootRequired": True, "maxParallelUpgrades": 1},
}


def _section(parent: Object, name: str) -> Object:
    return {**DEFAULTS.get(name, {}), **parent[name]} if name in parent else {}


def _taints(node: Object) -> list[Object]:
    taints = node["spec"].get("taints") or []
    return [t for t in taints if t["effect"] != "PreferNoSchedule" and not t["key"].startswith("node.kubernetes.io/")]


def _admits(node: Object, tolerations: list[Object] | None) -> bool:
    keys = {toleration.get("key") for toleration in tolerations or ()}
    return None in keys or all(taint["key"] in keys for taint in _taints(node))


def _version(config: Object) -> str:
    return str(config["spec"]["driver"].get("version", OUTDATED_DEFAULT))


def _version_label(config: Object) -> str:
    return f"kmm.node.kubernetes.io/version-module.{config['metadata']['namespace']}.{name_of(config)}"


def ready_label(config: Object) -> str:
    return f"kmm.node.kubernetes.io/{config['metadata']['namespace']}.{name_of(config)}.ready"


def _exporter(config: Object, uses_kmm: bool) -> Object:
    section = _section(config["spec"], "metricsExporter")
    selector = section.get("selector") or config["spec"].get("selector", {})
    container = {"name": EXPORTER, "image": "registry.example.com/exporter", "securityContext": {"privileged": True}}
    item = daemon_set(
        f"{name_of(config)}-metrics-exporter",
        config["metadata"]["namespace"],
        containers=[container],
        nodeSelector={**selector, **({ready_label(config): ""} if uses_kmm else {})},
        tolerations=section.get("tolerations", []),
    )
    return owned_by(config, item)


class Amd(StandIn):
    kinds = ("ClusterServiceVersion", "DaemonSet", "DeviceConfig", "MachineConfig", "Node", "Pod")

    def prepare(self) -> None:
        self._versions: dict[str, str] = {}

    def reconcile(self) -> None:
        namespace = operator_namespace(self.view, "amd-gpu-operator")
        for config in self.view.all("DeviceConfig", namespace) if namespace else ():
            if is_terminating(config):
                continue
            selector = config["spec"].get("selector", {})
            nodes = [node for node in self.view.all("Node") if selector.items() <= labels_of(node).items()]
            if problem := self._problem(config):
                self._refuse(config, "ValidationError", f"Validation failed: [{problem}]")
            elif not nodes:
                self._refuse(config, "NoMatchingNodes", f"no nodes found matching selector {selector}")
            elif self.is_current(config):
                self._serve(config, nodes)

    def _problem(self, config: Object) -> str:
        spec = config["spec"]
        if _section(spec, "draDriver").get("enable") and _section(spec, "devicePlugin").get("enableDevicePlugin"):
            return "DRADriver and DevicePlugin cannot be enabled at the same time"
        driver = _section(spec, "driver")
        secret = driver.get("enable") and driver.get("imageRegistrySecret", {}).get("name")
        missing = secret and not self.api.get("Secret", secret, config["metadata"]["namespace"])
        return f"ImageRegistrySecret: secret {secret} not found" if missing else ""

    def _refuse(self, config: Object, reason: str, message: str) -> None:
        conditions = [condition("Error", True, reason, message), condition("Ready", False, "OperatorReady")]
        self.update_status(config, {"conditions": conditions})

    def _serve(self, config: Object, nodes: list[Object]) -> None:
        known = config.get("status", {}).get("nodeModuleStatus", {})
        modules = {name_of(node): dict(known.get(name_of(node), {})) for node in nodes}
        status: Object = {"observedGeneration": config["metadata"]["generation"]}
        out_of_tree = _section(config["spec"], "driver").get("enable")
        if out_of_tree:
            self._manage_drivers(config, nodes, modules)
            loaded = sum("containerImage" in module for module in modules.values())
            counts = dict.fromkeys(("nodesMatchingSelectorNumber", "desiredNumber"), len(nodes))
            status["driver"] = {**counts, "availableNumber": loaded}
        exporter = self._keep_exporter(config, bool(out_of_tree))
        for node in filter(is_ready, nodes):
            if "containerImage" in modules[name_of(node)] and ready_label(config) not in labels_of(node):
                self.update(node, {"metadata": {"labels": {ready_label(config): ""}}})
            elif exporter and self._lacks_pod(node, exporter):
                continue
            elif not out_of_tree and not self._blacklists(node):
                # The kernel's own module has no version.
                self._advertise(config, node, "")
            elif image := modules[name_of(node)].get("containerImage"):
                self._advertise(config, node, MODULE_VERSIONS[image.rpartition("-")[2]])
        status["nodeModuleStatus"] = {**dict.fromkeys(known), **modules}
        self.update_status(config, {**status, "conditions": [condition("Ready", True, "OperatorReady")]})

    def _keep_exporter(self, config: Object, uses_kmm: bool) -> Object | None:
        wanted = _exporter(config, uses_kmm)
        if _section(config["spec"], "metricsExporter").get("enable"):
            self.keep(wanted)
            return wanted
        if live := self.view.get("DaemonSet", name_of(wanted), config["metadata"]["namespace"]):
            self.api.delete(live)
        return None

    def _lacks_pod(self, node: Object, exporter: Object) -> bool:
        spec = exporter["spec"]["template"]["spec"]
        is_due = spec["nodeSelector"].items() <= labels_of(node).items() and _admits(node, spec["tolerations"])
        apps = (labels_of(pod).get("app") for pod in self.view.pods_on(name_of(node)))
        return is_due and name_of(exporter) not in apps

    def _manage_drivers(self, config: Object, nodes: list[Object], modules: dict[str, Object]) -> None:
        policy = _section(config["spec"]["driver"], "upgradePolicy")
        upgrades, uid = bool(policy) and policy.get("enable", True), config["metadata"]["uid"]
        is_new_version = self._versions.get(uid) != _version(config)
        self._versions[uid] = _version(config)
        for module in modules.values() if is_new_version and upgrades else ():
            module["status"] = "Upgrade-Not-Started"
        for node in nodes:
            module = modules[name_of(node)]
            if upgrades:
                states = [each.get("status", "") for each in modules.values()]
                busy = sum(state in UNDER_WAY or state.endswith("Failed") for state in states)
                has_room = busy < (policy["maxParallelUpgrades"] or len(nodes))
                module["status"] = self._next_state(config, node, module, policy["rebootRequired"], has_room)
            if _version_label(config) not in labels_of(node):
                self.update(node, {"metadata": {"labels": {_version_label(config): _version(config)}}})
            elif self._loads(config, node, module):
                repository = config["spec"]["driver"].get("image", "image-registry/amdgpu_kmod")
                module["containerImage"] = f"{repository}:coreos-{_version(config)}"

    def _next_state(self, config: Object, node: Object, module: Object, reboots: bool, has_room: bool) -> str:
        state, label = module.get("status") or "Upgrade-Not-Started", labels_of(node).get(_version_label(config))
        is_loaded = module.get("containerImage", "").endswith(_version(config))
        taints = node["spec"].get("taints") or []
        if state.endswith("Failed"):
            return state
        if state == "Upgrade-Started":
            if UPGRADE_TAINT not in taints:
                self.update(node, {"spec": {"taints": [*taints, UPGRADE_TAINT]}})
            elif self._evict_gpu_pods(node) and label != _version(config):
                self.update(node, {"metadata": {"labels": {_version_label(config): _version(config)}}})
            elif is_loaded:
                module["bootId"] = node["status"]["nodeInfo"].get("bootID", "")
                return "Reboot-In-Progress" if reboots else "Upgrade-In-Progress"
            return state
        if state == "Reboot-In-Progress":
            return self._reboot(node, module["bootId"])
        if is_loaded and UPGRADE_TAINT in taints:
            self.update(node, {"spec": {"taints": [taint for taint in taints if taint != UPGRADE_TAINT]}})
            return state
        if is_loaded:
            return "Install-Complete" if state.startswith("Install") else "Upgrade-Complete"
        if label is None or state in ("Install-In-Progress", "Upgrade-In-Progress"):
            return "Install-In-Progress" if label is None else state
        if not has_room or node["spec"].get("unschedulable") or not is_ready(node):
            return state
        return "Upgrade-In-Progress" if label == _version(config) else "Upgrade-Started"

    def _reboot(self, node: Object, boot_id: str) -> str:
        """By a pod that goes through the scheduler and tolerates only the upgrade's taint. Nothing is drained."""
        if not _admits(node, [UPGRADE_TAINT]):
            return "Reboot-Failed"
        if node["status"]["nodeInfo"].get("bootID", "") != boot_id:
            return "Upgrade-In-Progress"
        count = int(node["metadata"].get("annotations", {}).get(REBOOTS, 0)) + 1
        # The status endpoint takes annotations too, so both change in one write.
        changes = {"metadata": {"annotations": {REBOOTS: str(count)}}}
        self._write(node, {**changes, "status": {"nodeInfo": {"bootID": secrets.token_hex(16)}}}, "/status")
        return "Reboot-In-Progress"

    def _gpu_pods(self, node: Object) -> list[Object]:
        return [
            pod
            for pod in self.view.pods_on(name_of(node))
            if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
            and any("amd.com/gpu" in c.get("resources", {}).get("requests", {}) for c in pod["spec"]["containers"])
        ]

    def _evict_gpu_pods(self, node: Object) -> bool:
        """Returns whether none is left."""
        pods = self._gpu_pods(node)
        for pod in pods:
            name, namespace = name_of(pod), pod["metadata"]["namespace"]
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            with contextlib.suppress(ApiFailure):
                self.api.request("POST", f"{path_of('Pod', name, namespace)}/eviction", eviction)
        return not pods

    def _blacklists(self, node: Object) -> bool:
        files = files_on(self.view, name_of(node))
        return any(path.startswith("/etc/modprobe.d/") and b"blacklist amdgpu" in text for path, text in files.items())

    def _loads(self, config: Object, node: Object, module: Object) -> bool:
        """A module that is in use cannot be unloaded."""
        driver = config["spec"]["driver"]
        return (
            labels_of(node)[_version_label(config)] == _version(config)
            and is_ready(node)
            and _admits(node, [*driver.get("tolerations", ()), UPGRADE_TAINT])
            and operator_namespace(self.view, "kernel-module-management") is not None
            and _version(config) in MODULE_VERSIONS
            and "my.registry" not in driver.get("image", "")
            and self._blacklists(node)
            and not ("containerImage" in module and self._gpu_pods(node))
            and self.after(BUILD_SECONDS, (node["metadata"]["uid"], _version(config)))
        )

    def _advertise(self, config: Object, node: Object, module_version: str) -> None:
        cards = [card for card in gpus_among(devices_of(self.folder, name_of(node))) if card.vendor == "amd"]
        if not cards:
            return
        plugin = _section(config["spec"], "devicePlugin")
        device, size = cards[0].devices[0].device, f"{cards[0].memory_mib // 1024}G"
        labels = {
            "amd.com/gpu.device-id": device,
            "amd.com/gpu.product-name": cards[0].product,
            "amd.com/gpu.vram": size,
            "amd.com/gpu.driver-version": module_version,
            f"beta.amd.com/gpu.device-id.{device}": str(len(cards)),
            f"beta.amd.com/gpu.vram.{size}": str(len(cards)),
        }
        if not plugin.get("enableNodeLabeller"):
            self.update(node, {"metadata": {"labels": dict.fromkeys(labels)}})
        elif _admits(node, plugin.get("nodeLabellerTolerations")):
            self.update(node, {"metadata": {"labels": labels}})
        if not (plugin.get("enableDevicePlugin") or self._always_runs_plugin(config)):
            if "amd.com/gpu" in node["status"]["capacity"]:
                self.update_status(node, {field: {"amd.com/gpu": "0"} for field in ("capacity", "allocatable")})
        elif _admits(node, plugin.get("devicePluginTolerations")):
            healthy = len(cards) - ("amd-card-unhealthy" in self.settings.faults)
            counts = {"capacity": len(cards), "allocatable": healthy}
            self.update_status(node, {field: {"amd.com/gpu": str(count)} for field, count in counts.items()})

    def _always_runs_plugin(self, config: Object) -> bool:
        """The switch came with 1.5."""
        csvs = self.view.all("ClusterServiceVersion", config["metadata"]["namespace"])
        return any(name_of(csv).startswith("amd-gpu-operator.v1.4.") for csv in csvs)
