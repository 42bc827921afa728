"""The writes to vCenter. Each is one task, which vCenter carries out whole also if this process is killed."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from ..swapping import BadCard
from .connection import Session, vim
from .host import BAD_CARD_ATTRIBUTE, stored_form
from .inventory import read_config
from .model import Config

SHUTDOWN_SECONDS = 180


class Machine:
    """A VM that is being worked on. A new one has a `ref` once it is cloned."""

    def __init__(self, session: Session, name: str, ref: Any, warnings: list[str]) -> None:
        self._session, self._name, self.ref, self._warnings = session, name, ref, warnings

    def _finish(self, task: Any, doing: str) -> Any:
        return self._session.finish(task, f"{doing} {self._name}")

    def config(self) -> Config:
        return read_config(self._session, self.ref)

    def clone(self, template: Any, folder: Any, location: Any, config: Any) -> None:
        spec = vim.vm.CloneSpec(location=location, config=config, powerOn=False, template=False)
        self.ref = self._finish(template.CloneVM_Task(folder, self._name, spec), "cloning the template to")

    def relocate(self, location: Any) -> None:
        self._finish(self.ref.RelocateVM_Task(location), "moving")

    def upgrade(self, version: int) -> None:
        self._finish(self.ref.UpgradeVM_Task(f"vmx-{version}"), "upgrading the hardware of")

    def reconfigure(self, spec: Any) -> None:
        self._finish(self.ref.ReconfigVM_Task(spec), "reconfiguring")

    def write_notes(self, notes: str) -> None:
        self.reconfigure(vim.vm.ConfigSpec(annotation=notes))

    def power_on(self, host: Any) -> None:
        self._finish(self.ref.PowerOnVM_Task(host), "starting")

    def _is_off(self) -> bool:
        return bool(self.ref.runtime.powerState == "poweredOff")

    def shut_down(self) -> None:
        deadline, problem = time.monotonic() + SHUTDOWN_SECONDS, f"it did not shut down in {SHUTDOWN_SECONDS} s"
        try:
            self.ref.ShutdownGuest()
            while not self._is_off() and time.monotonic() < deadline:
                time.sleep(1)
        except (vim.fault.ToolsUnavailable, vim.fault.InvalidState):
            problem = "its guest could not be asked to shut down"
        if not self._is_off():
            self._warnings.append(f"{problem}, and was powered off.")
            self._finish(self.ref.PowerOffVM_Task(), "powering off")

    def destroy(self) -> None:
        """vCenter deletes every disk that is attached."""
        self._finish(self.ref.Destroy_Task(), "deleting")


def write_mark(session: Session, host: Any, mark: BadCard) -> None:
    manager, name = session.content.customFieldsManager, BAD_CARD_ATTRIBUTE + mark.address
    known = next((each for each in manager.field or () if each.name == name), None)
    attribute = known or manager.AddCustomFieldDef(name, vim.HostSystem)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    manager.SetField(host, attribute.key, stored_form(replace(mark, time=now)))
