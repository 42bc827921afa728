"""Reads back what `oc describe` prints of a node, and of an object's events."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz

from ....kube.kinds import EVENT, NODE, Object
from ....kube.objects import timestamp

Fields = Mapping[str, list[str]]
_DATE = r"\w{3}, \d\d \w{3} \d{4} [\d:]{8} [+-]\d{4}"
_CONDITION = re.compile(rf"(\w+) +(True|False|Unknown) +({_DATE}) +({_DATE}) +(\S*) *(.*)")
_EVENT = re.compile(r"(Normal|Warning) +(\S+) +(\S+)(?: \(x(\d{1,9}) over (\S+)\))? +\S+ +(.*)")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}


def descriptions(text: str) -> Iterator[Fields]:
    """For each object: by each heading at the margin, the lines under it."""
    for block in re.split(r"^(?=Name: )", text, flags=re.MULTILINE):
        fields: dict[str, list[str]] = {}
        lines: list[str] = []
        for line in block.splitlines():
            if line[:1].strip():
                heading, _, line = line.partition(":")
                lines = fields.setdefault(heading, [])
            lines += [line.strip()] if line.strip() not in ("", "<none>") else []
        if fields.get("Name"):
            yield fields


def _time(text: str) -> str | None:
    parsed = parsedate_tz(text)
    return timestamp(mktime_tz(parsed)) if parsed else None


def _pairs(fields: Fields, heading: str, separator: str) -> dict[str, str]:
    parts = (line.partition(separator) for line in fields.get(heading, ()))
    return {key: value.strip() for key, found, value in parts if found}


def described_node(fields: Fields) -> Object:
    conditions = [
        {"type": own[1], "status": own[2], "reason": own[5], "message": own[6]}
        | {"lastHeartbeatTime": _time(own[3]), "lastTransitionTime": _time(own[4])}
        for own in map(_CONDITION.fullmatch, fields.get("Conditions", ()))
        if own
    ]
    taints = (re.fullmatch(r"([^=:]+)=?(.*):(\w+)", line) for line in fields.get("Taints", ()))
    return NODE.new(
        fields["Name"][0],
        metadata={
            "labels": _pairs(fields, "Labels", "="),
            "annotations": _pairs(fields, "Annotations", ": "),
            "creationTimestamp": _time("".join(fields.get("CreationTimestamp", ()))),
        },
        spec={
            "taints": [{"key": own[1], "value": own[2], "effect": own[3]} for own in taints if own],
            "unschedulable": fields.get("Unschedulable") == ["true"],
        },
        status={
            "conditions": conditions,
            "capacity": _pairs(fields, "Capacity", ":"),
            "allocatable": _pairs(fields, "Allocatable", ":"),
            "nodeInfo": {"osImage": _pairs(fields, "System Info", ":").get("OS Image", "")},
        },
    )


def described_events(fields: Fields, kind: str, now: float) -> Iterator[Object]:
    """A DaemonSet's description may not name its namespace, and it is then the operator's usual one."""

    def before(age: str) -> str:
        return timestamp(now - sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"(\d{1,4})([smhdy])", age)))

    name, namespace = fields["Name"][0], (fields.get("Namespace") or ["nvidia-gpu-operator"])[0]
    for number, own in enumerate(filter(None, map(_EVENT.fullmatch, fields.get("Events", ())))):
        said = {"type": own[1], "reason": own[2], "count": int(own[4] or 1), "message": own[6]}
        times = {"lastTimestamp": before(own[3]), "firstTimestamp": before(own[5] or own[3])}
        yield EVENT.new(f"{name}.{number}", namespace, involvedObject={"kind": kind, "name": name}, **said, **times)
