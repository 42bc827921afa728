"""A script in the initramfs reserves each device for vfio-pci before udev loads a driver.

Anything later is too late: a driver that is loaded for one card takes every card of that model.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ...errors import GpuFleetError
from ...gpu.pci import PciFunction
from .changes import HEADER, Change, File
from .machine import Machine

# Only the shell's own commands, and no `exit`: dracut sources it.
_RESERVE_SCRIPT = """
# Addresses can move when a card is added, so the ids must match too: this one may now be the host's disk.
gpufleet_set_aside() (
    device=/sys/bus/pci/devices/$1 vendor='' product=''
    [ -e "$device" ] && read -r vendor < "$device/vendor" && read -r product < "$device/device"
    if [ "${vendor#0x}:${product#0x}" != "$2" ]; then
        echo "gpufleet: $1 is not $2 any more, so it stays with the host" > /dev/kmsg
        return 0
    fi
    echo vfio-pci > "$device/driver_override"
    [ ! -e "$device/driver" ] || echo "$1" > "$device/driver/unbind"
    echo "$1" > /sys/bus/pci/drivers_probe
)

"""
_NO_PREREQUISITES = '[ "${1:-}" != prereqs ] || exit 0\n'
_DRACUT_MODULE = f"""#!/bin/bash
{HEADER}
check() {{
    return 0
}}

install() {{
    inst_hook pre-udev 00 "$moddir/gpufleet-vfio.sh"
}}
"""


def _script(functions: Sequence[PciFunction], preamble: str = "") -> str:
    calls = "".join(f"gpufleet_set_aside {f.address} {f.vendor_id}:{f.device_id}\n" for f in functions)
    return f"#!/bin/sh\n{HEADER}{preamble}{_RESERVE_SCRIPT}{calls}"


def reserving(machine: Machine, functions: Sequence[PciFunction], unfinished: bool) -> Change:
    """With no functions, the files are removed. `unfinished` says that the initramfs may be older than they are."""
    files = [File(machine.root / "etc/modules-load.d/gpufleet-vfio.conf", f"{HEADER}vfio-pci\n")]
    if machine.has("mkinitramfs", "etc/initramfs-tools/update-initramfs.conf"):
        command = ["update-initramfs", "-u", "-k", "all"]
        script = machine.root / "etc/initramfs-tools/scripts/init-top/00-gpufleet-vfio"
        files.append(File(script, _script(functions, _NO_PREREQUISITES), 0o755))
    elif machine.has("dracut"):
        command = ["dracut", "--force", "--regenerate-all"]
        module = machine.root / "usr/lib/dracut/modules.d/90gpufleet-vfio"
        files.append(File(module / "gpufleet-vfio.sh", _script(functions), 0o755, in_own_folder=True))
        files.append(File(module / "module-setup.sh", _DRACUT_MODULE, 0o755, in_own_folder=True))
    else:
        raise GpuFleetError(
            "The binding is made in the initramfs, and neither dracut nor initramfs-tools is installed."
        )
    if not functions:
        files = [dataclasses.replace(file, content=None) for file in files]
    differing = [file for file in files if file.differs()]
    return Change(command if differing or unfinished else [], differing)
