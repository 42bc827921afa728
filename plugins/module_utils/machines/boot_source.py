"""What a new machine boots from, as the live cluster names it: the RHCOS image and the pointer Ignition."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.kinds import CONFIG_MAP, MACHINE_CONFIG_POOL, SECRET
from ..kube.objects import dig

IMAGES_NAMESPACE, IMAGES_NAME = "openshift-machine-config-operator", "coreos-bootimages"
IGNITION_NAMESPACE = "openshift-machine-api"
# The installer's own is the fallback: nothing keeps it current.
IGNITION_SECRETS = ("worker-user-data-managed", "worker-user-data")
PLATFORMS = ("qemu", "kubevirt", "vmware")


def _image(entry: Any, platform: str) -> dict[str, Any]:
    """The stream has one for KubeVirt as a container image, and the others as files."""
    if platform == "kubevirt":
        image = dig(entry, "images", "kubevirt")
        return {"location": dig(image, "digest-ref"), "release": dig(image, "release")}
    artifact = dig(entry, "artifacts", platform)
    disk = dig(artifact, "formats", "ova" if platform == "vmware" else "qcow2.gz", "disk")
    file = {"location": dig(disk, "location"), "sha256": dig(disk, "sha256")}
    if platform == "vmware":
        return file | {"release": dig(artifact, "release")}
    return file | {"uncompressed_sha256": dig(disk, "uncompressed-sha256")}


def images_in(stream: str, platform: str) -> list[dict[str, Any]]:
    try:
        architectures = dict(json.loads(stream)["architectures"])
    except (ValueError, KeyError, TypeError):
        return []
    images = [{"architecture": name, **_image(entry, platform)} for name, entry in architectures.items()]
    return [image for image in images if image["location"]]


def stream_for(data: Mapping[str, str], os_stream: str | None) -> str:
    """The key `stream` stays on RHEL 9, whichever of `streams` the pool runs."""
    try:
        streams = dict(json.loads(data["streams"]))
    except (ValueError, KeyError, TypeError):
        streams = {}
    if os_stream in streams:
        return json.dumps(streams[os_stream])
    return data.get("stream") or (json.dumps(*streams.values()) if len(streams) == 1 else "")


def read_images(cluster: Cluster) -> dict[str, Any]:
    """Not an error by itself, since the user may have an image of their own."""
    config_map = cluster.get(CONFIG_MAP, IMAGES_NAME, IMAGES_NAMESPACE)
    data = dig(config_map, "data", default={})
    workers = cluster.get(MACHINE_CONFIG_POOL, "worker") if "streams" in data else None
    os_stream = dig(workers, "spec", "osImageStream", "name") or dig(workers, "status", "osImageStream", "name")
    stream = stream_for(data, os_stream)
    by_platform = {platform: images_in(stream, platform) for platform in PLATFORMS}
    lack = "names no qemu image" if config_map else "does not exist"
    return {
        "images": by_platform["qemu"],
        "images_problem": "" if by_platform["qemu"] else f"ConfigMap {IMAGES_NAMESPACE}/{IMAGES_NAME} {lack}.",
        "images_by_platform": by_platform,
    }


def check_ignition(encoded: str, secret: str) -> None:
    try:
        version = str(json.loads(base64.b64decode(encoded))["ignition"]["version"])
    except (ValueError, KeyError, TypeError):
        raise GpuFleetError(f"The key userData of Secret {secret} is missing or is not an Ignition config.") from None
    if version.startswith("2."):
        raise GpuFleetError(
            f"Secret {secret} holds an Ignition config of spec 2, which RHCOS has not read since 4.6. "
            "Store one of spec 3 in another Secret, and name that."
        )


def read_ignition(cluster: Cluster, own_secret: str | None) -> dict[str, Any]:
    names = [own_secret] if own_secret else IGNITION_SECRETS
    for name in names:
        if secret := cluster.get(SECRET, name, IGNITION_NAMESPACE):
            encoded = dig(secret, "data", "userData", default="")
            check_ignition(encoded, f"{IGNITION_NAMESPACE}/{name}")
            return {"ignition": encoded, "ignition_secret": f"{IGNITION_NAMESPACE}/{name}"}
    raise GpuFleetError(
        f"There is no Ignition config for a new node: {IGNITION_NAMESPACE} has no Secret {' or '.join(names)}. "
        f"See `oc get secrets -n {IGNITION_NAMESPACE}`."
    )
