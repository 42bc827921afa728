"""The exec stream against a server that misbehaves."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab.kubelet_exec import BINARY, CLOSE, accept, frame
from plugins.module_utils.kube import exec as kube_exec
from plugins.module_utils.kube.client import ApiError
from plugins.module_utils.kube.connection import Connection

POD = {"metadata": {"name": "driver", "namespace": "operator"}}
SUCCESS = frame(BINARY, b"\x03" + json.dumps({"status": "Success"}).encode())
HANG = object()


@pytest.fixture
def run(monkeypatch):
    """Each answer is an HTTP status, or the bytes that follow the upgrade."""
    monkeypatch.setattr(kube_exec, "RETRY_PAUSES", (0, 0))
    left, done = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = left.pop(0)
            if isinstance(answer, int):
                self.send_error(answer)
                return
            accept(self)
            done.wait() if answer is HANG else self.wfile.write(answer)

    def run(*answers, seconds=60, max_bytes=10**6):
        left.extend(answers)
        host = f"http://127.0.0.1:{server.server_port}"
        connection = Connection({"host": host, "api_key": "token", "no_proxy": "127.0.0.1"})
        return kube_exec.run_in_container(connection, POD, "main", ["true"], seconds, max_bytes)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield run
        done.set()
        server.shutdown()


def test_long_and_split_messages_are_joined_and_a_ping_is_passed_over(run):
    split = frame(0x02, b"\x01caf\xc3") + frame(0x89, b"\x01ping") + frame(0x80, b"\xa9")
    ran = run(split + frame(BINARY, b"\x02" + b"x" * 70000) + SUCCESS + frame(CLOSE, b""))
    assert ran == kube_exec.Ran("caf\xe9" + "x" * 70000)


@pytest.mark.parametrize(
    ("end", "failure"), [(b"", "cut off"), (frame(CLOSE, b""), "ended before"), (b"\xff\x00", "not a WebSocket")]
)
def test_a_stream_without_a_status_is_a_failure(run, end, failure):
    ran = run(frame(BINARY, b"\x01part") + end)
    assert ran.output == "part" and failure in ran.failure


def test_output_has_a_limit(run):
    assert "more than 100 bytes" in run(frame(BINARY, b"\x01" + b"x" * 200) + SUCCESS, max_bytes=100).failure


def test_a_command_that_never_ends_is_left(run):
    assert run(HANG, seconds=0.2).is_timed_out


def test_a_passing_fault_is_retried_and_a_refusal_is_not(run):
    assert run(503, 429, SUCCESS) == kube_exec.Ran("")
    with pytest.raises(ApiError, match=r"operator/driver \(403\)"):
        run(403, SUCCESS)
