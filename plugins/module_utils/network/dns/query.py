"""Asks a DNS server. Managed hosts have no dnspython, and the standard library can ask only the system's resolver."""

from __future__ import annotations

import ipaddress
import secrets
import socket
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import GpuFleetError
from ..options import given
from .names import label_text, wire_labels
from .plan import RecordSpec

SERVER_ARGUMENTS: dict[str, Any] = {
    "server": {"type": "str"},
    "port": {"type": "int"},
    "source_address": {"type": "str"},
    "wait_timeout": {"type": "int", "default": 30},
}
_TYPES = {"A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "PTR": 12, "AAAA": 28}
_TYPE_NAMES = {number: name for name, number in _TYPES.items()}
_STATUSES = {0: "NOERROR", 1: "FORMERR", 2: "SERVFAIL", 3: "NXDOMAIN", 4: "NOTIMP", 5: "REFUSED"}
_RECURSION_DESIRED, _TRUNCATED, _AUTHORITATIVE = 0x0100, 0x0200, 0x0400
_ATTEMPTS, _TIMEOUT = 3, 2
_MAX_LABELS = 256


class Answer(NamedTuple):
    name: str
    type: str
    value: str  # of an SOA, the serial


@dataclass(frozen=True)
class Reply:
    status: str
    is_authoritative: bool
    answers: list[Answer]

    def values(self, record_type: str) -> list[str]:
        return sorted(answer.value for answer in self.answers if answer.type == record_type)


def _name_at(message: bytes, offset: int) -> tuple[str, int]:
    """The name, and where the next field starts."""
    labels, end = [], None
    for _ in range(_MAX_LABELS):
        length = message[offset]
        if length >= 0xC0:
            end, offset = end or offset + 2, (length & 0x3F) << 8 | message[offset + 1]
        elif length:
            labels.append(label_text(message[offset + 1 : offset + 1 + length]))
            offset += 1 + length
        else:
            return ".".join(labels), end or offset + 1
    raise ValueError("a name never ends")


def _data_at(message: bytes, offset: int, length: int, kind: str) -> str:
    if kind in ("A", "AAAA"):
        return str(ipaddress.ip_address(message[offset : offset + length]))
    name, offset = _name_at(message, offset)
    return str(struct.unpack_from("!I", message, _name_at(message, offset)[1])[0]) if kind == "SOA" else name


def decode_reply(message: bytes) -> Reply:
    try:
        _, flags, question_count, answer_count = struct.unpack_from("!4H", message)
        offset = 12
        for _ in range(question_count):
            offset = _name_at(message, offset)[1] + 4
        answers = []
        for _ in range(answer_count):
            name, offset = _name_at(message, offset)
            number, _, _, length = struct.unpack_from("!HHIH", message, offset)
            if kind := _TYPE_NAMES.get(number):
                answers.append(Answer(name, kind, _data_at(message, offset + 10, length, kind)))
            offset += 10 + length
    except (IndexError, ValueError, struct.error):
        raise GpuFleetError("the reply is not a DNS message") from None
    return Reply(_STATUSES.get(flags & 15, f"status {flags & 15}"), bool(flags & _AUTHORITATIVE), answers)


@dataclass(frozen=True)
class NameServer:
    address: str
    port: int = 53
    source_address: str | None = None
    wait_timeout: float = 30

    @classmethod
    def of(cls, params: dict[str, Any], address: str = "127.0.0.1", port: int = 53) -> NameServer:
        """From SERVER_ARGUMENTS, with these for what is not given."""
        if not 0 < (params["port"] or port) < 2**16:
            raise GpuFleetError(f"port: {params['port'] or port} is not a port.")
        return cls(
            params["server"].strip().strip("[]") if given(params["server"]) else address,
            params["port"] or port,
            params["source_address"].strip() if given(params["source_address"]) else None,
            params["wait_timeout"],
        )

    def __str__(self) -> str:
        return self.address if self.port == 53 else f"{self.address} port {self.port}"

    def _exchange(self, message: bytes, transport: socket.SocketKind) -> bytes:
        family, _, _, _, target = socket.getaddrinfo(self.address, self.port, type=transport)[0]
        with socket.socket(family, transport) as connection:
            connection.settimeout(_TIMEOUT)
            if self.source_address:
                connection.bind((self.source_address, 0))
            connection.connect(target)
            if transport == socket.SOCK_DGRAM:
                connection.send(message)
                return connection.recv(65535)
            connection.sendall(struct.pack("!H", len(message)) + message)
            with connection.makefile("rb") as stream:
                return stream.read(int.from_bytes(stream.read(2), "big"))

    def ask(self, name: str, record_type: str) -> Reply:
        labels = b"".join(bytes([len(label)]) + label for label in wire_labels(name) if label)
        header = struct.pack("!6H", secrets.randbits(16), _RECURSION_DESIRED, 1, 0, 0, 0)
        message = header + labels + struct.pack("!BHH", 0, _TYPES[record_type], 1)
        problem = "it answered another question"
        for _ in range(_ATTEMPTS):
            try:
                reply = self._exchange(message, socket.SOCK_DGRAM)
                if int.from_bytes(reply[2:4], "big") & _TRUNCATED:
                    reply = self._exchange(message, socket.SOCK_STREAM)
                if reply[:2] == message[:2]:
                    return decode_reply(reply)
            except (OSError, UnicodeError, GpuFleetError) as error:
                problem = getattr(error, "strerror", None) or str(error)
        raise GpuFleetError(f"The DNS server {self} gave no answer for {name} {record_type}: {problem}.")

    def mismatch(self, spec: RecordSpec, authoritative: bool = False) -> str | None:
        """How the server's answer differs from the requested record."""
        reply = self.ask(spec.name, spec.type)
        values = reply.values(spec.type)
        is_valid = reply.status in ("NOERROR", "NXDOMAIN") and (reply.is_authoritative or not authoritative)
        # dnsmasq without an upstream server refuses a name that it does not know.
        is_gone = reply.status == "REFUSED" and not spec.present and not authoritative
        if is_gone or (is_valid and (spec.value in values) == spec.present):
            return None
        seen = (", ".join(values) or reply.status.replace("NOERROR", "nothing")) + (
            "" if reply.is_authoritative or not authoritative else " without authority"
        )
        wanted = f"it should be {spec.value}" if spec.present else f"{spec.value} should be gone"
        return f"{self} answers {seen} for {spec.name} {spec.type}, and {wanted}."

    def unmet(self, specs: Sequence[RecordSpec], authoritative: bool = False) -> dict[RecordSpec, str]:
        """Waits until the server answers as requested, and returns the records for which it does not."""
        deadline, pause = time.monotonic() + self.wait_timeout, 0.05
        while True:
            problems = {}
            for index, spec in enumerate(specs):
                try:
                    if problem := self.mismatch(spec, authoritative):
                        problems[spec] = problem
                except GpuFleetError as error:
                    problems.update(dict.fromkeys(specs[index:], str(error)))
                    break
            if not problems or time.monotonic() >= deadline:
                return problems
            specs = list(problems)
            time.sleep(pause)
            pause = min(pause * 2, 2)

    def confirm(self, specs: Sequence[RecordSpec], authoritative: bool = False) -> None:
        if problems := list(dict.fromkeys(self.unmet(specs, authoritative).values())):
            raise GpuFleetError(f"After {self.wait_timeout:g} s the live query fails: {' '.join(problems[:4])}")
