"""Stand-ins of BMCs whose habits sushy-tools lacks, after their vendors' reports. They run in the caller's process.

`idrac10`: Boot is read-only, drive 2 is listed first, and only drive 1 boots, through the iDRAC's attributes.
`idrac8`: the CD is the manager's, there are no such attributes, and the boot target Cd is the physical drive.
`dgx`: the CD is the manager's, and the GPU tray is a second system without network cards.
"""

from __future__ import annotations

import base64
import contextlib
import json
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from lab.pki import Authority
from lab.servers.redfish import PASSWORD, USER

ROOT = "/redfish/v1"
FIRST_DEVICE = "ServerBoot.1.FirstBootDevice"
Answer = tuple[int, dict[str, Any]]


def _link(path: str) -> dict[str, str]:
    return {"@odata.id": path}


def _error(status: int, message: str) -> Answer:
    return status, {"error": {"@Message.ExtendedInfo": [{"Message": message}]}}


class VendorBmc:
    """`booted` has, for each start, the image that the server booted, or None for its old system."""

    def __init__(self, kind: str, mac: str) -> None:
        self.kind, self.booted, self.writes = kind, list[str | None](), list[str]()
        system_id, manager_id = ("DGX", "BMC") if kind == "dgx" else ("System.Embedded.1", "iDRAC.Embedded.1")
        self._system, manager = f"{ROOT}/Systems/{system_id}", f"{ROOT}/Managers/{manager_id}"
        self._attributes = f"{manager}/Oem/Dell/DellAttributes/{manager_id}"
        self.resources: dict[str, dict[str, Any]] = {ROOT: {}}
        self._add(ROOT, "Managers", manager_id)
        self._add(ROOT, "Systems", system_id, PowerState="Off", Manufacturer="NVIDIA" if kind == "dgx" else "Dell Inc.")
        self.resources[self._system] |= {
            "Boot": {"BootSourceOverrideEnabled": "Disabled", "BootSourceOverrideTarget": "None"},
            "Actions": {"#ComputerSystem.Reset": {"target": f"{self._system}/Actions/ComputerSystem.Reset"}},
        }
        self._add(self._system, "EthernetInterfaces", "NIC.1", MACAddress=mac)
        owner, drives = (self._system, ["2", "1"]) if kind == "idrac10" else (manager, ["CD"])
        for drive in drives:
            self._boot_drive = path = f"{owner}/VirtualMedia/{drive}"
            actions = {
                f"#VirtualMedia.{verb}": {"target": f"{path}/Actions/VirtualMedia.{verb}"}
                for verb in ("InsertMedia", "EjectMedia")
            }
            self._add(owner, "VirtualMedia", drive, MediaTypes=["CD", "DVD"], Inserted=False, Actions=actions)
        if kind == "dgx":
            self._add(ROOT, "Systems", "HGX_Baseboard_0", PowerState="Off")
        if kind == "idrac10":
            self.resources[self._attributes] = {"Attributes": {FIRST_DEVICE: "Normal"}}

    def _add(self, parent: str, collection: str, identity: str, **fields: Any) -> None:
        path = f"{parent}/{collection}"
        self.resources[parent][collection] = _link(path)
        self.resources.setdefault(path, {"Members": []})["Members"].append(_link(f"{path}/{identity}"))
        self.resources[f"{path}/{identity}"] = {"Id": identity, **fields}

    def answer(self, method: str, url: str, body: dict[str, Any]) -> Answer:
        path, _, action = url.rstrip("/").partition("/Actions/")
        if (resource := self.resources.get(path)) is None:
            return _error(404, f"The resource at the URI {path} was not found.")
        if method == "GET":
            return 200, resource
        self.writes.append(f"{method} {url}")
        if action == "ComputerSystem.Reset":
            self._switch(body["ResetType"] == "On")
        elif action:
            image = body.get("Image")
            resource.update(Image=image, Inserted=bool(image), ConnectedVia="URI" if image else "NotConnected")
        elif "Boot" in body and self.kind == "idrac10":
            return _error(400, "The property Boot is a read-only property and cannot be assigned a value.")
        else:
            for key, changes in body.items():
                resource[key].update(changes)
        return 200, {}

    def _switch(self, on: bool) -> None:
        system = self.resources[self._system]
        system["PowerState"] = "On" if on else "Off"
        from_virtual_cd = {
            "dgx": system["Boot"]["BootSourceOverrideTarget"] == "Cd",
            "idrac10": self.resources.get(self._attributes, {}).get("Attributes", {}).get(FIRST_DEVICE) == "VCD-DVD",
        }
        if on:
            self.booted.append(
                self.resources[self._boot_drive].get("Image") if from_virtual_cd.get(self.kind) else None
            )

    @contextlib.contextmanager
    def serving(self, folder: Path) -> Iterator[dict[str, str]]:
        """Yields the role's variables for it."""
        bmc, credentials = self, "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

        class Handler(BaseHTTPRequestHandler):
            def respond(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
                is_allowed = self.path.rstrip("/") == ROOT or self.headers.get("Authorization") == credentials
                status, answer = bmc.answer(self.command, self.path, body) if is_allowed else _error(401, "No session.")
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(content := json.dumps(answer).encode())))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = respond

        authority, context = Authority(folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.create()
        context.load_cert_chain(authority.issue("bmc", hosts=["127.0.0.1"]))
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield {
                    "bare_metal_bmc": f"127.0.0.1:{server.server_port}",
                    "bare_metal_username": USER,
                    "bare_metal_password": PASSWORD,
                    "bare_metal_ca_path": str(authority.certificate),
                }
            finally:
                server.shutdown()
