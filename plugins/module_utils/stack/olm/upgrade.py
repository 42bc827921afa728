"""Takes an installed operator to a named version, one approved InstallPlan at a time."""

from __future__ import annotations

from collections.abc import Callable

from ...cluster.operators import version_in
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ...kube.kinds import CSV, SUBSCRIPTION, Object
from ...kube.objects import dig, full_name, name_of
from ...kube.version import numbers_of
from ...kube.waiter import Pending, Watch, wait_for
from .catalog import pick_catalog, read_manifests, releases_in
from .operator import Operator
from .options import InstallOptions

# Gets the installed version, the target, the present channel and the PackageManifest's status.
ChannelChoice = Callable[[str, str, str, Object], str]


def installed_csv(cluster: Cluster, subscription: Object) -> Object:
    name = dig(subscription, "status", "installedCSV")
    csv = cluster.get(CSV, name, subscription["metadata"]["namespace"]) if name else None
    if csv is None:
        raise GpuFleetError(f"Subscription {full_name(subscription)} has installed nothing. Run site.yml first.")
    return csv


def offered_versions(package_status: Object) -> list[str]:
    return sorted({each for entry in package_status["channels"] for each in releases_in(entry) if each}, key=numbers_of)


def channel_with(operator: str, installed: str, target: str, channel: str, package_status: Object) -> str:
    """The current channel if it has the target, else the smallest that does. `operator` is its name in errors."""
    if numbers_of(target) < numbers_of(installed):
        raise GpuFleetError(f"{operator} {installed} is installed, and OLM cannot go back to {target}.")
    offered = {entry["name"]: releases_in(entry) for entry in package_status["channels"]}
    holding = sorted((name for name in offered if target in offered[name]), key=lambda name: len(offered[name]))
    if not holding:
        versions = ", ".join(offered_versions(package_status))
        raise GpuFleetError(f"The catalog has no {operator} {target}. It has {versions}.")
    return channel if channel in holding else holding[0]


def subscription_change(
    cluster: Cluster, subscription: Object, installed: str, target: str, choose: ChannelChoice
) -> Change:
    spec = subscription["spec"]
    status = pick_catalog(spec["name"], spec["source"], read_manifests(cluster, spec["name"], spec["sourceNamespace"]))
    channel = choose(installed, target, spec.get("channel") or status["defaultChannel"], status)
    # Manual, or OLM would go on past the named version.
    return Change(SUBSCRIPTION, subscription, {"channel": channel, "installPlanApproval": "Manual"}, exists=True)


def _next_version(cluster: Cluster, subscription: Object, installed: str, timeout: float) -> str:
    def offered(found: list[Object]) -> str | Pending:
        coming = version_in(dig(found[0], "status", "currentCSV", default="")) if found else ""
        return coming if coming not in ("", installed) else Pending(f"OLM offers nothing after {installed}")

    watch = Watch(SUBSCRIPTION, subscription["metadata"]["namespace"], None, f"metadata.name={name_of(subscription)}")
    return wait_for(cluster, "the next GPU Operator", [watch], offered, timeout)


def upgrade_operator(cluster: Cluster, subscription: Object, installed: str, target: str, timeout: float) -> None:
    package, namespace = subscription["spec"]["name"], subscription["metadata"]["namespace"]

    def bring_to(version: str) -> None:
        wanted = InstallOptions(package, namespace, version=version, wait_timeout=timeout)
        Operator(cluster, wanted, check_mode=False).ensure("present")

    # An earlier run may have been killed between approving this version and seeing it succeed.
    bring_to(installed)
    while installed != target:
        coming = _next_version(cluster, subscription, installed, timeout)
        if numbers_of(coming) > numbers_of(target):
            raise GpuFleetError(f"OLM goes from {installed} straight to {coming}, not to {target}. Name {coming}.")
        bring_to(coming)
        installed = coming
