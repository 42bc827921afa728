"""The devices that DRA drivers publish in ResourceSlices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from ..kinds import Object
from ..quantities import parse_quantity

# By the names of the counter set and the counter.
Counters = dict[tuple[str, str], Decimal]


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


@dataclass(frozen=True, eq=False)
class Device:
    id: DeviceId
    node: str  # empty for a device that several nodes can reach
    # Both by full name, as in `gpu.nvidia.com/type`. An attribute has the API's form, as in {"string": "gpu"}.
    attributes: Mapping[str, Object]
    capacity: Mapping[str, Decimal]
    taints: tuple[Object, ...]  # those that keep claims off it
    consumes: Counters
    pool_counters: Counters
    is_shareable: bool  # several claims can each have a part of its capacity
    is_pool_complete: bool

    def attribute(self, name: str) -> Any:
        """None if it has none of that name. A name without a domain is the driver's own."""
        return next(iter(self.attributes.get(_full(name, self.id.driver), {}).values()), None)

    def has_counters_beside(self, taken: Iterable[Device]) -> bool:
        """Parts of one card draw on the same counters, which is how the scheduler knows that they overlap."""
        if not self.consumes:
            return True
        in_pool = [self, *(other for other in taken if other.id[:2] == self.id[:2])]
        return all(
            sum(device.consumes.get(counter, 0) for device in in_pool) <= self.pool_counters.get(counter, 0)
            for counter in self.consumes
        )


def _full(name: str, driver: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


def _amount(entry: Any) -> Decimal:
    return parse_quantity(entry["value"] if isinstance(entry, dict) else entry)


def _counters(sets: Iterable[Object], name_key: str) -> Counters:
    return {(each[name_key], name): _amount(value) for each in sets for name, value in each["counters"].items()}


def _ruled_taints(device: DeviceId, rules: Sequence[Object]) -> Iterable[Object]:
    own = {"driver": device.driver, "pool": device.pool, "device": device.name}
    for rule in rules:
        selector = rule["spec"].get("deviceSelector")
        if selector is not None and all(selector.get(key, value) == value for key, value in own.items()):
            yield rule["spec"]["taint"]


def _pool_devices(specs: Sequence[Object], rules: Sequence[Object]) -> Iterable[Device]:
    driver, pool = specs[0]["driver"], specs[0]["pool"]
    counters = _counters((each for spec in specs for each in spec.get("sharedCounters") or ()), "name")
    names = Counter(entry["name"] for spec in specs for entry in spec.get("devices") or ())
    is_complete = len(specs) == pool["resourceSliceCount"] and max(names.values(), default=1) == 1
    for spec in specs:
        for entry in spec.get("devices") or ():
            # Until v1beta2 a device's fields were one level down.
            fields, device_id = entry.get("basic") or entry, DeviceId(driver, pool["name"], entry["name"])
            taints = (*(fields.get("taints") or ()), *_ruled_taints(device_id, rules))
            yield Device(
                id=device_id,
                node=fields.get("nodeName") or spec.get("nodeName") or "",
                attributes={_full(name, driver): value for name, value in (fields.get("attributes") or {}).items()},
                capacity={_full(name, driver): _amount(each) for name, each in (fields.get("capacity") or {}).items()},
                taints=tuple(taint for taint in taints if taint["effect"] in ("NoSchedule", "NoExecute")),
                consumes=_counters(fields.get("consumesCounters") or (), "counterSet"),
                pool_counters=counters,
                is_shareable=bool(fields.get("allowMultipleAllocations")),
                is_pool_complete=is_complete,
            )


def devices_in(slices: Iterable[Object], taint_rules: Sequence[Object] = ()) -> dict[DeviceId, Device]:
    """Only a pool's newest generation counts: a driver's older slices linger while it writes new ones."""
    generations: dict[tuple[str, str], dict[int, list[Object]]] = {}
    for spec in (item["spec"] for item in slices):
        pool = generations.setdefault((spec["driver"], spec["pool"]["name"]), {})
        pool.setdefault(spec["pool"].get("generation", 0), []).append(spec)
    newest = (pool[max(pool)] for pool in generations.values())
    return {device.id: device for specs in newest for device in _pool_devices(specs, taint_rules)}
