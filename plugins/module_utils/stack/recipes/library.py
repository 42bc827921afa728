"""All recipes, checked against their bases, and the order in which those that match apply."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from .recipe import Recipe, read_recipe


def _inherit(child: Recipe, base: Recipe) -> Recipe:
    """Adds the criteria that the recipe inherits from its base. It may narrow them, but not contradict them."""
    both = f"Recipe {child.file} contradicts its base {base.file}"
    if child.intent and base.intent and child.intent != base.intent:
        raise GpuFleetError(f"{both}: its intent is {child.intent}, and the base's {base.intent}.")
    if child.accelerators and base.accelerators and not child.accelerators <= base.accelerators:
        own, theirs = (", ".join(sorted(names)) for names in (child.accelerators, base.accelerators))
        raise GpuFleetError(f"{both}: its accelerator is {own}, and the base's {theirs}. Sharing takes `aliases`.")
    return replace(child, intent=child.intent or base.intent, accelerators=child.accelerators or base.accelerators)


def _refuse_lower_floors(child: Recipe, ancestors: Iterable[Recipe]) -> None:
    for base in ancestors:
        for name in child.ranges.keys() & base.ranges.keys():
            if child.ranges[name].undercuts(base.ranges[name]):
                raise GpuFleetError(
                    f"Recipe {child.file} lowers the floor of {name} to {str(child.ranges[name])!r}; "
                    f"its base {base.file} has {str(base.ranges[name])!r}."
                )


class Library:
    def __init__(self, documents: Iterable[Mapping[str, Any]], catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._read: dict[str, Recipe] = {}
        for recipe in (read_recipe(document, catalogue) for document in documents):
            if twin := self._read.get(recipe.name):
                raise GpuFleetError(f"The recipes {twin.file} and {recipe.file} are both named {recipe.name}.")
            self._read[recipe.name] = recipe
        self._ancestors = {name: self._ancestors_of(recipe) for name, recipe in self._read.items()}
        self._whole: dict[str, Recipe] = {}
        for name in sorted(self._read, key=lambda name: len(self._ancestors[name])):
            recipe = self._read[name]
            self._whole[name] = _inherit(recipe, self._whole[recipe.base]) if recipe.base else recipe
            _refuse_lower_floors(recipe, self._ancestors[name].values())

    def _ancestors_of(self, recipe: Recipe) -> dict[str, Recipe]:
        chain: dict[str, Recipe] = {}
        while recipe.base:
            if recipe.base not in self._read:
                close = difflib.get_close_matches(recipe.base[:100], self._read, 1)
                hint = f" Did you mean {close[0]}?" if close else ""
                raise GpuFleetError(f"Recipe {recipe.file}: there is no base named {recipe.base[:100]}.{hint}")
            recipe = self._read[recipe.base]
            if recipe.name in chain:
                cycle = list(chain.values())[list(chain).index(recipe.name) :]
                raise GpuFleetError(f"The bases of these recipes form a cycle: {', '.join(r.file for r in cycle)}.")
            chain[recipe.name] = recipe
        return chain

    def precedence(self, recipe: Recipe) -> tuple[bool, int, int, int]:
        """The recipe with the higher value applies later. Recipes with equal values may not disagree."""
        specificity = 2 * bool(recipe.accelerators) + bool(recipe.intent)
        return recipe.rank > 0, specificity, len(self._ancestors[recipe.name]), recipe.rank

    def matching(self, accelerator: str | None, intent: str | None) -> list[Recipe]:
        fitting = (
            recipe
            for recipe in self._whole.values()
            if recipe.intent in (None, intent) and (recipe.accelerators is None or accelerator in recipe.accelerators)
        )
        return sorted(fitting, key=lambda recipe: (self.precedence(recipe), recipe.name))
