"""The JSON that amd-smi prints for made-up cards, after its source in ROCm 6 and 7.

From ROCm 7 `static`, `metric` and `xgmi` wrap their lists. One bad page comes without its list and none as a sentence.
A card's own XGMI port is disabled, and an MI300 has no `xgmi_err`. Conditions: `ecc`, `deferred`, `x4`, `hot`,
`power-cap`, `retired`, `many-retired`, `retirement-pending`, `link-down`, `xgmi-error`, `partitioned`, `missing`, and
`guest`: in a VM there is no command `bad-pages`.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from lab.nvidia_smi import Card

Entry = dict[str, Any]
COMMANDS = ("list", "static", "metric", "bad-pages", "xgmi")
BAD_PAGE_THRESHOLD = 128


def _pages(count: int, status: str) -> Any:
    pages = [{"page_address": 4096 * number, "page_size": 4096, "status": status} for number in range(count)]
    return pages[0] if count == 1 else pages or "No bad pages found."


def kfd_id(card: Card) -> int:
    return card.uuid.int % 65536


def _entries(card: Card, partition: int) -> dict[str, Entry]:
    """By command."""

    def count(condition: str) -> int:
        return int(condition in card.conditions)

    def violation(condition: str) -> str:
        return "N/A" if is_old else "ACTIVE" if count(condition) else "NOT ACTIVE"

    is_old, address = card.profile.family in ("cdna1", "cdna2"), f"{card.address[:-1]}{partition}"
    limits = {"prochot": "", "ppt": "power-cap", "socket_thermal": "hot", "vr_thermal": "", "hbm_thermal": ""}
    metric: Entry = {
        "power": {"throttle_status": "THROTTLED" if count("power-cap") or count("hot") else "UNTHROTTLED"},
        "pcie": {"width": 4 if count("x4") else 16, "speed": {"value": 2.5, "unit": "GT/s"}},
        "ecc": {
            "total_correctable_count": 3,
            "total_uncorrectable_count": count("ecc"),
            "total_deferred_count": count("deferred"),
        },
        "xgmi_err": f"AMDSMI_XGMI_STATUS_{'ERROR' if count('xgmi-error') else 'NO_ERRORS'}" if is_old else "N/A",
        "throttle": {f"{limit}_violation_status": violation(condition) for limit, condition in limits.items()},
    }
    retired = BAD_PAGE_THRESHOLD * count("many-retired") or count("retired")
    ports = ["X", "D" if count("link-down") else "U", *"UUUUUU"]
    return {
        "list": {"bdf": address, "uuid": str(card.uuid), "kfd_id": kfd_id(card) + partition, "partition_id": partition},
        "static": {
            "asic": {"market_name": f"AMD Instinct {card.profile.name}", "asic_serial": "0x5D1C0A7E3B9F2468"},
            "bus": {"bdf": address, "max_pcie_width": 16},
            "board": {"product_serial": card.serial},
            "ras": {"bad_page_threshold": BAD_PAGE_THRESHOLD},
        },
        "metric": dict.fromkeys(metric, "N/A") if partition else metric,
        "bad-pages": {
            "retired": _pages(retired, "RESERVED"),
            "pending": _pages(count("retirement-pending"), "PENDING"),
            "un_res": _pages(0, "UNRESERVABLE"),
        },
        "xgmi": {"bdf": address, "link_status": "N/A" if is_old else ports},
    }


def output(command: str, cards: Sequence[Card], rocm: int = 7) -> tuple[str, int]:
    """The output and exit status of `amd-smi COMMAND --json`."""
    if command == "bad-pages" and any("guest" in card.conditions for card in cards):
        return json.dumps({"error": f"Command '{command}' is not supported on the system.", "code": -7}) + "\n", 7
    listed = [card for card in cards if card.is_listed]
    devices = [(card, part) for card in listed for part in range(8 if "partitioned" in card.conditions else 1)]
    document: Any = [{"gpu": index, **_entries(*device)[command]} for index, device in enumerate(devices)]
    if rocm >= 7 and command in ("static", "metric", "xgmi"):
        document = {"link_status" if command == "xgmi" else "gpu_data": document}
    return json.dumps(document, indent=4) + "\n", 0
