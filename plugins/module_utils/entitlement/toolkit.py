"""Whether the Driver Toolkit builds NVIDIA's driver, so that no entitlement is needed."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..kube.kinds import Object
from ..kube.objects import dig, labels_of, name_of

FIRST_RELIABLE, FIRST_UNSUPPORTED = (4, 9, 9), (4, 10)
BROKEN = {(4, 8, 19), (4, 8, 21), (4, 9, 8), (4, 11, 12)}
NFD = "feature.node.kubernetes.io/"
OS_BUILD = f"{NFD}system-os_release.OSTREE_VERSION"
NVIDIA_LABELS = ("nvidia.com/gpu.present", *(f"{NFD}pci-{kind}10de.present" for kind in ("", "0300_", "0302_")))
UNSUPPORTED = "NVIDIA no longer supports entitled driver builds, from OpenShift 4.10 on."


class Toolkit(NamedTuple):
    serves: bool
    reason: str


def builds_nvidia_driver(node: Object) -> bool:
    labels = labels_of(node)
    opted_out = "false" in (labels.get("nvidia.com/gpu.deploy.operands"), labels.get("nvidia.com/gpu.deploy.driver"))
    return not opted_out and any(labels.get(label) == "true" for label in NVIDIA_LABELS)


def assess(version: tuple[int, ...], stream: Object | None, nodes: Iterable[Object], named: Collection[str]) -> Toolkit:
    release = f"OpenShift {'.'.join(map(str, version))}"
    if version in BROKEN:
        return Toolkit(False, f"The Driver Toolkit of {release} is broken; the next patch release repairs it.")
    if version < FIRST_RELIABLE:
        return Toolkit(
            False, f"{release} is older than 4.9.9, the first release whose Driver Toolkit NVIDIA relies on."
        )
    tags = {tag["tag"] for tag in dig(stream, "status", "tags", default=()) if tag.get("items")} - {"latest"}
    look = "see `oc -n openshift describe imagestream driver-toolkit`"
    if not tags:
        return Toolkit(False, f"The image stream openshift/driver-toolkit is missing or has imported no image; {look}.")
    for node in nodes:
        build = labels_of(node).get(OS_BUILD)
        if build and build not in tags and (name_of(node) in named or builds_nvidia_driver(node)):
            return Toolkit(
                False,
                f"The Driver Toolkit has no tag {build} for the OS of {name_of(node)}, only {', '.join(sorted(tags))}. "
                f"Finish that node's update, or repair the import; {look}.",
            )
    return Toolkit(True, f"The Driver Toolkit of {release} builds the driver, so no entitlement is needed.")
