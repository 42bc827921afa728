"""A translation adds to an outcome what a module's result says beyond the usual form of outcome.py."""

from __future__ import annotations

from typing import Callable

from ..call import Call
from ..outcome import Entry, Outcome, Result

Translation = Callable[[Call, Result, Outcome], None]
AFTER_SUCCESS: dict[str, Translation] = {}
AFTER_FAILURE: dict[str, Translation] = {}


def translates(*modules: str, into: dict[str, Translation] = AFTER_SUCCESS) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        into.update(dict.fromkeys(modules, translation))
        return translation

    return register


def excuse(outcome: Outcome, *notes: str) -> None:
    outcome.cluster, outcome.nodes, outcome.notes = Entry(), {}, list(notes)
