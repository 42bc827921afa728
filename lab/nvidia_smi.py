"""What nvidia-smi and the NVIDIA driver print for made-up cards, in the schemas v11 (before 535), v12 and v13 (580).

As on real cards: an idle link drops to its first generation, a T4 runs at x8, a card without a bridge has inactive
NVLinks, and what a generation lacks is N/A. Before 550 one lost card ends the whole query. `CONDITIONS` and
`KERNEL_LINES` have what can be planted on a card, besides `in-use`, and `missing`: the driver failed to initialize it.
"""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lab.hardware import CATALOGUE, Profile

Tree = dict[str, Any]
REASONS = ("gpu_idle", "sw_power_cap", "hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown")
LINK_COUNTS = {"pascal": 4, "volta": 6, "ampere": 12, "hopper": 18, "blackwell": 18}
# The values that each one sets, by the end of their paths. Where a card has N/A it keeps it.
CONDITIONS: dict[str, dict[str, Any]] = {
    "ecc": {"dram_uncorrectable": 2, "double_bit/total": 2},
    "old-ecc": {"aggregate/dram_uncorrectable": 2, "aggregate/double_bit/total": 2, "remapped_row_unc": 1},
    "sram-threshold": {"sram_threshold_exceeded": "Yes"},
    "remap-pending": {"remapped_row_pending": "Yes", "remapped_row_unc": 1},
    "remap-failed": {"remapped_row_failure": "Yes"},
    "retirement-pending": {"pending_retirement": "Yes", "pending_blacklist": "Yes"},
    "many-retired": {"retired_count": 32},
    "x4": {"current_link_width": "4x"},
    "x8": {"current_link_width": "8x"},
    "hot": {"reason_hw_slowdown": "Active", "reason_hw_thermal_slowdown": "Active", "gpu_temp": "94 C"},
    "power-brake": {"reason_hw_slowdown": "Active", "reason_hw_power_brake_slowdown": "Active"},
    "power-cap": {"reason_sw_power_cap": "Active", "reason_gpu_idle": "Not Active"},
    "needs-reset": {"gpu_recovery_action": "Reset", "reset_required": "Yes"},
    "fabric-waiting": {"fabric/state": "In Progress", "fabric/status": "N/A"},
    "mig": {"current_mig": "Enabled", "volatile/dram_uncorrectable": "N/A", "remapped_row_pending": "N/A"},
}
KERNEL_LINES = {
    "lost": "79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
    "gsp-timeout": "119, pid=7301, name=python3, Timeout after 6s of waiting for RPC response from GPU0 GSP!",
    "page-fault": "31, pid=7301, name=python3, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS faulted @ 0x0",
}


@dataclass(frozen=True)
class Card:
    profile: Profile
    address: str
    conditions: Sequence[str] = ()
    seed: str = ""
    # Of a card that can move from one VM to another.
    identity: str = ""

    @property
    def uuid(self) -> uuid.UUID:
        return uuid.UUID(bytes=hashlib.sha256((self.identity or f"{self.seed}{self.address}").encode()).digest()[:16])

    @property
    def serial(self) -> str:
        return str(self.uuid.int)[:13]

    @property
    def form(self) -> str | None:
        model = CATALOGUE.by_name(self.profile.name)
        return model.form if model else None

    @property
    def is_listed(self) -> bool:
        return not {"lost", "missing"} & set(self.conditions)

    @property
    def name(self) -> str:
        return self.profile.product.replace("-", " ", 1)


def _ecc_counters(family: str, branch: int) -> Tree:
    if family in ("pascal", "volta"):
        return {
            kind: {"device_memory": 0, "texture_memory": "N/A", "total": 0} for kind in ("single_bit", "double_bit")
        }
    sram = ("sram_uncorrectable_parity", "sram_uncorrectable_secded") if branch >= 550 else ("sram_uncorrectable",)
    return dict.fromkeys(("sram_correctable", *sram, "dram_correctable", "dram_uncorrectable"), 0)


def _tree(card: Card, branch: int, count: int) -> Tree:
    family, device = card.profile.family, card.profile.devices[0]
    retires, era = family in ("pascal", "volta", "turing"), "event" if branch >= 535 else "throttle"
    pages, pending = ({"retired_count": 0}, "No") if retires else ({"retired_count": "N/A"}, "N/A")
    rows = {"remapped_row_corr": 0, "remapped_row_unc": 0, "remapped_row_pending": "No", "remapped_row_failure": "No"}
    has_fabric = card.form == "sxm" and family in ("hopper", "blackwell") and count == 8
    width = "1x" if card.form == "grace" else "8x" if card.profile.name in ("T4", "A2") else "16x"
    tree: Tree = {
        "product_name": card.name,
        "mig_mode": {"current_mig": "N/A" if retires else "Disabled"},
        "mig_devices": "None",
        "serial": card.serial,
        "uuid": f"GPU-{card.uuid}",
        "gpu_virtualization_mode": {"virtualization_mode": "Pass-Through"},
        "pci": {
            "pci_device_id": f"{device.device}{device.vendor}".upper(),
            "pci_bus_id": f"0000{card.address}".upper(),
            "pci_gpu_link_info": {
                "pcie_gen": {"max_link_gen": 4, "current_link_gen": 1},
                "link_widths": {"max_link_width": "16x", "current_link_width": width},
            },
        },
        f"clocks_{era}_reasons": {
            f"clocks_{era}_reason_{reason}": "Active" if reason == "gpu_idle" else "Not Active" for reason in REASONS
        },
        "ecc_mode": {"current_ecc": "Enabled", "pending_ecc": "Enabled"},
        "ecc_errors": {period: _ecc_counters(family, branch) for period in ("volatile", "aggregate")},
        "retired_pages": {
            **{f"{cause}_bit_retirement": dict(pages) for cause in ("multiple_single", "double")},
            **dict.fromkeys(("pending_blacklist", "pending_retirement"), pending),
        },
        "remapped_rows": "N/A" if retires else rows,
        "temperature": {"gpu_temp": "34 C"},
        "processes": {"process_info": {"pid": 7301, "process_name": "python3"}} if "in-use" in card.conditions else "",
    }
    if branch >= 535:
        tree["fabric"] = {"state": "Completed" if has_fabric else "N/A", "status": "Success" if has_fabric else "N/A"}
    if branch >= 550:
        tree["ecc_errors"]["aggregate"]["sram_threshold_exceeded"] = "N/A" if retires else "No"
    if branch >= 570:
        tree["gpu_recovery_action"] = "None"
    elif branch >= 535:
        tree["gpu_reset_status"] = {"reset_required": "No", "drain_and_reset_recommended": "No"}
    return tree


def _xml(tree: Tree, planted: Tree, path: str = "/gpu") -> str:
    lines = []
    for tag, value in tree.items():
        own, indent = f"{path}/{tag}", "\t" * (path.count("/") + 1)
        if isinstance(value, dict):
            value = f"\n{_xml(value, planted, own)}{indent}"
        elif value != "N/A":
            value = next((new for end, new in planted.items() if own.endswith(end)), value)
        lines.append(f"{indent}<{tag}>{value}</{tag}>\n")
    return "".join(lines)


def query(cards: Sequence[Card], version: str) -> tuple[str, int]:
    """The output and exit status of `nvidia-smi -q -x`."""
    branch, lost = int(version.partition(".")[0]), [card for card in cards if "lost" in card.conditions]
    if lost and branch < 550:
        return f"Unable to determine the device handle for GPU{lost[0].address.upper()}: Unknown Error\n", 255
    errors = "".join(
        f"Unable to determine the device handle for GPU{cards.index(card)}: {card.address.upper()}: Unknown Error\n"
        for card in lost
    )
    if not (listed := [card for card in cards if card.is_listed]):
        return f"{errors}No devices were found\n", 6
    schema = 13 if branch >= 580 else 12 if branch >= 535 else 11
    text = f'<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v{schema}.dtd">\n<nvidia_smi_log>\n'
    text += _xml({"driver_version": version, "attached_gpus": len(listed) + len(lost)}, {}, "")
    for card in listed:
        planted = {end: new for name in card.conditions for end, new in CONDITIONS.get(name, {}).items()}
        body = _xml(_tree(card, branch, len(cards)), planted)
        text += f'\t<gpu id="0000{card.address.upper()}">\n{body}\t</gpu>\n\n'
    return f"{errors}{text}</nvidia_smi_log>\n", 0


def nvlink_status(cards: Sequence[Card]) -> str:
    """With the conditions `link-down` and `links-down`. A bridged H100 NVL uses 12 of its 18 links."""
    lines = []
    for index, card in enumerate(card for card in cards if card.is_listed):
        if card.profile.family not in LINK_COUNTS:
            continue
        lines.append(f"GPU {index}: {card.name} (UUID: GPU-{card.uuid})")
        if card.form == "pcie" or len(cards) == 1 or {"mig", "links-down"} & set(card.conditions):
            lines.append("NVML: Unable to retrieve NVLink information as all links are inActive")
            continue
        for link in range(LINK_COUNTS[card.profile.family]):
            is_down = (card.form == "nvl" and link % 6 > 3) or ("link-down" in card.conditions and link == 3)
            lines.append(f"\t Link {link}: {'<inactive>' if is_down else '26.562 GB/s'}")
    return "".join(f"{line}\n" for line in lines)


def kernel_log(cards: Sequence[Card], version: str) -> str:
    """With `recovered`, the card had a fatal Xid before the driver was last loaded."""

    def reports(card: Card, conditions: Sequence[str]) -> list[str]:
        slot = f"PCI:{card.address.removesuffix('.0')}"
        xids = [f"NVRM: Xid ({slot}): {KERNEL_LINES[name]}" for name in conditions if name in KERNEL_LINES]
        identity = [f"NVRM: GPU at {slot}: GPU-{card.uuid}", f"NVRM: GPU Board Serial Number: {card.serial}"]
        return identity + xids if xids else []

    loading = f"NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  {version}  Release Build"
    lines = ["Linux version 5.14.0", loading]
    lines += [line for card in cards if "recovered" in card.conditions for line in reports(card, ["gsp-timeout"])]
    lines += [loading, *(line for card in cards for line in reports(card, card.conditions))]
    return "".join(f"[{number * 1.5:12.6f}] {line}\n" for number, line in enumerate(lines))
