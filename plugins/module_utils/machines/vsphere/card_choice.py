"""Which cards a VM has and which it is to have. Changes nothing."""

from __future__ import annotations

from ...errors import GpuFleetError
from ...gpu.cards import Card, nvswitches
from ...gpu.gpu_request import GpuRequest
from ...gpu.models import VENDOR_IDS
from ...gpu.pci import PciFunction
from ..allocation import functions_of, satisfies
from ..swapping import BadCard, accept_replacements, like_for_like
from ..vm_request import POWER_ON_STATES, BadGpu, VmSpec
from .definition import window_gib
from .host import Host
from .model import Listed, Passthrough

_CARD_VENDORS = (VENDOR_IDS["nvidia"], VENDOR_IDS["amd"])
MODES = {False: "DirectPath", True: "Dynamic DirectPath"}


class CardChoice:
    """`attached` leaves out devices that the administrator has added, such as a NIC. They are never touched."""

    def __init__(self, spec: VmSpec, host: Host, vm: Listed | None, is_dynamic: bool | None) -> None:
        self._spec, self._host, self._pool = spec, host, host.pool
        self._is_running = bool(vm and vm.running)
        of_cards = {function.address for function in functions_of(host.cards)}
        self.attached = [
            each
            for each in (host.passthroughs.get(vm.ref, []) if vm else ())
            if each.address in of_cards or any(vendor in _CARD_VENDORS for vendor, _ in each.ids)
        ]
        self.devices: list[PciFunction] = [f for f in host.bus if any(self._is_at(each, f) for each in self.attached)]
        self.cards: list[Card] = self._pool.cards_at(function.address for function in self.devices)
        was_dynamic = any(each.is_dynamic for each in self.attached)
        self.is_dynamic = was_dynamic if is_dynamic is None else is_dynamic
        self.request = spec.gpus
        self.bad_gpus: list[BadGpu] = []
        self.new_marks: list[BadCard] = []
        self.warnings: list[str] = []
        if self.is_dynamic and self.request and self.request.addresses and spec.state not in POWER_ON_STATES:
            raise GpuFleetError("With Dynamic DirectPath ESXi chooses the cards, so ask for a model and a count.")
        self._mark_bad_gpus()
        if self.request:
            self.request, self.warnings = accept_replacements(self.request, spec.name, self.cards, host.marks)

    def _is_at(self, each: Passthrough, function: PciFunction) -> bool:
        """While a VM is off, another model may have been put into its card's slot."""
        is_same = self._is_running or (function.vendor_id, function.device_id) in each.ids
        return each.address == function.address and is_same

    def _place(self, gpu: BadGpu) -> BadGpu:
        if gpu.address:
            return gpu
        addresses = [card.address for card in self.cards] + [each.address for each in self._vanished()]
        if len(addresses) != 1 or len(self._spec.bad_gpus) != 1:
            raise GpuFleetError(
                f"It is not certain which of its cards ({', '.join(addresses)}) is the bad one, since vCenter does "
                "not tell where a guest finds each."
            )
        return BadGpu(addresses[0], gpu.guest_address, gpu.serial, gpu.uuid, gpu.evidence)

    def _mark_bad_gpus(self) -> None:
        """One that the VM no longer has was swapped by an earlier run."""
        if self._spec.bad_gpus and self.is_dynamic:
            raise GpuFleetError("With Dynamic DirectPath ESXi chooses the cards, and may choose the bad one again.")
        self.bad_gpus = list(map(self._place, self._spec.bad_gpus))
        models = {each.address: "" for each in self._vanished()} | {c.address: c.model.name for c in self.cards}
        for gpu in self.bad_gpus:
            if gpu.address in models and gpu.address not in self._host.marks:
                mark = BadCard(gpu.address, models[gpu.address], gpu.serial, gpu.uuid, gpu.evidence, self._spec.name)
                self._host.marks[gpu.address] = mark
                self._pool.rule_out(gpu.address, "it is the bad card")
                self.new_marks.append(mark)

    def _vanished(self) -> list[Passthrough]:
        return [each for each in self.attached if not any(self._is_at(each, f) for f in self.devices)]

    def _binding_request(self) -> GpuRequest | None:
        """Switching a VM on is no consent to its drift, so its request counts only if it could not start as it is."""
        return self.request if self._vanished() or not self.cards or self._spec.state not in POWER_ON_STATES else None

    def _is_stale(self, each: Passthrough) -> bool:
        """A host gets a new system id when ESXi is installed again."""
        offered = None if each.is_dynamic or self._is_running else self._host.offer.devices.get(each.address)
        return bool(offered and offered.systemId != each.device.backing.systemId)

    def differences(self) -> list[str]:
        request, has = self._binding_request(), ", ".join(map(str, self.cards)) or "none"
        found = (
            [f"its GPUs are {has}, not {request.as_data()}"] if request and not satisfies(self.cards, request) else []
        )
        found += [
            f"{each.address} is no longer in the host" if each.address else "a dynamic device has no free card"
            for each in self._vanished()
        ]
        found += [f"its {card} is marked bad" for card in self.cards if card.address in self._host.marks]
        found += [f"{each.address} is bound to another system" for each in self.attached if self._is_stale(each)]
        if self._pool.is_whole_board(self.cards):
            found += [f"{f.address} is not attached" for f in nvswitches(self._host.bus) if f not in self.devices]
        if any(each.is_dynamic != self.is_dynamic for each in self.attached):
            found.append(f"it has {MODES[not self.is_dynamic]}, not {MODES[self.is_dynamic]}")
        return found or ([] if self.cards else ["it has no card"])

    def pick(self) -> None:
        name, request = self._spec.name, self._binding_request()
        if not request and any(card.address in self._host.marks for card in self.cards):
            request = like_for_like(self._pool, self.cards, self._host.marks, name)
        if request:
            self.cards = self._pool.pick(request, name)
        if not self.cards:
            raise GpuFleetError("It has no card in this host. Say with gpus which it is to have.")
        self._pool.require_fabric(self.cards)
        switches = self._pool.switches_for(self.cards, name)
        for switch in switches:
            if problems := self._host.problems_at(switch.address):
                raise GpuFleetError(f"A whole HGX board needs its NVSwitch {switch.address}, but {problems[0]}.")
        # Only a fixed device can be sure to get the audio function of its own card.
        own = [card.pci for card in self.cards] if self.is_dynamic else functions_of(self.cards)
        self.devices = [function for function in own if not self._host.problems_at(function.address)] + switches
        if not switches and any(card in self._pool.board() for card in self.cards):
            self.warnings.append("it gets only part of an HGX board and so no NVSwitch. Its GPUs have no NVLink.")

    def window(self) -> int:
        return window_gib(self.cards)

    def check_can_start(self) -> None:
        self._pool.require_free(self.cards, self._spec.name)
        ids = [(card.pci.vendor_id, card.pci.device_id) for card in self.cards]
        for function in self._host.fitting(ids) if self.is_dynamic else ():
            holder, mark = self._host.stopped_holder_of(function.address), self._host.marks.get(function.address)
            if mark or (holder and holder.name != self._spec.name):
                problem = f"belongs to the stopped VM {holder.name}" if holder and not mark else f"is {mark}"
                raise GpuFleetError(
                    f"With Dynamic DirectPath ESXi may give it the card {function.address}, which {problem}. Set "
                    "passthrough_vm_vsphere_passthrough: directpath, or turn that card's passthrough off."
                )
