"""Decides what becomes of each VM, from the request, the domains and the cards. Changes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...errors import GpuFleetError
from ...gpu.cards import Card, is_vfio, nvswitches
from ...gpu.gpu_request import GpuRequest
from ...gpu.pci import PciFunction
from ..allocation import PART_OF_A_BOARD, Pool, functions_of, satisfies
from ..swapping import BadCard, accept_replacements, like_for_like
from ..vm_request import DEFAULT_MEMORY_MIB, POWER_ON_STATES, VmSpec
from .definition import mmio_window_mib
from .domain import METADATA_VERSION, Domain, attribute, host_devices, memory_mib
from .guest_pci import cards_meant


@dataclass
class Plan:
    """`differences` are between the domain and the spec. They are applied if `define` is set, and drift if not."""

    spec: VmSpec
    domain: Domain | None
    cards: list[Card] = field(default_factory=list)
    devices: list[PciFunction] = field(default_factory=list)
    given_up: list[str] = field(default_factory=list)
    new_marks: list[BadCard] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    define: bool = False
    refusal: str | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def running(self) -> bool:
        return self.domain is not None and self.domain.running

    @property
    def stops(self) -> bool:
        return self.running and self.spec.state not in ("present", "started")

    @property
    def starts(self) -> bool:
        return self.spec.state in ("present", *POWER_ON_STATES) and (self.stops or not self.running)

    @property
    def drift(self) -> list[str]:
        return [] if self.define else self.differences


def _check_ours(domain: Domain) -> None:
    if domain.mark is None:
        raise GpuFleetError(
            f"A domain named {domain.name} exists that this collection did not make, so it is left alone. "
            f"Look at it with `virsh dumpxml {domain.name}`, then rename or remove it."
        )
    if (version := domain.mark.get("version")) != str(METADATA_VERSION):
        raise GpuFleetError(
            f"The domain's metadata has version {version}, and this release reads {METADATA_VERSION}. "
            "Upgrade the collection."
        )


def _setting_differences(domain: Domain, spec: VmSpec) -> list[str]:
    root = domain.current
    settings = [
        ("MAC", attribute(root, "devices/interface[1]/mac", "address"), spec.mac),
        ("bridge", attribute(root, "devices/interface[1]/source", "bridge"), spec.bridge),
        ("network", attribute(root, "devices/interface[1]/source", "network"), spec.network),
        ("cpus", int(root.findtext("vcpu") or 0), spec.cpus),
        ("memory_mib", memory_mib(root), spec.memory_mib),
    ]
    return [f"{name} is {has or 'unset'}, not {wanted}" for name, has, wanted in settings if wanted not in (None, has)]


class Planner:
    """`marks` are those of the hypervisor's bad cards, by address. The pool has ruled these cards out."""

    def __init__(
        self,
        pool: Pool,
        domains: Sequence[Domain],
        host_memory_mib: int | None,
        marks: Mapping[str, BadCard] | None = None,
    ) -> None:
        self._pool, self._marks = pool, dict(marks or {})
        self._domains = {domain.name: domain for domain in domains}
        self._host_memory_mib = host_memory_mib
        self._macs = {domain.name: domain.macs for domain in domains}
        # VFIO pins a guest's memory, so this much cannot be overcommitted.
        self._pinned_mib = {d.name: memory_mib(d.current) for d in domains if d.running and d.held}

    def plan(self, specs: Sequence[VmSpec]) -> list[Plan]:
        """In the order to carry them out: removals free cards, and named cards go before "any of a model"."""
        plans = []
        for spec in sorted(specs, key=lambda w: (w.state != "absent", not (w.gpus and w.gpus.addresses))):
            plans.append(plan := Plan(spec, self._domains.get(spec.name)))
            try:
                self._decide(plan)
            except GpuFleetError as error:
                plans[-1] = Plan(spec, plan.domain, refusal=str(error))
        return plans

    def _decide(self, plan: Plan) -> None:
        spec, domain = plan.spec, plan.domain
        if domain:
            _check_ours(domain)
        if spec.state == "halted" or (domain is None and spec.state in POWER_ON_STATES):
            return
        if spec.state == "absent":
            self._pool.release(spec.name)
            self._macs.pop(spec.name, None)
            self._pinned_mib.pop(spec.name, None)
            return
        if domain is None:
            if not (spec.mac and spec.gpus):
                raise GpuFleetError("It does not exist yet, so it needs both mac and gpus.")
            plan.define = True
            self._pick(plan, spec.gpus)
        else:
            self._mark_bad_gpus(plan, domain)
            self._accept_replacements(plan, domain)
            self._compare(plan, domain)
        if plan.define or plan.starts:
            self._reserve(plan)

    def _vanished(self, domain: Domain) -> list[str]:
        attached, on_bus = host_devices(domain.current), {function.address for function in self._pool.bus}
        return [address for address in domain.our_devices if address in attached and address not in on_bus]

    def _mark_bad_gpus(self, plan: Plan, domain: Domain) -> None:
        """One that the VM no longer has was swapped by an earlier run."""
        spec, attached = plan.spec, host_devices(domain.current)
        models = {address: "" for address in self._vanished(domain) if address.endswith(".0")}
        models |= {card.address: card.model.name for card in self._pool.cards_at(attached)}
        unplaced = [gpu.guest_address for gpu in spec.bad_gpus if not gpu.address]
        meant = cards_meant(domain.current, sorted(models), spec.guest_gpus, unplaced) if unplaced else []
        bad = [replace(gpu, address=gpu.address or meant.pop(0)) for gpu in spec.bad_gpus]
        plan.spec = replace(spec, bad_gpus=tuple(bad))
        for gpu in bad:
            if gpu.address in models and gpu.address not in self._marks:
                mark = BadCard(gpu.address, models[gpu.address], gpu.serial, gpu.uuid, gpu.evidence, spec.name)
                self._marks[gpu.address] = mark
                self._pool.rule_out(gpu.address, "it is the bad card")
                plan.new_marks.append(mark)

    def _accept_replacements(self, plan: Plan, domain: Domain) -> None:
        if plan.spec.gpus:
            cards = self._pool.cards_at(host_devices(domain.current))
            request, warnings = accept_replacements(plan.spec.gpus, domain.name, cards, self._marks)
            plan.spec, plan.warnings = replace(plan.spec, gpus=request), [*plan.warnings, *warnings]

    def _compare(self, plan: Plan, domain: Domain) -> None:
        spec, attached = plan.spec, host_devices(domain.current)
        plan.cards = self._pool.cards_at(attached)
        ours = {*domain.our_devices, *(card.address for card in plan.cards)}
        plan.devices = [f for f in self._pool.bus if f.address in ours and f.address in attached]
        vanished, marked = self._vanished(domain), [card for card in plan.cards if card.address in self._marks]
        # Switching a VM on is no consent to its drift, so its request counts only if it could not start as it is.
        request = spec.gpus if vanished or spec.state not in POWER_ON_STATES else None
        other_cards = request is not None and not satisfies(plan.cards, request)
        has = ", ".join(map(str, plan.cards)) or "none"
        needed = functions_of(plan.cards) + (
            nvswitches(self._pool.bus) if self._pool.is_whole_board(plan.cards) else []
        )
        hardware = [
            *([f"its GPUs are {has}, not {spec.gpus.as_data()}"] if other_cards and spec.gpus else []),
            *(f"{address} is no longer in the host" for address in vanished),
            *(f"its {card} is marked bad" for card in marked),
            *(f"{f.address} is not attached" for f in needed if f.address not in attached),
        ]
        window = mmio_window_mib(plan.devices)
        if domain.mark is not None and int(domain.mark.get("window_mib", window)) < window:
            hardware.append(f"its cards need an MMIO window of {window} MiB")
        plan.differences = _setting_differences(domain, spec) + hardware
        is_drift = plan.running and not plan.stops
        if plan.differences and is_drift and spec.warn_of_drift:
            plan.warnings.append(
                f"it runs, so it is left as it is, but {'; '.join(plan.differences)}. To apply that, set "
                f"passthrough_vm_apply_drift=true, or drain the node, run `virsh shutdown {spec.name}` "
                "and run this again."
            )
        elif plan.differences and not is_drift:
            plan.define = True
            if hardware:
                earlier = {*domain.our_devices, *(function.address for function in functions_of(plan.cards))}
                if marked and not request:
                    request = like_for_like(self._pool, plan.cards, self._marks, spec.name)
                self._pick(plan, request)
                plan.given_up = sorted(earlier - {device.address for device in plan.devices})

    def _pick(self, plan: Plan, request: GpuRequest | None) -> None:
        name = plan.spec.name
        if request:
            plan.cards = self._pool.pick(request, name)
        if not plan.cards:
            raise GpuFleetError("None of its cards is in the host any more. Say with gpus which it is to have.")
        self._pool.require_fabric(plan.cards)
        switches = self._pool.switches_for(plan.cards, name)
        plan.devices = functions_of(plan.cards) + switches
        if not switches and any(card in self._pool.board() for card in plan.cards):
            plan.warnings.append(PART_OF_A_BOARD)
        plan.warnings += [
            f"libvirt will take {card.address} from the host's driver {card.pci.driver}."
            for card in plan.cards
            if card.pci.driver and not is_vfio(card.pci.driver) and card.pci.driver != "pci-stub"
        ]

    def _reserve(self, plan: Plan) -> None:
        spec = plan.spec
        for other, macs in self._macs.items():
            if other != spec.name and spec.mac in macs:
                raise GpuFleetError(f"The domain {other} has the same MAC, {spec.mac}. Give one of them another.")
        if plan.stops:
            self._pinned_mib.pop(spec.name, None)
        if plan.starts:
            self._pool.require_free(plan.cards, spec.name)
            memory = spec.memory_mib or (memory_mib(plan.domain.config) if plan.domain else DEFAULT_MEMORY_MIB)
            pinned = sum(self._pinned_mib.values())
            if self._host_memory_mib and pinned + memory >= self._host_memory_mib:
                raise GpuFleetError(
                    f"Its {memory} MiB of memory do not fit: the hypervisor has {self._host_memory_mib} MiB, and other "
                    f"VMs with host devices pin {pinned} MiB. Lower memory_mib."
                )
            self._pinned_mib[spec.name] = memory
        if spec.mac:
            self._macs.setdefault(spec.name, set()).add(spec.mac)
        self._pool.reserve(spec.name, plan.devices)
