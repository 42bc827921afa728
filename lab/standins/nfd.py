"""Node Feature Discovery: where a worker pod runs, the node gets labels from its PCI devices and the settings.

Workers avoid the control plane. The master's `labelWhiteList` also drops what rules add; the worker's does not.

The master works on a node only when its features, a rule or the settings change, or a label of its own namespace is
gone, which stands for its hourly resync. It then overwrites any label of the same name, whoever set it, and removes
those that it gave before and gives no longer. Rules apply in the order of their objects' names, and the last wins.
It refuses other labels under kubernetes.io, and gives taints only with `enableTaints`. A rule with an error is skipped.
"""

from __future__ import annotations

import functools
import re

import yaml

from lab.api import Object
from lab.hardware import BMC_VIDEO
from lab.nfd_rules import RuleOutput, run_rules
from lab.nodes import PciDevice, devices_of
from lab.standins.base import StandIn, condition, daemon_set, is_ready, is_terminating, labels_of, name_of, owned_by
from lab.standins.olm import operator_namespace

PREFIX = "feature.node.kubernetes.io/"
# The master's list of the labels that it has written, those of PREFIX without it.
WRITTEN = "nfd.node.kubernetes.io/feature-labels"
TAINTS_NOTE = "nfd.node.kubernetes.io/taints"


def _fields(device: PciDevice) -> dict[str, str]:
    subsystem = {"subsystem_vendor": device.vendor, "subsystem_device": device.subsystem}
    return {"class": device.pci_class, "vendor": device.vendor, "device": device.device, **subsystem}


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


def _is_allowed(label: str, spec: Object) -> bool:
    namespace, _, name = label.rpartition("/")
    is_own = f".{namespace}".endswith((".feature.node.kubernetes.io", ".profile.node.kubernetes.io"))
    is_denied = f".{namespace}".endswith(".kubernetes.io") and not is_own
    is_listed = re.search(spec.get("labelWhiteList", ""), name)
    return bool(is_listed) and (not is_denied or namespace in spec.get("extraLabelNs", []))


def node_features(
    spec: Object, rules: list[Object], devices: list[PciDevice], system: dict[str, str], name: str = ""
) -> RuleOutput:
    """What a NodeFeatureDiscovery's spec and the rules give a machine."""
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
    given = run_rules(rules, list(map(_fields, devices)), name)
    labels = {(key if "/" in key else PREFIX + key): value for key, value in (features | given.labels).items()}
    allowed = {label: value for label, value in labels.items() if _is_allowed(label, spec)}
    return RuleOutput(allowed, given.taints if spec.get("enableTaints") else [])


def _taint_changes(node: Object, wanted: list[Object]) -> tuple[list[Object], str | None]:
    """The node's taints and the master's note of its own. It tells taints apart by key and effect."""
    noted = node["metadata"].get("annotations", {}).get(TAINTS_NOTE, "")
    before = {(text.partition("=")[0], text.rpartition(":")[2]) for text in noted.split(",")}
    now = {(taint["key"], taint["effect"]): taint for taint in wanted}
    live = {(taint["key"], taint["effect"]): taint for taint in node["spec"].get("taints", [])}
    taints = {key: taint for key, taint in live.items() if key in now or key not in before} | now
    return list(taints.values()), ",".join("{key}={value}:{effect}".format(**taint) for taint in wanted) or None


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
        items = sorted(self.view.all("NodeFeatureRule", namespace), key=name_of)
        rules = [rule for item in items for rule in item["spec"]["rules"]]
        for pod in self.view.all("Pod", namespace):
            if is_ready(pod) and (node := self.view.get("Node", pod["spec"]["nodeName"])):
                self._label(node, spec, rules)

    def _label(self, node: Object, spec: Object, rules: list[Object]) -> None:
        release, devices = self.settings.release, [BMC_VIDEO, *devices_of(self.folder, name_of(node))]
        own = {label: value for label, value in labels_of(node).items() if label.startswith(PREFIX)}
        if not self.has_changed(node["metadata"]["uid"], own, spec, rules, devices):
            return
        system = {
            "system-os_release.ID": "rhcos",
            "system-os_release.VERSION_ID": "{}.{}".format(*release.minor),
            "system-os_release.OSTREE_VERSION": release.rhcos,
        }
        given = node_features(spec, rules, devices, system, name_of(node))
        if (live := self.api.get("Node", name_of(node))) is None:
            return
        noted = live["metadata"].get("annotations", {}).get(WRITTEN, "").split(",")
        outdated = {label: None for label in labels_of(live) if label.startswith(PREFIX) or label in noted}
        taints, taints_note = _taint_changes(live, given.taints)
        labels_note = ",".join(sorted(label.removeprefix(PREFIX) for label in given.labels)) or None
        metadata: Object = {
            "labels": outdated | given.labels,
            "annotations": {WRITTEN: labels_note, TAINTS_NOTE: taints_note},
        }
        # A conflict ends the round, and the next one starts over.
        metadata |= {"resourceVersion": live["metadata"]["resourceVersion"]}
        self.api.patch(live, {"metadata": metadata, "spec": {"taints": taints}})
