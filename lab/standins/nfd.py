"""Node Feature Discovery: where a worker pod runs, the node gets labels from its PCI devices and the settings.

Workers avoid the control plane. The master's `labelWhiteList` also drops what rules add; the worker's does not.
"""

from __future__ import annotations

import functools
import re

import yaml

from lab.api import Object
from lab.hardware import BMC_VIDEO
from lab.nodes import PciDevice, devices_of
from lab.standins.base import StandIn, condition, daemon_set, is_ready, is_terminating, labels_of, name_of, owned_by
from lab.standins.olm import operator_namespace

PREFIX = "feature.node.kubernetes.io/"
# The master's list of the labels that it has written, those of PREFIX without it.
WRITTEN = "nfd.node.kubernetes.io/feature-labels"


def _fields(device: PciDevice) -> dict[str, str]:
    subsystem = {"subsystem_vendor": device.vendor, "subsystem_device": device.subsystem}
    return {"class": device.pci_class, "vendor": device.vendor, "device": device.device, **subsystem}


def _matches(rule: Object, devices: list[PciDevice]) -> bool:
    def holds(term: Object) -> bool:
        assert term["feature"] == "pci.device" and {test["op"] for test in term["matchExpressions"].values()} == {"In"}
        tests = term["matchExpressions"].items()
        return any(all(_fields(device)[key] in test["value"] for key, test in tests) for device in devices)

    return any(all(map(holds, option["matchFeatures"])) for option in rule.get("matchAny") or [rule])


@functools.cache
def _section(worker_config: str, name: str) -> Object:
    return dict((yaml.safe_load(worker_config) or {}).get(name) or {})


def _is_on(source: str, names: list[str]) -> bool:
    last_word = [name for name in names if name in ("all", source, f"-{source}")][-1:]
    return last_word in (["all"], [source])


def pci_labels(devices: list[PciDevice], worker_config: str) -> list[str]:
    settings = _section(worker_config, "sources").get("pci") or {}
    classes = tuple(settings.get("deviceClassWhitelist", ["03", "0b40", "12"]))
    chosen = _fields(BMC_VIDEO).keys() & settings.get("deviceLabelFields", []) or {"class", "vendor"}
    labels = []
    for device in devices:
        if device.pci_class.startswith(classes):
            labels.append(
                f"pci-{'_'.join(value for field, value in _fields(device).items() if field in chosen)}.present"
            )
    return labels


def node_features(spec: Object, rules: list[Object], devices: list[PciDevice], system: dict[str, str]) -> Object:
    """The labels, without their prefix, that a NodeFeatureDiscovery's spec and the rules give a machine."""
    worker_config = spec.get("workerConfig", {}).get("configData", "")
    core = _section(worker_config, "core")
    devices = devices if _is_on("pci", core.get("featureSources", ["all"])) else []
    by_source = {"pci": dict.fromkeys(pci_labels(devices, worker_config), "true"), "system": system}
    features = {
        label: value
        for source, labels in by_source.items()
        if _is_on(source, list(core.get("sources") or core.get("labelSources", ["all"])))
        for label, value in labels.items()
        if re.search(core.get("labelWhiteList") or "", label)
    }
    for rule in (rule for rule in rules if _matches(rule, devices)):
        features |= {label.removeprefix(PREFIX): value for label, value in rule["labels"].items()}
    return {label: value for label, value in features.items() if re.search(spec.get("labelWhiteList", ""), label)}


def _placement(operand: Object) -> Object:
    roles = (("master", "DoesNotExist"), ("worker", "Exists"))
    terms = [{"matchExpressions": [{"key": f"node-role.kubernetes.io/{role}", "operator": op}]} for role, op in roles]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}, *operand.get("workerTolerations", [])],
        **({"nodeSelector": operand["workerNodeSelector"]} if operand.get("workerNodeSelector") else {}),
    }


class Nfd(StandIn):
    kinds = ("ClusterServiceVersion", "DaemonSet", "Node", "NodeFeatureDiscovery", "NodeFeatureRule", "Pod")

    def reconcile(self) -> None:
        namespace = operator_namespace(self.view, "nfd")
        instances = self.view.all("NodeFeatureDiscovery", namespace) if namespace else []
        if not namespace or not instances or is_terminating(instances[0]):
            return
        spec = instances[0]["spec"]
        self.keep(owned_by(instances[0], daemon_set("nfd-worker", namespace, **_placement(spec.get("operand", {})))))
        # Available says nothing about labels.
        self.update_status(instances[0], {"conditions": [condition("Available", True)]})
        # The operator hands only the rules of its own namespace on to the master.
        rules = [rule for item in self.view.all("NodeFeatureRule", namespace) for rule in item["spec"]["rules"]]
        for pod in self.view.all("Pod", namespace):
            if is_ready(pod) and (node := self.view.get("Node", pod["spec"]["nodeName"])):
                self._label(node, spec, rules)

    def _label(self, node: Object, spec: Object, rules: list[Object]) -> None:
        release, devices = self.settings.release, [BMC_VIDEO, *devices_of(self.folder, name_of(node))]
        if not self.has_changed(name_of(node), node, spec, rules, devices):
            return
        system = {
            "system-os_release.ID": "rhcos",
            "system-os_release.VERSION_ID": "{}.{}".format(*release.minor),
            "system-os_release.OSTREE_VERSION": release.rhcos,
        }
        features = node_features(spec, rules, devices, system)
        outdated = {label: None for label in labels_of(node) if label.startswith(PREFIX)}
        labels = outdated | {PREFIX + key: value for key, value in features.items()}
        self.update(node, {"metadata": {"labels": labels, "annotations": {WRITTEN: ",".join(sorted(features))}}})
