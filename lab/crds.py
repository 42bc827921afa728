"""CRDs for the lab: small open ones of its own or, with LAB_UPSTREAM, the real ones."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

import yaml

from lab import cache, paths
from lab.api import KINDS, Api, Object, manifest, plural
from lab.sandbox import wait_until

OPEN_SCHEMA = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
WITHOUT_STATUS = {"MachineConfig"}


def crd_name(kind: str) -> str:
    return f"{plural(kind)}.{KINDS[kind][0].split('/')[0]}"


def own_crd(kind: str, versions: Sequence[str] = (), schema: Object = OPEN_SCHEMA) -> Object:
    """The last of `versions` is the stored one."""
    api_version, namespaced = KINDS[kind]
    group, usual_version = api_version.split("/")
    versions = versions or [usual_version]
    shared = {
        "served": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {} if kind in WITHOUT_STATUS else {"status": {}},
    }
    spec = {
        "group": group,
        "scope": "Namespaced" if namespaced else "Cluster",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{"name": version, "storage": version == versions[-1], **shared} for version in versions],
    }
    return manifest("CustomResourceDefinition", crd_name(kind), spec=spec)


def crd_for(kind: str, upstream_file: str = "", schema: Object = OPEN_SCHEMA) -> Object:
    folder = paths.upstream()
    file = folder / "crds" / (upstream_file or f"{crd_name(kind)}.yaml") if folder else None
    if file is None or not (upstream_file or file.exists()):
        return own_crd(kind, schema=schema)
    as_json = cache.entry(text := file.read_text())
    if not as_json.exists():
        cache.fill(as_json, lambda draft: draft.write_text(json.dumps(yaml.load(text, Loader=yaml.CSafeLoader))))
    crd = json.loads(as_json.read_text())
    return manifest("CustomResourceDefinition", crd["metadata"]["name"], spec=crd["spec"])


def install(api: Api, crds: Iterable[Object]) -> None:
    waiting = list(crds)
    for crd in waiting:
        api.ensure(crd)

    def established(crd: Object) -> bool:
        live = api.get("CustomResourceDefinition", crd["metadata"]["name"]) or {}
        conditions = live.get("status", {}).get("conditions") or []
        return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)

    wait_until(lambda: all(map(established, waiting)), "the CRDs to be established")
