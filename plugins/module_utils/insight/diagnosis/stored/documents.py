"""The objects in a file of JSON or YAML that someone else wrote."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ....kube.kinds import Object
from ....kube.objects import dig

MAX_DEPTH, MAX_VALUES = 100, 5_000_000


def _json_documents(text: str) -> Iterator[Any]:
    """A script may have appended one document to another."""
    decoder, text = json.JSONDecoder(), text.strip()
    while text:
        document, end = decoder.raw_decode(text)
        yield document
        text = text[end:].lstrip()


def _check_size(events: Any) -> None:
    """Aliases can multiply a small file, and deep nesting crashes the C parser's composer."""
    import yaml

    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    total = 0
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            # An alias of a collection that is still open would never end.
            total += sizes.get(event.anchor or "", MAX_VALUES)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", total))
            total += 1
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor or ""] = size = 1 + len(event.value) // 100
            total += size
        if total > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise ValueError(f"it has more than {MAX_VALUES} values or {MAX_DEPTH} levels")


def _yaml_documents(text: str) -> list[Any]:
    import yaml

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    # To Kubernetes these are text.
    for tag in ("timestamp", "value", "binary"):
        loader.add_constructor(f"tag:yaml.org,2002:{tag}", loader.construct_scalar)
    try:
        _check_size(yaml.parse(text, loader))
        return list(yaml.load_all(text, loader))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())[:200]) from None


def objects_in(text: str) -> list[Object]:
    """Lists are taken apart. Raises ValueError for a file that holds anything else."""
    try:
        documents = list(_json_documents(text)) if text.lstrip().startswith(("{", "[")) else _yaml_documents(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    objects = []
    for document in filter(None, documents):
        is_list = isinstance(document, dict) and "items" in document
        items = (document["items"] or []) if is_list else document if isinstance(document, list) else [document]
        if not isinstance(items, list) or not all(isinstance(dig(own, "metadata", "name"), str) for own in items):
            raise ValueError("it holds something that is no object of a cluster")
        # The items of a built-in kind's list need not name their kind.
        kind = str(document.get("kind", "")).removesuffix("List") if is_list else ""
        objects += [{"kind": kind, **item} if kind else item for item in items]
    return objects
