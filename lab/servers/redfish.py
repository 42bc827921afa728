"""Physical servers: some behind a BMC, which is the real sushy-tools, and some that a test boots by hand.

The lab's "ISO" is the cluster's Ignition. Booting from it makes a new disk, as the real one overwrites the old.
"""

from __future__ import annotations

import base64
import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab import site
from lab.hardware import profile
from lab.openshift import OpenShift
from lab.pki import Authority
from lab.sandbox import Sandbox
from lab.servers import guests
from lab.servers.image_mirror import FILE_NAME, ImageMirror
from lab.servers.libvirt import Guest

SERVICE, PORT = "bmc", 8443
USER, PASSWORD = "operator", "bmc-s3cret-Qx7"
ISO_NAME = "node.x86_64.iso"


def make_iso(cluster: OpenShift) -> Path:
    """Puts it on the image mirror."""
    secret = cluster.api.get("Secret", cluster.release.ignition_secret, "openshift-machine-api") or {}
    iso = ImageMirror(cluster.sandbox).file.with_name(ISO_NAME)
    iso.write_bytes(base64.b64decode(secret["data"]["userData"]))
    return iso


class Server:
    def __init__(self, folder: Path, mac: str) -> None:
        self._folder, self.mac, self._name = folder, mac, f"server-{mac.replace(':', '')}"
        self._disk = folder / "servers" / self._name

    def switch_on(self, card: str, iso: Path | None = None) -> None:
        self._disk.parent.mkdir(exist_ok=True)
        if iso:
            self._disk.write_bytes(iso.read_bytes())
            with self._disk.with_suffix(".installs").open("a") as log:
                print(iso.name, file=log)
        system = self._disk.read_text() if self._disk.exists() else None
        guest = Guest(self._name, self.mac, system, profile(card).devices, self._disk, run=secrets.token_hex(8))
        guests.post(self._folder, self._name, [guest])

    def switch_off(self) -> None:
        guests.post(self._folder, self._name, [])

    def is_on(self) -> bool:
        return any(guest.mac == self.mac for guest in guests.posted(self._folder))

    def installs(self) -> int:
        log = self._disk.with_suffix(".installs")
        return len(log.read_text().splitlines()) if log.exists() else 0


class Bmc:
    """Faults: `forgets-boot-override` and `ignores-shutdown`."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.authority = Authority(self.folder / "pki")

    def start(self, cards: Mapping[str, str]) -> None:
        """`cards` has each server's card, by its MAC."""
        self.authority.create()
        self.authority.issue(SERVICE, hosts=[site.SERVICES])
        (self.folder / "cards.json").write_text(json.dumps(cards))
        self.set_faults()
        self.sandbox.start(SERVICE, self.sandbox.lab_module("lab.servers.redfish_emulator"))
        self.sandbox.wait_until(SERVICE, lambda: "Running on" in self.sandbox.log(SERVICE))

    def set_faults(self, *faults: str) -> None:
        (self.folder / "faults").write_text(" ".join(faults))

    def faults(self) -> list[str]:
        return (self.folder / "faults").read_text().split()

    def writes(self) -> list[str]:
        return [line for line in self.sandbox.log(SERVICE).splitlines() if "POST /" in line or "PATCH /" in line]

    def role_vars(self) -> dict[str, Any]:
        return {
            "bare_metal_bmc": f"{site.SERVICES}:{PORT}",
            "bare_metal_username": USER,
            "bare_metal_password": PASSWORD,
            "bare_metal_ca_path": str(self.authority.certificate),
            "bare_metal_iso": ImageMirror(self.sandbox).url.replace(FILE_NAME, ISO_NAME),
        }
