"""Kubernetes quantities, and what a pod asks of its node by the scheduler's arithmetic."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..errors import GpuFleetError
from .kinds import Object

_Amounts = dict[str, int]


def parse_quantity(text: str | float) -> Decimal:
    """The exact value of `500m`, `1.5Gi`, `2e3` and the like."""
    from kubernetes import utils  # managed hosts do not have it

    spelt = str(text).strip()
    with contextlib.suppress(ValueError, ArithmeticError):
        value: Decimal = utils.parse_quantity(spelt)
        # The library also takes `1K`, `1 Gi`, `NaN` and numbers of any size, which the API does not.
        if abs(value) < 2**128 and " " not in spelt and not spelt.endswith("K"):
            return value
    raise GpuFleetError(f"{spelt[:100]!r} is not a Kubernetes quantity such as 2, 500m or 16Gi")


@functools.lru_cache(maxsize=4096)
def _thousandths(quantity: str) -> int:
    # The API server rounds a pod's quantities up to thousandths, so sums of these are exact.
    return math.ceil(parse_quantity(quantity) * 1000)


def _read(resources: Mapping[str, Any] | None) -> _Amounts:
    return {name: _thousandths(quantity) for name, quantity in (resources or {}).items()}


def _in_units(thousandths: _Amounts) -> _Amounts:
    return {name: amount if name == "cpu" else -(-amount // 1000) for name, amount in thousandths.items()}


def amounts(resources: Mapping[str, Any] | None) -> _Amounts:
    """A resource list, such as a node's allocatable: cpu in millicores and all else in whole units, rounded up."""
    return _in_units(_read(resources))


def _add(total: _Amounts, more: _Amounts) -> _Amounts:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise_to(total: _Amounts, floor: _Amounts) -> _Amounts:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
    return total


def _container_requests(container: Object, held: Mapping[str, Any], resize_infeasible: bool) -> _Amounts:
    resources = container.get("resources") or {}
    # The API server defaults a pod's requests to its limits, but not a template's.
    wanted = _read({**(resources.get("limits") or {}), **(resources.get("requests") or {})})
    status = held.get(container.get("name", ""))
    if status is None:
        return wanted
    # During an in-place resize the container still holds what it had.
    holds = _raise_to(_read(status["resources"].get("requests")), _read(status.get("allocatedResources")))
    return holds if resize_infeasible else _raise_to(wanted, holds)


def has_finished(pod: Object) -> bool:
    """A finished pod holds nothing. One that is being deleted still does."""
    return (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")


def pod_requests(pod: Object) -> _Amounts:
    """What the scheduler reserves for the pod while it has not finished, in the units of `amounts`.

    That is the containers and sidecars together or, where more, an init container and the sidecars started before
    it. Pod-level requests replace that, and the runtime's overhead is added.
    """
    spec, status = pod.get("spec") or {}, pod.get("status") or {}
    statuses = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    held = {entry["name"]: entry for entry in statuses if entry.get("resources")}
    infeasible = bool(held) and any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )
    sidecars: _Amounts = {}
    start_up_peak: _Amounts = {}
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            _add(sidecars, _container_requests(container, held, infeasible))
        else:
            _raise_to(start_up_peak, _add(_container_requests(container, {}, False), sidecars))
    total = sidecars
    for container in spec.get("containers") or ():
        _add(total, _container_requests(container, held, infeasible))
    _raise_to(total, start_up_peak)
    total.update(_read((spec.get("resources") or {}).get("requests")))
    return _in_units(_add(total, _read(spec.get("overhead"))))
