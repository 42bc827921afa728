"""Is this certificate request one of our nodes' own?"""

from __future__ import annotations

import base64
import contextlib
import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...kube.kinds import Object
from ...kube.objects import dig

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING_SIGNER = "kubernetes.io/kubelet-serving"
NODE_PREFIX = "system:node:"
BOOTSTRAPPER = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"
BOOTSTRAPPER_GROUPS = {
    "system:serviceaccounts",
    "system:serviceaccounts:openshift-machine-config-operator",
    "system:authenticated",
}
NODE_GROUPS = {"system:nodes", "system:authenticated"}
OPTIONAL_USAGE = "key encipherment"
SMALLEST_RSA_KEY = 2048


@dataclass(frozen=True)
class ExpectedNode:
    name: str
    ips: frozenset[str]
    dns_names: frozenset[str]


@dataclass(frozen=True)
class Request:
    """A CertificateSigningRequest with its PEM read. `defect` says why that cannot be trusted."""

    signer: str
    requester: str
    groups: frozenset[str]
    usages: frozenset[str]
    common_names: tuple[str, ...] = ()
    organisations: tuple[str, ...] = ()
    ips: tuple[str, ...] = ()
    dns_names: tuple[str, ...] = ()
    other_names: tuple[str, ...] = ()
    defect: str | None = None

    @property
    def node(self) -> str | None:
        """The node it claims to be for."""
        claims = [name.removeprefix(NODE_PREFIX) for name in self.common_names if name.startswith(NODE_PREFIX)]
        return claims[0] if claims else None


def plain_ip(text: str) -> str:
    address = ipaddress.ip_address(text)
    return str(getattr(address, "ipv4_mapped", None) or address)


def claimed_ips(node: Object, *kinds: str) -> set[str]:
    """What the Node's status says of itself, which the API does not check."""
    ips = set()
    for entry in dig(node, "status", "addresses", default=()):
        with contextlib.suppress(ValueError):
            ips |= {plain_ip(entry["address"])} if entry["type"] in kinds else set()
    return ips


def _read_pem(pem: bytes) -> dict[str, Any]:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import rsa

    request = x509.load_pem_x509_csr(pem)
    extensions = [extension.value for extension in request.extensions]
    names = [name for value in extensions if isinstance(value, x509.SubjectAlternativeName) for name in value]
    key = request.public_key()
    defects = {
        # The signer reads only the first block, so that one is checked.
        "it holds more than one PEM block": pem.count(b"-----BEGIN") > 1,
        "its signature does not match its key": not request.is_signature_valid,
        "it asks to be a certificate authority": any(isinstance(v, x509.BasicConstraints) and v.ca for v in extensions),
        f"its RSA key is under {SMALLEST_RSA_KEY} bits": isinstance(key, rsa.RSAPublicKey)
        and key.key_size < SMALLEST_RSA_KEY,
    }

    def subject(oid: x509.ObjectIdentifier) -> tuple[str, ...]:
        return tuple(str(attribute.value) for attribute in request.subject.get_attributes_for_oid(oid))

    return {
        "common_names": subject(x509.NameOID.COMMON_NAME),
        "organisations": subject(x509.NameOID.ORGANIZATION_NAME),
        "ips": tuple(plain_ip(str(name.value)) for name in names if isinstance(name, x509.IPAddress)),
        "dns_names": tuple(name.value for name in names if isinstance(name, x509.DNSName)),
        "other_names": tuple(str(n.value) for n in names if not isinstance(n, (x509.IPAddress, x509.DNSName))),
        "defect": next((defect for defect, present in defects.items() if present), None),
    }


def read_request(csr: Object) -> Request:
    spec = csr["spec"]
    try:
        content = _read_pem(base64.b64decode(spec["request"]))
    except ImportError:
        raise
    except Exception as error:  # cryptography's errors share no base class
        content = {"defect": f"its PEM cannot be read ({error})"}
    groups, usages = (frozenset(spec.get(key) or ()) for key in ("groups", "usages"))
    return Request(spec.get("signerName", ""), spec.get("username", ""), groups, usages, **content)


def _wrong_usages(request: Request, purpose: str) -> str | None:
    wanted = {"digital signature", purpose}
    if request.usages - {OPTIONAL_USAGE} != wanted:
        return f"its usages are {sorted(request.usages)}, not {sorted(wanted)}"
    return None


def _client_objection(request: Request, node: ExpectedNode, existing_nodes: Collection[str]) -> str | None:
    if request.requester == NODE_PREFIX + node.name:
        return "it is a renewal by the node itself, which the cluster approves"
    if request.requester != BOOTSTRAPPER:
        return f"its requester is {request.requester}, not {BOOTSTRAPPER}"
    if request.groups != BOOTSTRAPPER_GROUPS:
        return f"its requester's groups are {sorted(request.groups)}, not {sorted(BOOTSTRAPPER_GROUPS)}"
    if names := [*request.dns_names, *request.ips, *request.other_names]:
        return f"a client certificate has no alternative names (SANs), and this asks for {', '.join(names)}"
    if node.name in existing_nodes:
        return f"Node {node.name} already exists, so this bootstrap request would take over its identity"
    return _wrong_usages(request, "client auth")


def _serving_objection(request: Request, node: ExpectedNode) -> str | None:
    if request.requester != NODE_PREFIX + node.name:
        return f"its requester is {request.requester}, not {NODE_PREFIX}{node.name}"
    if not request.groups >= NODE_GROUPS:
        return f"its requester's groups are {sorted(request.groups)}, which lack some of {sorted(NODE_GROUPS)}"
    foreign = [name for name in request.dns_names if name.lower() not in node.dns_names]
    foreign += [ip for ip in request.ips if ip not in node.ips]
    if foreign := [*foreign, *request.other_names]:
        allowed = ", ".join(sorted(node.dns_names | node.ips))
        return f"it asks for the alternative name (SAN) {', '.join(foreign)}, and the node has only {allowed}"
    if not request.dns_names and not request.ips:
        return "it has no alternative name (SAN)"
    return _wrong_usages(request, "server auth")


def objection(request: Request, expected: Mapping[str, ExpectedNode], existing_nodes: Collection[str]) -> str | None:
    """Why the request must not be approved, or None if it may."""
    if request.signer not in (CLIENT_SIGNER, SERVING_SIGNER):
        return f"its signer is {request.signer}, not one of the kubelet's"
    if request.defect:
        return request.defect
    if request.node is None or len(request.common_names) != 1:
        return f"its subject's common name is {list(request.common_names)}, not {NODE_PREFIX}<name>"
    if request.node not in expected:
        return f"it is for {request.node}, which is not one of the nodes being added"
    if request.organisations != ("system:nodes",):
        return f"its subject's organisations are {list(request.organisations)}, not ['system:nodes']"
    if request.signer == CLIENT_SIGNER:
        return _client_objection(request, expected[request.node], existing_nodes)
    return _serving_objection(request, expected[request.node])
