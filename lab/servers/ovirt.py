"""Starts the stand-in of an oVirt engine, and serves its API over HTTPS."""

from __future__ import annotations

import json
import socketserver
import ssl
import sys
import threading
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lab import site
from lab.pki import Authority
from lab.sandbox import Sandbox
from lab.servers.ovirt_engine import Engine
from lab.servers.ovirt_site import TEMPLATE
from lab.servers.ovirt_xml import API, Fault, element

SERVICE, PORT = "ovirt-engine", 9443
USER, PASSWORD, TOKEN = "admin@internal", "engine-s3cret-Zk4", "engine-t0ken-Vb9"


class Ovirt:
    """ovirt_engine.py lists the faults."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.authority = Authority(self.folder / "pki")

    def start(self, cards: Mapping[str, Sequence[str]]) -> None:
        """`cards` has each host's cards, by its name."""
        self.authority.create()
        self.authority.issue(SERVICE, hosts=[site.SERVICES, "127.0.0.1"])
        (self.folder / "cards.json").write_text(json.dumps(cards))
        self.set_faults()
        self.sandbox.start(SERVICE, self.sandbox.lab_module("lab.servers.ovirt"))
        self.sandbox.wait_until(SERVICE, lambda: "listening" in self.sandbox.log(SERVICE))

    def set_faults(self, *faults: str) -> None:
        (self.folder / "faults").write_text(" ".join(faults))

    def writes(self) -> list[str]:
        lines = self.sandbox.log(SERVICE).splitlines()
        return [line for line in lines if line.startswith(("POST", "PUT", "DELETE")) and API in line]

    def auth(self, address: str = f"{site.SERVICES}:{PORT}") -> dict[str, Any]:
        ca_file = str(self.authority.certificate)
        return {"url": f"https://{address}{API}", "username": USER, "password": PASSWORD, "ca_file": ca_file}

    def auth_from_outside(self) -> dict[str, Any]:
        return self.auth(f"127.0.0.1:{self.sandbox.publish(SERVICE, site.SERVICES, PORT)}")

    def role_vars(self) -> dict[str, Any]:
        return {"passthrough_vm_ovirt_auth": self.auth(), "passthrough_vm_ovirt_template": TEMPLATE}


def _handler(engine: Engine) -> type[BaseHTTPRequestHandler]:
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def _answer(self, body: bytes) -> tuple[int, str, bytes]:
            url = urlsplit(self.path)
            if not url.path.startswith(API):
                form = dict(parse_qsl(body.decode()))
                known = (form.get("username"), form.get("password")) == (USER, PASSWORD) or form.get("token") == TOKEN
                denial = {"error": "access_denied", "error_description": "Cannot authenticate user."}
                return 200 if known else 400, "json", json.dumps({"access_token": TOKEN} if known else denial).encode()
            try:
                if self.headers["Authorization"] != f"Bearer {TOKEN}":
                    raise Fault(401, "Unauthorized")
                path, query = url.path.removeprefix(API).strip("/").split("/"), dict(parse_qsl(url.query))
                with one_at_a_time:
                    answer = engine.answer(self.command, path, query, ET.fromstring(body or "<action/>"))
                    return 200, "xml", ET.tostring(answer)
            except Fault as fault:
                answer = element("fault", reason="Operation Failed", detail=f"[{fault}]")
                return fault.status, "xml", ET.tostring(answer)

        def do_GET(self) -> None:
            status, kind, data = self._answer(self.rfile.read(int(self.headers["Content-Length"] or 0)))
            print(self.command, self.path, status, flush=True)
            self.send_response(status)
            self.send_header("Content-Type", f"application/{kind}")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_PUT = do_DELETE = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Handler


def main(folder: str) -> None:
    ovirt = Ovirt(Sandbox(Path(folder)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ovirt.authority.folder / f"{SERVICE}.pem")
    engine = Engine(ovirt.folder, json.loads((ovirt.folder / "cards.json").read_text()))
    with socketserver.ThreadingTCPServer((site.SERVICES, PORT), _handler(engine)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        print("listening", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
