"""Node Feature Discovery must follow the cluster: a driver is built for the OS that its labels name."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ...cluster.operators import NFD
from ...kube.kinds import NFD_INSTANCE, Object
from ...kube.objects import dig, full_name, name_of
from ...kube.ownership import gitops_owner
from ...stack.nfd.instance import IMAGE_FREEZES_FROM
from .checklist import BLOCKED, READY, Checklist
from .olm import is_manual
from .operators import subscription_of
from .route import Hop, minor_of
from .snapshot import Snapshot
from .support import dotted


def _pinned(snapshot: Snapshot) -> list[tuple[Object, str]]:
    return [(item, image) for item in snapshot.all(NFD_INSTANCE) if (image := dig(item, "spec", "operand", "image"))]


def _set_image(instance: Object, image: str | None) -> str:
    if owner := gitops_owner(instance):
        return f"change spec.operand.image in {owner}, which owns it"
    patch, namespace = json.dumps({"spec": {"operand": {"image": image}}}), instance["metadata"]["namespace"]
    return f"`oc patch nodefeaturediscovery -n {namespace} {name_of(instance)} --type merge -p '{patch}'`"


def _unpin(instance: Object) -> str:
    return f"Let NFD's operator choose the image: {_set_image(instance, None)}."


def check_nfd_image(snapshot: Snapshot, hops: Sequence[Hop], checklist: Checklist) -> None:
    """Older operators have no default image, so there the pin is needed, and can only be moved afterwards."""
    last = hops[-1]
    for instance, image in _pinned(snapshot):
        subject = f"NodeFeatureDiscovery {full_name(instance)}"
        evidence = f"it pins the image {image}, which stays behind when the cluster is upgraded"
        verdict = BLOCKED if last.minor > IMAGE_FREEZES_FROM and not last.is_patch else READY
        if hops[0].start < IMAGE_FREEZES_FROM:
            if not last.is_patch:
                checklist.note(verdict, "nfd-image-pinned", subject, evidence, "Change it after each minor.")
        elif verdict == BLOCKED:
            checklist.add(verdict, "nfd-image-pinned", subject, evidence, _unpin(instance))
        else:
            checklist.note(verdict, "nfd-image-pinned", subject, evidence, _unpin(instance))


def add_nfd_steps(snapshot: Snapshot, hop: Hop, checklist: Checklist) -> None:
    """After a hop. NFD's operator has the cluster's version, so only the new catalog has the next one."""
    if hop.is_patch:
        return
    minor = dotted(hop.minor)
    if subscription := subscription_of(snapshot, NFD):
        namespace, channel = subscription["metadata"]["namespace"], dig(subscription, "spec", "channel", default="")
        needs = [f"move its Subscription off the channel {channel}"] if minor_of(channel) else []
        needs += ["approve its InstallPlan"] if is_manual(subscription) else []
        checklist.step(
            f"See that NFD's operator follows to {minor}{': ' * bool(needs)}{' and '.join(needs)}. "
            f"`oc get csv,installplans -n {namespace}` shows it."
        )
    for instance, _image in _pinned(snapshot) if hop.minor <= IMAGE_FREEZES_FROM else ():
        moved = f"Name NFD's image for {minor}: {_set_image(instance, 'IMAGE')}."
        checklist.step(_unpin(instance) if hop.minor == IMAGE_FREEZES_FROM else moved)
