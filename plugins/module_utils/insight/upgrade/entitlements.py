"""Whether NVIDIA's driver would need an entitlement to be built after a hop, and has one."""

from __future__ import annotations

from collections.abc import Sequence

from ...cluster.machine_config.ignition import files_of
from ...cluster.pools import note
from ...kube.kinds import IMAGE_STREAM, MACHINE_CONFIG, Object
from ...kube.objects import dig, name_of
from ...kube.version import numbers_of
from ...stack.entitlement.configs import entitlement_in
from ...stack.entitlement.toolkit import BROKEN, FIRST_RELIABLE, FIRST_UNSUPPORTED, UNSUPPORTED, assess
from ...wording import listing
from .checklist import BLOCKED, READY, Checklist
from .route import Hop, has_patch
from .snapshot import Snapshot


def _is_unreliable(version: tuple[int, ...]) -> bool:
    """A minor without its patch counts as that minor's newest release."""
    return version in BROKEN or version < FIRST_RELIABLE[: len(version)]


def _why_needed(snapshot: Snapshot, hop: Hop, nodes: Sequence[Object]) -> str:
    """Empty if the Driver Toolkit would build the driver."""
    policy, target, running = snapshot.policy, numbers_of(hop.version), numbers_of(snapshot.running)
    is_off = any(dig(policy, "spec", part, "use_ocp_driver_toolkit") is False for part in ("operator", "driver"))
    # An NVIDIADriver has no such switch, and does not read the ClusterPolicy's.
    if is_off and not dig(policy, "spec", "driver", "useNvidiaDriverCRD"):
        return "The ClusterPolicy turns use_ocp_driver_toolkit off."
    if _is_unreliable(target):
        return assess(target if has_patch(hop.version) else (*target, 0), None, (), ()).reason
    if _is_unreliable(running) or snapshot.lacks(IMAGE_STREAM):
        return ""
    today = assess(running, snapshot.one(IMAGE_STREAM), nodes, ())
    return "" if today.serves else today.reason


def check_entitlements(snapshot: Snapshot, hop: Hop, nodes: Sequence[Object], checklist: Checklist) -> None:
    """`nodes` are those that build the driver."""
    if not nodes or snapshot.lacks(MACHINE_CONFIG) or not (reason := _why_needed(snapshot, hop, nodes)):
        return
    by_config = {name_of(config): entitlement_in(files_of(config)) for config in snapshot.all(MACHINE_CONFIG)}
    held = {name_of(node): by_config.get(note(node, "currentConfig")) for node in nodes}
    reason += f" {UNSUPPORTED}" * (hop.minor >= FIRST_UNSUPPORTED)
    valid = {name: own.not_after for name, own in held.items() if own and own.is_valid(snapshot.now)}
    if lacking := [name for name in held if name not in valid]:
        evidence = f"the driver's build needs an entitlement, and there is none in date. {reason}"
        remedy = "Have the Driver Toolkit serve, or give the NVIDIA nodes an entitlement: "
        remedy += "`ansible-playbook -i inventory.yml gpufleet.openshift.site -e entitlement_certificate=FILE`."
        checklist.add(BLOCKED, "entitlement-missing", listing(lacking), evidence, remedy)
    else:
        evidence = (
            f"the driver's build needs the entitlement, which expires on {min(valid.values()):%Y-%m-%d}. {reason}"
        )
        checklist.note(READY, "entitlement-needed", listing(list(held)), evidence, "Upgrade before that day.")
