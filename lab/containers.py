"""What a command finds in an operand's container: a real shell, the node's PCI bus, and stand-ins for the GPU tools.

Only NVIDIA's driver container has nvidia-smi, and only AMD's exporter, config manager and test runner have amd-smi. The
toolkit and the device plugin mount the host, which has nvidia-smi if the node has no driver pod.

`plant` gives a card the conditions of nvidia_smi.py and amd_smi.py. On any card these act on the whole node: `hangs`,
`slow` (each call of a tool takes a second) and `no-dmesg`. With `vfio` the card is given to a VM, and with `unplugged`
it is not on the bus. A hypervisor's card keeps its conditions and its serial number in whichever VM gets it. A boot
clears only what `AFTER_RESET` lists.
"""

from __future__ import annotations

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lab import amd_smi, nvidia_smi
from lab.api import Object
from lab.files import write_whole
from lab.hardware import NIC, Sysfs, gpus_among
from lab.nodes import PciDevice, devices_of, slots_of
from lab.nvidia_smi import Card

DRIVER_CONTAINER = "nvidia-driver-ctr"
WITH_HOST = ("nvidia-container-toolkit-ctr", "nvidia-device-plugin")
WITH_AMD_SMI = ("metrics-exporter-container", "device-config-manager-container", "test-runner-container")
REAL_PROGRAMS = ("sh", "cat", "grep", "sleep", "timeout", "true")
# What is left of each condition that a reset clears.
AFTER_RESET = {
    **dict.fromkeys(("lost", "gsp-timeout", "page-fault", "recovered", "needs-reset", "hangs"), ()),
    **dict.fromkeys(("retirement-pending", "deferred", "xgmi-error"), ()),
    **dict.fromkeys(("ecc", "remap-pending"), ("old-ecc",)),
}


def _condition_files(folder: Path, node: str) -> list[Path]:
    """One for each of the node's cards."""
    cards = [slot.card for slot in slots_of(folder, node)]
    cards = cards or [f"{node}-{index}" for index in range(len(gpus_among(devices_of(folder, node))))]
    return [folder / "machines" / f"{card}.conditions.json" for card in cards]


def plant(folder: Path, node: str, conditions: Mapping[int, Sequence[str]]) -> None:
    """By the card's index, in place of what was planted before."""
    files = _condition_files(folder, node)
    for index in {*range(len(files)), *conditions}:
        write_whole(files[index], json.dumps(conditions.get(index, [])))


def reset_cards(folder: Path, node: str) -> None:
    for file in filter(Path.exists, _condition_files(folder, node)):
        left = [own for planted in json.loads(file.read_text()) for own in AFTER_RESET.get(planted, [planted])]
        write_whole(file, json.dumps(left))


def cards_of(folder: Path, node: str) -> list[Card]:
    files, slots = enumerate(_condition_files(folder, node)), slots_of(folder, node)
    planted = {index: json.loads(file.read_text()) for index, file in files if file.exists()}
    cards = made_up_cards(node, devices_of(folder, node), planted)
    return [replace(card, address=s.address, identity=s.card) for card, s in zip(cards, slots, strict=False)] or cards


def made_up_cards(node: str, devices: Sequence[PciDevice], conditions: Mapping[int, Sequence[str]]) -> list[Card]:
    profiles = enumerate(gpus_among(devices))
    return [Card(profile, f"0000:{0x3A + n:02x}:00.0", conditions.get(n, ()), node) for n, profile in profiles]


def _write_program(file: Path, answers: Mapping[str, tuple[str, int]], first: str = "") -> None:
    """`answers` has the output and exit status by arguments."""
    cases = "".join(
        f"{shlex.quote(arguments)}) printf %s {shlex.quote(text)}; exit {status};;\n"
        for arguments, (text, status) in answers.items()
    )
    file.write_text(f'#!/bin/sh\n{first}\ncase "$*" in\n{cases}esac\necho "Invalid arguments: $*"; exit 2\n')
    file.chmod(0o755)


def _write_tools(programs: Path, vendor: str | None, cards: Sequence[Card], version: str) -> None:
    programs.mkdir()
    for name in REAL_PROGRAMS:
        (programs / name).symlink_to(shutil.which(name) or name)
    planted = {condition for card in cards for condition in card.conditions}
    delay = "sleep 600" if "hangs" in planted else "sleep 1" if "slow" in planted else ""
    own = [card for card in cards if card.profile.vendor == vendor and not {"vfio", "unplugged"} & {*card.conditions}]
    if vendor == "amd":
        answers = {f"{command} --json": amd_smi.output(command, own) for command in amd_smi.COMMANDS}
        _write_program(programs / "amd-smi", answers, delay)
    elif vendor == "nvidia":
        answers = {"-q -x": nvidia_smi.query(own, version), "nvlink --status": (nvidia_smi.nvlink_status(own), 0)}
        _write_program(programs / "nvidia-smi", answers, delay)
        if "no-dmesg" not in planted:
            _write_program(programs / "dmesg", {"": (nvidia_smi.kernel_log(own, version), 0)})


def build(root: Path, container: str, cards: Sequence[Card], version: str, has_driver_pod: bool) -> None:
    """Fills `root` with the container's `bin` and `sys`."""
    sysfs = Sysfs(root / "sys")
    sysfs.add("0000:01:00.0", NIC, driver="mlx5_core")
    for card in (card for card in cards if "unplugged" not in card.conditions):
        driver = "vfio-pci" if "vfio" in card.conditions else "nvidia" if card.profile.vendor == "nvidia" else "amdgpu"
        sysfs.add_card(card.address.removesuffix(".0"), card.profile.name, None, driver)
    vendor = "nvidia" if container == DRIVER_CONTAINER else "amd" if container in WITH_AMD_SMI else None
    _write_tools(root / "bin", vendor, cards, version)
    if container in WITH_HOST:
        _write_tools(root / "host", None if has_driver_pod else "nvidia", cards, version)
        chroot = root / "bin/chroot"
        chroot.write_text(f'#!/bin/sh\n[ "$1" = /host ] || exit 125\nshift; PATH={root}/host; exec "$@"\n')
        chroot.chmod(0o755)


def command_line(root: Path, command: Sequence[str]) -> list[str]:
    """Runs the command with that `sys` and nothing but that `bin` on its PATH."""
    enter = 'mount --bind "$0/sys" /sys && PATH="$0/bin" && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", enter, str(root), *command]


def has_container(pod: Object, name: str) -> bool:
    return any(container["name"] == name for container in pod["spec"]["containers"])
