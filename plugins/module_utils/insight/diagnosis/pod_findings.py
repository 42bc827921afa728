"""Turns a pod's fault into a finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...kube.objects import full_name, name_of
from .known_errors import recognise
from .pod_faults import Fault
from .rule import SUSPECTED, UNKNOWN, Finding, Rule, Symptom

UNKNOWN_CAUSE = "The diagnosis does not know this error. Read on with COMMAND."


def quoted(fault: Fault, node: str | None, rule: Rule, link: str, vendor: str | None = None) -> Finding:
    """Under this rule, with the command to read on."""
    pod = fault.pod
    where = f"-n {pod['metadata']['namespace']} {name_of(pod)}"
    previous = " --previous" if fault.tries else ""
    command = f"`oc logs {where} -c {fault.container}{previous}`" if fault.has_log else f"`oc describe pod {where}`"
    rule = rule if rule.pattern else replace(rule, certainty=SUSPECTED if fault.is_telling else UNKNOWN)
    rule = replace(rule, link=link, remedy=rule.remedy.replace("COMMAND", command))
    return Finding(rule, Symptom(f"Pod {full_name(pod)}", fault.evidence(), node, vendor), is_quote=True)


def finding_of(
    fault: Fault, node: str | None, unknown: Rule, link: str, vendor: str | None = None, around: Sequence[str] = ()
) -> Finding:
    """Under the known error that its lines show, or else under `unknown`."""
    return quoted(fault, node, recognise(fault.lines, around)[0] or unknown, link, vendor)


def amended(finding: Finding, more: str = "", **traits: Any) -> Finding:
    evidence = f"{finding.symptom.evidence}. {more}" if more else finding.symptom.evidence
    return finding._replace(rule=replace(finding.rule, **traits), symptom=finding.symptom._replace(evidence=evidence))
