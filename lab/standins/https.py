"""A small HTTPS server for the stand-ins that the API server calls."""

from __future__ import annotations

import contextlib
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

Answer = tuple[int, str]


def _context(identity: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if identity:
        context.load_cert_chain(identity)
    else:
        context.sni_callback = lambda *_: ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
    return context


def serve(
    port: int,
    identity_at: Callable[[str], Path | None],
    answer: Callable[[str], Answer],
    answer_post: Callable[[bytes], Answer] = lambda _body: (405, "not allowed"),
    upgrade: Callable[[BaseHTTPRequestHandler], None] | None = None,
) -> None:
    """Answers on every address. One for which there is no identity fails the handshake, as a kubelet does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if upgrade and "Upgrade" in self.headers:
                upgrade(self)
            else:
                self._send(*answer(self.path))

        def do_POST(self) -> None:
            self._send(*answer_post(self.rfile.read(int(self.headers["Content-Length"]))))

        def _send(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if text.startswith("{") else "text/plain")
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        request_queue_size = 128

        def finish_request(self, request: Any, client_address: Any) -> None:
            plain: socket.socket = request
            context = _context(identity_at(plain.getsockname()[0]))
            with contextlib.suppress(OSError), context.wrap_socket(plain, server_side=True) as connection:
                Handler(connection, client_address, self)

    threading.Thread(target=Server(("", port), Handler).serve_forever, daemon=True).start()
