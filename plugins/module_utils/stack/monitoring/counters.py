"""The DCGM exporter's list of counters. The exporter does not start if the list has a field that it does not know."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

Version = tuple[int, ...]
OLDEST: Version = (2, 3)
# By GPU Operator release, the DCGM that its exporter was built for.
DCGM_OF_OPERATOR: dict[Version, Version] = {(25, 3): (4, 1), (24, 3): (3, 3, 5), (22, 9): (3, 0, 4)}
MARK = "(added by gpufleet.openshift)"
_HEADER = "# The role gpu_monitoring keeps the marked lines, and leaves all others alone. Revision "
# Two names of one field.
CLOCK_REASONS, CLOCK_EVENTS = "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "DCGM_FI_DEV_CLOCKS_EVENT_REASONS"


class Counter(NamedTuple):
    field: str
    type: str
    # Without a comma or a quote, which would end the column.
    help: str
    since: Version = OLDEST

    def __str__(self) -> str:
        return f"{self.field}, {self.type}, {self.help}"


# What the alerts and the dashboard read.
NEEDED = (
    Counter("DCGM_FI_DEV_GPU_UTIL", "gauge", "Utilization in percent"),
    Counter("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "gauge", "Share of the time that the compute engine works"),
    Counter("DCGM_FI_DEV_FB_USED", "gauge", "Used memory in MiB"),
    Counter("DCGM_FI_DEV_FB_FREE", "gauge", "Free memory in MiB"),
    Counter("DCGM_FI_DEV_GPU_TEMP", "gauge", "Chip temperature in degrees Celsius"),
    Counter("DCGM_FI_DEV_POWER_USAGE", "gauge", "Power in watts"),
    Counter("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "counter", "PCIe packets sent again"),
    Counter("DCGM_FI_DEV_XID_ERRORS", "gauge", "The last Xid"),
    Counter("DCGM_FI_DEV_ROW_REMAP_FAILURE", "gauge", "Whether a row could not be remapped"),
    Counter("DCGM_EXP_XID_ERRORS_COUNT", "gauge", "Recent Xids by number", (3, 3, 5)),
    Counter("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "counter", "Uncorrectable ECC errors since the last reset"),
    Counter("DCGM_FI_DEV_ROW_REMAP_PENDING", "gauge", "Whether a row waits for a reset to be remapped", (3, 0, 4)),
    Counter("DCGM_FI_DEV_RETIRED_SBE", "counter", "Pages retired for correctable errors"),
    Counter("DCGM_FI_DEV_RETIRED_DBE", "counter", "Pages retired for uncorrectable errors"),
    Counter("DCGM_FI_DEV_RETIRED_PENDING", "counter", "Pages that wait for a reset to be retired"),
    Counter("DCGM_FI_DEV_PCIE_LINK_WIDTH", "gauge", "PCIe lanes in use"),
    Counter("DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH", "gauge", "PCIe lanes that the card has"),
    Counter(CLOCK_REASONS, "gauge", "Bit mask of the reasons for a lowered clock"),
    Counter("DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", "counter", "Times that an NVLink had to recover"),
    Counter("DCGM_FI_DEV_FABRIC_MANAGER_STATUS", "gauge", "State of the registration with the fabric", (4, 1)),
)
# A list replaces the exporter's built-in one, so a new list also has the rest of that.
BUILT_IN = (
    Counter("DCGM_FI_DEV_SM_CLOCK", "gauge", "SM clock in MHz"),
    Counter("DCGM_FI_DEV_MEM_CLOCK", "gauge", "Memory clock in MHz"),
    Counter("DCGM_FI_DEV_MEMORY_TEMP", "gauge", "Memory temperature in degrees Celsius"),
    Counter("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "counter", "Energy since boot in mJ"),
    Counter("DCGM_FI_DEV_MEM_COPY_UTIL", "gauge", "Memory bus utilization in percent"),
    Counter("DCGM_FI_DEV_ENC_UTIL", "gauge", "Encoder utilization in percent"),
    Counter("DCGM_FI_DEV_DEC_UTIL", "gauge", "Decoder utilization in percent"),
    Counter("DCGM_FI_DEV_FB_RESERVED", "gauge", "Reserved memory in MiB", (3, 0, 4)),
    Counter("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "counter", "Traffic on all NVLinks"),
    Counter("DCGM_FI_DEV_VGPU_LICENSE_STATUS", "gauge", "State of the vGPU license"),
    Counter("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "counter", "Rows remapped for uncorrectable errors"),
    Counter("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "counter", "Rows remapped for correctable errors"),
    Counter("DCGM_FI_DRIVER_VERSION", "label", "The driver version"),
    Counter("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "gauge", "Share of the time that the tensor cores work"),
    Counter("DCGM_FI_PROF_DRAM_ACTIVE", "gauge", "Share of the time that the memory bus works"),
    Counter("DCGM_FI_PROF_PCIE_TX_BYTES", "gauge", "Bytes sent over PCIe in a second"),
    Counter("DCGM_FI_PROF_PCIE_RX_BYTES", "gauge", "Bytes received over PCIe in a second"),
)


def dcgm_version(operator: Version, image_tag: str) -> Version:
    """A tag that says nothing, such as a digest, gets only what every exporter knows."""
    if image_tag:
        named = re.match(r"(\d+)\.(\d+)\.(\d+)-\d", image_tag)
        return tuple(map(int, named.groups())) if named else OLDEST
    return next((dcgm for first, dcgm in DCGM_OF_OPERATOR.items() if operator >= first), OLDEST)


def _lines(counters: Iterable[Counter], dcgm: Version, suffix: str = "") -> list[str]:
    return [f"{counter}{suffix}\n" for counter in counters if counter.since <= dcgm]


def new_list(dcgm: Version) -> str:
    return with_counters("".join(_lines(BUILT_IN, dcgm)), dcgm)


def _is_marked(line: str) -> bool:
    return line.rstrip().endswith(MARK) and not line.startswith("#")


def without_counters(text: str) -> str:
    return "".join(line for line in text.splitlines(True) if not (_is_marked(line) or line.startswith(_HEADER)))


def fields_in(text: str) -> set[str]:
    names = {line.partition(",")[0].strip(' "') for line in text.splitlines() if "," in line and line[0] != "#"}
    return {CLOCK_REASONS if name == CLOCK_EVENTS else name for name in names}


def lacking(text: str, dcgm: Version) -> list[Counter]:
    present = fields_in(text)
    return [counter for counter in NEEDED if counter.field not in present and counter.since <= dcgm]


def with_counters(text: str, dcgm: Version) -> str:
    """Ours come first, so that the rest stays the same to the byte. The revision changes only when our lines do."""
    rest = without_counters(text)
    wanted = _lines(lacking(rest, dcgm), dcgm, f" {MARK}")
    if {line.rstrip() for line in wanted} == {line.rstrip() for line in text.splitlines() if _is_marked(line)}:
        return text
    body = "".join(wanted) + rest
    return f"{_HEADER}{hashlib.sha256(body.encode()).hexdigest()[:12]}\n{body}"


def revision_of(text: str) -> str:
    return next((line.removeprefix(_HEADER).strip() for line in text.splitlines() if line.startswith(_HEADER)), "")


def has_additions(text: str) -> bool:
    """Whether somebody has added to a list that we made."""
    return bool(fields_in(without_counters(text)) - {counter.field for counter in BUILT_IN})
