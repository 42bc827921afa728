"""What the suite needs to know of a provider. adapters/NAME.py has a subclass, also named Adapter."""

import abc
from dataclasses import dataclass

from tests.support.running import run_module

CARDS = ("L40S", "L40S", "T4")


@dataclass(frozen=True)
class Machine:
    """A VM as its server has it. Read it from there, and not through the collection's code."""

    running: bool
    # Sorted, and spelled as in CARDS.
    models: list[str]
    cpus: int
    memory_mib: int
    mac: str
    # As JSON text. None if it has none.
    ignition: str | None
    # The one of `disks()` that it boots from.
    disk: object


class Base(abc.ABC):
    # A pattern for each write of the module, in its HTTP requests, command lines, or `os.rename` and `os.remove`.
    writes = ""
    # What the options hold that no result may show.
    secrets = ()
    # Whether the module must run inside the sandbox to reach the server.
    is_inside = False

    @abc.abstractmethod
    def __init__(self, sandbox):
        """Starts a server whose only host with GPUs has CARDS, and memory for three VMs of the default size."""
        self.sandbox = sandbox

    @abc.abstractmethod
    def options(self):
        """The module's options, but for vms, cluster and ignition."""

    def vm_options(self):
        """What each entry of `vms` needs beside those of gpu_vms."""
        return {}

    @abc.abstractmethod
    def reset(self):
        """Removes every VM, foreign ones too, and all that the module has left."""

    @abc.abstractmethod
    def add_foreign(self, name, model):
        """Someone else's running VM with one such card, under the name that ours would get for the FQDN `name`."""

    @abc.abstractmethod
    def machines(self):
        """Each Machine by its node's FQDN, foreign ones too, once the server has acted on the writes so far."""

    @abc.abstractmethod
    def disks(self):
        """A set with a value for each VM's disk, attached or kept. One that is made again gets another value."""

    @abc.abstractmethod
    def everything(self):
        """A value that differs after any write to the server."""

    def leftovers(self):
        """The names of what the module has made for VMs beside them and their disks, such as their Ignition."""
        return []

    def call(self, module, arguments, check, writes_allowed):
        return run_module(
            module,
            self.options() | arguments,
            check=check,
            diff=True,
            sandbox=self.sandbox if self.is_inside else None,
            dies=writes_allowed and (self.writes, writes_allowed),
        )

    def stop(self):  # noqa: B027
        """Ends what closing the sandbox would not."""
