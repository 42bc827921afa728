"""One NVIDIADriver for each class of cards, and the label that puts a node into its class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...addresses import host_name
from ...cluster.later_nodes.node_rules import CLASS_LABEL
from ...cluster.tolerations import tolerates
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.models import Model
from ...kube.custom_resources import Change, plan_change
from ...kube.kinds import NVIDIA_DRIVER, Object
from ...kube.merging import merge, merge_patch, overlay, without_unknown_keys
from ...kube.objects import dig, lasting_taints, name_of
from .driver_choice import DriverChooser
from .driver_rules import DriverOptions
from .driver_specs import DEFAULT_TOLERATION, IMAGE_KEYS, Driver, pin_of, shared_driver
from .nodes import DriverNode

DEFAULT_CLASS = "default"


@dataclass(frozen=True)
class DriverClass:
    name: str
    cards: Sequence[Model]
    options: DriverOptions
    spec: Object

    @property
    def is_only_a_limit(self) -> bool:
        """Whether the class only limits the branch. Its nodes then keep a driver that is within the limit."""
        limit = self.options.max_branch
        return bool(limit) and self.options == DriverOptions(max_branch=limit) and not self.spec


def read_classes(entries: Iterable[Mapping[str, Any]], catalogue: Catalogue) -> list[DriverClass]:
    classes: list[DriverClass] = []
    for entry in entries:
        name = host_name(entry["name"])
        if unknown := [typed for typed in entry["models"] if not catalogue.fitting(typed)]:
            raise GpuFleetError(f"Driver class {name}: {', '.join(unknown)} is not a known GPU model.")
        cards = [card for typed in entry["models"] for card in catalogue.fitting(typed)]
        if name in (DEFAULT_CLASS, *(other.name for other in classes)):
            raise GpuFleetError(f"Driver class {name}: that name is taken.")
        for other in classes:
            if shared := [card.name for card in cards if card in other.cards]:
                raise GpuFleetError(f"The driver classes {other.name} and {name} both have the {shared[0]}.")
        classes.append(DriverClass(name, cards, DriverOptions.read(entry), entry.get("spec") or {}))
    return classes


def class_selected_by(resource: Object) -> str:
    """Empty for an NVIDIADriver of the site's own."""
    return str(dig(resource, "spec", "nodeSelector", CLASS_LABEL, default=""))


def class_for(node: DriverNode, classes: Sequence[DriverClass]) -> DriverClass | None:
    return next((entry for entry in classes if node.card in entry.cards), None)


class ClassPlanner:
    """`policy` is the ClusterPolicy's change, and `resources` are the NVIDIADrivers that exist."""

    def __init__(
        self, chooser: DriverChooser, policy: Change, resources: Sequence[Object], nodes: Sequence[DriverNode]
    ) -> None:
        if foreign := [name_of(item) for item in resources if not class_selected_by(item)]:
            raise GpuFleetError(
                f"NVIDIADriver {', '.join(foreign)} exists already, and selectors may not overlap. "
                "Either keep those and set no driver classes, or delete them."
            )
        self._chooser, self._policy, self._nodes = chooser, policy, nodes
        self._live = {class_selected_by(item): item for item in resources}
        self._in_use = bool(dig(policy.before, "driver", "useNvidiaDriverCRD"))

    def _present_class(self, node: DriverNode) -> str | None:
        label = node.labels.get(CLASS_LABEL)
        return label if self._in_use and label in self._live else None

    def class_of(self, node: DriverNode, classes: Sequence[DriverClass]) -> str:
        """A node keeps its class if the run names no classes, or its card is unknown."""
        present, wanted = self._present_class(node), class_for(node, classes)
        if present and (node.card is None or not classes):
            return present
        if not classes:
            alike = (self._present_class(other) for other in self._nodes if node.card and other.card == node.card)
            return next(filter(None, alike), DEFAULT_CLASS)
        if present and wanted and wanted.is_only_a_limit and node.is_working and not self._chooser.upgrade_to:
            driver = Driver(present, self._live[present]["spec"])
            return wanted.name if self._chooser.exceeds(driver, wanted.options.max_branch) else present
        return wanted.name if wanted else DEFAULT_CLASS

    def all_classes(self, classes: Sequence[DriverClass], options: DriverOptions) -> list[DriverClass]:
        """Adds the default class and, if the run names no classes, those that exist."""
        kept = [] if classes else [DriverClass(name, (), DriverOptions(), {}) for name in self._live]
        return [*classes, *(c for c in kept if c.name != DEFAULT_CLASS), DriverClass(DEFAULT_CLASS, (), options, {})]

    def _inherited(self, policy: Object, schema: Object) -> Object:
        spec = shared_driver(policy)
        spec["tolerations"] = [each for each in spec.get("tolerations", ()) if each != DEFAULT_TOLERATION]
        if not self._chooser.release.rolls_each_class:
            spec.pop("upgradePolicy", None)
        return dict(without_unknown_keys({key: value for key, value in spec.items() if value != []}, schema))

    def _first_pin(self, members: Sequence[DriverNode], pin: Object) -> Object:
        """A new class starts with the driver that its nodes already run."""
        sources = [*(self._present_class(node) for node in members if node.is_working), DEFAULT_CLASS]
        source = next((name for name in sources if self._in_use and name in self._live), None)
        return pin_of(self._live[source]["spec"]) if source else pin

    def _settings_from_policy(
        self, entry: DriverClass, members: Sequence[DriverNode], schema: Object, pin: Object
    ) -> Object:
        """A new class inherits all the ClusterPolicy's driver settings, and an existing one only those that change."""
        before, after = (self._inherited(spec, schema) for spec in (self._policy.before, self._policy.after))
        unpinned = {key: value for key, value in after.items() if key not in IMAGE_KEYS}
        live = dig(self._live.get(entry.name), "spec")
        if live is None:
            return {**unpinned, **self._first_pin(members, pin)}
        # Adding a missing setting restarts drivers, so while a node works only the upgrade policy is added.
        may_add = unpinned.keys() if not any(node.is_working for node in members) else {"upgradePolicy"}
        lacking = {key: value for key, value in unpinned.items() if key in may_add and key not in live}
        taints = [taint for node in members if node.live and not node.is_working for taint in lasting_taints(node.live)]
        own, shared = Driver(entry.name, live).tolerations, after.get("tolerations", [])
        if any(tolerates(shared, taint) and not tolerates(own, taint) for taint in taints):
            lacking["tolerations"] = shared
        changed = merge_patch(before, after) if self._policy.exists else {}
        if entry.options.max_branch or not pin:
            changed = {key: value for key, value in changed.items() if key not in IMAGE_KEYS}
        return dict(overlay(lacking, changed))

    def change(
        self, entry: DriverClass, members: Sequence[DriverNode], schema: Object, example: Object, pin: Object
    ) -> Change:
        """`pin` is the ClusterPolicy's driver, where this class should have it."""
        live = self._live.get(entry.name)
        name = name_of(live) if live else f"gpufleet-{entry.name}"
        if not (live or example):
            raise GpuFleetError(
                "This GPU Operator has no NVIDIADriver, so all cards share one driver. It came with 23.9."
            )
        start = {**example, "metadata": {"name": name}}
        # The example's digest is used only if the operator has no default image.
        blank = dict.fromkeys(IMAGE_KEYS) if self._chooser.release.default("DRIVER") else {}
        settings = overlay(self._settings_from_policy(entry, members, schema, pin), entry.spec)
        present = Driver(name, merge(live["spec"] if live else merge(example.get("spec"), blank), settings))
        site_pin = entry.spec.get("version") or dig(self._policy.after, "driver", "version", default="")
        settings = overlay(settings, self._chooser.driver_settings(entry.options, present, not live, site_pin))
        named = overlay(dig(self._policy.after, "gdrcopy", default={}), entry.spec.get("gdrcopy") or {})
        settings = overlay(settings, self._chooser.gdrcopy_settings(present.spec, named))
        return plan_change(NVIDIA_DRIVER, schema, live, start, {**settings, "nodeSelector": {CLASS_LABEL: entry.name}})
