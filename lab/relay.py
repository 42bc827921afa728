"""Carries connections from a listening socket made outside a sandbox to an address inside it."""

from __future__ import annotations

import contextlib
import socket
import sys
import threading


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _carry(client: socket.socket, address: tuple[str, int]) -> None:
    with client, contextlib.suppress(OSError), socket.create_connection(address) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
        answers.start()
        _copy(client, server)
        answers.join()


def main(descriptor: str, address: str, port: str) -> None:
    listener = socket.socket(fileno=int(descriptor))
    while True:
        threading.Thread(target=_carry, args=(listener.accept()[0], (address, int(port))), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
