"""A stand-in for AWX 24's API, on loopback: the calls that awx.awx's modules make. `awx_jobs` runs its templates."""

from __future__ import annotations

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lab.servers.awx_objects import Objects
from lab.servers.awx_rules import Refusal


class Awx(HTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects = Objects(folder)
        self.token = secrets.token_hex(15)
        # The method and path of each call that is not a GET.
        self.writes: list[tuple[str, str]] = []

    @classmethod
    @contextmanager
    def running(cls, folder: Path) -> Iterator[Awx]:
        with cls(folder) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield server
            finally:
                server.shutdown()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def environment(self) -> dict[str, str]:
        return {"CONTROLLER_HOST": self.url, "CONTROLLER_OAUTH_TOKEN": self.token, "no_proxy": "127.0.0.1"}


class Handler(BaseHTTPRequestHandler):
    server: Awx

    def do_GET(self) -> None:
        target = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            if self.headers.get("Authorization") != f"Bearer {self.server.token}":
                raise Refusal({"detail": "Authentication credentials were not provided."}, 401)
            if self.command != "GET":
                self.server.writes.append((self.command, target.path))
            status, answer = self.server.objects.call(self.command, target.path, dict(parse_qsl(target.query)), body)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
        content = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-API-Product-Name", "AWX")
        self.send_header("X-API-Product-Version", "24.6.1")
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
