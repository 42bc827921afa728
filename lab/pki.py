"""The lab's certificate authority."""

from __future__ import annotations

import datetime
import ipaddress
import warnings
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())


def _subject(name: str, groups: Sequence[str]) -> x509.Name:
    organisations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    # Kubernetes ignores X.509's limit of 64 characters, which its user names exceed.
    with warnings.catch_warnings(action="ignore"):
        return x509.Name([*organisations, x509.NameAttribute(NameOID.COMMON_NAME, name, _validate=False)])


def _alternative_name(host: str | x509.GeneralName) -> x509.GeneralName:
    if not isinstance(host, str):
        return host
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def signing_request(
    key: ec.EllipticCurvePrivateKey, name: str, groups: Sequence[str], hosts: Sequence[str | x509.GeneralName] = ()
) -> bytes:
    builder = x509.CertificateSigningRequestBuilder().subject_name(_subject(name, groups))
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
    return builder.sign(key, hashes.SHA256()).public_bytes(PEM)


def _certificate(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    validity = (now - datetime.timedelta(hours=1), now + datetime.timedelta(days=365))
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *validity)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


class Authority:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.certificate = folder / "ca.crt"
        self.key = folder / "ca.key"

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        key, name = new_key(), _subject("lab-ca", [])
        signs = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        builder = _certificate(name, name, key).add_extension(x509.BasicConstraints(True, None), critical=True)
        self.certificate.write_bytes(builder.add_extension(signs, True).sign(key, hashes.SHA256()).public_bytes(PEM))
        self.key.write_bytes(key_pem(key))

    def issue(self, name: str, groups: Sequence[str] = (), hosts: Sequence[str] = ()) -> Path:
        """Returns one file that holds a new certificate and its key."""
        signer = serialization.load_pem_private_key(self.key.read_bytes(), None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        key = new_key()
        builder = _certificate(_subject(name, groups), _subject("lab-ca", []), key).add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        if hosts:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), False)
        file = self.folder / f"{name.replace(':', '_')}.pem"
        file.write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(PEM) + key_pem(key))
        return file
