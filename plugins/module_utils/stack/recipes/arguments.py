"""What nvidia_config and amd_config are given: the recipes' settings, and over them the user's own.

An install that someone else made gets only the user's, and what the recipes would change is listed as differences.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...kube.client import Cluster
from ...kube.custom_resources import oldest, schema_of
from ...kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, Kind, Object
from ...kube.merging import leaves, mistyped, overlay, unknown_keys
from ...kube.objects import dig, is_ours, name_of
from ...kube.ownership import gitops_owner
from ..dra import NvidiaSetup, as_policy
from .cluster_settings import DRIVER_KEYS, common_settings, nvidia_settings
from .resolve import Resolved


def _refuse_unread(cluster: Cluster, kind: Kind, section: str, recipes: Sequence[Resolved]) -> None:
    """Before the operator is installed there is no schema; its own stage then checks the same."""
    origins = {recipe.file: recipe.settings[section] for resolved in recipes for recipe in resolved.recipes}
    schema = schema_of(cluster, kind, check_mode=True) if any(origins.values()) else {}
    for file, settings in origins.items():
        problems = [f"this cluster's {kind.name} has no setting {key}" for key in unknown_keys(settings, schema)]
        if problems := problems or list(mistyped(settings, schema)):
            raise GpuFleetError(f"Recipe {file}: {'; '.join(problems)}.")


def _is_adopted(live: Object | None) -> bool:
    return live is not None and (not is_ours(live) or gitops_owner(live) is not None)


def _differences(kind: Kind, live: Object, wanted: Object, sources: Mapping[str, str], own: Object) -> list[Object]:
    """Settings that the user overrides are not listed."""
    present, decided = dict(leaves(live["spec"])), dict(leaves(own))
    return [
        {
            "object": f"{kind.name} {name_of(live)}",
            "path": path,
            "found": present.get(path),
            "wanted": value,
            "source": sources.get(path, ""),
        }
        for path, value in leaves(wanted)
        if present.get(path) != value and path not in decided
    ]


def _with_own(
    classes: Sequence[Object], own_classes: Sequence[Object], own_driver: Object, catalogue: Catalogue
) -> list[Object]:
    """A driver class of the user's inherits the other settings of the recipes' classes for the same cards."""
    merged = [dict(entry) for entry in own_classes]
    for entry in classes:
        cards = {card for name in entry["models"] for card in catalogue.fitting(name)}
        covering = [
            own
            for own in merged
            if any(cards.intersection(catalogue.fitting(name)) for name in own.get("models") or ())
        ]
        for own in covering:
            own["spec"] = overlay(entry["spec"], own.get("spec") or {})
        merged += [] if covering else [{**entry, **own_driver}]
    return merged


def nvidia_arguments(
    cluster: Cluster, recipes: Sequence[Resolved], own: Mapping[str, Any], apply: bool, catalogue: Catalogue
) -> dict[str, Any]:
    _refuse_unread(cluster, CLUSTER_POLICY, "cluster_policy", recipes)
    setup = NvidiaSetup.read(cluster)
    live = setup.policy or as_policy(setup.gpu_cluster)
    own_spec, own_classes = own.get("spec") or {}, own.get("driver_classes") or []
    own_driver = {key: value for key, value in (own.get("driver") or {}).items() if value}
    if live is None and setup.uses_dra:
        return {"spec": own_spec, "driver": own_driver, "driver_classes": own_classes, "differences": []}
    keep_drivers = bool(own_classes or own_driver.get("version") or dig(own_spec, "driver", "version"))
    keep_drivers = keep_drivers or dig(own_spec, "driver", "enabled") is False
    has_classes = bool(own_classes or dig(live, "spec", "driver", "useNvidiaDriverCRD"))
    has_classes = has_classes or setup.will_have_gpu_cluster(own.get("allocation"))
    wanted = nvidia_settings(recipes, has_classes, keep_drivers)
    if live is None or apply or not _is_adopted(live):
        driver = {**wanted.driver, **own_driver}
        classes = _with_own(wanted.driver_classes, own_classes, own_driver, catalogue)
        return {"spec": overlay(wanted.spec, own_spec), "driver": driver, "driver_classes": classes, "differences": []}
    driver = {key: wanted.driver[name] for key, name in DRIVER_KEYS.items() if name in wanted.driver}
    files = {f"driver.{key}": recipes[0].source_of(f"driver.{name}") for key, name in DRIVER_KEYS.items()}
    differences = _differences(
        CLUSTER_POLICY, live, overlay(wanted.spec, {"driver": driver}), files | wanted.sources, own_spec
    )
    differences += [
        {"object": "NVIDIADriver", "path": entry["name"], "found": None, "wanted": entry, "source": "the recipes"}
        for entry in ([] if has_classes else wanted.driver_classes)
    ]
    return {"spec": own_spec, "driver": own_driver, "driver_classes": own_classes, "differences": differences}


def amd_arguments(cluster: Cluster, recipes: Sequence[Resolved], own: Mapping[str, Any], apply: bool) -> dict[str, Any]:
    _refuse_unread(cluster, DEVICE_CONFIG, "device_config", recipes)
    live, own_spec = oldest(cluster.items(DEVICE_CONFIG)), own.get("spec") or {}
    spec, sources = common_settings(
        [(resolved, resolved.settings["device_config"]) for resolved in recipes], "device_config"
    )
    if live is None or apply or not _is_adopted(live):
        return {"spec": overlay(spec, own_spec), "differences": []}
    return {"spec": own_spec, "differences": _differences(DEVICE_CONFIG, live, spec, sources, own_spec)}
