"""Runs sushy-tools with its fake driver, and wires each system's power and virtual CD to a server of the lab."""

from __future__ import annotations

import json
import sys
import tempfile
import threading
import uuid
from pathlib import Path
from typing import Any

import bcrypt
from sushy_tools.emulator import main as emulator
from sushy_tools.emulator.resources.systems.fakedriver import FakeDriver

from lab import site
from lab.sandbox import Sandbox
from lab.servers.redfish import PASSWORD, PORT, SERVICE, USER, Bmc, Server

SECONDS_TO_SWITCH = 0.5


def _wire(bmc: Bmc, cards: dict[str, str]) -> None:
    set_boot_device = FakeDriver.set_boot_device

    def switch(driver: Any, identity: str, on: bool) -> None:
        mac = driver.get_nics(identity)[0]["mac"]
        server, image = Server(bmc.sandbox.folder, mac), driver.get_boot_image(identity, "Cd")[0]
        if on:
            server.switch_on(cards[mac], Path(image) if image and driver.get_boot_device(identity) == "Cd" else None)
        else:
            server.switch_off()
        driver._update(identity, power_state="On" if on else "Off")

    # The fake driver's own takes up to 11 s, and switches only when it is next asked.
    def set_power_state(driver: Any, identity: str, state: str) -> None:
        if state != "GracefulShutdown" or "ignores-shutdown" not in bmc.faults():
            threading.Timer(SECONDS_TO_SWITCH, switch, (driver, identity, state in ("On", "ForceOn"))).start()

    def maybe_set_boot_device(driver: Any, identity: str, device: str) -> None:
        set_boot_device(driver, identity, "Hdd" if "forgets-boot-override" in bmc.faults() else device)

    FakeDriver.set_power_state, FakeDriver.set_boot_device = set_power_state, maybe_set_boot_device


def main(folder: str) -> None:
    bmc = Bmc(Sandbox(Path(folder)))
    cards = json.loads((bmc.folder / "cards.json").read_text())
    _wire(bmc, cards)
    users = bmc.folder / "htpasswd"
    users.write_text(f"{USER}:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
    systems = [
        {"uuid": str(uuid.uuid4()), "name": f"server-{number}", "power_state": "Off", "nics": [{"mac": mac}]}
        for number, mac in enumerate(cards)
    ]
    settings = {"FAKE_SYSTEMS": systems, "STATE_DIR": str(bmc.folder), "AUTH_FILE": str(users)}
    config = bmc.folder / "emulator.conf"
    config.write_text("".join(f"SUSHY_EMULATOR_{name} = {value!r}\n" for name, value in settings.items()))
    tempfile.tempdir = str(bmc.folder)  # where it downloads the ISO
    identity = str(bmc.authority.folder / f"{SERVICE}.pem")
    listening = [
        "--interface",
        site.SERVICES,
        "--port",
        str(PORT),
        "--ssl-certificate",
        identity,
        "--ssl-key",
        identity,
    ]
    sys.argv[1:] = ["--fake", "--config", str(config), *listening]
    emulator.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
