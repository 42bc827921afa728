"""Picks the translation for a module's result."""

from __future__ import annotations

from ..call import Call
from ..outcome import Outcome, Result, usual_outcome
from . import cluster, gpu_stack, machines, network  # noqa: F401  (they fill the registry)
from .registry import AFTER_FAILURE, AFTER_SUCCESS
from .repair import REPAIR_TRANSLATIONS


def outcome_of(call: Call, module: str, result: Result) -> Outcome:
    outcome = usual_outcome(call, result)
    after_success = AFTER_SUCCESS | (REPAIR_TRANSLATIONS if call.run.description.sequence == "repair" else {})
    translations = AFTER_FAILURE if outcome.cluster.details.get("module_failed") else after_success
    if module in translations:
        translations[module](call, result, outcome)
    return outcome
