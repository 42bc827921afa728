"""The vendors' operators: which version each minor needs, and how to get there from the catalog."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...cluster.operators import AMD_OPERATOR, GPU_OPERATOR, VENDOR_OF_PACKAGE, gpu_operators
from ...kube.kinds import CSV, DEVICE_CONFIG, NODE, PACKAGE_MANIFEST, SUBSCRIPTION, Object
from ...kube.objects import dig, full_name, name_of
from ...kube.ownership import gitops_owner
from ...kube.version import numbers_of
from ...stack.nvidia.upgrade_path import KNOWN_RELEASES
from ...stack.olm.extension import EXTENSION
from ...stack.olm.upgrade import offered_versions
from .checklist import BLOCKED, READY, UNKNOWN, UPGRADE, Checklist
from .route import Hop
from .snapshot import Snapshot
from .support import OPERATOR_NAMES, OPERATOR_RANGES, dotted, supported_by


@dataclass
class VendorOperator:
    """`version` is the one that runs after the steps so far. `offered` is what the catalog lists today."""

    package: str
    version: str
    subscription: Object
    extension: Object
    offered: list[str]

    @property
    def name(self) -> str:
        return OPERATOR_NAMES[self.package]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def subscription_of(snapshot: Snapshot, package: str) -> Object:
    return next((item for item in snapshot.all(SUBSCRIPTION) if item["spec"]["name"] == package), {})


def _installed(snapshot: Snapshot, package: str) -> VendorOperator | None:
    if install := gpu_operators(snapshot.all(CSV)).get(package):
        subscription = subscription_of(snapshot, package)
        own = (package, dig(subscription, "spec", "source"))
        listed = (m for m in snapshot.all(PACKAGE_MANIFEST) if (name_of(m), dig(m, "status", "catalogSource")) == own)
        offered = [version for manifest in listed for version in offered_versions(manifest["status"])]
        return VendorOperator(package, install.version, subscription, {}, offered)
    for extension in snapshot.all(EXTENSION):
        version = dig(extension, "status", "install", "bundle", "version")
        if version and dig(extension, "spec", "source", "catalog", "packageName") == package:
            return VendorOperator(package, version, {}, extension, [])
    return None


def vendor_operators(snapshot: Snapshot, checklist: Checklist) -> dict[str, VendorOperator]:
    """By package, those that are installed."""
    found = {package: own for package in OPERATOR_RANGES if (own := _installed(snapshot, package))}
    serving = {gpus.vendor for gpus in map(snapshot.gpus, snapshot.all(NODE)) if gpus.allocatable}
    settings = {GPU_OPERATOR: snapshot.policy, AMD_OPERATOR: snapshot.one(DEVICE_CONFIG)}
    for package, name in OPERATOR_NAMES.items():
        is_in_use = settings[package] or VENDOR_OF_PACKAGE[package] in serving
        if package in found and not supported_by(package, found[package].version):
            evidence = "this release of the collection does not know which OpenShift releases it supports"
            remedy = f"Look {found[package]} up in its vendor's support matrix, or update this collection."
            checklist.add(UNKNOWN, "operator-unknown", str(found[package]), evidence, remedy)
        elif package not in found and is_in_use and not snapshot.lacks(CSV, EXTENSION):
            evidence = "its GPUs or its settings are there, but OLM has not installed it, so its version is unknown"
            remedy = f"Look the {name}, or what runs in its place, up in its vendor's support matrix."
            checklist.add(UNKNOWN, "operator-unknown", f"the {name}", evidence, remedy)
    return found


def _route_among(operator: VendorOperator, hop: Hop, versions: list[str]) -> list[str]:
    """The fewest upgrades that end on a version for both minors. Each must run on the first. Empty if there is none."""
    installed = numbers_of(operator.version)
    # Within a release the last one wins: the newest on offer, or else the newest that is known.
    later = [own for own in versions if numbers_of(own) > installed]
    later.sort(key=lambda own: (own in operator.offered, numbers_of(own)))
    usable = {own: row for own in later if (row := supported_by(operator.package, own)) and row.oldest <= hop.start}
    best = {numbers_of(own)[:2]: own for own in usable}
    goals = {numbers_of(own)[:2]: own for own, row in usable.items() if hop.minor in row}
    if not goals:
        return []
    goal = min(goals)
    # NVIDIA supports no upgrade that skips a release.
    between = [own for own in KNOWN_RELEASES if installed[:2] < own < goal] if operator.package == GPU_OPERATOR else []
    return [*(best[release] for release in between), goals[goal]] if best.keys() >= set(between) else []


def route_for(operator: VendorOperator, hop: Hop) -> list[str]:
    """The versions to install before this hop, in their order. Those that the catalog offers are preferred."""
    supported = supported_by(operator.package, operator.version)
    if hop.is_patch or not hop.is_known or supported is None or hop.minor <= supported.newest:
        return []
    known = [row.since for row in OPERATOR_RANGES[operator.package]]
    return _route_among(operator, hop, operator.offered) or _route_among(operator, hop, [*operator.offered, *known])


def _steps(operator: VendorOperator, version: str, hop: Hop) -> Iterator[str]:
    subscription, vendor = operator.subscription, VENDOR_OF_PACKAGE[operator.package]
    if version not in operator.offered:
        release, listing = dotted(numbers_of(version)[:2]), f"`oc get packagemanifest {operator.package} -o yaml`"
        wanted = f"{operator.name} {version} or a later {release}"
        if not subscription:
            yield f"Find {wanted} in the operator's catalog, which cannot be seen from here."
        elif hop.is_first:
            yield f"The catalog does not offer {wanted}. Update or mirror it until {listing} lists one."
        else:
            yield f"The catalog of OpenShift {dotted(hop.start)} cannot be seen yet. Find {wanted} there: {listing}."
        goal, version = f"that {release} version", "VERSION"
    else:
        goal = version
    if operator.extension:
        yield f"Upgrade the {operator.name} to {goal}: `oc edit clusterextension {name_of(operator.extension)}`."
    elif not subscription:
        yield f"Upgrade the {operator.name} to {goal}. No Subscription was found for it: `oc get subscriptions -A`."
    elif owner := gitops_owner(subscription):
        yield f"Upgrade the {operator.name} to {goal} in {owner}, which owns Subscription {full_name(subscription)}."
    else:
        consent = " It ends the GPU pods, so where any run, add `-e nvidia_operator_restart_drivers=true`."
        command = f"`{UPGRADE} -e {vendor}_operator_version={version}`"
        yield f"Upgrade the {operator.name} to {goal}: {command}.{consent * (operator.package == GPU_OPERATOR)}"


def check_operator(operator: VendorOperator, hop: Hop, route: list[str], checklist: Checklist) -> None:
    supported = supported_by(operator.package, operator.version)
    if supported is None or hop.minor in supported or not hop.is_known:
        return
    evidence = f"it supports {supported}, not {dotted(hop.minor)}"
    if hop.is_patch or hop.minor < supported.oldest:
        checklist.note(READY, "operator-unsupported", str(operator), f"{evidence}; that is already so today")
    elif not route:
        remedy = f"Ask the vendor for a way from {operator} to one for OpenShift {dotted(hop.minor)}."
        checklist.add(BLOCKED, "operator-unsupported", str(operator), evidence, remedy)
    else:
        unseen = "" if set(route) <= set(operator.offered) else " Today's catalog does not list all of that."
        remedy = f"On OpenShift {dotted(hop.start)}, upgrade it to {', then '.join(route)}.{unseen}"
        checklist.note(BLOCKED, "operator-unsupported", str(operator), evidence, remedy)
        checklist.steps += [step for version in route for step in _steps(operator, version, hop)]
        operator.version = route[-1]
