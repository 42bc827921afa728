"""An entitlement certificate and its key, from PEM text in whatever state it arrives."""

from __future__ import annotations

import base64
import datetime
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ansible.module_utils.basic import missing_required_lib

from ...errors import GpuFleetError

_BEGIN = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----")
# Red Hat appends the list of repositories and its signature, which subscription-manager reads.
_APPENDICES = ("ENTITLEMENT DATA", "RSA SIGNATURE")
MAX_BLOCKS = 200


class Block(NamedTuple):
    label: str
    data: bytes

    def as_pem(self) -> bytes:
        lines = textwrap.wrap(base64.b64encode(self.data).decode(), 64)
        return "\n".join([f"-----BEGIN {self.label}-----", *lines, f"-----END {self.label}-----\n"]).encode()


@dataclass(frozen=True)
class Entitlement:
    serial: str
    not_before: datetime.datetime
    not_after: datetime.datetime
    # Certificate and key in one spelling, so that the same entitlement is the same bytes however it was saved.
    pem: bytes = field(repr=False)
    certificate: bytes = field(repr=False)

    def is_valid(self, now: datetime.datetime) -> bool:
        return self.not_before <= now < self.not_after

    def as_data(self, now: datetime.datetime) -> dict[str, Any]:
        return {
            "serial": self.serial,
            "expires": f"{self.not_after:%Y-%m-%d}",
            "days_left": (self.not_after - now).days,
            "valid": self.is_valid(now),
        }


def blocks_in(data: bytes, where: str) -> list[Block]:
    # PEM is ASCII, to which UTF-16 only adds NULs. Its line ends mean nothing, even when typed as \n.
    text = re.sub(r"\\[rn]", "", data.replace(b"\0", b"").decode("ascii", "replace"))
    blocks: list[Block] = []
    for begin in _BEGIN.finditer(text):
        label = begin[1]
        end = text.find(f"-----END {label}-----", begin.end())
        body = text[begin.end() : end]
        if len(blocks) == MAX_BLOCKS:
            raise GpuFleetError(f"{where} holds more than {MAX_BLOCKS} PEM blocks, so it is no entitlement.")
        if "ENCRYPTED" in label or (end > 0 and "Proc-Type:" in body):
            raise GpuFleetError(f"The key in {where} has a passphrase. Remove it with `openssl pkey -in FILE`.")
        try:
            if end < 0:
                raise ValueError
            blocks.append(Block(label, base64.b64decode("".join(body.split()), validate=True)))
        except ValueError:
            raise GpuFleetError(f"The {label} block of {where} is cut off or damaged. Download it again.") from None
    return blocks


def parse_entitlement(blocks: list[Block], where: str) -> Entitlement:
    """Of the certificates that have their key here, the one that lasts longest."""
    try:
        from cryptography import x509
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_private_key
    except ImportError:
        raise GpuFleetError(missing_required_lib("cryptography")) from None

    def public(owner: Any) -> bytes:
        return bytes(owner.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))

    try:
        certificates = {
            at: x509.load_der_x509_certificate(b.data) for at, b in enumerate(blocks) if b.label == "CERTIFICATE"
        }
        keys = {public(load_der_private_key(b.data, None)): b for b in set(blocks) if b.label.endswith("PRIVATE KEY")}
        paired = {at: certificate for at, certificate in certificates.items() if public(certificate) in keys}
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise GpuFleetError(f"A certificate or key in {where} is damaged. Download it again.") from None
    if not certificates:
        raise GpuFleetError(f"{where} holds no PEM certificate. Give the entitlement's .pem or the portal's .zip.")
    if not keys:
        raise GpuFleetError(f"{where} holds a certificate but no private key. Give the key's file too.")
    if not paired:
        raise GpuFleetError(f"The key in {where} does not match the certificate. Give the key that was issued with it.")
    now = datetime.datetime.now(datetime.timezone.utc)
    at = max(paired, key=lambda at: (paired[at].not_valid_before_utc <= now, paired[at].not_valid_after_utc))
    following = blocks[at + 1 :]
    end = next((n for n, block in enumerate(following) if block.label == "CERTIFICATE"), len(following))
    kept = [blocks[at], *(block for block in following[:end] if block.label in _APPENDICES), keys[public(paired[at])]]
    chosen = paired[at]
    pem = b"".join(block.as_pem() for block in kept)
    return Entitlement(
        str(chosen.serial_number), chosen.not_valid_before_utc, chosen.not_valid_after_utc, pem, blocks[at].data
    )


def check_dates(entitlement: Entitlement, now: datetime.datetime, warn_days: int) -> list[str]:
    """Refuses one that is out of date, and returns the warnings for one that soon is."""
    name, renew = f"The entitlement certificate {entitlement.serial}", "Download a new one from the Red Hat portal."
    if now >= entitlement.not_after:
        raise GpuFleetError(f"{name} expired on {entitlement.not_after:%Y-%m-%d}. {renew}")
    if now < entitlement.not_before:
        raise GpuFleetError(f"{name} is not valid before {entitlement.not_before:%Y-%m-%d %H:%M} UTC. Check the clock.")
    days = (entitlement.not_after - now).days
    soon = f"{name} expires in {days} days, on {entitlement.not_after:%Y-%m-%d}; driver builds then fail. {renew}"
    return [soon] if days < warn_days else []
