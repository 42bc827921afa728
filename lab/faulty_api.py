"""A door to the API server, on loopback, that fails at random as a busy cluster's does."""

from __future__ import annotations

import contextlib
import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import urllib3

from lab.control_plane import ControlPlane

# `lost`: the write is made, and its answer is a 500. `expired`: a 410 for a list token or a watch's version.
KINDS = ("429", "500", "409", "lost", "expired", "cut")
SMALL_PAGE, WRITES_FAIL_MORE = "3", 2


class FaultyApi(ThreadingHTTPServer):
    """It acts as the administrator. With `token_has_expired` it answers everything with 401."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, plane: ControlPlane, seed: int, rate: float, kinds: Sequence[str] = KINDS) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = plane.url
        self.pool = urllib3.PoolManager(
            ca_certs=str(plane.authority.certificate),
            cert_file=str(plane.authority.issue("admin", ["system:masters"])),
            maxsize=64,
            retries=False,
        )
        self._chance, self.rate, self._kinds = random.Random(seed), rate, kinds
        self.injected: Counter[str] = Counter()
        self.token_has_expired = False
        # Told the method, path and body of each write that has been made, before its sender is.
        self.after_write: Callable[[str, str, bytes], None] = lambda *_write: None

    @contextlib.contextmanager
    def serving(self) -> Iterator[dict[str, str]]:
        """Yields the connection options."""
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield {"host": f"http://127.0.0.1:{self.server_port}", "api_key": "not-looked-at"}
        finally:
            self.shutdown()
            self.server_close()

    def pick(self, possible: Sequence[str], is_write: bool) -> str | None:
        """Writes are few, so they fail more often, and a kind that has been met less is likelier."""
        kinds = [kind for kind in possible if kind in self._kinds]
        if not kinds or self._chance.random() >= self.rate * (WRITES_FAIL_MORE if is_write else 1):
            return None
        [kind] = self._chance.choices(kinds, [1 / (1 + self.injected[kind]) ** 2 for kind in kinds])
        self.injected[kind] += 1
        return kind

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up on its watch is no news."""


def _status(code: int, reason: str) -> dict[str, Any]:
    return {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": f"injected {reason}"}


class _Handler(BaseHTTPRequestHandler):
    server: FaultyApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_arguments: Any) -> None:
        pass

    def _answer(self, code: int, data: bytes) -> None:
        self.send_response(code)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _refuse(self, code: int, reason: str) -> None:
        self._answer(code, json.dumps(_status(code, reason)).encode())

    def _relay(self) -> None:
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length") or 0))
        query = dict(parse_qsl(url.query))
        is_watch, is_write = "watch" in query, self.command != "GET"
        possible = ["429", "500", *(["409", "lost"] if is_write else [])]
        possible += ["cut", "expired"] if is_watch else ["expired"] if "continue" in query else []
        if self.server.token_has_expired:
            return self._refuse(401, "Unauthorized")
        fault = self.server.pick(possible, is_write)
        if fault in ("429", "500", "409") or (fault == "expired" and not is_watch):
            codes = {"429": (429, "TooManyRequests"), "500": (500, "InternalError"), "409": (409, "Conflict")}
            return self._refuse(*codes.get(fault, (410, "Expired")))
        # Small pages, so that a small cluster's lists have tokens that can expire.
        query |= {"limit": SMALL_PAGE} if "limit" in query else {}
        answer = self.server.pool.request(
            self.command,
            f"{self.server.upstream}{url.path}?{urlencode(query)}",
            body=body or None,
            headers={key: self.headers[key] for key in ("Content-Type", "Accept") if key in self.headers},
            preload_content=not is_watch,
        )
        if is_write and answer.status < 300 and "dryRun" not in query:
            self.server.after_write(self.command, url.path, body)
        if is_watch and answer.status == 200:
            return self._stream(answer, fault)
        return self._refuse(500, "InternalError") if fault == "lost" else self._answer(answer.status, answer.data)

    def _stream(self, answer: urllib3.BaseHTTPResponse, fault: str | None) -> None:
        def send(data: bytes) -> None:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        self.close_connection = True
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with contextlib.closing(answer):
            if fault == "expired":
                send(json.dumps({"type": "ERROR", "object": _status(410, "Expired")}).encode() + b"\n")
            for line in answer if fault != "expired" else ():
                if fault == "cut" or self.server.token_has_expired:
                    return send(line[: len(line) // 2])
                send(line)
        return send(b"")

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _relay
