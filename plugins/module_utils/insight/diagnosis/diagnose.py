"""Runs every rule, and finds the first error of each node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...addresses import host_name
from ...gpu.catalogue import Catalogue
from ...kube.client import ApiError, Cluster
from . import build_rules, driver_rules, join_rules, operator_rules, pool_rules, tenancy_rules
from .rule import ERROR, LINKS, WARNING, Rule, Symptom
from .snapshot import Snapshot, is_fatal

_GROUPS = (join_rules, pool_rules, operator_rules, build_rules, driver_rules, tenancy_rules)
RULES: Sequence[Rule] = sorted(
    (rule for group in _GROUPS for rule in group.RULES),
    key=lambda rule: (rule.is_fallback, LINKS.index(rule.link)),
)
MAX_EVIDENCE_LENGTH = 1000
_UNKNOWN = Rule(
    "unknown", LINKS[-1], "What cannot be read is not known to be fine. See rbac/plan.yml.", lambda _: (), WARNING
)


def _concerns(snapshot: Snapshot, symptom: Symptom, name: str | None) -> bool:
    if symptom.node:
        return symptom.node == name
    return symptom.vendor in (None, snapshot.stack.vendors.get(name or "", symptom.vendor))


def _symptoms(snapshot: Snapshot) -> Iterator[tuple[Rule, Symptom]]:
    errors: list[tuple[Rule, Symptom]] = []
    unread: dict[str, list[str]] = {}
    for rule in RULES:
        try:
            symptoms = list(rule.detect(snapshot))
        except ApiError as error:
            if is_fatal(error):
                raise
            unread.setdefault(str(error), []).append(rule.id)
            continue
        for symptom in symptoms:
            # A cluster-wide error does not explain a missing Node, and another node's drain explains no symptom.
            causes = (s for r, s in errors if s.node or (rule.link != "join" and r.link != "machine-config"))
            if not (rule.is_fallback and any(_concerns(snapshot, cause, symptom.node) for cause in causes)):
                yield rule, symptom
        errors += [(rule, symptom) for symptom in symptoms if rule.severity == ERROR]
    yield from ((_UNKNOWN, Symptom(f"the rules {', '.join(ids)}", error)) for error, ids in unread.items())
    yield from ((_UNKNOWN, Symptom(f"the log of Pod {pod}", error)) for pod, error in snapshot.unread_logs.items())


def run_rules(snapshot: Snapshot) -> dict[str, Any]:
    found = sorted(_symptoms(snapshot), key=lambda pair: (pair[0].severity != ERROR, LINKS.index(pair[0].link)))
    findings = [
        {
            "id": rule.id,
            "severity": rule.severity,
            "link": rule.link,
            "node": symptom.node,
            "object": symptom.object,
            "evidence": snapshot.redactor.text(symptom.evidence).strip()[:MAX_EVIDENCE_LENGTH],
            "remedy": rule.remedy.replace("NODE", symptom.node or "NODE"),
        }
        for rule, symptom in found
    ]
    nodes = []
    for name in snapshot.names:
        own = [finding for (_, symptom), finding in zip(found, findings) if _concerns(snapshot, symptom, name)]
        # Its own errors before the cluster's, and both before what is unknown.
        broken = sorted((finding for finding in own if finding["severity"] == ERROR), key=lambda f: not f["node"])
        first = next(iter(broken or [finding for finding in own if finding["id"] == _UNKNOWN.id]), None)
        reason = "{object}: {evidence}. {remedy}".format(**first) if first else "no broken link was found"
        nodes.append({"name": name, "ok": not first, "finding": first and first["id"], "reason": reason})
    return {"findings": findings, "nodes": nodes}


def snapshot_for(cluster: Cluster, params: Mapping[str, Any]) -> Snapshot:
    return Snapshot(
        cluster, list(dict.fromkeys(map(host_name, params["nodes"] or ()))), Catalogue(params.get("catalogue"))
    )
