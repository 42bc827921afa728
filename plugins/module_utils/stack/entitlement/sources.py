"""Where an entitlement comes from: PEM files, the portal's export, text, or the cluster's own secret."""

from __future__ import annotations

import base64
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import SECRET
from .certificate import Block, Entitlement, blocks_in, parse_entitlement

SOURCE_OPTIONS: dict[str, dict[str, Any]] = {
    "certificate": {"type": "str"},
    "key": {"type": "str", "no_log": False},
    "content": {"type": "str", "no_log": True},
    "from_cluster": {"type": "bool", "default": False},
    "warn_days": {"type": "int", "default": 30},
}
CLUSTER_SECRET = ("etc-pki-entitlement", "openshift-config-managed")
MAX_BYTES = 32 << 20
# In the order of preference.
EXPORT_FOLDERS = ("entitlement_certificates", "content_access_certificates")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise GpuFleetError(f"Cannot read the entitlement {path} on the controller: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise GpuFleetError(f"{path} is larger than {MAX_BYTES >> 20} MiB, so it is no entitlement.")
    return data


def _members(data: bytes, depth: int = 2) -> Iterator[tuple[PurePosixPath, bytes]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        named = {PurePosixPath(entry.filename.replace("\\", "/").lower()): entry for entry in archive.infolist()}
        wanted = {p: e for p, e in named.items() if p.suffix in (".pem", ".zip") and not p.name.startswith("._")}
        if sum(entry.file_size for entry in wanted.values()) > MAX_BYTES or sum(p.suffix == ".zip" for p in wanted) > 2:
            raise zipfile.BadZipFile(f"it unpacks to more than {MAX_BYTES >> 20} MiB or holds many archives")
        for path, entry in sorted(wanted.items(), key=lambda item: item[0]):
            if path.suffix == ".pem":
                yield path, archive.read(entry)
            elif depth:
                yield from _members(archive.read(entry), depth - 1)


def _export_blocks(data: bytes, where: str) -> list[Block]:
    try:
        members = list(_members(data))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise GpuFleetError(f"{where} cannot be unpacked: {error}. Download it again.") from None
    # A zip that is not the portal's may hold the files anywhere. In the portal's, the others are product certificates.
    folders = ([content for path, content in members if path.parent.name == folder] for folder in EXPORT_FOLDERS)
    chosen = next(filter(None, folders), [content for _, content in members])
    return [block for content in chosen for block in blocks_in(content, where)]


def _file_blocks(path: Path) -> list[Block]:
    data = _read(path)
    return _export_blocks(data, str(path)) if data.startswith(b"PK") else blocks_in(data, str(path))


def from_files(certificate: Path, key: Path | None = None) -> Entitlement:
    blocks = _file_blocks(certificate)
    beside = certificate.with_name(f"{certificate.stem}-key.pem")  # as subscription-manager names it
    if key is None and not any(block.label.endswith("PRIVATE KEY") for block in blocks) and beside.is_file():
        key = beside
    if key is None:
        return parse_entitlement(blocks, str(certificate))
    return parse_entitlement(blocks + _file_blocks(key), f"{certificate} with {key}")


def _from_cluster(cluster: Cluster) -> Entitlement:
    where = "the secret {1}/{0}".format(*CLUSTER_SECRET)
    secret = cluster.get(SECRET, *CLUSTER_SECRET)
    if secret is None:
        raise GpuFleetError(
            f"The cluster lacks {where}. The Insights Operator keeps it only on connected clusters with "
            "Simple Content Access. Give a certificate file instead."
        )
    parts = [base64.b64decode(value) for _, value in sorted((secret.get("data") or {}).items())]
    return parse_entitlement([block for part in parts for block in blocks_in(part, where)], where)


def _is_no_path(text: str) -> bool:
    return "-----BEGIN" in text or "\n" in text.strip() or len(text) > 1024


def _path(params: Mapping[str, Any], option: str) -> Path | None:
    text = (params[option] or "").strip()
    if _is_no_path(text):
        raise GpuFleetError(f"{option} takes the path of a file. Give PEM text as content, which is kept out of logs.")
    return Path(text).expanduser() if text else None


def _pasted_key(value: Any) -> set[str]:
    return {str(value)} if _is_no_path(str(value)) else set()


# Key text in an option that is meant for a path, and so is not no_log.
PASTED_KEYS = {"certificate": _pasted_key, "key": _pasted_key}


def given_entitlement(cluster: Cluster, params: Mapping[str, Any]) -> Entitlement | None:
    certificate, key, content = _path(params, "certificate"), _path(params, "key"), (params["content"] or "").strip()
    if sum(map(bool, (certificate, content, params["from_cluster"]))) > 1:
        raise GpuFleetError("Give the entitlement in one way only: as certificate, as content or with from_cluster.")
    if key and not certificate:
        raise GpuFleetError("A key is given, but no certificate.")
    if certificate:
        return from_files(certificate, key)
    if content:
        return parse_entitlement(blocks_in(content.encode("utf-8", "replace"), "the given text"), "the given text")
    return _from_cluster(cluster) if params["from_cluster"] else None
