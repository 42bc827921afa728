"""Judges one `<gpu>` element of `nvidia-smi -q -x`, in the schemas from v10 to v13."""

from __future__ import annotations

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from ...gpu.nvidia_faults import MAX_RETIRED_PAGES, NARROW_BY_DESIGN
from .card import (
    DEGRADED,
    ECC,
    FABRIC,
    FAILED,
    MEMORY_REPAIR,
    NO_ACTION,
    PCIE,
    REBOOT,
    REPLACE,
    RESET,
    RESTART_JOB,
    SLOWDOWN,
    Card,
    Finding,
    address_in,
    available,
    narrow_link,
    off_the_bus,
    too_hot,
    unreadable,
)

# An element that says Yes: the finding's id, verdict and action.
MEMORY_FLAGS = {
    "remapped_rows/remapped_row_failure": ("row-remap-failed", FAILED, REPLACE),
    "remapped_rows/remapped_row_pending": ("row-remap-pending", DEGRADED, RESET),
    "retired_pages/pending_retirement": ("page-retirement-pending", DEGRADED, RESET),
    "retired_pages/pending_blacklist": ("page-retirement-pending", DEGRADED, RESET),
}
OTHER_FLAGS = {
    "ecc_errors/aggregate/sram_threshold_exceeded": ("sram-threshold-exceeded", FAILED, REPLACE),
    "ecc_errors/unrepairable_memory": ("unrepairable-memory", FAILED, REPLACE),
    "ecc_errors/channel_repair_pending": ("repair-pending", DEGRADED, RESET),
    "ecc_errors/tpc_repair_pending": ("repair-pending", DEGRADED, RESET),
    "gpu_reset_status/reset_required": ("recovery-needed", FAILED, RESET),
    "gpu_reset_status/drain_and_reset_recommended": ("recovery-needed", DEGRADED, RESET),
}
# Those that are judged. If its query fails, a section has the error in place of its elements.
SECTIONS = (
    *("ecc_errors", "ecc_errors/volatile", "remapped_rows", "retired_pages", "gpu_reset_status", "fabric"),
    *("clocks_event_reasons", "clocks_throttle_reasons", "pci/pci_gpu_link_info/link_widths"),
)
# By a word in the driver's recovery action; the first that fits. Running jobs go on where it says to drain.
RECOVERIES = {
    "reboot": (FAILED, REBOOT),
    "p2p": (DEGRADED, RESTART_JOB),
    "drain": (DEGRADED, RESET),
    "reset": (FAILED, RESET),
}
# The element that stands in for a list of processes that was not empty.
IN_USE = "has_processes"
POWER_REMEDY = "Check the server's power supplies and cables, and its BMC's event log."
FABRIC_REMEDY = "Read the Fabric Manager's log, /var/log/fabricmanager.log, and restart it or the driver pod."


def recovery_for(words: str) -> tuple[str, str] | None:
    """The verdict and action for a recovery action, as nvidia-smi or Xid 154 words it."""
    return next((outcome for word, outcome in RECOVERIES.items() if word in words.lower()), None)


def _fault_in(name: str, value: str | None) -> Finding | None:
    """The errors that are the card's, whichever query has met them."""
    error = (value or "").lower().strip("[]")
    if error.startswith("gpu is lost"):
        return off_the_bus(f"{name}: {value}")
    return Finding("recovery-needed", FAILED, RESET, f"{name}: {value}") if error == "gpu requires reset" else None


@dataclass
class NvidiaCard(Card):
    """Besides the verdict, what the checks of NVLinks and of the kernel's log depend on."""

    vendor: str | None = "nvidia"
    device_id: str | None = None
    is_on_fabric: bool = False
    needs_no_recovery: bool = False


class _Reader:
    def __init__(self, gpu: Element) -> None:
        self._gpu = gpu
        self.card = NvidiaCard(address=address_in(gpu.get("id")))
        self.card.uuid, self.card.serial, self.card.model = map(self.text, ("uuid", "serial", "product_name"))
        self.card.device_id = (self.text("pci/pci_device_id") or "")[:4].lower() or None
        self.card.is_mig = self.is_set_to("mig_mode/current_mig", "enabled")
        self.card.is_in_use = gpu.find(IN_USE) is not None
        self.is_vgpu = self.is_set_to("gpu_virtualization_mode/virtualization_mode", "vgpu")

    def text(self, path: str) -> str | None:
        """None also where nvidia-smi printed its error in place of the value."""
        value = available(self._gpu.findtext(path))
        if fault := _fault_in(path, value):
            self.card.add(fault)
        elif (value or "").lower().strip("[]") in ("unknown error", "insufficient permissions", "err!"):
            self.card.add(unreadable(self.quote(path)))
        else:
            return value
        return None

    def quote(self, path: str) -> str:
        return f"{path}: {available(self._gpu.findtext(path))}"

    def is_set_to(self, path: str, value: str) -> bool:
        return (self.text(path) or "").lower() == value

    def matching(self, path: str, pattern: str) -> re.Match[str] | None:
        value = self.text(path)
        match = re.fullmatch(pattern, value or "", re.IGNORECASE)
        if value and not match:
            self.card.add(unreadable(self.quote(path)))
        return match

    def number(self, path: str) -> int | None:
        match = self.matching(path, r"([0-9]{1,20})x?")
        return int(match[1]) if match else None

    def flag(self, path: str) -> bool | None:
        match = self.matching(path, r"(yes|true|active|1)|no|false|not active|0")
        return bool(match[1]) if match else None

    def uncorrectable(self, period: str) -> dict[str, int]:
        """By counter, less those that are not available. Before Turing they are `double_bit`."""
        names = [counter.tag for counter in self._gpu.iterfind(f"ecc_errors/{period}/*")]
        names = [name for name in names if re.fullmatch(r"\w+_uncorrectable\w*", name)] or ["double_bit/total"]
        counts = {name: self.number(f"ecc_errors/{period}/{name}") for name in names}
        return {name: count for name, count in counts.items() if count is not None}

    def check_errors(self) -> None:
        for path in SECTIONS:
            self.text(path)
        for element in self._gpu.iter():
            if fault := _fault_in(element.tag, available(element.text)):
                self.card.add(fault)

    def check_ecc(self) -> None:
        recent = self.uncorrectable("volatile")
        if recent:
            self.card.checked.add(ECC)
        # Under MIG the instances have the counters, and a vGPU's are the hypervisor's.
        elif not (self.card.is_mig or self.is_vgpu) and self.is_set_to("ecc_mode/current_ecc", "enabled"):
            self.card.add(unreadable("ECC is enabled, but its counters are not available"))
        for number in range(1, len(self._gpu.findall("mig_devices/mig_device")) + 1):
            path = f"mig_devices/mig_device[{number}]/ecc_error_count/volatile_count/sram_uncorrectable"
            recent[f"sram_uncorrectable of MIG device {number - 1}"] = self.number(path) or 0
        if errors := [f"{name}: {count}" for name, count in recent.items() if count]:
            evidence = f"uncorrectable ECC errors since the last reset ({', '.join(errors)})"
            self.card.add(Finding("ecc-uncorrectable", FAILED, RESET, evidence))
        elif earlier := sum(self.uncorrectable("aggregate").values()):
            self.card.notes.append(f"uncorrectable ECC errors in the card's life: {earlier}")

    def check_flags(self) -> None:
        for path, outcome in {**MEMORY_FLAGS, **OTHER_FLAGS}.items():
            is_set = self.flag(path)
            if is_set is not None and path in MEMORY_FLAGS:
                self.card.checked.add(MEMORY_REPAIR)
            if is_set:
                self.card.add(Finding(*outcome, self.quote(path)))

    def check_repaired_memory(self) -> None:
        causes = ("multiple_single_bit_retirement", "double_bit_retirement")
        pages = sum(self.number(f"retired_pages/{cause}/retired_count") or 0 for cause in causes)
        if pages >= MAX_RETIRED_PAGES:
            evidence = f"{pages} pages are retired; NVIDIA takes a card back from {MAX_RETIRED_PAGES}"
            self.card.add(Finding("retired-pages", FAILED, REPLACE, evidence))
        elif pages:
            self.card.notes.append(f"retired pages: {pages}")
        if rows := sum(self.number(f"remapped_rows/remapped_row_{cause}") or 0 for cause in ("corr", "unc")):
            self.card.notes.append(f"remapped rows: {rows}")

    def check_recovery(self) -> None:
        action = self.text("gpu_recovery_action")
        self.card.needs_no_recovery = (action or "").lower() == "none"
        if action and not self.card.needs_no_recovery:
            outcome = recovery_for(action) or (DEGRADED, NO_ACTION)
            self.card.add(Finding("recovery-needed", *outcome, self.quote("gpu_recovery_action")))

    def check_pcie(self) -> None:
        """The link's speed is not judged: it drops when the card idles. A Grace GPU's data goes over C2C instead."""
        widths = "pci/pci_gpu_link_info/link_widths"
        width, full_width = self.number(f"{widths}/current_link_width"), self.number(f"{widths}/max_link_width")
        self.card.link = f"{self.text('pci/pci_gpu_link_info/pcie_gen/max_link_gen')} x{width}"
        words = re.split(r"[\s-]+", self.card.model or "")
        is_grace = self.is_set_to("c2c_mode", "enabled") or any(re.fullmatch(r"G[HB][23]00", word) for word in words)
        if width is None or not full_width or self.is_vgpu or is_grace:
            return
        self.card.checked.add(PCIE)
        if width < min([full_width, *(NARROW_BY_DESIGN[word] for word in words if word in NARROW_BY_DESIGN)]):
            self.card.add(narrow_link(width, full_width))

    def check_slowdown(self) -> None:
        """A power cap is normal, so `sw_power_cap` is not read."""
        era = "event" if self._gpu.find("clocks_event_reasons") is not None else "throttle"

        def active(reason: str) -> str:
            is_active = self.flag(f"clocks_{era}_reasons/clocks_{era}_reason_{reason}")
            if is_active is not None:
                self.card.checked.add(SLOWDOWN)
            return f"{reason} is active" if is_active else ""

        thermal = active("hw_thermal_slowdown") or active("sw_thermal_slowdown")
        if thermal:
            temperature = self.text("temperature/gpu_temp")
            self.card.add(too_hot(f"{thermal}, at {temperature}" if temperature else thermal))
        if brake := active("hw_power_brake_slowdown"):
            self.card.add(Finding("power-brake", DEGRADED, NO_ACTION, brake, POWER_REMEDY))
        if (slowdown := active("hw_slowdown")) and not (thermal or brake):
            self.card.add(Finding("hardware-slowdown", DEGRADED, NO_ACTION, slowdown, POWER_REMEDY))

    def check_fabric(self) -> None:
        """CUDA does not start on a card that has not registered with its NVSwitch fabric."""
        state = self.matching("fabric/state", r"(completed)|in progress|not started")
        if not state:
            return
        self.card.checked.add(FABRIC)
        self.card.is_on_fabric = bool(state[1])
        status = (self.text("fabric/status") or "success").lower()
        if not state[1]:
            self.card.add(Finding("fabric-not-ready", FAILED, NO_ACTION, self.quote("fabric/state"), FABRIC_REMEDY))
        elif status not in ("success", "nvml_success"):
            self.card.add(Finding("fabric-error", FAILED, RESET, self.quote("fabric/status")))
        if self.is_set_to("fabric/health/summary", "unhealthy"):
            self.card.add(Finding("fabric-error", FAILED, RESET, self.quote("fabric/health/summary")))
        for name, value in (("summary", "limited capacity"), ("bandwidth", "degraded"), ("route_unhealthy", "true")):
            if self.is_set_to(path := f"fabric/health/{name}", value):
                self.card.add(Finding("fabric-degraded", DEGRADED, NO_ACTION, self.quote(path), FABRIC_REMEDY))

    def check_license(self) -> None:
        path = "vgpu_software_licensed_product/license_status"
        if self.is_vgpu and (self.text(path) or "").lower().startswith("unlicensed"):
            remedy = "The driver slows an unlicensed vGPU down. Check the licensing token and the license server."
            self.card.add(Finding("vgpu-unlicensed", DEGRADED, NO_ACTION, self.quote(path), remedy))


def judge_card(gpu: Element) -> NvidiaCard:
    reader = _Reader(gpu)
    reader.check_ecc()
    reader.check_flags()
    reader.check_repaired_memory()
    reader.check_recovery()
    reader.check_pcie()
    reader.check_slowdown()
    reader.check_fabric()
    reader.check_license()
    reader.check_errors()
    if gpu.find("ecc_errors") is None:
        reader.card.add(unreadable("the output has no ecc_errors", "Use all of `nvidia-smi -q -x`."))
    remedy = "Check the card on its hypervisor." if reader.is_vgpu else "Run `nvidia-smi -q` as root on the node."
    reader.card.require_readings("nvidia-smi gives no ECC counters, PCIe width or slowdown reasons for it", remedy)
    return reader.card
