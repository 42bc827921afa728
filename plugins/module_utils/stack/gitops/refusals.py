"""Trees that are not written, since they would leak a secret or their sync would do harm."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ...errors import GpuFleetError
from ...kube.draft import DraftCluster
from ...kube.kinds import MACHINE_SET, NVIDIA_DRIVER
from ...kube.objects import annotations_of, name_of
from ...machines.machine_sets.machine_api import machines_of, oc, replicas_of
from ...machines.machine_sets.scale_down import DELETE_FIRST
from ...machines.owners import MACHINE
from ...wording import listing
from .manifests import UNKNOWN_DIGEST, Manifest, awaiting_operator
from .secrets import held_secrets
from .waves import group_of


def _refuse_secrets(manifests: Sequence[Manifest]) -> None:
    if found := [f"{path} of {own}" for own in manifests for path in held_secrets(own.kind, own.item)]:
        raise GpuFleetError(
            f"Nothing is written, since this looks like a secret: {listing(found)}. Put it into a Secret that the "
            "settings name, and take it out of them and of the cluster's object."
        )


def _refuse_unknown_drivers(draft: DraftCluster, manifests: Sequence[Manifest]) -> None:
    """Settings that exist cannot be held back like new ones, and would be left without their drivers."""
    exist = any(entry.live and group_of(entry.kind) == group_of(NVIDIA_DRIVER) for entry in draft.entries.values())
    if (exist and awaiting_operator(draft)) or any(UNKNOWN_DIGEST in json.dumps(own.item) for own in manifests):
        raise GpuFleetError(
            "Nothing is written, since the GPU Operator is missing or being upgraded, and only the running release "
            "names its drivers. Render again once its CSV has succeeded: see `oc get csv -A`."
        )


def _marking_commands(draft: DraftCluster, set_name: str) -> Iterator[str]:
    for entry in draft.entries.values():
        if entry.kind == MACHINE and entry.live and entry.item and machines_of(set_name, [entry.item]):
            was, will_be = (DELETE_FIRST in annotations_of(machine) for machine in (entry.live, entry.item))
            if was != will_be:
                yield oc("annotate", MACHINE, f"{name_of(entry.item)} {DELETE_FIRST}{'=true' if will_be else '-'}")


def _refuse_random_scale_down(draft: DraftCluster) -> None:
    """Only the Machines that the stage has chosen are known to drain, and to hold no data."""
    commands = [
        command
        for entry in draft.entries.values()
        if entry.kind == MACHINE_SET and entry.live and entry.item
        if 0 < replicas_of(entry.item) < replicas_of(entry.live)
        for command in _marking_commands(draft, name_of(entry.item))
    ]
    if commands:
        raise GpuFleetError(
            "Nothing is written, since the sync would shrink a MachineSet by any of its Machines, however busy. "
            f"Mark those that can go, and render again: {', '.join(commands)}."
        )


def refuse_harm(draft: DraftCluster, manifests: Sequence[Manifest]) -> None:
    _refuse_secrets(manifests)
    _refuse_unknown_drivers(draft, manifests)
    _refuse_random_scale_down(draft)
