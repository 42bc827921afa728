"""Merges the recipes that match one accelerator and intent."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.models import Model
from ...kube.kinds import Object
from ...kube.merging import leaves, merge
from ...kube.objects import dig
from .accelerators import models_of
from .library import Library
from .recipe import ARCHITECTURE, MEMORY, SETTINGS, Recipe
from .versions import Range, Version

# These run in the driver's pods, and have no effect without them.
WITH_THE_DRIVER = ("gdrcopy", "gds")


@dataclass(frozen=True)
class Resolved:
    accelerator: str | None
    intent: str | None
    recipes: Sequence[Recipe]
    ranges: dict[str, Range]
    architectures: frozenset[str] | None
    settings: Object
    sources: dict[str, str]  # by the dotted path of each value
    models: Sequence[Model]

    def files_of(self, constraint: str) -> list[str]:
        return [
            r.file for r in self.recipes if constraint in r.ranges or (constraint == ARCHITECTURE and r.architectures)
        ]

    def source_of(self, prefix: str) -> str:
        """The files that gave the values at and under a path."""
        own = (file for path, file in self.sources.items() if f"{path}.".startswith((f"{prefix}.", f"{prefix}[")))
        return " and ".join(dict.fromkeys(own))

    @property
    def tuning(self) -> Object:
        tuning = self.settings["tuning"]
        return {**tuning, "kernel_arguments": " ".join(tuning["kernel_arguments"].values()).split()}

    def as_data(self) -> dict[str, Any]:
        constraints: Object = {name: str(allowed) for name, allowed in self.ranges.items()}
        constraints |= {ARCHITECTURE: sorted(self.architectures)} if self.architectures else {}
        return {
            "accelerator": self.accelerator,
            "intent": self.intent,
            "recipes": [recipe.name for recipe in self.recipes],
            "constraints": constraints,
            **self.settings,
            "tuning": self.tuning,
            "memory_mib": {model.name: model.memory_mib for model in self.models},
            "sources": {**self.sources, **{f"constraints.{name}": self.files_of(name) for name in constraints}},
        }


def _intersection(name: str, given: Sequence[tuple[Recipe, Any]]) -> Any:
    def show(value: Any) -> str:
        return str(value) if isinstance(value, Range) else ", ".join(sorted(value))

    allowed = functools.reduce(operator.and_, (value for _recipe, value in given))
    if not allowed:
        clash = next((pair for pair in itertools.combinations(given, 2) if not pair[0][1] & pair[1][1]), given)
        said = " and ".join(f"{recipe.file} wants {show(value)!r}" for recipe, value in clash)
        raise GpuFleetError(f"The recipes leave an empty range for {name}: {said}.")
    return allowed


def _merged(library: Library, recipes: Sequence[Recipe]) -> tuple[Object, dict[str, str]]:
    blank: Object = {key: {} for key in SETTINGS} | {"tuning": {"kernel_arguments": {}, "sysctls": {}}}
    settings = blank
    origins: dict[str, tuple[Recipe, Any]] = {}
    for recipe in recipes:
        for path, value in leaves(recipe.settings):
            peer, theirs = origins.get(path, (None, value))
            if peer and theirs != value and library.precedence(peer) == library.precedence(recipe):
                raise GpuFleetError(
                    f"The recipes {peer.file} and {recipe.file} are equally specific and disagree on {path}: "
                    f"{theirs!r} and {value!r}. Make one the other's base."
                )
            origins[path] = (recipe, value)
        settings = merge(blank, merge(settings, recipe.settings))
    return settings, {path: origins[path][0].file for path, _value in leaves(settings)}


def named_images(resolved: Resolved) -> set[str]:
    """By their keys in `images`."""
    settings = resolved.settings
    sections = [*settings["cluster_policy"].items(), *settings["device_config"].items(), ("driver", settings["driver"])]
    named = {name.lower() for name, section in sections if dig(section, "image") or dig(section, "repository")}
    return named | (settings["images"].keys() & {"smoke_test"})


def _ineffective_settings(resolved: Resolved) -> Iterator[tuple[str, str, str]]:
    """Yields each setting that has no effect, the reason, and the path of the setting that causes it."""
    policy = resolved.settings["cluster_policy"]
    for name, section in policy.items():
        if dig(section, "enabled") is not False:
            continue
        # The validator reads driver.rdma also beside a driver that is on the nodes already.
        dead = [f"cluster_policy.{name}.{key}" for key in section if key not in ("enabled", "rdma")]
        if name == "driver":
            dead += [f"cluster_policy.{other}" for other in WITH_THE_DRIVER if dig(policy, other, "enabled")]
            dead += [f"driver.{key}" for key in resolved.settings["driver"]]
        yield from ((path, f"{name} is disabled", f"cluster_policy.{name}.enabled") for path in dead)
    for name, section in resolved.settings["device_config"].items():
        # The blacklist and the tolerations also bear on the kernel's own driver.
        for key in section if dig(section, "enable") is False else ():
            if key not in ("enable", "blacklist", "tolerations"):
                yield f"device_config.{name}.{key}", f"{name} is disabled", f"device_config.{name}.enable"
    if dig(policy, "driver", "rdma", "useHostMofed") and dig(policy, "driver", "rdma", "enabled") is False:
        yield "cluster_policy.driver.rdma.useHostMofed", "rdma is disabled", "cluster_policy.driver.rdma.enabled"
    for name in resolved.settings["images"].keys() - named_images(resolved):
        yield f"images.{name}", "no image is named for that part", f"images.{name}"


def _refuse_mistakes(resolved: Resolved) -> None:
    for path, cause, cause_path in _ineffective_settings(resolved):
        raise GpuFleetError(
            f"Nothing reads {path} of {resolved.source_of(path)}, since {cause} in {resolved.source_of(cause_path)}. "
            "Take it out; a later recipe does so with null."
        )
    vendor = resolved.models[0].vendor if resolved.models else None
    foreign = {"nvidia": ["device_config"], "amd": ["cluster_policy", "driver"]}.get(vendor or "", [])
    for recipe, key in itertools.product(resolved.recipes, foreign):
        if recipe.accelerators == {resolved.accelerator} and recipe.settings[key]:
            raise GpuFleetError(f"Nothing reads {key} of {recipe.file}: it is for the other vendor's cards.")
    for name, image in resolved.settings["images"].items():
        if resolved.architectures and resolved.architectures.isdisjoint(image["architectures"]):
            built_for, wanted = (", ".join(sorted(names)) for names in (image["architectures"], resolved.architectures))
            raise GpuFleetError(
                f"The image {name} of {resolved.source_of(f'images.{name}')} is for {built_for} only, "
                f"and {' and '.join(resolved.files_of(ARCHITECTURE))} wants {wanted}."
            )
    sizes = {model.name: model.memory_mib for model in resolved.models if model.memory_mib}
    if (
        sizes
        and MEMORY in resolved.ranges
        and not any(Version.parse(n) in resolved.ranges[MEMORY] for n in sizes.values())
    ):
        raise GpuFleetError(
            f"{' and '.join(resolved.files_of(MEMORY))} wants {MEMORY} {resolved.ranges[MEMORY]}, but the driver "
            f"reports {', '.join(f'{size} MiB for the {name}' for name, size in sizes.items())}."
        )
    for path in ("driver.version", "cluster_policy.driver.version"):
        pinned = str(dig(resolved.settings, *path.split("."), default=""))
        if "." in pinned and "driver" in resolved.ranges and Version.parse(pinned) not in resolved.ranges["driver"]:
            raise GpuFleetError(
                f"{resolved.source_of(path)} pins the driver {pinned}, and {' and '.join(resolved.files_of('driver'))} "
                f"wants {str(resolved.ranges['driver'])!r}."
            )


def resolve(library: Library, accelerator: str | None, intent: str | None) -> Resolved:
    recipes = library.matching(accelerator, intent)
    ranges = {
        name: _intersection(name, [(recipe, recipe.ranges[name]) for recipe in recipes if name in recipe.ranges])
        for name in dict.fromkeys(name for recipe in recipes for name in recipe.ranges)
    }
    limited = [(recipe, recipe.architectures) for recipe in recipes if recipe.architectures]
    architectures = _intersection(ARCHITECTURE, limited) if limited else None
    models = models_of(library.catalogue, accelerator) if accelerator else []
    resolved = Resolved(accelerator, intent, recipes, ranges, architectures, *_merged(library, recipes), models)
    _refuse_mistakes(resolved)
    return resolved
