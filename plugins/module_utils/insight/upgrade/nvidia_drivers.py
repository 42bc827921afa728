"""Whether NVIDIA's drivers would still be pulled, be built and know their cards after each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...gpu.models import Model
from ...kube.kinds import CLUSTER_POLICY, CSV, GPU_CLUSTER, NODE, NVIDIA_DRIVER, Object
from ...kube.objects import labels_of, name_of
from ...kube.ownership import gitops_owner
from ...stack.entitlement.toolkit import builds_nvidia_driver
from ...stack.nvidia.driver_classes import DEFAULT_CLASS, class_selected_by
from ...stack.nvidia.driver_rules import LAST_BRANCH, NVIDIA_REPOSITORY, incompatibilities, version_numbers
from ...stack.nvidia.driver_specs import Driver, driver_for, pin_of, specs_by_name
from ...stack.nvidia.nodes import nvidia_card
from ...stack.nvidia.release import Release
from ...wording import listing
from .checklist import BLOCKED, READY, UNKNOWN, UPGRADE, Checklist
from .route import Hop
from .snapshot import Snapshot
from .support import MAINTAINED_BRANCHES, NVIDIA_DRIVERS, dotted, rhel_of, tag_suffix


@dataclass
class DriverGroup:
    """The nodes that share a driver. `pin` is its tag or digest after the steps so far; empty follows the operator."""

    source: Object
    driver: Driver
    pin: str
    # The pin is an image that the installed operator names, which its vendor has built for all that it supports.
    is_shipped: bool
    # What the pin stands for. That of a digest is read from the nodes.
    version: str
    nodes: list[Object] = field(default_factory=list)
    cards: dict[str, Model] = field(default_factory=dict)

    @property
    def subject(self) -> str:
        return f"{'NVIDIADriver' if self.driver.resource else 'ClusterPolicy'} {name_of(self.source)}"

    @property
    def driver_class(self) -> str:
        """Empty for the ClusterPolicy, and for an NVIDIADriver of the site's own."""
        return class_selected_by(self.source) if self.driver.resource else ""

    @property
    def is_digest(self) -> bool:
        return self.pin.startswith("sha256:")

    @property
    def last_branch(self) -> int:
        """Of its oldest card. 0 if no branch has dropped any."""
        return min(filter(None, (LAST_BRANCH.get(card.family or "") for card in self.cards.values())), default=0)

    def misfits(self, version: str, operator_version: str) -> list[str]:
        spec = {**self.driver.spec, "version": version}
        return [said for card in self.cards.values() for said in incompatibilities(card, spec, operator_version)]


def driver_groups(snapshot: Snapshot) -> list[DriverGroup]:
    policy, resources = snapshot.policy, snapshot.all(NVIDIA_DRIVER)
    if not policy:
        return []
    release, specs = Release.installed(snapshot.all(CSV)), specs_by_name(resources)
    shipped = {image.partition("@")[2] for image in release.images.values()} - {""}
    groups: dict[str, DriverGroup] = {}
    for node in filter(builds_nvidia_driver, snapshot.all(NODE)):
        gpus = snapshot.gpus(node, prefer="nvidia")
        # A ClusterPolicy puts no driver for containers on a node that serves VMs.
        takes_driver = gpus.workload == "container" or gpus.allocation == "dra"
        if takes_driver and (driver := driver_for(labels_of(node), policy.get("spec") or {}, specs)):
            source = next((item for item in resources if name_of(item) == driver.resource), policy)
            version = driver.version if version_numbers(driver.version) else ""
            new = DriverGroup(source, driver, driver.version, driver.version in shipped, version)
            group = groups.setdefault(driver.resource, new)
            group.nodes.append(node)
            if group.is_digest:
                group.version = group.version or gpus.driver_version or ""
            if card := nvidia_card(snapshot.catalogue, node, snapshot.devices.get(name_of(node), ())):
                group.cards[card.name] = card
    return list(groups.values())


def check_other_drivers(snapshot: Snapshot, groups: Sequence[DriverGroup], checklist: Checklist) -> None:
    """A driver that was installed on the node, or by another operator, is not rebuilt by NVIDIA's."""
    served = {name_of(node) for group in groups for node in group.nodes}
    others = (snapshot.gpus(node, prefer="nvidia") for node in snapshot.all(NODE) if name_of(node) not in served)
    names = [gpus.name for gpus in others if gpus.vendor == "nvidia" and gpus.allocatable]
    if names and not snapshot.lacks(CLUSTER_POLICY, GPU_CLUSTER, NVIDIA_DRIVER):
        evidence = "the GPU Operator does not run the driver there, so whether the new kernel gets one is unknown"
        remedy = f"See that whatever installs NVIDIA's driver on {listing(names)} has one for each new kernel."
        checklist.add(UNKNOWN, "driver-unknown", listing(names), evidence, remedy)


def check_branch(group: DriverGroup, checklist: Checklist) -> None:
    branch = next(iter(version_numbers(group.version)), 0)
    if branch > MAINTAINED_BRANCHES[-1]:
        evidence = f"its driver {group.version} is of a branch that this release of the collection does not know"
        remedy = f"Look driver {group.version} up in NVIDIA's support matrix, or update this collection."
        checklist.add(UNKNOWN, "driver-unknown", group.subject, evidence, remedy)
    elif branch and branch not in MAINTAINED_BRANCHES and not group.is_shipped:
        evidence = f"it pins driver {group.version}, whose branch the newest GPU Operator no longer lists"
        checklist.note(READY, "driver-branch-ended", group.subject, evidence)


def _image(group: DriverGroup, tag: str) -> str:
    pin = pin_of(group.driver.spec)
    return f"{pin.get('repository') or NVIDIA_REPOSITORY}/{pin.get('image') or 'driver'}:{tag}"


def check_new_operator(group: DriverGroup, hop: Hop, old: str, new: str, checklist: Checklist) -> None:
    """What must be done before the operator goes from `old` to `new`."""
    if not group.pin and (misfits := group.misfits("", new)):
        limit = f"max_branch: {group.last_branch}" if group.last_branch else "a driver that fits"
        remedy = f"Give the {listing(list(group.cards))} {limit} in nvidia_operator_driver_classes, "
        remedy += "unless a recipe does. The next step then pins it before the operator changes."
        checklist.add(BLOCKED, "card-dropped", group.subject, "; ".join(misfits), remedy)
        group.pin, group.is_shipped = "sha256:", True
    elif group.is_shipped and not (group.driver_class if group.driver.resource else group.last_branch):
        # The playbook upgrade moves only the pins of classes and of branch limits along with the operator.
        group.is_shipped = False
    elif group.pin and not group.is_digest and (suffix := tag_suffix(hop.start, new)) != tag_suffix(hop.start, old):
        image = _image(group, f"{group.pin}-{suffix}")
        evidence = f"GPU Operator {new} pulls its pinned driver as {image}, which cannot be seen from here"
        remedy = f"See that `oc image info {image}` finds it, or pin the driver by digest."
        checklist.add(UNKNOWN, "driver-image-unseen", group.subject, evidence, remedy)


def _is_listed(version: tuple[int, ...], listed: tuple[str, ...]) -> bool:
    """A branch that came out later than those listed fits too, and a bare branch is its newest release."""
    floors = {floor[0]: floor for floor in map(version_numbers, listed)}
    if not floors or version[0] > max(floors):
        return True
    return version[0] in floors and version >= floors[version[0]][: len(version)]


def _replace_pin(group: DriverGroup, hop: Hop, operator_version: str, checklist: Checklist) -> None:
    rhel = rhel_of(hop.minor)
    evidence = f"it pins driver {group.version}, which NVIDIA does not list for RHEL {rhel}, the OS of {hop.version}"
    later = [own for own in NVIDIA_DRIVERS[rhel] if version_numbers(own) > version_numbers(group.version)]
    # It stays on its branch if it can, and otherwise goes to one that is still maintained.
    preferred = (version_numbers(group.version)[0], *MAINTAINED_BRANCHES)
    later.sort(key=lambda own: version_numbers(own)[0] not in preferred)
    fitting = next((own for own in later if not group.misfits(own, operator_version)), None)
    if fitting is None:
        evidence += f". Of those that it lists, {group.misfits(later[0], operator_version)[0].partition(':')[0]}"
        remedy = f"Replace the cards of {listing(list(map(name_of, group.nodes)))}, or stay on {dotted(hop.start)}."
        checklist.add(BLOCKED, "card-dropped", group.subject, evidence, remedy)
        return
    if owner := gitops_owner(group.source):
        how = f"do that in {owner}, which owns it"
    elif group.driver.resource and not group.driver_class:
        how = f"`oc edit nvidiadriver {group.driver.resource}`"
    elif group.driver_class not in ("", DEFAULT_CLASS):
        how = f"set its version in nvidia_operator_driver_classes, then `{UPGRADE} -e {{consent}}`"
    else:
        how = f"`{UPGRADE} -e nvidia_operator_driver_version={fitting} -e {{consent}}`"
    remedy = f"Move the driver of {group.subject} to {fitting} or a later one of that branch, "
    remedy += "which ends its nodes' GPU pods: "
    remedy += how.replace("{consent}", "nvidia_operator_restart_drivers=true") + "."
    checklist.add(BLOCKED, "driver-too-old", group.subject, evidence, remedy)
    group.pin = group.version = fitting


def check_pin(group: DriverGroup, hop: Hop, operator_version: str, checklist: Checklist) -> None:
    rhel, suffix = rhel_of(hop.minor), tag_suffix(hop.minor, operator_version)
    is_new_os = rhel != rhel_of(hop.start)
    if group.driver.spec.get("usePrecompiled"):
        image = _image(group, f"{group.pin}-KERNEL-{suffix}")
        evidence = f"its driver is precompiled for one kernel, and no image for that of {hop.version} can be seen"
        remedy = f"Build {image} for the kernel in the Driver Toolkit of {hop.version}: "
        remedy += "`oc adm release info RELEASE_IMAGE --image-for=driver-toolkit`."
        checklist.add(UNKNOWN, "driver-image-unseen", group.subject, evidence, remedy)
        return
    if not group.pin or hop.is_patch:
        return
    if group.is_digest and rhel[0] != rhel_of(hop.start)[0]:
        evidence = f"it pins an image for RHEL {rhel_of(hop.start)} by digest, and {hop.version} runs RHEL {rhel}"
        remedy = f"Pin the driver of {group.subject} by version, with nvidia_operator_driver_version: `{UPGRADE}`."
        checklist.add(BLOCKED, "driver-image-wrong-os", group.subject, evidence, remedy)
    if group.is_shipped:
        return
    if is_new_os and not group.version:
        evidence = "it pins a digest, and none of its nodes tells which driver that is"
        remedy = f"See that the driver of {group.subject} is one that NVIDIA lists for RHEL {rhel}."
        checklist.add(UNKNOWN, "driver-unknown", group.subject, evidence, remedy)
    elif is_new_os and not _is_listed(version_numbers(group.version), NVIDIA_DRIVERS.get(rhel, ())):
        _replace_pin(group, hop, operator_version, checklist)
    if not group.is_digest and suffix != tag_suffix(hop.start, operator_version):
        image = _image(group, f"{group.pin}-{suffix}")
        # NVIDIA publishes the drivers that it lists for a new OS. Of other tags, and of a mirror, nothing is known.
        is_published = is_new_os and rhel in NVIDIA_DRIVERS and image.startswith(f"{NVIDIA_REPOSITORY}/driver:")
        evidence = f"on {hop.version} its pinned driver is pulled as {image}, which cannot be seen from here"
        remedy = f"See that `oc image info {image}` finds it, or pin the driver by digest."
        checklist.add(READY if is_published else UNKNOWN, "driver-image-unseen", group.subject, evidence, remedy)
