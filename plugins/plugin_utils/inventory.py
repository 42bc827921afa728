"""A GPU node as the inventory describes it, checked and in one spelling."""

from __future__ import annotations

import difflib
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..module_utils.addresses import host_address, host_name, mac_address
from ..module_utils.errors import GpuFleetError
from ..module_utils.gpu.catalogue import SHIPPED_MODELS, Catalogue
from ..module_utils.gpu.gpu_request import parse_gpu_request
from ..module_utils.gpu.node_labels import VENDORS
from ..module_utils.stack.recipes.accelerators import intent_named
from .providers import EXISTING, MACHINE_PROVIDERS, Provider
from .settings.typed_text import from_text

PREFIX = "gpu_node_"
VARIABLES = [
    PREFIX + name
    for name in ("ip", "extra_addresses", "mac", "name", "hypervisor", "gpus", "provider", "vendor", "model", "intent")
]
# The name becomes the label kubernetes.io/hostname and the kernel's host name.
LONGEST_NODE_NAME = 63


@dataclass(frozen=True)
class NodeSpec:
    host: str
    fqdn: str
    name: str
    # A node that has already joined needs no address, MAC or cards in the inventory.
    ip: str | None
    mac: str | None
    provider: str
    hypervisor: str | None
    gpus: dict[str, Any] | list[str]
    gpu_count: int | None
    vendor: str
    model: str | None
    intent: str | None
    extra_addresses: list[str] = field(default_factory=list)
    # Nothing has told the vendor yet, so nothing may be installed for this node on the strength of `vendor`.
    vendor_is_assumed: bool = False

    def as_data(self) -> dict[str, Any]:
        return {**asdict(self), "addresses": [*filter(None, [self.ip]), self.fqdn, *self.extra_addresses]}


class InventoryError(GpuFleetError):
    def __init__(self, problems: list[str]) -> None:
        super().__init__(" ".join(problems))
        self.problems = problems


def derived_mac(fqdn: str) -> str:
    """Stored in users' DHCP files and VMs, so the rule can never change. 52: is a locally administered prefix."""
    return ":".join(["52", *(f"{octet:02x}" for octet in hashlib.sha256(fqdn.encode()).digest()[:5])])


def _fqdn(typed: str) -> str:
    name = host_name(typed)
    if "." not in name or name.rpartition(".")[2].isdigit() or name.startswith("localhost."):
        raise GpuFleetError(
            "a host of gpu_nodes is named by its FQDN, such as gpu-1.ocp4.example.com, "
            "or by its Node's name if it has gpu_node_provider: existing"
        )
    return name


def _node_name(typed: Any, fqdn: str | None) -> str:
    name = host_name(typed)
    if fqdn and name not in (fqdn, fqdn.partition(".")[0]):
        raise GpuFleetError(f"{name} is neither the FQDN nor its first label, so DNS and DHCP would name it otherwise")
    if len(name) > LONGEST_NODE_NAME:
        raise GpuFleetError(f"{name} is longer than the {LONGEST_NODE_NAME} characters that a Node's name may have")
    return name


def _addresses(typed: Any) -> list[str]:
    """IP addresses and DNS names, as a list or with commas between them."""
    entries = typed if isinstance(typed, (list, tuple)) else [typed]
    if not all(entry is None or isinstance(entry, str) for entry in entries):
        raise GpuFleetError(f"expected addresses in quotes, as a list or with commas, not {str(typed)[:100]}")
    words = [word for entry in entries for word in (entry or "").replace(",", " ").split()]
    return [host_address(word) if re.search(r"[:/]|(^|\.)\d+\.?$", word) else host_name(word) for word in words]


def _one_of(typed: Any, choices: Collection[str]) -> str:
    choice = str(typed).strip().lower()
    if choice not in choices:
        raise GpuFleetError(f"{typed!r} is not one of {', '.join(choices)}")
    return choice


def _hypervisor(typed: Any, hosts: Collection[str], provider: Provider | None) -> str:
    name = str(typed).strip()
    matches = [name] if name in hosts else [host for host in hosts if host.lower() == name.lower().removesuffix(".")]
    if len(matches) != 1:
        if provider and provider.has_own_hosts:
            return name.lower().removesuffix(".")
        raise GpuFleetError(f"{name!r} is not a host of the inventory")
    return str(matches[0])


def read_node(host: str, variables: Mapping[str, Any], inventory_hosts: Collection[str]) -> NodeSpec:
    """Raises InventoryError with every problem of this host. An empty value, as a survey leaves it, is unset."""
    problems: list[str] = []

    def read(what: str, typed: Any, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(typed)
        except GpuFleetError as error:
            problems.append(f"{host}: {what}: {error}.")
            return None

    def variable(short_name: str, parse: Callable[[Any], Any], default: Any = None, required: bool = False) -> Any:
        name = PREFIX + short_name
        typed = variables.get(name)
        if typed is None or not str(typed).strip():
            typed = default
        if typed is None and required:
            problems.append(f"{host}: {name} is not set.")
        return None if typed is None else read(name, typed, parse)

    provider = variable("provider", lambda typed: MACHINE_PROVIDERS[_one_of(typed, MACHINE_PROVIDERS)], "libvirt")
    is_ours = provider is not EXISTING
    fqdn = (
        read("its name", host, _fqdn) if is_ours else variable("name", host_name) or read("its name", host, host_name)
    )
    ip = variable("ip", host_address, required=is_ours)
    extra = [own for own in dict.fromkeys(variable("extra_addresses", _addresses) or ()) if own not in (ip, fqdn)]
    mac = variable("mac", mac_address, derived_mac(fqdn or host)) if is_ours else None
    node_name = variable("name", lambda typed: _node_name(typed, fqdn), fqdn) if is_ours else fqdn
    is_physical = provider is not None and not provider.makes_vms
    hypervisor = None
    if not is_physical:  # which may inherit one from a group
        hypervisor = variable(
            "hypervisor", lambda typed: _hypervisor(typed, inventory_hosts, provider), required=provider is not None
        )
    gpus = variable("gpus", parse_gpu_request, required=is_ours)
    vendor = variable("vendor", lambda typed: _one_of(typed, VENDORS))
    intent = variable("intent", intent_named)
    own_models = variables.get("gpu_catalogue")
    catalogue = read("gpu_catalogue", own_models, Catalogue) if own_models else SHIPPED_MODELS
    if is_physical and is_ours and not str(variables.get(f"{PREFIX}mac") or "").strip():
        problems.append(f"{host}: {PREFIX}mac is not set; a machine that we do not make has a MAC of its own.")
    if problems:
        raise InventoryError(problems)
    model = (gpus and gpus.model) or variable("model", lambda typed: str(typed).strip())
    vendor = vendor or (catalogue.vendor_of_model(model) if model else None)
    return NodeSpec(
        str(host),
        fqdn,
        node_name,
        ip,
        mac,
        provider.name,
        hypervisor,
        gpus.as_data() if gpus else {},
        gpus.count if gpus else None,
        vendor or "nvidia",
        model,
        intent,
        extra,
        vendor_is_assumed=not vendor,
    )


def conflicts(nodes: Iterable[NodeSpec]) -> list[str]:
    claimants: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        claims = [f"address {address}" for address in (node.ip, *node.extra_addresses) if address]
        claims += [*[f"MAC {node.mac}"] * bool(node.mac), f"Node name {node.name}"]
        if node.hypervisor and isinstance(node.gpus, list):
            claims += [f"card {address} of {node.hypervisor}" for address in node.gpus]
        for claim in claims:
            claimants[claim].append(node.host)
    return [f"{' and '.join(hosts)} have the same {claim}." for claim, hosts in claimants.items() if len(hosts) > 1]


def _plain(name: Any) -> str:
    return str(name or "").strip().lower().removesuffix(".")


def typed_names(typed: Any) -> list[str]:
    typed = from_text(typed)
    entries = typed if isinstance(typed, (list, tuple)) else [typed]
    if not all(entry is None or isinstance(entry, str) for entry in entries):
        raise GpuFleetError(f"expected names, as a list or with commas between them, not {str(typed)[:100]}")
    names = [_plain(name) for entry in entries for name in (entry or "").replace(",", " ").split()]
    if not names:
        raise GpuFleetError("no node is named")
    return names


def named_hosts(typed: Any, node_names: Mapping[str, Any]) -> list[str]:
    """The hosts that are named one by one, each by its own name or its Node's. `node_names` has gpu_node_name."""
    hosts = []
    for name in typed_names(typed):
        found = [host for host, node_name in node_names.items() if name in (_plain(host), _plain(node_name))]
        if len(found) > 1:
            raise GpuFleetError(f"{name} fits {' and '.join(found)}")
        if not found:
            close = [host for host in node_names if _plain(host).partition(".")[0] == name]
            close = close or difflib.get_close_matches(name, node_names, 1, 0.8)
            hint = f"did you mean {close[0]}?" if close else "groups and patterns are not taken"
            raise GpuFleetError(f"{name[:300]} is not a host of gpu_nodes ({hint})")
        hosts += found
    return list(dict.fromkeys(hosts))
