"""A kubelet's `/exec`, over the WebSocket protocol v4.channel.k8s.io, which the API server passes through.

As the real one, it opens with an empty message, and ends with a Status on the third channel. It knows no stdin or TTY.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import struct
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from lab import containers
from lab.api import Object
from lab.standins.workloads import DRIVER_VERSION

PROTOCOL = "v4.channel.k8s.io"
ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455
BINARY, CLOSE = 0x82, 0x88
DEFAULT_DRIVER = "580.105.08"
# A program that one thread is writing cannot be run while another thread's new process has inherited it.
_STARTING = threading.Lock()


def frame(first_byte: int, data: bytes) -> bytes:
    size = len(data)
    if size < 126:
        return struct.pack("!BB", first_byte, size) + data
    return (
        struct.pack("!BBH", first_byte, 126, size) if size < 2**16 else struct.pack("!BBQ", first_byte, 127, size)
    ) + data


def _status(exit_code: int) -> Object:
    if not exit_code:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: exit status {exit_code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(exit_code)}]},
    }


def accept(request: BaseHTTPRequestHandler) -> None:
    digest = hashlib.sha1(f"{request.headers['Sec-WebSocket-Key']}{ACCEPT_SUFFIX}".encode()).digest()
    request.wfile.write(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        + f"Sec-WebSocket-Accept: {base64.b64encode(digest).decode()}\r\n".encode()
        + f"Sec-WebSocket-Protocol: {PROTOCOL}\r\n\r\n".encode()
        + frame(BINARY, b"\x01")
    )


def serve_exec(request: BaseHTTPRequestHandler, folder: Path, pod: Object, neighbours: Sequence[Object]) -> None:
    """`neighbours` are the pods of its node."""
    url = urlsplit(request.path)
    container, query = url.path.rpartition("/")[2], parse_qs(url.query)
    states = {status["name"]: status["state"] for status in pod["status"].get("containerStatuses", [])}
    if PROTOCOL not in request.headers.get("Sec-WebSocket-Protocol", "") or "output" not in query:
        return request.send_error(400, "you must specify at least 1 of stdin, stdout, stderr")
    if "running" not in states.get(container, {}):
        return request.send_error(500, f'container not found ("{container}")')
    version = pod["metadata"].get("annotations", {}).get(DRIVER_VERSION, DEFAULT_DRIVER)
    has_driver_pod = any(containers.has_container(other, containers.DRIVER_CONTAINER) for other in neighbours)
    with tempfile.TemporaryDirectory(dir=folder) as root:
        with _STARTING:
            cards = containers.cards_of(folder, pod["spec"]["nodeName"])
            containers.build(Path(root), container, cards, version, has_driver_pod)
            command = containers.command_line(Path(root), query["command"])
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        with process:
            assert process.stdout
            accept(request)
            while data := os.read(process.stdout.fileno(), 32768):
                request.wfile.write(frame(BINARY, b"\x01" + data))
    status = json.dumps(_status(process.returncode)).encode()
    request.wfile.write(frame(BINARY, b"\x03" + status) + frame(CLOSE, struct.pack("!H", 1000)))
    return None
