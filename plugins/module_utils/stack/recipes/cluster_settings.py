"""The operators' settings for a cluster whose nodes have different recipes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.merging import leaves, merge
from ...kube.objects import dig
from .resolve import WITH_THE_DRIVER, Resolved

# Maps keys of the ClusterPolicy's `driver` to their names in a recipe's `driver`.
DRIVER_KEYS = {
    "version": "version",
    "repository": "repository",
    "image": "image",
    "kernelModuleType": "kernel_module_type",
}


@dataclass(frozen=True)
class NvidiaSettings:
    spec: Object
    driver: Object
    driver_classes: list[Object]
    sources: dict[str, str]  # by the paths in `spec`


def common_settings(parts: Sequence[tuple[Resolved, Object]], section: str) -> tuple[Object, dict[str, str]]:
    """The union of settings that hold for the whole cluster, and the file of each."""
    origins: dict[str, tuple[str, Any]] = {}
    settings: Object = {}
    for resolved, own in parts:
        for path, value in leaves(own):
            file = resolved.source_of(f"{section}.{path}")
            first, theirs = origins.setdefault(path, (file, value))
            if theirs != value:
                raise GpuFleetError(
                    f"{section}.{path} holds for the whole cluster, but {first} says {theirs!r} "
                    f"and {file} says {value!r}."
                )
        settings = merge(settings, own)
    return settings, {path: file for path, (file, _value) in origins.items()}


def _split_driver(resolved: Resolved) -> tuple[Object, Object]:
    """The driver, which may differ between cards, and the rest of the ClusterPolicy's settings."""
    spec = copy.deepcopy(resolved.settings["cluster_policy"])
    section = spec["driver"] if isinstance(spec.get("driver"), dict) else {}
    driver, order = dict(resolved.settings["driver"]), [recipe.file for recipe in resolved.recipes]
    for key, own in DRIVER_KEYS.items():
        # If recipes set one value in both places, the later recipe wins.
        files = [resolved.source_of(path) for path in (f"driver.{own}", f"cluster_policy.driver.{key}")]
        if key in section and (own not in driver or order.index(files[0]) < order.index(files[1])):
            driver[own] = section[key]
        section.pop(key, None)
    if driver.get("version"):
        driver.pop("max_branch", None)
    return driver, {key: value for key, value in spec.items() if value != {}}


def _refuse_unread_drivers(parts: Sequence[tuple[Resolved, Object, Object]]) -> None:
    """One card's recipe disables the driver for all."""
    disabling = [resolved for resolved, _driver, spec in parts if dig(spec, "driver", "enabled") is False]
    for resolved, driver, spec in parts if disabling else ():
        dead = [f"cluster_policy.{name}" for name in WITH_THE_DRIVER if dig(spec, name, "enabled")]
        for path in [*dead, *(["driver"] if driver else [])]:
            raise GpuFleetError(
                f"Nothing reads {path} of {resolved.source_of(path) or resolved.source_of('cluster_policy.driver')}, "
                f"since {disabling[0].source_of('cluster_policy.driver.enabled')} disables the whole cluster's driver."
            )


def _take_driver_extras(spec: Object) -> Object:
    """With NVIDIADriver resources the ClusterPolicy's own are not read."""
    extras = {name: spec.pop(name) for name in WITH_THE_DRIVER if name in spec}
    if isinstance(spec.get("driver"), dict) and "rdma" in spec["driver"]:
        extras["rdma"] = spec["driver"].pop("rdma")
    return extras


def nvidia_settings(recipes: Sequence[Resolved], has_classes: bool, keep_drivers: bool) -> NvidiaSettings:
    """`has_classes`: the cluster's drivers are NVIDIADriver resources. `keep_drivers`: the user names the drivers."""
    parts = [(resolved, *_split_driver(resolved)) for resolved in recipes]
    _refuse_unread_drivers(parts)
    extras_of: dict[str, list[tuple[Resolved, Object]]] = {}
    drivers = [{} if keep_drivers else driver for _resolved, driver, _spec in parts]
    classes: dict[str, tuple[Resolved, Object]] = {}
    needs_classes = has_classes or any(driver != drivers[0] for driver in drivers)
    for (resolved, _driver, spec), driver in zip(parts, drivers) if needs_classes else ():
        extras = _take_driver_extras(spec)
        if resolved.accelerator is None:
            continue
        first, other = classes.setdefault(resolved.accelerator, (resolved, {**driver, "spec": {}}))
        if {**driver, "spec": other["spec"]} != other:
            files = (", ".join(recipe.file for recipe in each.recipes) for each in (first, resolved))
            raise GpuFleetError(f"{resolved.accelerator} nodes share one driver, but not in {' and '.join(files)}.")
        extras_of.setdefault(resolved.accelerator, []).append((resolved, extras))
        other["spec"] = common_settings(extras_of[resolved.accelerator], "cluster_policy")[0]
    entries = [
        {"name": name, "models": [model.name for model in resolved.models], **entry}
        for name, (resolved, entry) in classes.items()
        if any(entry.values())
    ]
    spec, sources = common_settings([(resolved, spec) for resolved, _driver, spec in parts], "cluster_policy")
    return NvidiaSettings(spec, {} if needs_classes or not drivers else drivers[0], entries, sources)
