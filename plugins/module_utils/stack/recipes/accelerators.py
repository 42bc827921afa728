"""An accelerator is a chip, such as h100, whatever the board. The catalogue decides which there are."""

from __future__ import annotations

import difflib

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue, answers_to, words
from ...gpu.models import Model

INTENTS = ("inference", "training")


def accelerator_of(model: Model) -> str:
    first = next((part for part in model.name.lower().replace(" ", "-").split("-") if words(part)), "")
    # "RTX" alone names no chip.
    return first if any(map(str.isdigit, first)) else (model.system or model.name).lower().replace("_", "-")


def models_of(catalogue: Catalogue, accelerator: str) -> list[Model]:
    return [model for model in catalogue.models if accelerator_of(model) == accelerator]


def accelerator_named(catalogue: Catalogue, typed: str, boards: bool = False) -> str:
    """With `boards`, the name of a board or a product label stands for its chip."""
    known = sorted(set(map(accelerator_of, catalogue.models)))
    if exact := [name for name in known if words(name) == words(typed)]:
        return exact[0]
    chips = {accelerator_of(model) for model in catalogue.models if answers_to(model, typed)}
    if boards and len(chips) == 1:
        return chips.pop()
    close = sorted(chips) or difflib.get_close_matches(typed.lower()[:50], known, 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise GpuFleetError(f"{typed[:100]!r} is not an accelerator. {hint}The known ones: {', '.join(known)}.")


def intent_named(typed: object) -> str | None:
    intent = str(typed or "").strip().lower()
    if intent and intent not in INTENTS:
        raise GpuFleetError(f"{str(typed)[:100]!r} is not an intent: it is {' or '.join(INTENTS)}")
    return intent or None
