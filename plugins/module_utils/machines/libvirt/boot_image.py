"""Which image a new disk starts from, and fetching it with its checksums verified."""

from __future__ import annotations

import gzip
import hashlib
import os
import re
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from ...errors import GpuFleetError

GZIP_MAGIC, QCOW2_MAGIC = b"\x1f\x8b", b"QFI\xfb"
# RHCOS unpacks to about 3 GiB.
MAX_BYTES = 64 * 2**30
STALL_SECONDS, DOWNLOAD_SECONDS = 60, 2 * 3600
RETRY_PAUSES = (0.5, 2.0)


def _without_query(url: str) -> str:
    """In a signed URL, the query is a credential."""
    return url.partition("?")[0]


@dataclass(frozen=True)
class BootImage:
    """`sha256` is that of the file as it is served. With `either`, it may be that of the unpacked image instead."""

    location: str
    sha256: str | None
    uncompressed_sha256: str | None = None
    either: bool = False
    validate_certs: bool = True

    @property
    def is_local(self) -> bool:
        return self.location.startswith("/")

    @property
    def shown(self) -> str:
        return self.location if self.is_local else _without_query(self.location)

    def cache_name(self) -> str:
        if checksum := self.uncompressed_sha256 or self.sha256:
            return f"{checksum}.qcow2"
        file = os.stat(self.location)
        return hashlib.sha256(f"{self.location} {file.st_size} {file.st_mtime_ns}".encode()).hexdigest() + ".qcow2"

    def check_available(self) -> None:
        if self.is_local and not (os.path.isfile(self.location) and os.access(self.location, os.R_OK)):
            raise GpuFleetError(f"The boot image {self.location} is not a readable file on the hypervisor.")


def _checksum(typed: str | None) -> str | None:
    if not (typed or "").strip():
        return None
    # Also as `sha256sum` prints it and as get_url takes it.
    match = re.fullmatch(r"(?:sha256:\s*)?([0-9a-f]{64})(?:\s.*)?", str(typed).strip().lower())
    if not match:
        raise GpuFleetError(f"{str(typed)[:100]!r} is not a SHA-256 checksum of 64 hex digits.")
    return match[1]


def _location(typed: str) -> str:
    if typed.startswith("/"):
        return typed
    try:
        url = urlsplit(typed)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not re.search(r"[^!-~]", typed)
    except ValueError as error:
        raise GpuFleetError(f"The boot image's URL is not valid: {error}.") from None
    if url.scheme == "file" and url.path.startswith("/"):
        return unquote(url.path)
    if "@" in url.netloc:
        raise GpuFleetError(
            "The boot image's URL holds a login, which logs would show. Copy the file to the hypervisor."
        )
    if not usable:
        raise GpuFleetError(
            f"The boot image {_without_query(typed)[:200]!r} is neither an http(s) URL nor an absolute path."
        )
    return typed


def choose_image(
    published: Sequence[Mapping[str, Any]],
    architecture: str,
    override: str | None,
    sha256: str | None,
    verify_tls: bool,
) -> BootImage | None:
    """An override without a checksum of its own is a mirror: it must be the very image that the cluster names."""
    entry = next((entry for entry in published if entry["architecture"] == architecture), {})
    location = (override or "").strip() or entry.get("location")
    if not location and published:
        others = ", ".join(entry["architecture"] for entry in published)
        raise GpuFleetError(
            f"The cluster names no boot image for {architecture}, only for {others}. Give one yourself."
        )
    if not location:
        return None
    if own := _checksum(sha256):
        return BootImage(_location(location), own, either=True, validate_certs=verify_tls)
    checksums = _checksum(entry.get("sha256")), _checksum(entry.get("uncompressed_sha256"))
    image = BootImage(_location(location), *checksums, validate_certs=verify_tls)
    if not image.is_local and not any(checksums):
        raise GpuFleetError(f"No checksum is known for the boot image {image.shown}. Give its SHA-256.")
    return image


def digest(source: IO[bytes] | gzip.GzipFile, copy_to: IO[bytes] | None = None) -> str:
    checksum, size, deadline = hashlib.sha256(), 0, time.monotonic() + DOWNLOAD_SECONDS
    while chunk := source.read(2**20):
        size += len(chunk)
        if size > MAX_BYTES or time.monotonic() > deadline:
            raise GpuFleetError(f"The boot image is over {MAX_BYTES >> 30} GiB or took over {DOWNLOAD_SECONDS} s.")
        checksum.update(chunk)
        if copy_to:
            copy_to.write(chunk)
    return checksum.hexdigest()


def _download(image: BootImage, target: Path) -> str:
    # These are slow to import, and most runs download nothing.
    import http.client
    import ssl
    import urllib.error
    import urllib.request

    context = ssl.create_default_context()
    if not image.validate_certs:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    pauses = list(RETRY_PAUSES)
    while True:
        try:
            with urllib.request.urlopen(image.location, timeout=STALL_SECONDS, context=context) as answer:
                with target.open("wb") as file:
                    checksum = digest(answer, file)
                if answer.length:
                    raise ConnectionError(f"the connection ended {answer.length} bytes early")
            return checksum
        except (OSError, http.client.HTTPException) as error:
            if not pauses or (isinstance(error, urllib.error.HTTPError) and error.code < 500):
                raise GpuFleetError(
                    f"The hypervisor could not download the boot image {image.shown}: {error}. "
                    "Set its proxy, or name a mirror or a local file as the image."
                ) from None
        time.sleep(pauses.pop(0))


def _receive(image: BootImage, target: Path) -> str:
    if not image.is_local:
        return _download(image, target)
    with open(image.location, "rb") as source, target.open("wb") as file:
        return digest(source, file)


def _starts_with(file: Path, magic: bytes) -> bool:
    with file.open("rb") as opened:
        return opened.read(len(magic)) == magic


def _verify(image: BootImage, found: str, *acceptable: str | None) -> None:
    if any(acceptable) and found not in acceptable:
        raise GpuFleetError(
            f"The boot image {image.shown} has the SHA-256 checksum {found}, not {next(filter(None, acceptable))}. "
            "It is damaged, or it is another image and needs a checksum of its own."
        )


def fetch(image: BootImage, target: Path) -> None:
    """`target` comes into being only whole, unpacked and verified."""
    received, unpacked = target.with_suffix(".download"), target.with_suffix(".part")
    try:
        checksum = _receive(image, received)
        if _starts_with(received, GZIP_MAGIC):
            if not image.either:
                _verify(image, checksum, image.sha256)
            with gzip.open(received) as source, unpacked.open("wb") as file:
                inner = digest(source, file)
            _verify(image, inner, image.uncompressed_sha256)
            if image.either and inner != image.sha256:
                _verify(image, checksum, image.sha256)
        else:
            _verify(image, checksum, image.uncompressed_sha256, image.sha256)
            received.replace(unpacked)
        if not _starts_with(unpacked, QCOW2_MAGIC):
            raise GpuFleetError(f"The boot image {image.shown} is not a qcow2 or qcow2.gz file. Use RHCOS for qemu.")
        unpacked.replace(target)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GpuFleetError(f"The boot image {image.shown} is a damaged gzip file: {error}.") from None
    finally:
        received.unlink(missing_ok=True)
        unpacked.unlink(missing_ok=True)
