"""How NFD's master evaluates the rules of NodeFeatureRules, for the features `pci.device`, `system.name` and
`rule.matched`. Of Go's templates it knows `range` over the matched devices, their fields, and `len`.
"""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field

from lab.api import Object

Features = dict[str, list[dict[str, str]]]
_RANGE = re.compile(r"{{ range \.pci\.device }}(.*?){{ end }}", re.DOTALL)


class RuleError(Exception):
    pass


@dataclass
class RuleOutput:
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Object] = field(default_factory=list)


def _holds(test: Object, value: str | None) -> bool:
    op, values = test["op"], test.get("value") or []
    if op not in ("In", "NotIn", "Exists", "DoesNotExist") or bool(values) != op.endswith("In"):
        raise RuleError(f"invalid expression {test}")
    if not values:
        return (value is not None) == (op == "Exists")
    return value is not None and (value in values) == (op == "In")


def _match(terms: list[Object], features: Features) -> Features | None:
    """All expressions of a term must hold for one and the same device."""
    matched: Features = {}
    for term in terms:
        tests, elements = term["matchExpressions"].items(), features.get(term["feature"], [])
        found = [each for each in elements if all(_holds(test, each.get(key)) for key, test in tests)]
        if not found:
            return None
        matched.setdefault(term["feature"], []).extend(found)
    return matched


def _expand(template: str, matched: Features) -> dict[str, str]:
    devices = matched.get("pci.device", [])

    def for_device(body: str, device: dict[str, str]) -> str:
        return re.sub(r"{{ \.(\w+) }}", lambda name: device.get(name[1], name[0]), body)

    text = _RANGE.sub(lambda loop: "".join(for_device(loop[1], device) for device in devices), template)
    lines = [line.strip() for line in text.replace("{{ len $.pci.device }}", str(len(devices))).split("\n")]
    if any(line and ("{{" in line or "=" not in line) for line in lines):
        raise RuleError(f"failed to expand the template {template!r}")
    return dict(line.split("=", 1) for line in lines if line)


def _labels(rule: Object, features: Features) -> dict[str, str] | None:
    """None unless the rule matches. One that has no matcher matches every node."""
    options = [_match(option["matchFeatures"], features) for option in rule.get("matchAny", [])]
    required = _match(rule.get("matchFeatures", []), features)
    if required is None or (options and not any(options)):
        return None
    labels: dict[str, str] = {}
    for matched in filter(None, [*options, required]):
        labels |= _expand(rule.get("labelsTemplate", ""), matched)
    return {**labels, **rule.get("labels", {})}


def run_rules(rules: list[Object], devices: list[dict[str, str]], node: str) -> RuleOutput:
    output, features = RuleOutput(), {"pci.device": devices, "system.name": [{"nodename": node}]}
    for rule in rules:
        with contextlib.suppress(RuleError):
            labels = _labels(rule, features)
            # The feature `rule.matched` exists only after a first rule has run.
            [earlier] = features.setdefault("rule.matched", [{}])
            if labels is not None:
                earlier |= labels | rule.get("vars", {})
                output.labels |= labels
                output.taints += rule.get("taints", [])
    return output
