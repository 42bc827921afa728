"""A cluster's Dynamic Resource Allocation (DRA), in whichever version of the API it serves."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Callable, Literal, Protocol

from ..client import ApiError
from ..kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, RESOURCE_SLICE, Kind, Object
from ..objects import name_of
from .claims import Claim, cel_selectors, parse_claim
from .devices import Device, DeviceId, devices_in

GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1", "v1alpha3")
TAINT_RULE = Kind(f"{GROUP}/v1alpha3", "DeviceTaintRule", "devicetaintrules", False)

Part = Literal["devices", "claims", "templates", "classes"]


class Source(Protocol):
    """The part of `Cluster` that lists and asks."""

    def items(self, kind: Kind, namespace: str | None = None) -> Iterator[Object]: ...

    def request(self, method: str, path: str) -> Object: ...


class Dra:
    """Reads each kind once, when it is first needed. A kind that may not be read raises an ApiError each time."""

    def __init__(self, list_kind: Callable[[Kind], Iterable[Object]]) -> None:
        self._list = list_kind

    @classmethod
    def of(cls, cluster: Source) -> Dra:
        return cls(_ServedKinds(cluster).items)

    def refusal(self, *parts: Part) -> ApiError | None:
        """Reads these parts, and returns the error of the first that the account may not read."""
        try:
            for part in parts:
                getattr(self, part)
        except ApiError as error:
            if error.status != 403:
                raise
            return error
        return None

    @cached_property
    def devices(self) -> dict[DeviceId, Device]:
        slices = list(self._list(RESOURCE_SLICE))
        return devices_in(slices, list(self._list(TAINT_RULE))) if slices else {}

    @cached_property
    def claims(self) -> dict[str, Claim]:
        """By `namespace/name`, as are the templates."""
        return {claim.name: claim for claim in map(parse_claim, self._list(RESOURCE_CLAIM))}

    @cached_property
    def templates(self) -> dict[str, Claim]:
        return {claim.name: claim for claim in map(parse_claim, self._list(RESOURCE_CLAIM_TEMPLATE))}

    @cached_property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """Each device class's selectors."""
        return {name_of(item): cel_selectors(item["spec"]) for item in self._list(DEVICE_CLASS)}


class _ServedKinds:
    """Asks the discovery first, because an account without rights gets 403 even for a kind that is not served."""

    def __init__(self, cluster: Source) -> None:
        self._cluster = cluster
        self._refusals: dict[Kind, ApiError] = {}

    def _discover(self, path: str, key: str) -> list[Object]:
        try:
            return list(self._cluster.request("GET", f"/apis/{path}").get(key) or ())
        except ApiError as error:
            if error.status != 404:
                raise
            return []

    @cached_property
    def _versions(self) -> list[str]:
        served = {each["version"] for each in self._discover(GROUP, "versions")}
        return [f"{GROUP}/{version}" for version in VERSIONS if version in served]

    def _has(self, version: str, kind: Kind) -> bool:
        return kind != TAINT_RULE or any(each["name"] == kind.plural for each in self._discover(version, "resources"))

    def items(self, kind: Kind) -> Iterable[Object]:
        if kind in self._refusals:
            raise self._refusals[kind]
        try:
            if version := next((version for version in self._versions if self._has(version, kind)), None):
                yield from self._cluster.items(dataclasses.replace(kind, api_version=version))
        except ApiError as error:
            self._refusals[kind] = error
            raise
