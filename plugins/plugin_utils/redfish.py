"""A server as its BMC describes it, and what may be done to it. community.general's modules do the talking."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils.addresses import mac_address
from ..module_utils.errors import GpuFleetError

Data = Mapping[str, Any]
BY_HAND = "Or set gpu_node_provider: manual, and boot it yourself."
_BMC = re.compile(r"(?:https://)?([a-z0-9][a-z0-9._-]*|\[[0-9a-f:.]+\])(:[0-9]{1,5})?(?:/redfish/v1)?/?", re.I)


@dataclass(frozen=True)
class Settings:
    bmc: str
    iso: str
    serial: str
    boot_device: str
    validate_certs: bool


@dataclass(frozen=True)
class Machine:
    """`images` are those in its virtual CD drives, which `media_category` and `media_resource` address.

    An iDRAC boots from its `first_drive`, and only through its own attributes.
    """

    system: str
    power: str
    images: list[str] = field(default_factory=list)
    media_category: str = ""
    media_resource: str = ""
    boot_target: str = ""
    boot_targets: list[str] = field(default_factory=list)
    is_idrac: bool = False
    first_drive: str = ""
    idrac_problem: str = ""


@dataclass
class Steps:
    """In the order in which they are taken. `holds_iso` says whether the ISO is in the drive afterwards."""

    told: list[str] = field(default_factory=list)
    power_off: bool = False
    eject: list[str] = field(default_factory=list)
    install: bool = False
    power_on: bool = False
    holds_iso: bool = False


def _text(typed: Any) -> str:
    return "" if typed is None else str(typed).strip()


def _flag(typed: Data, name: str, default: bool) -> bool:
    try:
        return bool(boolean(_text(typed.get(name)))) if _text(typed.get(name)) else default
    except TypeError:
        raise GpuFleetError(f"bare_metal_{name} must be true or false, not {_text(typed[name])[:50]!r}.") from None


def _check_iso(iso: str) -> None:
    with contextlib.suppress(ValueError):
        url = urlsplit(iso)
        if url.scheme and url.hostname and "@" not in url.netloc and not re.search(r"\s", iso):
            return
    raise GpuFleetError(
        "bare_metal_iso must be a URL that the BMC can fetch, such as https://files.example.com/node.x86_64.iso. "
        "Credentials go in bare_metal_iso_username and bare_metal_iso_password."
    )


def read_settings(typed: Data) -> Settings:
    """No error repeats an address, which may have been typed with a password in it."""
    address = _text(typed.get("bmc"))
    bare_ipv6 = address.count(":") > 1 and not re.search(r"[\[/@]", address)
    bmc = _BMC.fullmatch(f"[{address}]" if bare_ipv6 else address)
    if not bmc:
        raise GpuFleetError("Set bare_metal_bmc to the BMC's name or address, and its HTTPS port if that is not 443.")
    if not typed.get("has_credentials"):
        raise GpuFleetError("Set bare_metal_username and bare_metal_password to an account on the BMC.")
    if iso := _text(typed.get("iso")):
        _check_iso(iso)
    return Settings(
        bmc=bmc[1] + (bmc[2] or ""),
        iso=iso,
        serial=_text(typed.get("serial")),
        boot_device=_text(typed.get("boot_device")) or "Cd",
        validate_certs=_flag(typed, "validate_certs", True),
    )


def _entries(answer: Data, fact: str) -> dict[str, Any]:
    """redfish_info pairs each resource's URI with what it read there. Here they are by the resource's id."""
    pairs = ((answer.get("redfish_facts") or {}).get(fact) or {}).get("entries") or ()
    return {next(iter(where.values())).rstrip("/").rpartition("/")[2]: what for where, what in pairs}


def _macs(nics: list[Data]) -> Iterator[str]:
    for nic in nics:
        for key in ("MACAddress", "PermanentMACAddress"):
            with contextlib.suppress(GpuFleetError):
                yield mac_address(nic.get(key))


def cd_drives(answer: Data) -> dict[str, list[Data]]:
    drives = {
        owner: [slot for slot in slots if {"CD", "DVD"} & set(slot.get("MediaTypes") or ["CD"])]
        for owner, slots in _entries(answer, "virtual_media").items()
    }
    return {owner: slots for owner, slots in drives.items() if slots}


def _system_with(mac: str, systems: Data, settings: Settings) -> str:
    if "redfish_facts" not in systems:
        said = str(systems.get("msg", "no answer")).rstrip(".")
        hint = "Check its address and the credentials."
        if "CERTIFICATE_VERIFY_FAILED" in said:
            hint = "Give its CA with bare_metal_ca_path, or set bare_metal_validate_certs: false."
        elif "Unsupported parameters" in said:
            hint = "Checking a BMC's certificate takes community.general 10.6 or later."
        raise GpuFleetError(f"The BMC {settings.bmc} could not be read: {said}. {hint}")
    macs = {system: set(_macs(nics)) for system, nics in _entries(systems, "nic").items()}
    found = [system for system, own in macs.items() if mac in own]
    if len(found) > 1:
        raise GpuFleetError(f"The systems {' and '.join(found)} of the BMC {settings.bmc} both have the MAC {mac}.")
    if not found:
        listed = ", ".join(sorted(set().union(*macs.values()))) or "no network card"
        raise GpuFleetError(
            f"The BMC {settings.bmc} shows no machine with the MAC {mac}, so it is left alone. It lists {listed}. "
            f"Correct bare_metal_bmc or gpu_node_mac. {BY_HAND}"
        )
    return found[0]


def _idrac_boot(answer: Data) -> dict[str, Any]:
    """The fields of a Dell machine that differ, from the iDRAC's answer for its attributes."""
    device = ((answer.get("json") or {}).get("Attributes") or {}).get("ServerBoot.1.FirstBootDevice")
    if device:
        problem = ""
    elif answer.get("status") in (200, 404):
        problem = (
            "Its iDRAC would boot the physical drive, not the ISO. That takes an iDRAC 9 or 10 with current firmware."
        )
    else:
        problem = f"Its iDRAC's attributes could not be read: {str(answer.get('msg', 'no answer')).rstrip('.')}."
    target = "Cd" if str(device).upper() == "VCD-DVD" else device or ""
    return {"is_idrac": True, "idrac_problem": problem, "boot_target": target, "boot_targets": []}


def read_machine(systems: Data, managers: Data, mac: str, settings: Settings, idrac: Data) -> Machine:
    """`systems` and `managers` are redfish_info's results for those categories, and `idrac` is uri's."""
    system = _system_with(mac, systems, settings)
    inventory = _entries(systems, "system").get(system, {})
    serials = [serial for key in ("SerialNumber", "SKU", "ServiceTag") if (serial := _text(inventory.get(key)))]
    if settings.serial and settings.serial.lower() not in map(str.lower, serials):
        raise GpuFleetError(f"Its serial number is {' or '.join(serials) or 'unknown'}, not {settings.serial}.")
    if not inventory.get("PowerState"):
        raise GpuFleetError(f"The BMC {settings.bmc} does not say whether it is on. {BY_HAND}")
    category, resource, drives = "Systems", system, cd_drives(systems).get(system, [])
    if not drives:
        # With several managers, or one for several systems, nothing here says whose drive is whose.
        shared = list(cd_drives(managers).items())
        # The GPU tray of a DGX or HGX is a system too, but has no network card and boots nothing.
        servers = [name for name, nics in _entries(systems, "nic").items() if any(_macs(nics))]
        is_clear = len(shared) == 1 and len(servers) == 1
        category, resource, drives = ("Manager", *shared[0]) if is_clear else ("", "", [])
    boot = _entries(systems, "boot_override").get(system, {})
    overrides = boot.get("BootSourceOverrideEnabled") in ("Once", "Continuous")
    machine = Machine(
        system,
        inventory["PowerState"],
        # Some BMCs go on showing the image of an empty drive.
        [drive["Image"] for drive in drives if drive.get("Image") and drive.get("ConnectedVia") != "NotConnected"],
        category,
        resource,
        boot.get("BootSourceOverrideTarget", "") if overrides else "",
        list(boot.get("BootSourceOverrideTarget@Redfish.AllowableValues") or ()),
    )
    if not (_text(inventory.get("Manufacturer")).startswith("Dell") and settings.boot_device == "Cd"):
        return machine
    drive = min((_text(drive.get("Id")) for drive in drives), default="")
    owner = f"{'Systems' if category == 'Systems' else 'Managers'}/{resource}"
    return replace(machine, first_drive=f"/redfish/v1/{owner}/VirtualMedia/{drive}", **_idrac_boot(idrac))


def _eject(steps: Steps, images: list[str]) -> None:
    steps.eject = images
    steps.told += [f"eject {image}" for image in images]


def _install(machine: Machine, presence: Data, settings: Settings, consent: Data) -> Steps:
    if presence["owned"]:
        raise GpuFleetError(presence["owned"])
    if not settings.iso:
        raise GpuFleetError("Set bare_metal_iso to the URL of the ISO that `oc adm node-image create` made.")
    if not machine.media_category:
        raise GpuFleetError(f"The BMC shows no virtual CD drive of this machine's own; check its licence. {BY_HAND}")
    if machine.idrac_problem:
        raise GpuFleetError(f"{machine.idrac_problem} {BY_HAND}")
    if machine.boot_targets and settings.boot_device not in machine.boot_targets:
        targets = ", ".join(machine.boot_targets)
        raise GpuFleetError(
            f"It cannot boot from {settings.boot_device}. Set bare_metal_boot_device to one of {targets}."
        )
    if not consent.get("given"):
        state = "off" if machine.power == "Off" else f"on ({machine.power})"
        advice = consent.get("advice", "Name it in bare_metal_install.")
        raise GpuFleetError(f"It is {state} and is not a Node, so its disk may hold another system. {advice}")
    # The ISO goes in only while the power is off. So "on, with the ISO in" always means that it is installing.
    steps = Steps(["switch it off"] * (machine.power != "Off"), machine.power != "Off", install=True, holds_iso=True)
    _eject(steps, [image for image in machine.images if image != settings.iso or machine.is_idrac])
    steps.power_on = True
    steps.told.append(f"boot it once from {settings.iso}, which OVERWRITES its installation disk")
    return steps


def steps_to(goal: str, machine: Machine, presence: Data, settings: Settings, consent: Data) -> Steps:
    """`goal` is installed, ejected, powered_off, started or restarted. `presence` is from node_presence_info."""
    ours = [image for image in machine.images if image == settings.iso]
    steps = Steps()
    # A Node stays Ready for most of a minute after we have drained it and switched it off.
    if presence.get("ready") and machine.power == "Off" and not presence.get("drained_for"):
        raise GpuFleetError(
            "Its Node is Ready, but this server is off, so it runs elsewhere. Correct gpu_node_provider, gpu_node_mac "
            "and bare_metal_bmc. If the server has only just stopped, run this again in a minute."
        )
    if goal in ("powered_off", "started", "restarted"):
        if presence["owned"]:
            raise GpuFleetError(presence["owned"])
        steps.power_off = goal != "started" and machine.power != "Off"
        steps.power_on = goal != "powered_off" and (steps.power_off or machine.power == "Off")
        steps.told += ["switch it off"] * steps.power_off
        # An installer that is still in the drive could be booted.
        _eject(steps, ours)
        steps.told += ["switch it on"] * steps.power_on
    elif presence["registered"]:
        _eject(steps, ours)
        if goal == "installed" and machine.power == "Off" and not presence["owned"]:
            steps.power_on = True
            steps.told.append("switch it on")
    elif goal == "ejected" or (machine.power in ("On", "PoweringOn") and (ours or presence["asking"])):
        steps.holds_iso = bool(ours)
    else:
        return _install(machine, presence, settings, consent)
    return steps


def check_will_boot_iso(machine: Machine, settings: Settings) -> None:
    """Some BMCs accept both commands, and then start the old system."""
    if machine.images != [settings.iso] or machine.boot_target != settings.boot_device:
        raise GpuFleetError(
            f"The BMC took the commands, but its virtual CD holds {', '.join(machine.images) or 'nothing'} and its "
            f"next boot is from {machine.boot_target or 'the usual device'}, so the machine stays off. Check that the "
            f"BMC can fetch {settings.iso}, and bare_metal_boot_device. {BY_HAND}"
        )


def bmc_settings(typed: Data) -> dict[str, Any]:
    try:
        return asdict(read_settings(typed))
    except GpuFleetError as error:
        return {"problem": str(error)}


def bmc_steps(
    systems: Data,
    managers: Data,
    goal: str,
    mac: str,
    presence: Data,
    settings: Data,
    consent: Data | None = None,
    idrac: Data | None = None,
) -> dict[str, Any]:
    """The machine and its Steps, or only a `problem`. The goal `armed` checks that the next boot is from the ISO."""
    checked = Settings(**settings)
    try:
        machine = read_machine(systems, managers, mac, checked, idrac or {})
        if goal == "armed":
            check_will_boot_iso(machine, checked)
            return {"machine": asdict(machine)}
        return {"machine": asdict(machine), **asdict(steps_to(goal, machine, presence, checked, consent or {}))}
    except GpuFleetError as error:
        return {"problem": str(error)}


def bmc_notes(steps: Data, node: Data, goal: str, consent: Data) -> list[str]:
    notes, name, presence = (
        [f"{node['fqdn']}: {step}" for step in steps.get("told", ())],
        node["fqdn"],
        node["presence"],
    )
    if consent["given"] and (goal == "powered_off" or (goal == "installed" and presence["registered"])):
        notes.append(
            f"Take {name} out of bare_metal_install. It has been installed, and once it is not a Node the next "
            "site.yml would overwrite its disk again."
        )
    if goal == "installed" and steps.get("holds_iso") and not (steps["install"] or presence["asking"]):
        notes.append(
            f"{name} is on with the ISO in, and is left to finish. An ISO that is more than a day old may have "
            f"expired, and then installs nothing. If so, make a new one and switch the server off. {consent['advice']}"
        )
    return notes
