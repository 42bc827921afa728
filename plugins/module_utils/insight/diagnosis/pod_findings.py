"""Turns a pod's fault into a finding."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...kube.objects import full_name, name_of
from .known_errors import recognise
from .pod_faults import Fault
from .rule import SUSPECTED, UNKNOWN, Finding, Rule, Symptom

UNKNOWN_CAUSE = "The diagnosis does not know this error. Read on with COMMAND."


def finding_of(fault: Fault, node: str | None, unknown: Rule, link: str, vendor: str | None = None) -> Finding:
    """Under the known error that its lines show, or else under `unknown`, with the command to read on."""
    pod, known = fault.pod, recognise(fault.lines)[0]
    where = f"-n {pod['metadata']['namespace']} {name_of(pod)}"
    previous = " --previous" if fault.tries else ""
    command = f"`oc logs {where} -c {fault.container}{previous}`" if fault.has_log else f"`oc describe pod {where}`"
    found = known or replace(unknown, certainty=SUSPECTED if fault.is_telling else UNKNOWN)
    found = replace(found, link=link, remedy=found.remedy.replace("COMMAND", command))
    return Finding(found, Symptom(f"Pod {full_name(pod)}", fault.evidence(), node, vendor), is_quote=True)


def amended(finding: Finding, more: str = "", **traits: Any) -> Finding:
    evidence = f"{finding.symptom.evidence}. {more}" if more else finding.symptom.evidence
    return finding._replace(rule=replace(finding.rule, **traits), symptom=finding.symptom._replace(evidence=evidence))
