"""A folder, a private network and the processes that run in it.

All state is in the folder, so any process can attach to a running sandbox, restart a service or stop it all.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from lab import paths, site
from lab.errors import LabError
from lab.files import write_whole

T = TypeVar("T")
Command = Sequence[str | Path]

HOLDER = "namespaces"
NO_USER_NAMESPACES = """This system does not let you create user namespaces, which keep the lab off your network: {}
On Ubuntu 24.04 and later, allow them until the next boot with:
  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
Elsewhere check the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone, or run the lab as root."""


def wait_until(probe: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Returns the first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"Waited {timeout:.0f} s in vain for {what}")
        time.sleep(0.05)
    return found


def _started_at(pid: int) -> str | None:
    """Tells a process from a later one with the same id. None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    # A killed process shows as a zombie while its other threads still hold its ports.
    state, threads, started = fields[0], fields[17], fields[19]
    return None if (state, threads) == ("Z", "1") else started


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._children: list[subprocess.Popen[bytes]] = []

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, label: str = "test") -> Iterator[Sandbox]:
        paths.RUNS.mkdir(parents=True, exist_ok=True)
        sandbox = cls(Path(tempfile.mkdtemp(prefix=f"{label}-", dir=paths.RUNS)))
        try:
            sandbox.open()
            yield sandbox
        finally:
            sandbox.close()

    def open(self) -> None:
        """Creates the namespaces, with a private /run and a bridge that has no way out."""
        for part in ("bin", "log", "services"):
            (self.folder / part).mkdir(parents=True, exist_ok=True)
        unshare = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
        trial = subprocess.run([*unshare, "mount", "-t", "tmpfs", "tmpfs", "/run"], capture_output=True, text=True)
        if trial.returncode:
            raise LabError(NO_USER_NAMESPACES.format(trial.stderr.strip()))
        self._spawn(HOLDER, [*unshare, "sleep", "infinity"])
        holder = Path(f"/proc/{self.pid(HOLDER)}/comm")
        self.wait_until(HOLDER, lambda: holder.read_text() == "sleep\n")
        self.run(["mount", "-t", "tmpfs", "tmpfs", "/run"])
        self.ip("link set lo up", f"link add {site.BRIDGE} type bridge", f"link set {site.BRIDGE} up")
        # The first address is the one that a DHCP server on the bridge answers from.
        self.ip(*(f"address add {ip}/24 dev {site.BRIDGE}" for ip in (site.SERVICES, site.GATEWAY, site.API)))
        self.write_program("python", self.inside([sys.executable]))
        self.write_program("systemctl", self.lab_module("lab.systemctl"))

    def close(self) -> None:
        """Stops every process that was started here and deletes the folder."""
        self.stop(*(record.stem for record in self.folder.glob("services/*.json")), how=signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def is_open(self) -> bool:
        return self.pid(HOLDER) is not None

    def holds_this_process(self) -> bool:
        return Path("/proc/self/ns/user").samefile(f"/proc/{self.pid(HOLDER)}/ns/user")

    def inside(self, command: Command) -> list[str]:
        """The command line that runs `command` in the sandbox."""
        enter = ["nsenter", f"--target={self.pid(HOLDER)}", "--user", "--net", "--mount", "--preserve-credentials"]
        environment = ["env", f"--chdir={self.folder}", f"PATH={self.folder / 'bin'}:{paths.search_path()}"]
        return [*enter, *environment, *map(str, command)]

    def lab_module(self, module: str, *arguments: str) -> list[str]:
        """The command line of one of the lab's own programs, which take the sandbox's folder first."""
        return ["env", f"PYTHONPATH={paths.CHECKOUT}", sys.executable, "-m", module, str(self.folder), *arguments]

    def run(self, command: Command, check: bool = True, stdin: str = "") -> subprocess.CompletedProcess[str]:
        line = self._from_here(self.inside(command))
        done = subprocess.run(line, input=stdin, capture_output=True, text=True, timeout=120)
        if check and done.returncode:
            raise LabError(f"{shlex.join(map(str, command))} failed: {done.stderr.strip() or done.stdout.strip()}")
        return done

    def ip(self, *commands: str) -> None:
        self.run(["ip", "-batch", "-"], stdin="\n".join(commands) + "\n")

    def write_program(self, name: str, command: Command) -> None:
        """Puts a program on the sandbox's PATH."""
        program = self.folder / "bin" / name
        program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        program.chmod(0o755)

    def host_vars(self) -> dict[str, Any]:
        """Inventory variables of a managed host whose modules run in the sandbox."""
        return {
            "ansible_connection": "local",
            "ansible_python_interpreter": str(self.folder / "bin/python"),
            "ansible_become": False,
        }

    def start(self, service: str, command: Command, env: Mapping[str, str] | None = None) -> None:
        """Starts a program that stays in the foreground."""
        self._spawn(service, self.inside(["env", *(f"{k}={v}" for k, v in (env or {}).items()), *command]))

    def restart(self, service: str) -> None:
        self.stop(service)
        self._spawn(service, self._record(service)["command"])

    def publish(self, service: str, address: str, port: int) -> int:
        """Makes a TCP port of the sandbox reachable on this machine's loopback, and returns the port there."""
        with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
            relay = [sys.executable, f"{paths.CHECKOUT}/lab/relay.py", str(listener.fileno()), address, str(port)]
            self._spawn(f"{service}-relay", self.inside(relay), pass_fds=[listener.fileno()])
            return int(listener.getsockname()[1])

    def pid(self, service: str) -> int | None:
        """The service's process id while it runs."""
        try:
            record = self._record(service)
        except FileNotFoundError:
            return None
        return record["pid"] if record["started"] and _started_at(record["pid"]) == record["started"] else None

    def stop(self, *services: str, how: signal.Signals = signal.SIGTERM) -> None:
        for pid in [self.pid(service) for service in services]:
            if pid:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, how)
        wait_until(lambda: not any(map(self.pid, services)), f"the end of {', '.join(services)}")
        self._children = [child for child in self._children if child.poll() is None]

    def log(self, service: str) -> str:
        return (self.folder / "log" / f"{service}.log").read_text(errors="replace")

    def wait_until(self, service: str, probe: Callable[[], T | None], timeout: float = 120) -> T:
        """Waits for a service to come up, and shows its log if it dies first."""

        def alive_and_ready() -> T | None:
            if not self.pid(service):
                raise LabError(f"{service} ended. The end of its log:\n{self.log(service)[-3000:]}")
            return probe()

        return wait_until(alive_and_ready, f"{service} to start (its log is in {self.folder / 'log'})", timeout)

    def _from_here(self, command: list[str]) -> list[str]:
        """The kernel refuses to enter a user namespace twice, so a process that is inside leaves nsenter out."""
        if command[0] == "nsenter" and self.holds_this_process():
            return command[command.index("env") :]
        return command

    def _record(self, service: str) -> dict[str, Any]:
        return dict(json.loads((self.folder / "services" / f"{service}.json").read_text()))

    def _spawn(self, service: str, command: list[str], pass_fds: Sequence[int] = ()) -> None:
        with open(self.folder / "log" / f"{service}.log", "ab") as log:
            child = subprocess.Popen(
                self._from_here(command),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        self._children.append(child)
        record = {"pid": child.pid, "started": _started_at(child.pid), "command": command}
        write_whole(self.folder / "services" / f"{service}.json", json.dumps(record))
