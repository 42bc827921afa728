"""Runs every rule, and finds the first error of each node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...addresses import host_name
from ...gpu.catalogue import Catalogue
from ...kube.client import ApiError, Cluster
from ...kube.log_errors import shortened
from . import (
    build_rules,
    bystander_rules,
    chain,
    driver_rules,
    gpu_pod_rules,
    join_rules,
    known_errors,
    machine_rules,
    operator_pods,
    operator_rules,
    pool_rules,
    progress,
    resource_rules,
    tenancy_rules,
    workload_rules,
)
from .ranking import concerns, ranked
from .rule import ERROR, LINKS, UNKNOWN, WARNING, Finding, Rule, Symptom
from .snapshot import Snapshot, is_fatal
from .stored.cluster import MALFORMED, NotStored
from .wording import in_words

_GROUPS = (
    machine_rules,
    *(join_rules, pool_rules, operator_rules, resource_rules, build_rules, workload_rules, driver_rules),
    *(operator_pods, chain, known_errors, progress, gpu_pod_rules, bystander_rules, tenancy_rules),
)
RULES: Sequence[Rule] = [rule for group in _GROUPS for rule in group.RULES]
MAX_EVIDENCE_LENGTH = 2400
UNREAD = Rule(
    "unknown",
    LINKS[-1],
    "What cannot be read is not known to be fine. See rbac/plan.yml.",
    severity=WARNING,
    certainty=UNKNOWN,
)
_NOT_STORED = replace(
    UNREAD, remedy="What it lacks is not known to be fine. `diagnose -e diagnosis_bundle=FILE` collects all of it."
)


def detected(snapshot: Snapshot, rule: Rule) -> Iterator[Finding]:
    """Secrets go before any evidence is shortened, since half of one would not be recognised."""
    for own in rule.detect(snapshot):
        found = own if isinstance(own, Finding) else Finding(rule, own)
        yield found._replace(symptom=found.symptom._replace(evidence=snapshot.redactor.text(found.symptom.evidence)))


def _recorded(snapshot: Snapshot, rule: Rule) -> Iterator[Finding]:
    """What the rule found when the bundle was made, from objects that a bundle does not take along."""
    for own in snapshot.stored.layout.findings if snapshot.stored else ():
        if own["id"] == rule.id and own.get("node") in (None, *snapshot.names):
            remedy = rule.remedy.replace("COMMAND", "`oc describe` of that pod")
            yield Finding(replace(rule, remedy=remedy), Symptom(own["object"], own["evidence"], own.get("node")))


def _run(snapshot: Snapshot) -> tuple[list[Finding], dict[str, ApiError]]:
    """The findings, and by rule why it could not run."""
    found: list[Finding] = []
    unread: dict[str, ApiError] = {}
    layout = snapshot.stored and snapshot.stored.layout
    for rule in RULES:
        try:
            # What it has found before an error is kept.
            found.extend(detected(snapshot, rule))
        except ApiError as error:
            if is_fatal(error):
                raise
            seen = {(own.rule.id, own.symptom.object) for own in found}
            found += [own for own in _recorded(snapshot, rule) if (rule.id, own.symptom.object) not in seen]
            if not (layout and rule.id in layout.checked and set(snapshot.names) <= set(layout.names)):
                unread[rule.id] = error
        except MALFORMED as error:
            if not layout:
                raise
            unread[rule.id] = NotStored(f"well-formed objects ({error!r})")
    return found, unread


def _unknown(snapshot: Snapshot, unread: Mapping[str, ApiError]) -> Iterator[Finding]:
    lacking = [error.what for error in (*snapshot.gaps.values(), *unread.values()) if isinstance(error, NotStored)]
    if snapshot.stored:
        if lacking:
            rules = f". So these rules did not run: {', '.join(unread)}" * bool(unread)
            said = f"it lacks {', '.join(dict.fromkeys(lacking))}{rules}"
            yield Finding(_NOT_STORED, Symptom(snapshot.stored.layout.path, said))
        return
    by_error: dict[str, list[str]] = {}
    for name, error in unread.items():
        by_error.setdefault(str(error), []).append(name)
    yield from (Finding(UNREAD, Symptom(f"the rules {', '.join(ids)}", said)) for said, ids in by_error.items())
    gaps = ((what, str(error)) for what, error in snapshot.gaps.items())
    yield from (Finding(UNREAD, Symptom(what, said)) for what, said in gaps if said not in by_error)


def as_data(snapshot: Snapshot, finding: Finding) -> dict[str, Any]:
    rule, symptom = finding.rule, finding.symptom
    return {
        "id": rule.id,
        "severity": rule.severity,
        "certainty": rule.certainty,
        "link": rule.link,
        "node": symptom.node,
        "object": symptom.object,
        "evidence": shortened(snapshot.redactor.text(symptom.evidence).strip(), MAX_EVIDENCE_LENGTH),
        "remedy": rule.remedy.replace("NODE", symptom.node or "NODE"),
    }


def _verdict(name: str, own: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Its first error, or else what is unknown. An install that is under way is no failure."""
    own = list(own)
    first = next((f for f in own if f["severity"] == ERROR or f["id"] == UNREAD.id), None)
    shown = first or next((f for f in own if f["id"] == progress.install_in_progress.id), None)
    reason = in_words(shown) if shown else "no broken link was found"
    return {"name": name, "ok": not first, "finding": shown and shown["id"], "reason": reason}


def _first_for(snapshot: Snapshot, found: Sequence[Finding], name: str) -> list[int]:
    """The positions of the node's findings. No error of the cluster explains why a machine has not joined."""
    own = [at for at, finding in enumerate(found) if concerns(snapshot, finding.symptom, name)]
    return sorted(own, key=lambda at: not (found[at].rule.link == "join" and found[at].rule.severity == ERROR))


def run_rules(snapshot: Snapshot) -> dict[str, Any]:
    found, unread = _run(snapshot)
    found = [*ranked(snapshot, found), *_unknown(snapshot, unread)]
    findings = [as_data(snapshot, finding) for finding in found]
    nodes = [_verdict(name, (findings[at] for at in _first_for(snapshot, found, name))) for name in snapshot.names]
    checked = [rule.id for rule in RULES if rule.id not in unread]
    return {"findings": findings, "nodes": nodes, "checked": list(dict.fromkeys(checked))}


def snapshot_for(cluster: Cluster, params: Mapping[str, Any]) -> Snapshot:
    return Snapshot(
        cluster, list(dict.fromkeys(map(host_name, params["nodes"] or ()))), Catalogue(params.get("catalogue"))
    )
