"""Node Feature Discovery: where a worker pod runs, the node gets labels from its PCI devices and the settings."""

from __future__ import annotations

import functools

import yaml

from lab.api import Object
from lab.hardware import BMC_VIDEO
from lab.nodes import PciDevice, devices_of
from lab.standins.base import StandIn, condition, daemon_set, is_ready, labels_of, name_of
from lab.standins.olm import operator_namespace

PREFIX = "feature.node.kubernetes.io/"


def _fields(device: PciDevice) -> dict[str, str]:
    return {"class": device.pci_class, "vendor": device.vendor, "device": device.device}


def _matches(rule: Object, devices: list[PciDevice]) -> bool:
    def holds(term: Object) -> bool:
        assert term["feature"] == "pci.device" and {test["op"] for test in term["matchExpressions"].values()} == {"In"}
        tests = term["matchExpressions"].items()
        return any(all(_fields(device)[key] in test["value"] for key, test in tests) for device in devices)

    return any(all(map(holds, option["matchFeatures"])) for option in rule.get("matchAny") or [rule])


@functools.cache
def _pci_settings(worker_config: str) -> Object:
    return dict((yaml.safe_load(worker_config) or {}).get("sources", {}).get("pci", {}))


def pci_labels(devices: list[PciDevice], worker_config: str) -> list[str]:
    settings = _pci_settings(worker_config)
    classes = tuple(settings.get("deviceClassWhitelist", ["03", "0b40", "12"]))
    chosen = settings.get("deviceLabelFields", ["class", "vendor"])
    labels = []
    for device in devices:
        if device.pci_class.startswith(classes):
            labels.append(
                f"pci-{'_'.join(value for field, value in _fields(device).items() if field in chosen)}.present"
            )
    return labels


class Nfd(StandIn):
    kinds = ("ClusterServiceVersion", "DaemonSet", "Node", "NodeFeatureDiscovery", "NodeFeatureRule", "Pod")

    def reconcile(self) -> None:
        namespace = operator_namespace(self.view, "nfd")
        instances = self.view.all("NodeFeatureDiscovery", namespace) if namespace else []
        if not namespace or not instances:
            return
        self.keep(daemon_set("nfd-worker", namespace, tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]))
        # Available says nothing about labels.
        self.update_status(instances[0], {"conditions": [condition("Available", True)]})
        for pod in self.view.all("Pod", namespace):
            if is_ready(pod) and (node := self.view.get("Node", pod["spec"]["nodeName"])):
                self._label(node, instances[0]["spec"]["workerConfig"]["configData"])

    def _label(self, node: Object, worker_config: str) -> None:
        release, devices = self.settings.release, [BMC_VIDEO, *devices_of(self.folder, name_of(node))]
        rules = [rule for item in self.view.all("NodeFeatureRule") for rule in item["spec"]["rules"]]
        features = {
            **dict.fromkeys(pci_labels(devices, worker_config), "true"),
            **{
                k.removeprefix(PREFIX): v
                for rule in rules
                if _matches(rule, devices)
                for k, v in rule["labels"].items()
            },
            "system-os_release.ID": "rhcos",
            "system-os_release.VERSION_ID": "{}.{}".format(*release.minor),
            "system-os_release.OSTREE_VERSION": release.rhcos,
        }
        outdated = {label: None for label in labels_of(node) if label.startswith(PREFIX)}
        self.update(node, {"metadata": {"labels": outdated | {PREFIX + key: v for key, v in features.items()}}})
