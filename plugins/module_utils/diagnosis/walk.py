"""Walks the chain for each node, and finds its first broken link."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..addresses import host_name
from ..kube.client import ApiError, Cluster
from ..kube.kinds import POD
from . import driver_rules, join_rules, operator_rules, pool_rules, tenancy_rules
from .redaction import Redactor
from .rule import ERROR, LINKS, WARNING, Rule, Sign
from .scene import Scene

RULES: Sequence[Rule] = sorted(
    (rule for group in (join_rules, pool_rules, operator_rules, driver_rules, tenancy_rules) for rule in group.RULES),
    key=lambda rule: (rule.vague, LINKS.index(rule.link)),
)
LONGEST_EVIDENCE = 1000
_UNKNOWN = Rule(
    "unknown", LINKS[-1], "What cannot be read is not known to be fine. See rbac/plan.yml.", lambda _: (), WARNING
)


def _signs(scene: Scene) -> Iterator[tuple[Rule, Sign]]:
    broken: set[str | None] = set()
    unread: dict[str, list[str]] = {}
    for rule in RULES:
        try:
            signs = list(rule.look(scene))
        except ApiError as error:
            if error.status != 403:
                raise
            unread.setdefault(str(error), []).append(rule.id)
            continue
        for sign in signs:
            # What is wrong with the cluster explains why a node lacks its GPUs, but not why it has not joined.
            if not (rule.vague and (sign.node in broken or (None in broken and rule.link != "join"))):
                yield rule, sign
        broken |= {sign.node for sign in signs if rule.severity == ERROR}
    yield from ((_UNKNOWN, Sign(f"the rules {', '.join(ids)}", error)) for error, ids in unread.items())
    yield from ((_UNKNOWN, Sign(f"the log of Pod {pod}", error)) for pod, error in scene.unread_logs.items())


def redactor_for(scene: Scene) -> Redactor:
    redactor = Redactor([(scene.cluster.connection.authorization() or "").rpartition(" ")[2]])
    redactor.study(scene.site.policy)
    try:
        redactor.study(scene.in_stack(POD))
    except ApiError as error:
        if error.status != 403:  # then no log is read either
            raise
    return redactor


def walk(scene: Scene) -> dict[str, Any]:
    found = sorted(_signs(scene), key=lambda pair: (pair[0].severity != ERROR, LINKS.index(pair[0].link)))
    redactor = redactor_for(scene)
    findings = [
        {
            "id": rule.id,
            "severity": rule.severity,
            "link": rule.link,
            "node": sign.node,
            "object": sign.object,
            "evidence": redactor.text(sign.evidence).strip()[:LONGEST_EVIDENCE],
            "remedy": rule.remedy.replace("NODE", sign.node or "NODE"),
        }
        for rule, sign in found
    ]
    nodes = []
    for name in scene.names:
        first = next((f for f in findings if f["node"] in (None, name) and f["severity"] == ERROR), None)
        unknown = any(finding["id"] == _UNKNOWN.id for finding in findings)
        sound = "no broken link was found" + (", but not all could be read" if unknown else "")
        reason = "{object}: {evidence}. {remedy}".format(**first) if first else sound
        nodes.append({"name": name, "ok": not first, "finding": first and first["id"], "reason": reason})
    return {"findings": findings, "nodes": nodes}


def scene_for(cluster: Cluster, params: Mapping[str, Any]) -> Scene:
    return Scene(cluster, list(dict.fromkeys(map(host_name, params["nodes"] or ()))))
