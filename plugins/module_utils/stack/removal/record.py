"""What a removal has begun to take off, kept in a ConfigMap so that the next run can finish it.

OLM's objects carry no label of ours, and a Node's labels outlive the resource that caused them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ...errors import GpuFleetError
from ...kube.kinds import CONFIG_MAP, Object
from ...kube.objects import MANAGED_BY, dig
from ...kube.own_namespace import OWN_NAMESPACE

NAME, KEY, FORMAT = "stack-removal", "removal.json", 1


@dataclass(frozen=True)
class Entry:
    """For one operator. `uids` are those of the ClusterServiceVersions and CRDs that our Subscription brought."""

    namespace: str
    crds: list[str]
    uids: list[str]


def entries_in(stored: Object | None) -> dict[str, Entry]:
    """By package."""
    if stored is None:
        return {}
    try:
        data = json.loads(dig(stored, "data", KEY))
        if data["format"] == FORMAT:
            return {package: Entry(**entry) for package, entry in data["operators"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise GpuFleetError(
        f"ConfigMap {OWN_NAMESPACE}/{NAME} is damaged or from a later release, so what an earlier run began to remove "
        f"is unknown. See `oc get configmap {NAME} -n {OWN_NAMESPACE} -o yaml`."
    )


def manifest(entries: Mapping[str, Entry]) -> Object:
    data = {"format": FORMAT, "operators": {package: asdict(entry) for package, entry in entries.items()}}
    return CONFIG_MAP.new(
        NAME, OWN_NAMESPACE, metadata={"labels": MANAGED_BY}, data={KEY: json.dumps(data, sort_keys=True)}
    )
