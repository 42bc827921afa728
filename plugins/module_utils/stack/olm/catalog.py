"""What the cluster's catalogs offer for a package."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...cluster.operators import version_in
from ...errors import GpuFleetError
from ...kube.client import ApiError, Cluster
from ...kube.kinds import CATALOG_SOURCE, PACKAGE_MANIFEST, Object
from ...kube.objects import dig, full_name, name_of
from ...kube.waiter import Pending, WaitTimeout, wait_for

SUPPORTED_CATALOGS = ("redhat-operators", "certified-operators")
# It has unsupported packages under the same names, so it is used only when named.
COMMUNITY_CATALOG = "community-operators"
CATALOG_RETURNS_WITHIN = 180


@dataclass(frozen=True)
class Offer:
    """Install modes, CRDs and examples are those of the channel's newest release; the catalog lists no others."""

    source: str
    source_namespace: str
    channel: str
    csv: str
    version: str
    install_modes: frozenset[str]
    crd_versions: Mapping[str, Sequence[str]]
    examples: Mapping[str, Object]


def examples_by_kind(annotations: Mapping[str, str]) -> dict[str, Object]:
    """The first example of each kind. Some bundles ship none, or text that is not JSON."""
    try:
        return {example["kind"]: example for example in reversed(json.loads(annotations.get("alm-examples", "[]")))}
    except (ValueError, KeyError, TypeError):
        return {}


def owned_crds(description: Object) -> dict[str, list[str]]:
    """CRD name: versions, from a CSV's spec or its description in the catalog."""
    versions = defaultdict(list)
    for owned in dig(description, "customresourcedefinitions", "owned", default=()):
        versions[owned["name"]].append(owned["version"])
    return dict(versions)


def pick_catalog(package: str, source: str | None, manifests: Iterable[Object]) -> Object:
    by_catalog = {item["status"]["catalogSource"]: item["status"] for item in manifests if name_of(item) == package}
    if source:
        candidates = [name for name in by_catalog if name == source]
    else:
        candidates = [name for name in SUPPORTED_CATALOGS if name in by_catalog][:1]
        candidates = candidates or sorted(by_catalog.keys() - {COMMUNITY_CATALOG})
    if len(candidates) == 1:
        return dict(by_catalog[candidates[0]])
    if candidates:
        raise GpuFleetError(f"Package {package} is in the catalogs {', '.join(candidates)}. Name one as the source.")
    elsewhere = f" It is in {', '.join(sorted(by_catalog))}; name that as the source to use it." if by_catalog else ""
    raise GpuFleetError(
        f"{f'Catalog {source} does not offer' if source else 'No supported catalog offers'} the package {package}."
        f"{elsewhere} See `oc get catalogsources,packagemanifests -n openshift-marketplace`."
    )


def _newest_in(channel: Object) -> str:
    return str(dig(channel, "currentCSVDesc", "version") or version_in(channel["currentCSV"]))


def releases_in(channel: Object) -> dict[str, str]:
    """Version: CSV name."""
    listed = {
        entry.get("version") or version_in(entry["name"]): entry["name"] for entry in channel.get("entries") or ()
    }
    return {**listed, _newest_in(channel): channel["currentCSV"]}


def choose_offer(
    package: str, manifests: Iterable[Object], source: str | None, channel: str | None, version: str | None
) -> Offer:
    status = pick_catalog(package, source, manifests)
    channels = {entry["name"]: entry for entry in status["channels"]}
    where = f"Package {package} in catalog {status['catalogSource']}"
    if channel and channel not in channels:
        raise GpuFleetError(f"{where} has no channel {channel}. It has {', '.join(channels)}.")
    names = [channel] if channel else sorted(channels, key=lambda name: name != status.get("defaultChannel"))
    holding = [name for name in names if not version or version in releases_in(channels[name])]
    # Older package servers list only each channel's newest release, so OLM checks the version instead.
    if not holding and all(channels[name].get("entries") for name in names):
        known = sorted({known for name in names for known in releases_in(channels[name])})
        raise GpuFleetError(f"{where} has no version {version} in {', '.join(names)}. It has {', '.join(known)}.")
    chosen = channels[(holding or names)[0]]
    description = chosen.get("currentCSVDesc") or {}
    newest = _newest_in(chosen)
    version = version or newest
    return Offer(
        source=status["catalogSource"],
        source_namespace=status.get("catalogSourceNamespace", "openshift-marketplace"),
        channel=chosen["name"],
        csv=releases_in(chosen).get(version) or chosen["currentCSV"].removesuffix(newest) + version,
        version=version,
        install_modes=frozenset(mode["type"] for mode in description.get("installModes", ()) if mode["supported"]),
        crd_versions=owned_crds(description),
        examples=examples_by_kind(description.get("annotations") or {}),
    )


def read_manifests(cluster: Cluster, package: str, namespace: str) -> list[Object]:
    # A GET by name would give whichever catalog comes first.
    return list(cluster.items(PACKAGE_MANIFEST, namespace, fieldSelector=f"metadata.name={package}"))


def unready_catalogs(cluster: Cluster, namespace: str) -> dict[str, str]:
    """By name, the state of each catalog that OLM cannot read now."""
    try:
        catalogs = list(cluster.items(CATALOG_SOURCE, namespace))
    except ApiError as error:
        if error.status != 403:
            raise
        return {}
    return {
        name_of(catalog): f"CatalogSource {full_name(catalog)} is {state}"
        for catalog in catalogs
        if (state := dig(catalog, "status", "connectionState", "lastObservedState")) not in (None, "READY", "IDLE")
    }


def await_manifests(cluster: Cluster, package: str, namespace: str, source: str | None, timeout: float) -> list[Object]:
    """The package server drops a catalog's packages while that catalog's pod restarts."""

    def check() -> list[Object] | Pending:
        manifests = read_manifests(cluster, package, namespace)
        offering = {item["status"]["catalogSource"] for item in manifests}
        if offering & {source} if source else offering - {COMMUNITY_CATALOG}:
            return manifests
        unready = unready_catalogs(cluster, namespace)
        awaited = [state for name, state in unready.items() if name == source or not source]
        return Pending("; ".join(awaited)) if awaited else manifests

    try:
        return wait_for(cluster, f"a catalog with {package}", [], check, min(timeout, CATALOG_RETURNS_WITHIN))
    except WaitTimeout as error:
        raise GpuFleetError(
            f"It is unknown whether a catalog offers the package {package}: {error.seen}. "
            f"See `oc get catalogsources,pods -n {namespace}`."
        ) from None
