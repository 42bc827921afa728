"""NodeFeatureRules that show the cards to the vendors' operators, whatever NFD's own settings are."""

from __future__ import annotations

import copy

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.models import VENDOR_IDS
from ...gpu.node_labels import NFD
from ...kube.client import Cluster
from ...kube.custom_resources import ANY_SCHEMA, Change, plan_change
from ...kube.kinds import Kind, Object
from ...kube.objects import dig
from .settings import has_pci, passes, worker_config

# This API group exists in every release that has rules; later releases copy them to the upstream group.
RULE = Kind("nfd.openshift.io/v1alpha1", "NodeFeatureRule", "nodefeaturerules", True)
FIRST_WITH_RULES = (4, 10)
NVIDIA_CLASSES = ["0300", "0302"]
NVIDIA_LABEL, AMD_LABEL = f"{NFD}pci-10de.present", f"{NFD}amd-gpu"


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


def plan_rule(cluster: Cluster, vendor: str, namespace: str, release: tuple[int, ...], catalogue: Catalogue) -> Change:
    """The site's own rule for this label may list only the site's cards, so ours is added beside it."""
    rule = _rule(vendor, catalogue)
    name, [label] = rule["name"], rule["labels"]
    if release and release < FIRST_WITH_RULES:
        raise GpuFleetError(
            f"NFD's settings do not give {vendor} cards the label {label}, and OpenShift has no NodeFeatureRule before "
            "4.10. Set deviceLabelFields to [vendor] in the NodeFeatureDiscovery."
        )
    live = cluster.get(RULE, name, namespace)
    if live is None:
        return plan_change(RULE, ANY_SCHEMA, None, RULE.new(name, namespace), {"rules": [rule]})
    ids = catalogue.device_ids(vendor) if vendor == "amd" else []
    return Change(RULE, live, {"rules": _with_ids(dig(live, "spec", "rules", default=[]), rule, ids)}, exists=True)
