"""NodeFeatureRules that show the cards to the vendors' operators and list them, whatever NFD's settings are."""

from __future__ import annotations

import copy

from ...cluster.later_nodes.node_rules import passes
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.models import VENDOR_IDS
from ...gpu.node_labels import AMD_RULE_LABELS, NFD
from ...gpu.pci_scan import CARD_TEMPLATE, COUNTED_CLASSES, scanned_label
from ...kube.client import Cluster
from ...kube.custom_resources import ANY_SCHEMA, Change, plan_change
from ...kube.kinds import NFD_RULE, NODE, Object
from ...kube.objects import dig, labels_of, name_of
from .settings import has_pci, worker_config

NVIDIA_CLASSES = ["0300", "0302"]
NVIDIA_LABEL = f"{NFD}pci-10de.present"
AMD_LABEL, AMD_VIRTUAL_LABEL = AMD_RULE_LABELS


def hides_nvidia(instance_spec: Object) -> bool:
    """Whether these settings leave a card without any label that the GPU Operator recognises."""
    config = worker_config(instance_spec)
    if config is None or not has_pci(dig(config, "core", "sources", default=dig(config, "core", "labelSources"))):
        return True
    pci = dig(config, "sources", "pci")
    fields = set(map(str, dig(pci, "deviceLabelFields") or ["class", "vendor"]))
    prefixes = tuple(str(prefix).lower() for prefix in dig(pci, "deviceClassWhitelist", default=["03"]))
    labels = [f"pci-{f'{known}_' if 'class' in fields else ''}10de.present" for known in NVIDIA_CLASSES]
    return (
        fields - {"class"} != {"vendor"}
        or not all(known.startswith(prefixes) for known in NVIDIA_CLASSES)
        or not all(passes(dig(config, "core", "labelWhiteList"), label) for label in labels)
    )


def _pci_device(vendor: str, key: str, values: list[str]) -> Object:
    expressions = {"vendor": {"op": "In", "value": [VENDOR_IDS[vendor]]}, key: {"op": "In", "value": values}}
    return {"matchFeatures": [{"feature": "pci.device", "matchExpressions": expressions}]}


def _rule(vendor: str, catalogue: Catalogue) -> Object:
    if vendor == "nvidia":
        label, matches = NVIDIA_LABEL, [_pci_device(vendor, "class", NVIDIA_CLASSES)]
    else:
        # By id, since the classes also hold AMD's virtual functions and on-board video.
        label, matches = AMD_LABEL, [_pci_device(vendor, "device", catalogue.device_ids(vendor))]
    return {"name": f"gpufleet-{vendor}", "labels": {label: "true"}, "matchAny": matches}


def _with_virtual_rule(cluster: Cluster, rules: list[Object], catalogue: Catalogue) -> list[Object]:
    """Not for a node with the label of whole cards, whoever set it: the operator would load its driver anew."""
    ids = sorted(filter(None, {model.virtual_function_id for model in catalogue.models if model.vendor == "amd"}))
    terms: list[Object] = [{"feature": "rule.matched", "matchExpressions": {AMD_LABEL: {"op": "DoesNotExist"}}}]
    name = "gpufleet-amd-virtual"
    nodes = () if any(rule.get("name") == name for rule in rules) else cluster.items(NODE)
    if served := sorted(name_of(node) for node in nodes if AMD_LABEL in labels_of(node)):
        terms.append({"feature": "system.name", "matchExpressions": {"nodename": {"op": "NotIn", "value": served}}})
    matches = {"matchAny": [_pci_device("amd", "device", ids)], "matchFeatures": terms}
    return _with_ids(rules, {"name": name, "labels": {AMD_VIRTUAL_LABEL: "true"}, **matches}, ids)


def _with_ids(rules: list[Object], wanted: Object, ids: list[str]) -> list[Object]:
    """Ids are only ever added: a node that loses its label loses its driver."""
    rules = copy.deepcopy(rules)
    own = next((rule for rule in rules if rule.get("name") == wanted["name"]), None)
    if own is None:
        return [*rules, wanted]
    terms = (term for option in own.get("matchAny") or () for term in option.get("matchFeatures") or ())
    devices = (dig(term, "matchExpressions", "device", default={}) for term in terms)
    lists = [device["value"] for device in devices if device.get("op") == "In"]
    missing = sorted(set(ids).difference(*lists))
    if lists:
        lists[0] += missing
    return rules


def _scan_rules(vendor: str) -> list[Object]:
    """They have no `matchAny`, under which NFD 4.10 skips a template."""
    matchers = {"-".join(classes): _pci_device(vendor, "class", classes) for classes in COUNTED_CLASSES[vendor]}
    if vendor == "nvidia":
        # A vGPU host's virtual functions have their card's ids, so this later rule counts only the cards.
        matchers["sriov"] = _pci_device(vendor, "class", NVIDIA_CLASSES)
        matchers["sriov"]["matchFeatures"][0]["matchExpressions"]["sriov_totalvfs"] = {"op": "Exists"}
    any_device = {"feature": "pci.device", "matchExpressions": {"vendor": {"op": "Exists"}}}
    return [
        *({"name": f"gpufleet-scan-{name}", "labelsTemplate": CARD_TEMPLATE, **own} for name, own in matchers.items()),
        {"name": "gpufleet-scan", "labels": {scanned_label(vendor): "true"}, "matchFeatures": [any_device]},
    ]


def refuse_without_rules(vendor: str) -> None:
    raise GpuFleetError(
        f"NFD's settings do not give {vendor} cards the label {AMD_LABEL if vendor == 'amd' else NVIDIA_LABEL}, and "
        "OpenShift has no NodeFeatureRule before 4.10. Set deviceLabelFields to [vendor] in the NodeFeatureDiscovery."
    )


def plan_rule(cluster: Cluster, vendor: str, namespace: str, catalogue: Catalogue, is_hidden: bool) -> Change:
    """`is_hidden`: NFD's settings give no label that the operator knows.

    The site's own rule for that label may list only the site's cards, so ours is added beside it.
    """
    name = f"gpufleet-{vendor}"
    live = cluster.get(NFD_RULE, name, namespace)
    rules, scans = list(dig(live, "spec", "rules", default=[])), _scan_rules(vendor)
    if is_hidden:
        rules = _with_ids(rules, _rule(vendor, catalogue), catalogue.device_ids(vendor) if vendor == "amd" else [])
    if vendor == "amd":
        rules = _with_virtual_rule(cluster, rules, catalogue)
    rules = [*(rule for rule in rules if rule.get("name") not in {scan["name"] for scan in scans}), *scans]
    return plan_change(NFD_RULE, ANY_SCHEMA, live, NFD_RULE.new(name, namespace), {"rules": rules})
