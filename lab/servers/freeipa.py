"""A stand-in for FreeIPA: the DNS record calls of its JSON-RPC API, in front of a real BIND.

Like FreeIPA it wants a login, a session cookie and a Referer, and refuses unknown zones and values that are not there.
"""

from __future__ import annotations

import json
import secrets
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import dns.message
import dns.query
import dns.update

from lab import site
from lab.pki import Authority
from lab.sandbox import Sandbox
from lab.servers.bind import REVERSE_ZONE, Bind

SERVICE = "freeipa"
USER, PASSWORD = "admin", "Lab-0nly & not secret"
ATTRIBUTES = {"arecord": "A", "aaaarecord": "AAAA", "ptrrecord": "PTR"}
PARTS = {"a_part_ip_address": "arecord", "aaaa_part_ip_address": "aaaarecord", "ptr_part_hostname": "ptrrecord"}
COOKIE = f"ipa_session={secrets.token_hex(16)}"


class Refusal(Exception):
    pass


def _entry(zone: str, name: str) -> dict[str, list[str]]:
    entry = {}
    for attribute, kind in ATTRIBUTES.items():
        reply = dns.query.udp(dns.message.make_query(f"{name}.{zone}", kind), site.SERVICES, timeout=30)
        if values := [str(value) for rrset in reply.answer for value in rrset]:
            entry[attribute] = values
    return entry


def _call(method: str, zone: str, options: dict[str, Any]) -> Any:
    if zone.removesuffix(".") not in (site.ZONE, REVERSE_ZONE):
        raise Refusal(f"{zone}: DNS zone not found")
    name = options["idnsname"]
    entry = _entry(zone, name)
    if method == "dnsrecord_find":
        return [{"idnsname": [name], **entry}] if entry else []
    if method not in ("dnsrecord_add", "dnsrecord_mod", "dnsrecord_del"):
        raise Refusal(f"unknown command '{method}'")
    if method != "dnsrecord_add" and not entry:
        raise Refusal(f"{name}: DNS resource record not found")
    given = {PARTS[key]: [value] for key, value in options.items() if key in PARTS}
    given |= {key: values for key, values in options.items() if key in ATTRIBUTES}
    update = dns.update.UpdateMessage(zone)
    for attribute, values in given.items():
        kind = ATTRIBUTES[attribute]
        if method != "dnsrecord_del":
            change = update.add if method == "dnsrecord_add" else update.replace
            change(name, int(options.get("dnsttl", 86400)), kind, *values)
        elif set(values) <= set(entry.get(attribute, ())):
            update.delete(name, kind, *values)
        else:
            raise Refusal(f"{kind} record does not contain '{values[0]}'")
    dns.query.tcp(update, site.SERVICES, timeout=30)
    return {"idnsname": [name], **_entry(zone, name)}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if not self.headers.get("Referer", "").startswith(f"https://{site.SERVICES}/ipa"):
            self._answer(400)
        elif self.path == "/ipa/session/login_password":
            is_known = parse_qs(body) == {"user": [USER], "password": [PASSWORD]}
            self._answer(200 if is_known else 401, cookie=COOKIE if is_known else "")
        elif self.path != "/ipa/session/json" or COOKIE not in self.headers.get("Cookie", ""):
            self._answer(401)
        else:
            request = json.loads(body)
            (zone,), options = request["params"]
            try:
                outcome = {"result": {"result": _call(request["method"], zone, options)}, "error": None}
            except Refusal as refusal:
                outcome = {"result": None, "error": {"message": str(refusal)}}
            self._answer(200, json.dumps(outcome))

    def _answer(self, status: int, text: str = "", cookie: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()
        self.wfile.write(text.encode())


class FreeIpa:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.bind = Bind(sandbox)
        self.authority = Authority(sandbox.folder / SERVICE)

    def start(self) -> None:
        self.bind.write_files(f" allow-update {{ {site.SERVICES}; }};")
        self.bind.start()
        self.authority.create()
        identity = self.authority.issue(SERVICE, hosts=[site.SERVICES])
        self.sandbox.start(SERVICE, self.sandbox.lab_module("lab.servers.freeipa", str(identity)))
        self.sandbox.wait_until(SERVICE, lambda: "listening" in self.sandbox.log(SERVICE))

    def environment(self) -> dict[str, str]:
        """Makes a client trust its certificate."""
        return {"SSL_CERT_FILE": str(self.authority.certificate), "no_proxy": site.SERVICES}

    def host_vars(self) -> dict[str, Any]:
        return self.sandbox.host_vars()

    def role_vars(self) -> dict[str, Any]:
        return {
            "dns_records_provider": "freeipa",
            "dns_records_ipa_host": site.SERVICES,
            "dns_records_ipa_user": USER,
            "dns_records_ipa_password": PASSWORD,
        }

    def query(self, name: str, record_type: str) -> list[str]:
        return self.bind.query(name, record_type)


def serve(identity: Path) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity)
    server = HTTPServer((site.SERVICES, 443), Handler, bind_and_activate=False)
    # Its own server_bind() would look the address up in the machine's DNS.
    server.socket.bind((site.SERVICES, 443))
    server.server_activate()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print("listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(Path(sys.argv[2]))
