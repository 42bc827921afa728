"""The rules of one NodeFeatureRule, by which NFD labels or taints nodes by their kind.

NFD cannot see a node's labels. It overwrites a label whoever set it, and removes one that it no longer gives. So a node
that must not get its kind's values is skipped by name, and what NFD has given it already is pinned by name.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from ...gpu.catalogue import vendor_name
from ...gpu.models import GPU_CLASSES, VENDOR_IDS
from ...gpu.node_labels import VENDORS
from ...gpu.pci_scan import COUNTED_CLASSES
from ...kube.kinds import Object
from ...kube.objects import dig
from .kinds import ANY_DEVICE

# Labels, or the keys and values of NoSchedule taints.
Values = dict[str, str]


def _term(feature: str, **tests: tuple[str, Collection[str]]) -> Object:
    expressions = {key: {"op": op, "value": sorted(values)} for key, (op, values) in tests.items()}
    return {"feature": feature, "matchExpressions": expressions}


def _gpu_term(vendor_id: str, **more: tuple[str, Collection[str]]) -> Object:
    classes = COUNTED_CLASSES[vendor_name(vendor_id) or ""][0]
    return _term("pci.device", vendor=("In", [vendor_id]), **{"class": ("In", classes)}, **more)


def _by_values(entries: Mapping[str, Values]) -> list[tuple[list[str], Values]]:
    groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for key, values in sorted(entries.items()):
        groups.setdefault(tuple(sorted(values.items())), []).append(key)
    return [(keys, dict(values)) for values, keys in groups.items()]


@dataclass
class RuleSet:
    kinds: dict[str, Values] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    pinned: dict[str, Values] = field(default_factory=dict)  # by node

    @classmethod
    def parse(cls, item: Object | None) -> RuleSet:
        parsed = cls()
        for rule in dig(item, "spec", "rules", default=()):
            values = {**(rule.get("labels") or {}), **{t["key"]: t.get("value", "") for t in rule.get("taints") or ()}}
            tests = {term["feature"]: term.get("matchExpressions") for term in rule.get("matchFeatures") or ()}
            names, devices = dig(tests, "system.name", "nodename", default={}), tests.get("pci.device")
            if values and names.get("op") == "In":
                parsed.pinned |= dict.fromkeys(names["value"], values)
            elif values:
                parsed.skipped.update(names.get("value", ()))
                for vendor_id in dig(devices, "vendor", "value", default=()):
                    device_ids = dig(devices, "device", "value", default=[ANY_DEVICE])
                    parsed.kinds |= {f"{vendor_id}:{device_id}": values for device_id in device_ids}
        return parsed

    def values_of_kinds(self, kinds: Collection[str]) -> Values:
        """What the rules give a node with these cards that is not skipped."""
        given: Values = {}
        for vendor_id in (VENDOR_IDS[vendor] for vendor in VENDORS):
            own = [self.kinds.get(kind, {}) for kind in kinds if kind.startswith(vendor_id)]
            if own:
                given |= self.kinds.get(f"{vendor_id}:{ANY_DEVICE}", {})
                given |= own[0] if all(values == own[0] for values in own) else {}
        return given

    def _kind_rules(self, name: str, vendor_id: str) -> Iterator[tuple[Object, Values]]:
        others = [_term("system.name", nodename=("NotIn", self.skipped))] if self.skipped else []
        by_device = {kind[5:]: values for kind, values in self.kinds.items() if kind.startswith(vendor_id)}
        if values := by_device.pop(ANY_DEVICE, None):
            yield {"name": f"{name}-{vendor_id}", "matchFeatures": [_gpu_term(vendor_id), *others]}, values
        for device_ids, values in _by_values(by_device):
            own = f"{name}-{vendor_id}-{device_ids[0]}"
            # A node that also has cards with other values is not of this kind.
            mixed, other_card = f"{own}-mixed", _gpu_term(vendor_id, device=("NotIn", device_ids))
            yield {"name": mixed, "vars": {mixed: "true"}, "matchFeatures": [other_card]}, {}
            is_unmixed = {"feature": "rule.matched", "matchExpressions": {mixed: {"op": "DoesNotExist"}}}
            card = _term("pci.device", vendor=("In", [vendor_id]), device=("In", device_ids))
            yield {"name": own, "matchFeatures": [card, is_unmixed, *others]}, values

    def render(self, name: str, as_taints: bool) -> list[Object]:
        """Of two rules that give one label, the later wins."""
        rules = [rule for vendor in VENDORS for rule in self._kind_rules(name, VENDOR_IDS[vendor])]
        # A cloud may give a name to another machine later.
        any_gpu = _term("pci.device", vendor=("In", [VENDOR_IDS[v] for v in VENDORS]), **{"class": ("In", GPU_CLASSES)})
        for number, (nodes, values) in enumerate(_by_values(self.pinned), start=1):
            terms = [any_gpu, _term("system.name", nodename=("In", nodes))]
            rules.append(({"name": f"{name}-pinned-{number}", "matchFeatures": terms}, values))

        def output(values: Values) -> Object:
            taints = [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in values.items()]
            return {"taints": taints} if as_taints else {"labels": values}

        return [{**rule, **(output(values) if values else {})} for rule, values in rules]
