"""Forks a process for each module call, from one that has already imported the libraries and module_utils.

multiprocessing's fork server would not do: its children skip `atexit`, where the client deletes its copies of keys.
"""

import functools
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading

from lab import paths

PRELOADED = ["ansible.module_utils.basic", "cryptography.x509", "kubernetes.client.rest", "kubernetes.config"]
PRELOADED += [
    ".".join(file.relative_to(paths.CHECKOUT).with_suffix("").parts)
    for file in paths.CHECKOUT.glob("plugins/module_utils/**/*.py")
]
_starting = threading.Lock()


@functools.cache
def _server():
    """The server ends when this socket closes, which is when this process ends."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        return ours, subprocess.Popen([sys.executable, "-m", __name__], stdin=theirs, cwd=paths.CHECKOUT)


def run_forked(module, argument, environment, timeout):
    """What `python -m module argument` prints: its output and its errors."""
    with _starting:
        server, _process = _server()
    request = {"module": module, "argument": argument, "environment": environment, "timeout": timeout}
    reading, writing = os.pipe()
    with open(reading) as output, tempfile.TemporaryFile("w+") as errors:
        with open(writing, "w"):
            socket.send_fds(
                server, [json.dumps(request | {"folder": os.getcwd()}).encode()], [writing, errors.fileno()]
            )
        printed = output.read()
        errors.seek(0)
        return printed, errors.read()


def _next_call():
    """Returns only in a child, with its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, outputs, _flags, _sender = socket.recv_fds(requests, 1 << 20, 2)
            if not request:
                sys.exit()
            if is_child := os.fork() == 0:
                for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
                    os.dup2(descriptor, target)
            for descriptor in outputs:
                os.close(descriptor)
            if is_child:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return json.loads(request)


def _run(module, argument, environment, timeout, folder):
    signal.alarm(timeout)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    # The client reads this variable once, when it is imported.
    sys.modules["kubernetes.config.kube_config"].KUBE_CONFIG_DEFAULT_LOCATION = environment["KUBECONFIG"]
    sys.argv[1:] = [argument]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for name in PRELOADED:
        importlib.import_module(name)
    # Or each child would copy these pages, only to look for garbage in them.
    gc.freeze()
    _run(**_next_call())
