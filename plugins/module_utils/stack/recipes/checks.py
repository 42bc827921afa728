"""Checks a node and its cluster against a recipe. What cannot be measured is unknown, never a pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...errors import GpuFleetError
from .recipe import ARCHITECTURE, MEMORY, OPERATOR_CONSTRAINTS
from .resolve import Resolved, named_images
from .versions import Range, Version

# A card's size varies with the driver and with ECC.
MEMORY_TOLERANCE = 0.1


@dataclass(frozen=True)
class Check:
    name: str
    wanted: str
    found: str | None
    verdict: str
    source: str

    def __str__(self) -> str:
        return f"{self.name} is {self.found or 'unknown'}, and {self.source} wants {self.wanted}"


def _check(name: str, wanted: object, found: object, holds: bool | None, source: str) -> Check:
    verdict = "unknown" if found is None or holds is None else "passed" if holds else "failed"
    return Check(name, str(wanted), None if found is None else str(found), verdict, source)


def _within(found: object, allowed: Range) -> bool | None:
    try:
        return Version.parse(found) in allowed
    except GpuFleetError:
        return None


def recipe_checks(resolved: Resolved, vendor: str, facts: Mapping[str, object]) -> Iterator[Check]:
    """`facts` are by constraint name; None is unmeasured."""
    foreign = [name for owner, name in OPERATOR_CONSTRAINTS.items() if owner != vendor]
    for name, allowed in resolved.ranges.items():
        if name not in foreign:
            yield _check(
                name, allowed, facts[name], _within(facts[name], allowed), " and ".join(resolved.files_of(name))
            )
    found = facts[ARCHITECTURE]
    if resolved.architectures:
        source = " and ".join(resolved.files_of(ARCHITECTURE))
        yield _check(
            ARCHITECTURE, " or ".join(sorted(resolved.architectures)), found, found in resolved.architectures, source
        )
    for name in sorted(named_images(resolved)):
        if declared := resolved.settings["images"].get(name):
            built_for, source = declared["architectures"], f"the image {name} of {resolved.source_of(f'images.{name}')}"
            yield _check(ARCHITECTURE, " or ".join(built_for), found, found in built_for, source)
        else:
            yield _check(f"images.{name}", "it declared, with its architectures", None, None, "the recipe")


def hardware_checks(
    accelerator: str | None, count: int | None, memory_mib: int | None, facts: Mapping[str, object]
) -> Iterator[Check]:
    """Compares the cards with the inventory's model and count, and with the catalogue's memory size."""
    for name, wanted in (("accelerator", accelerator), ("gpu_count", count)):
        if wanted:
            yield _check(name, wanted, facts[name], facts[name] == wanted, "the inventory")
    if memory_mib:
        found = facts[MEMORY]
        holds = abs(found - memory_mib) <= MEMORY_TOLERANCE * memory_mib if isinstance(found, int) else None
        yield _check(MEMORY, f"about {memory_mib}", found, holds, "the catalogue")
