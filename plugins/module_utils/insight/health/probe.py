"""The one shell script that runs on a node, and the parts of its output."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...gpu.models import VENDOR_IDS

BUS, LOG, QUERY, NVLINK = "the PCI bus", "dmesg", "nvidia-smi -q -x", "nvidia-smi nvlink --status"
AMD_COMMANDS = tuple(f"amd-smi {name} --json" for name in ("list", "static", "metric", "bad-pages", "xgmi"))
DRIVERS = {"nvidia": "nvidia", "amd": "amdgpu"}
KILLED = 137

# The bus and the log come first, since they can still be read when the driver hangs.
_SCRIPT = """exec 2>&1 </dev/null
finish() {{ status=$?; printf '\\n%s %s %s\\n' {mark} "$status" "$1"; [ "$status" != {killed} ] || exit 0; }}
for device in /sys/bus/pci/devices/*; do
  read -r vendor <"$device/vendor"
  [ "$vendor" = 0x{vendor_id} ] && [ ! -e "$device/physfn" ] || continue
  read -r id <"$device/device"; read -r class <"$device/class"; driver=none
  [ -e "$device/driver" ] && driver=other
  [ -e "/sys/bus/pci/drivers/{driver}/${{device##*/}}" ] && driver=own
  echo "${{device##*/}} $id $class $driver"
done; finish '{bus}'
"""
_READ_LOG = f"""if log=$(dmesg); then
  printf '%s\\n' "$log" | grep -E 'NVRM: (Xid|loading|GPU |The NVIDIA GPU)|fallen off the bus'; [ $? -lt 2 ]
else false; fi; finish {LOG}
"""


@dataclass(frozen=True)
class Output:
    """`status` is None for a command that did not end, or never started."""

    text: str = ""
    status: int | None = None


@dataclass(frozen=True)
class Device:
    address: str
    device_id: str
    pci_class: str
    driver: str  # `own` for the vendor's, `other` or `none`


def script(vendor: str, mark: str, seconds: int) -> str:
    """`mark` ends each command's output. It must be one that no process name or log line can hold."""
    start = _SCRIPT.format(mark=mark, killed=KILLED, vendor_id=VENDOR_IDS[vendor], driver=DRIVERS[vendor], bus=BUS)
    commands = (QUERY, NVLINK) if vendor == "nvidia" else AMD_COMMANDS
    tools = "".join(f"timeout -s KILL {seconds} {command}; finish '{command}'\n" for command in commands)
    return start + (_READ_LOG if vendor == "nvidia" else "") + tools


def outputs_in(text: str, mark: str) -> dict[str, Output]:
    """By command, those that ended."""
    parts = re.split(rf"\n{re.escape(mark)} (\d+) (.+)\n", text)
    return {name: Output(printed, int(status)) for printed, status, name in zip(parts[::3], parts[1::3], parts[2::3])}


def devices_in(bus: Output) -> list[Device]:
    lines = re.findall(r"^(\S+) 0x(\w{4}) 0x(\w{4})\w* (own|other|none)$", bus.text, re.MULTILINE)
    return [Device(*line) for line in lines]
