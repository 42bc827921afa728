"""The NVIDIA GPU Operator: picks the GPU nodes and runs the operands. The drivers are nvidia_drivers.py's.

As in the real one, the ClusterPolicy is `ready` with no GPU node at all, and with operands that no node admits; an
edit to the device plugin's ConfigMap has no effect until the node's label changes; and the MIG manager's last verdict
stays for a while after a new label. The manager evicts no pod, fails while one uses a card, and tries again only when
the label is set anew. Once it has made one change, a failure leaves the operands paused.

Faults: `unhealthy-card`, the plugin withholds one card of each node; `mig-needs-reset`, a card changes its MIG mode
only by a reboot, as an A100 in a VM; `mps-fails`, the MPS daemon does not start.
"""

from __future__ import annotations

import threading
from collections import Counter

import yaml

from lab.api import Object, manifest
from lab.catalog import GPU_OPERATOR
from lab.claims import NVIDIA, allocations
from lab.gpu_features import MIG_PROFILES, MigError, Sharing, describe, mig_layout
from lab.hardware import Profile, gpus_among
from lab.nodes import devices_of
from lab.standins.base import StandIn, View, condition, daemon_set, is_ready, labels_of, name_of, owned_by
from lab.standins.nfd import PREFIX
from lab.standins.olm import operator_namespace, running_csv
from lab.standins.pods import BEHAVIOUR
from lab.standins.workloads import DRIVER_VERSION, PLUGIN_APP, TOOLKIT_APP, running_driver
from lab.toolkit import NRI_ENABLED, env_of, operand_env

PCI_LABELS = [f"{PREFIX}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de")]
PLUGIN, DISCOVERY, VALIDATOR = "device-plugin", "gpu-feature-discovery", "operator-validator"
APPS = {
    "container-toolkit": TOOLKIT_APP,
    PLUGIN: PLUGIN_APP,
    DISCOVERY: "gpu-feature-discovery",
    VALIDATOR: "nvidia-operator-validator",
}
SECTIONS = {"container-toolkit": "toolkit", PLUGIN: "devicePlugin"}
DEFAULT_TOLERATIONS = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
PAUSED = "paused-for-mig-change"
MIG_CONFIG, MIG_STATE, MIG_STEP_SECONDS = "nvidia.com/mig.config", "nvidia.com/mig.config.state", 1


def ruling_policy(standin: StandIn) -> Object | None:
    policies = standin.view.all("ClusterPolicy") if operator_namespace(standin.view, GPU_OPERATOR) else []
    return min(policies, key=lambda item: item["metadata"]["creationTimestamp"], default=None)


def nvidia_cards(standin: StandIn, node: Object) -> list[Profile]:
    return [card for card in gpus_among(devices_of(standin.folder, name_of(node))) if card.vendor == "nvidia"]


def tolerations_of(policy: Object) -> list[Object]:
    return list(policy["spec"]["daemonsets"].get("tolerations") or DEFAULT_TOLERATIONS)


def is_enabled(policy: Object, section: str) -> bool:
    return bool(policy["spec"].get(section, {}).get("enabled", True))


def gpu_pods_on(standin: StandIn, node: str) -> list[Object]:
    return [
        pod
        for pod in standin.view.pods_on(node)
        if pod["status"]["phase"] in ("Running", "Pending")
        and (
            "nvidia.com/" in str([container.get("resources") for container in pod["spec"]["containers"]])
            or any(
                device["driver"] == NVIDIA and not device.get("adminAccess")
                for devices in allocations(standin.api, pod).values()
                for device in devices
            )
        )
    ]


class _MigRequests(threading.Event):
    """Counts how often each node's label was set. It sees every event, as the manager does; a round may miss one."""

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view
        self._last: dict[str, str | None] = {}
        self.counts: Counter[str] = Counter()

    def set(self) -> None:
        for node in self._view.all("Node"):
            name, config = name_of(node), labels_of(node).get(MIG_CONFIG)
            self.counts[name] += bool(config and config != self._last.get(name))
            self._last[name] = config


class Nvidia(StandIn):
    kinds = ("ClusterPolicy", "ClusterServiceVersion", "ConfigMap", "DaemonSet", "Node", "Pod", "RuntimeClass")

    def prepare(self) -> None:
        self._loaded: dict[str, tuple[object, Sharing]] = {}  # by node: what named the plugin's settings, and those
        self._mig: dict[str, tuple[int, dict[str, int]]] = {}  # by node: the last request served, and the layout
        self._partitioned: set[str] = set()  # the nodes whose manager has made a change
        self._written: dict[str, set[str]] = {}  # by node: feature labels
        self._mig_requests = _MigRequests(self.view)
        self.view.follow("Node", self._mig_requests)

    def reconcile(self) -> None:
        namespace, policy = operator_namespace(self.view, GPU_OPERATOR), ruling_policy(self)
        if not namespace or not policy:
            return
        nodes = [node for node in self.view.all("Node") if self._select(node)]
        pods = self.view.all("Pod", namespace)
        version = (running_csv(self.view, GPU_OPERATOR) or {})["spec"]["version"]
        is_modern = tuple(map(int, version.split(".")[:2])) >= (25, 10)
        cdi = policy["spec"].get("cdi", {}).get("enabled", is_modern)
        for operand, app in APPS.items() if nodes else ():
            placement = {
                "nodeSelector": {f"nvidia.com/gpu.deploy.{operand}": "true"},
                "tolerations": tolerations_of(policy),
            }
            wanted = daemon_set(app, namespace, {BEHAVIOUR: "pending"}, **placement)
            if operand in SECTIONS:
                env = operand_env(SECTIONS[operand], policy, cdi, is_modern)
                wanted["spec"]["template"]["spec"]["containers"][0]["env"] = env
            if operand == VALIDATOR or is_enabled(policy, SECTIONS.get(operand, "gfd")):
                self.keep(owned_by(policy, wanted))
            elif live := self.view.get("DaemonSet", app, namespace):
                self.api.delete(live)
        runtime_class = self.view.get("RuntimeClass", "nvidia")
        if NRI_ENABLED in env_of({"env": operand_env("toolkit", policy, cdi, is_modern)}):
            if runtime_class:
                with self.tolerating_races():
                    self.api.delete(runtime_class)
        elif not runtime_class:
            self.api.ensure(owned_by(policy, manifest("RuntimeClass", "nvidia", handler="nvidia")))
        config_maps = self.view.all("ConfigMap", namespace)
        for node in nodes:
            name, on_node = name_of(node), self.view.pods_on(name_of(node))
            has_changed = self.has_changed(name, node, on_node, policy, config_maps, devices_of(self.folder, name))
            # The MIG manager also acts on the clock.
            if not has_changed and MIG_CONFIG not in labels_of(node):
                continue
            own = {labels_of(pod).get("app"): pod for pod in on_node}
            self._run_operands(
                node, {operand: own[app] for operand, app in APPS.items() if app in own}, policy, namespace
            )
        if all(map(is_ready, pods)):
            state, said = "ready", condition("Ready", True, "Reconciled" if nodes else "NoGPUNodes")
        else:
            state, said = "notReady", condition("Error", True, "OperandNotReady")
        details = {"conditions": [said], "namespace": namespace} if self.settings.release.minor > (4, 8) else {}
        self.update_status(policy, {"state": state, **details})

    def _select(self, node: Object) -> bool:
        present = any(labels_of(node).get(label) == "true" for label in PCI_LABELS)
        if (present or "nvidia.com/gpu.present" in labels_of(node)) and self.has_changed(
            ("labels", name_of(node)), node
        ):
            deploy = present and labels_of(node).get("nvidia.com/gpu.deploy.operands") != "false"
            labels = {f"nvidia.com/gpu.deploy.{operand}": "true" if deploy else None for operand in ["driver", *APPS]}
            labels = {key: value for key, value in labels.items() if not (value and labels_of(node).get(key) == PAUSED)}
            self.update(node, {"metadata": {"labels": {**labels, "nvidia.com/gpu.present": str(present).lower()}}})
        return present

    def _run_operands(self, node: Object, pods: dict[str, Object], policy: Object, namespace: str) -> None:
        name, cards, driver = name_of(node), nvidia_cards(self, node), running_driver(self, name_of(node))
        known = {key: count for key, count in node["status"]["allocatable"].items() if key.startswith("nvidia.com/")}
        has_runtime = is_ready(pods.get("container-toolkit", {})) or not is_enabled(policy, "toolkit")
        for operand, pod in pods.items():
            offers = set(known.values()) - {"0"} and has_runtime
            runs = driver and (operand != VALIDATOR or offers)
            self.update(pod, {"metadata": {"annotations": {BEHAVIOUR: "run" if runs else "pending"}}})
        running = {operand for operand, pod in pods.items() if is_ready(pod)} if driver and cards else set()
        resources: dict[str, int] = {}
        if driver and running:
            strategy = policy["spec"].get("mig", {}).get("strategy", "single")
            way = (strategy, self._partition(node, cards[0], policy), self._sharing(node, policy, namespace))
            features, _ = describe(
                cards, driver["metadata"]["annotations"][DRIVER_VERSION], *way, self.settings.release
            )
            healthy = cards["unhealthy-card" in self.settings.faults :]
            is_broken = way[2].strategy == "mps" and "mps-fails" in self.settings.faults
            if PLUGIN in running and healthy and way[2].starts_on(cards[0], *way[:2]) and not is_broken:
                resources = describe(healthy, "0.0.0", *way, self.settings.release)[1]
            if DISCOVERY in running:
                self._written.setdefault(name, set()).update(features)
                self.update(node, {"metadata": {"labels": dict.fromkeys(self._written[name]) | features}})
        # A resource that is no longer advertised stays, as 0.
        counts = dict.fromkeys(known, "0") | {resource: str(count) for resource, count in resources.items()}
        self.update_status(node, {"capacity": counts, "allocatable": counts})

    def _sharing(self, node: Object, policy: Object, namespace: str) -> Sharing:
        config = policy["spec"]["devicePlugin"].get("config", {})
        key = labels_of(node).get("nvidia.com/device-plugin.config") or config.get("default")
        source = (config.get("name"), key)
        if self._loaded.get(name_of(node), (None,))[0] != source:
            documents = (self.view.get("ConfigMap", config.get("name", ""), namespace) or {}).get("data", {})
            if not (key and config.get("name")):
                self._loaded[name_of(node)] = (source, Sharing())
            elif key in documents:
                self._loaded[name_of(node)] = (source, Sharing.read(yaml.safe_load(documents[key])))
        return self._loaded.get(name_of(node), (None, Sharing()))[1]

    def _partition(self, node: Object, card: Profile, policy: Object) -> dict[str, int]:
        name, wanted = name_of(node), labels_of(node).get(MIG_CONFIG)
        request, (served, layout) = self._mig_requests.counts[name], self._mig.get(name, (0, {}))
        has_manager = card.product in MIG_PROFILES and is_enabled(policy, "migManager")
        if not (has_manager and wanted) or request == served or not self.after(MIG_STEP_SECONDS, (name, request)):
            return layout
        state, deploy = "pending", None
        if self.after(2 * MIG_STEP_SECONDS, (name, request)):
            try:
                if (new := mig_layout(card, wanted)) != layout:
                    deploy = PAUSED if name in self._partitioned else "true"
                    layout, deploy = self._reconfigure(name, layout, new, policy), "true"
                    self._partitioned.add(name)
                state = "success"
            except MigError:
                state = "failed"
            self._mig[name] = (request, layout)
        # The last verdict is always written, since this copy of the node may not show `pending` yet.
        if state != "pending" or labels_of(node).get(MIG_STATE) != state:
            operands = {f"nvidia.com/gpu.deploy.{operand}": deploy for operand in (PLUGIN, DISCOVERY) if deploy}
            self.api.patch(node, {"metadata": {"labels": {**operands, MIG_STATE: state}}})
        return layout

    def _reconfigure(self, node: str, old: dict[str, int], new: dict[str, int], policy: Object) -> dict[str, int]:
        reboots = env_of(policy["spec"].get("migManager", {})).get("WITH_REBOOT") == "true"
        if gpu_pods_on(self, node):
            raise MigError("In use by another client")
        if bool(new) != bool(old) and "mig-needs-reset" in self.settings.faults and not reboots:
            raise MigError("The GPU cannot be reset")
        return new
