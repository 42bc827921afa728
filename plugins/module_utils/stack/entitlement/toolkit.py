"""Whether the Driver Toolkit builds NVIDIA's driver, so that no entitlement is needed."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...gpu.node_labels import NFD, NVIDIA_PRESENT, labelled_vendors
from ...kube.kinds import Object
from ...kube.objects import dig, labels_of, name_of
from ..nvidia.labels import takes_driver

FIRST_RELIABLE, FIRST_UNSUPPORTED = (4, 9, 9), (4, 10)
BROKEN = {(4, 8, 19), (4, 8, 21), (4, 9, 8), (4, 11, 12)}
OS_BUILD = f"{NFD}system-os_release.OSTREE_VERSION"
UNSUPPORTED = "NVIDIA no longer supports entitled driver builds, from OpenShift 4.10 on."


class Toolkit(NamedTuple):
    serves: bool
    reason: str
    warning: str = ""


def toolkit_tags(stream: Object | None) -> set[str]:
    """The OS builds that have an image. The operator reads the spec, and each node pulls the image itself."""
    tags = {tag.get("name") for tag in dig(stream, "spec", "tags", default=()) if tag.get("from")}
    return {tag for tag in tags if tag and tag != "latest"}


def builds_nvidia_driver(node: Object) -> bool:
    has_card = "nvidia" in labelled_vendors(node) or labels_of(node).get(NVIDIA_PRESENT) == "true"
    return has_card and takes_driver(node)


def assess(version: tuple[int, ...], stream: Object | None, nodes: Iterable[Object], named: Collection[str]) -> Toolkit:
    release = f"OpenShift {'.'.join(map(str, version))}"
    if version in BROKEN:
        return Toolkit(False, f"The Driver Toolkit of {release} is broken; the next patch release repairs it.")
    if version < FIRST_RELIABLE:
        return Toolkit(
            False, f"{release} is older than 4.9.9, the first release whose Driver Toolkit NVIDIA relies on."
        )
    tags = toolkit_tags(stream)
    hint = "see `oc -n openshift describe imagestream driver-toolkit`"
    if not tags:
        return Toolkit(False, f"The image stream openshift/driver-toolkit is missing or names no image; {hint}.")
    for node in nodes:
        build = labels_of(node).get(OS_BUILD)
        if build and build not in tags and (name_of(node) in named or builds_nvidia_driver(node)):
            return Toolkit(
                False,
                f"The Driver Toolkit has no tag {build} for the OS of {name_of(node)}, only {', '.join(sorted(tags))}. "
                f"Finish that node's update; {hint}.",
            )
    imported = {tag["tag"] for tag in dig(stream, "status", "tags", default=()) if tag.get("items")}
    warning = (
        f"The image stream openshift/driver-toolkit has not imported {', '.join(sorted(tags - imported))}. "
        f"The driver builds all the same if the nodes can pull that image; {hint}."
    )
    reason = f"The Driver Toolkit of {release} builds the driver, so no entitlement is needed."
    return Toolkit(True, reason, warning if tags - imported else "")
