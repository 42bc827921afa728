"""Runs a command in a container, over a WebSocket.

The client library's own `stream` opens a socket of its own and drops the headers for impersonation. Here the upgrade is
an ordinary request on the connection's pool, with its proxy and TLS settings. The command gets no input, so nothing is
sent after that request.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlencode

from .client import TRANSIENT_STATUSES, ApiError
from .connection import Connection
from .kinds import POD, Object
from .objects import full_name, name_of

# Every release serves this one. A message's first byte is its channel.
PROTOCOL = "v4.channel.k8s.io"
STDOUT, STDERR, STATUS = b"\x01", b"\x02", b"\x03"
RETRY_PAUSES = (0.2, 1.0)


@dataclass(frozen=True)
class Ran:
    """`output` is what the command printed on both streams, also if it then failed or ran out of time."""

    output: str
    failure: str = ""
    is_timed_out: bool = False


class _Stopped(Exception):
    pass


def _refusal(pod: Object, status: int, data: bytes) -> ApiError:
    try:
        said = json.loads(data)["message"]
    except (ValueError, KeyError, TypeError):
        said = data[:200].decode("utf-8", "replace").strip()
    message = f"The cluster refused to run a command in {full_name(pod)} ({status}): {said}"
    return ApiError(message, status, status in TRANSIENT_STATUSES)


def _upgrade(connection: Connection, pod: Object, url: str, seconds: float) -> Any:
    import urllib3

    headers = connection.headers()
    headers["Connection"], headers["Upgrade"] = "Upgrade", "websocket"
    headers["Sec-WebSocket-Version"], headers["Sec-WebSocket-Protocol"] = "13", PROTOCOL
    headers["Sec-WebSocket-Key"] = base64.b64encode(os.urandom(16)).decode()
    limit = urllib3.Timeout(connect=min(10, seconds), read=seconds)
    try:
        answer = connection.pool.urlopen(
            "GET", url, headers=headers, preload_content=False, retries=False, redirect=False, timeout=limit
        )
        if answer.status == 101:
            return answer
        with contextlib.closing(answer):
            raise _refusal(pod, answer.status, answer.read(4096))
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise ApiError(f"Cannot run a command in {full_name(pod)}: {error}", transient=True) from None


def _upgrade_with_retries(connection: Connection, pod: Object, url: str, deadline: float) -> Any:
    for pause in RETRY_PAUSES:
        try:
            return _upgrade(connection, pod, url, max(deadline - time.monotonic(), 1))
        except ApiError as error:
            if not error.transient or time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
    return _upgrade(connection, pod, url, max(deadline - time.monotonic(), 1))


def _pieces(answer: Any, deadline: float, max_bytes: int) -> Iterator[tuple[bytes, bytes]]:
    """Each frame's channel and data, until the server closes the stream."""
    from websocket import ABNF, WebSocketException, frame_buffer

    # urllib3 takes a 101 to have no body. The first frames may already be in the buffer beneath it.
    stream, sock, received = answer._original_response.fp, answer.connection.sock, 0

    def receive(size: int) -> bytes:
        nonlocal received
        if (left := deadline - time.monotonic()) <= 0:
            raise socket.timeout
        if sock:
            sock.settimeout(left)
        data = bytes(stream.read1(size))
        received += len(data)
        if not data:
            raise _Stopped("the connection was cut off")
        if received > max_bytes:
            raise _Stopped(f"it printed more than {max_bytes} bytes")
        return data

    frames, channel = frame_buffer(receive, True), b""
    try:
        while (frame := frames.recv_frame()).opcode != ABNF.OPCODE_CLOSE:
            data = cast(bytes, frame.data)
            if frame.opcode == ABNF.OPCODE_BINARY:
                channel, data = data[:1], data[1:]
            if frame.opcode in (ABNF.OPCODE_BINARY, ABNF.OPCODE_CONT):
                yield channel, data
    except WebSocketException as error:
        raise _Stopped(f"the answer is not a WebSocket stream: {error}") from None


def run_in_container(
    connection: Connection, pod: Object, container: str, command: Sequence[str], seconds: float, max_bytes: int
) -> Ran:
    """Raises ApiError if the command could not be started. It may be started twice, so it must only read."""
    deadline = time.monotonic() + seconds
    query = urlencode({"container": container, "command": list(command), "stdout": "true", "stderr": "true"}, True)
    url = f"{connection.host}{POD.path(name_of(pod), pod['metadata']['namespace'])}/exec?{query}"
    output, status = bytearray(), bytearray()
    failure, is_timed_out = "the stream ended before the command did", False
    with contextlib.closing(_upgrade_with_retries(connection, pod, url, deadline)) as answer:
        try:
            for channel, data in _pieces(answer, deadline, max_bytes):
                output += data if channel in (STDOUT, STDERR) else b""
                status += data if channel == STATUS else b""
        except socket.timeout:
            failure, is_timed_out = f"it did not end within {seconds:g} s", True
        except (_Stopped, OSError) as error:
            failure = str(error)
    with contextlib.suppress(ValueError, KeyError, TypeError):
        ended = json.loads(status)
        failure, is_timed_out = "" if ended["status"] == "Success" else ended["message"], False
    return Ran(output.decode("utf-8", "replace"), failure, is_timed_out)
