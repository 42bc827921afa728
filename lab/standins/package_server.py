"""OLM's package server: an aggregated API in which names repeat across catalogs, and a GET gives the first.

A catalog that is not READY has no packages.
"""

from __future__ import annotations

import json
from urllib.parse import parse_qs, urlsplit

from lab.api import ApiFailure, Object, manifest
from lab.catalog import Package, packages
from lab.sandbox import wait_until
from lab.standins import https
from lab.standins.base import StandIn
from lab.standins.olm import MARKETPLACE, unreachable_catalogs

GROUP, PORT = "packages.operators.coreos.com", 5443
ROOT = f"/apis/{GROUP}/v1"


def _manifest(package: Package, with_entries: bool) -> Object:
    channels = [
        {
            "name": name,
            "currentCSV": package.csv_name(versions[-1]),
            "currentCSVDesc": {**package.description(versions[-1]), "annotations": package.annotations(versions[-1])},
            **({"entries": [{"name": package.csv_name(v), "version": v} for v in versions]} if with_entries else {}),
        }
        for name, versions in sorted(package.channels.items())
    ]
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": "PackageManifest",
        "metadata": {"name": package.name, "namespace": MARKETPLACE, "labels": {"catalog": package.catalog}},
        "status": {
            "packageName": package.name,
            "catalogSource": package.catalog,
            "catalogSourceNamespace": MARKETPLACE,
            "defaultChannel": next(iter(package.channels)),
            "channels": channels,
        },
    }


class PackageServer(StandIn):
    kinds = ("CatalogSource",)

    def prepare(self) -> None:
        release = self.settings.release
        self._manifests = [_manifest(package, release.minor >= (4, 13)) for package in packages(release)]
        identity = self.cluster.authority.issue("packageserver", hosts=["localhost"])
        https.serve(PORT, lambda _address: identity, self._answer)
        for catalog in {package.catalog for package in packages(release)}:
            self.api.ensure(manifest("CatalogSource", catalog, MARKETPLACE, spec={"sourceType": "grpc"}))
        target = {"type": "ExternalName", "externalName": "localhost"}
        self.api.ensure(manifest("Service", "packageserver", MARKETPLACE, spec=target))
        route = {
            "group": GROUP,
            "version": "v1",
            "groupPriorityMinimum": 2000,
            "versionPriority": 15,
            "insecureSkipTLSVerify": True,
            "service": {"name": "packageserver", "namespace": MARKETPLACE, "port": PORT},
        }
        self.api.ensure(manifest("APIService", f"v1.{GROUP}", spec=route))
        wait_until(self._is_routed, "the package server's API")

    def reconcile(self) -> None:
        pass

    def _is_routed(self) -> bool:
        try:
            return bool(self.api.request("GET", ROOT))
        except ApiFailure:
            return False

    def _answer(self, url: str) -> https.Answer:
        path, query = urlsplit(url).path, parse_qs(urlsplit(url).query)
        if path == ROOT:
            resource = {"name": "packagemanifests", "singularName": "packagemanifest", "kind": "PackageManifest"}
            resources = [{**resource, "namespaced": True, "verbs": ["get", "list"]}]
            listing = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": f"{GROUP}/v1"}
            return 200, json.dumps({**listing, "resources": resources})
        found = [
            item
            for item in self._manifests
            if item["status"]["catalogSource"] not in unreachable_catalogs(self.view)
            and query.get("fieldSelector") in (None, [f"metadata.name={item['metadata']['name']}"])
            and query.get("labelSelector") in (None, [f"catalog={item['status']['catalogSource']}"])
        ]
        if path.endswith("/packagemanifests"):
            listing = {"apiVersion": f"{GROUP}/v1", "kind": "PackageManifestList"}
            return 200, json.dumps({**listing, "metadata": {}, "items": found})
        named = [item for item in found if path.endswith(f"/packagemanifests/{item['metadata']['name']}")]
        return (200, json.dumps(named[0])) if named else (404, "not found")
