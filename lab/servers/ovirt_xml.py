"""The XML of oVirt's API."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Iterable
from typing import Any

API = "/ovirt-engine/api"


class Fault(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def element(tag: str, *children: ET.Element, **fields: Any) -> ET.Element:
    """`id` and `href` are attributes. A dict is a nested element."""
    made = ET.Element(tag, {name: fields.pop(name) for name in ("id", "href", "rel") if name in fields})
    made.extend(children)
    for name, value in fields.items():
        if isinstance(value, dict):
            made.append(element(name, **value))
        elif value is not None:
            ET.SubElement(made, name).text = str(value).lower() if isinstance(value, bool) else str(value)
    return made


def reference(collection: str, identity: str) -> dict[str, str]:
    return {"id": identity, "href": f"{API}/{collection}/{identity}"}


def id_of(item: ET.Element, path: str = ".") -> str:
    found = item.find(path)
    return "" if found is None else found.get("id", "")


def merge(into: ET.Element, changes: Iterable[ET.Element]) -> None:
    """As a PUT does: what is not given stays."""
    for change in changes:
        old = into.find(change.tag)
        if old is not None and len(change) and change.tag != "hosts":
            merge(old, change)
            continue
        if old is not None:
            into.remove(old)
        into.append(change)


def update(item: ET.Element, **fields: Any) -> None:
    merge(item, element("changes", **fields))
