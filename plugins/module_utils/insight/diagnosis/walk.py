"""Runs every rule, and finds the first error of each node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...addresses import host_name
from ...gpu.catalogue import Catalogue
from ...kube.client import ApiError, Cluster
from . import build_rules, driver_rules, join_rules, operator_rules, pool_rules, tenancy_rules
from .rule import ERROR, LINKS, WARNING, Rule, Sign
from .snapshot import Scene, is_fatal

_GROUPS = (join_rules, pool_rules, operator_rules, build_rules, driver_rules, tenancy_rules)
RULES: Sequence[Rule] = sorted(
    (rule for group in _GROUPS for rule in group.RULES),
    key=lambda rule: (rule.vague, LINKS.index(rule.link)),
)
LONGEST_EVIDENCE = 1000
_UNKNOWN = Rule(
    "unknown", LINKS[-1], "What cannot be read is not known to be fine. See rbac/plan.yml.", lambda _: (), WARNING
)


def _concerns(scene: Scene, sign: Sign, name: str | None) -> bool:
    return sign.node == name if sign.node else sign.vendor in (None, scene.site.vendors.get(name or "", sign.vendor))


def _signs(scene: Scene) -> Iterator[tuple[Rule, Sign]]:
    errors: list[tuple[Rule, Sign]] = []
    unread: dict[str, list[str]] = {}
    for rule in RULES:
        try:
            signs = list(rule.look(scene))
        except ApiError as error:
            if is_fatal(error):
                raise
            unread.setdefault(str(error), []).append(rule.id)
            continue
        for sign in signs:
            # A cluster-wide error does not explain a missing Node, and another node's drain explains no symptom.
            causes = (s for r, s in errors if s.node or (rule.link != "join" and r.link != "machine-config"))
            if not (rule.vague and any(_concerns(scene, cause, sign.node) for cause in causes)):
                yield rule, sign
        errors += [(rule, sign) for sign in signs if rule.severity == ERROR]
    yield from ((_UNKNOWN, Sign(f"the rules {', '.join(ids)}", error)) for error, ids in unread.items())
    yield from ((_UNKNOWN, Sign(f"the log of Pod {pod}", error)) for pod, error in scene.unread_logs.items())


def walk(scene: Scene) -> dict[str, Any]:
    found = sorted(_signs(scene), key=lambda pair: (pair[0].severity != ERROR, LINKS.index(pair[0].link)))
    findings = [
        {
            "id": rule.id,
            "severity": rule.severity,
            "link": rule.link,
            "node": sign.node,
            "object": sign.object,
            "evidence": scene.redactor.text(sign.evidence).strip()[:LONGEST_EVIDENCE],
            "remedy": rule.remedy.replace("NODE", sign.node or "NODE"),
        }
        for rule, sign in found
    ]
    nodes = []
    for name in scene.names:
        own = [(not sign.node, finding) for (_, sign), finding in zip(found, findings) if _concerns(scene, sign, name)]
        # Its own errors before the cluster's, and both before what is unknown.
        broken = [finding for _, finding in sorted(own, key=lambda pair: pair[0]) if finding["severity"] == ERROR]
        first = next(iter(broken or [finding for _, finding in own if finding["id"] == _UNKNOWN.id]), None)
        reason = "{object}: {evidence}. {remedy}".format(**first) if first else "no broken link was found"
        nodes.append({"name": name, "ok": not first, "finding": first and first["id"], "reason": reason})
    return {"findings": findings, "nodes": nodes}


def scene_for(cluster: Cluster, params: Mapping[str, Any]) -> Scene:
    return Scene(
        cluster, list(dict.fromkeys(map(host_name, params["nodes"] or ()))), Catalogue(params.get("catalogue"))
    )
