"""One call of gpu_vms: plans and runs each VM's steps. One VM's failure does not stop the others."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import find_cards
from ...gpu.catalogue import Catalogue
from ...gpu.pci import host_memory_mib, read_bus
from ...locks import locked
from ..allocation import Pool
from ..disk_record import DiskRecord
from ..ignition import ignition_bytes
from ..vm_outcome import Outcome, call_result
from ..vm_request import read_specs
from .bad_cards import Marks
from .boot_image import choose_image
from .host_users import with_host_users
from .plan import Plan, Planner
from .steps import Phase, Step, Steps
from .storage import Storage, default_folder
from .virsh import Virsh

LOCK_TIMEOUT = 600


class Hypervisor:
    def __init__(self, params: Mapping[str, Any]) -> None:
        self._sysfs_root = params["sysfs_root"].strip() or "/sys"
        if not os.path.isdir(self._sysfs_root):
            raise GpuFleetError(f"sysfs_root is {self._sysfs_root}, which is not a folder.")
        self._allow_boot_console = params["allow_boot_console"]
        self._specs, refusals = read_specs(params["vms"], params["bridge"], params["network"])
        names = [entry["name"].strip() for entry in params["vms"]]
        self._outcomes = {name: Outcome[Plan](refusals.get(name, "")) for name in names}
        self._warnings: list[str] = []
        self._bus = read_bus(self._sysfs_root)
        self._cards = with_host_users(find_cards(self._bus, Catalogue(params["catalogue"])), self._sysfs_root)
        self._virsh, self._marks = Virsh(params["uri"]), Marks(self._sysfs_root)
        folder = Path((params["storage_dir"] or "").strip() or default_folder())
        if not folder.is_absolute():
            raise GpuFleetError(f"storage_dir must be an absolute path, not {folder}.")
        image = (params["image"], params["image_sha256"], params["image_validate_certs"])
        self._steps = Steps(
            self._virsh,
            Storage(folder, lambda: self._virsh.platform.owner),
            self._marks,
            lambda: choose_image(params["cluster_images"], os.uname().machine, *image),
            ignition_bytes(params["ignition"]),
            params["autostart"],
            params["shutdown_timeout"],
            DiskRecord(**params["cluster"]) if params["cluster"] else None,
        )

    def _plan(self) -> dict[str, list[Step]]:
        """The steps that remain for each VM that has not failed."""
        domains = self._virsh.domains()
        self._pool = Pool(self._bus, self._cards, domains, self._allow_boot_console)
        marks = self._marks.read()
        for address, mark in marks.items():
            self._pool.rule_out(address, self._marks.problem(mark))
        specs = [spec for spec in self._specs if not self._outcomes[spec.name].reason]
        steps = {}
        for plan in Planner(self._pool, domains, host_memory_mib(self._sysfs_root), marks).plan(specs):
            outcome = self._outcomes[plan.spec.name]
            outcome.plan, outcome.reason = plan, plan.refusal or ""
            outcome.existed |= plan.domain is not None
            if not outcome.reason:
                with outcome.recording_failure(), _explaining():
                    steps[plan.spec.name] = self._steps.of(plan, domains)
        return steps

    def _run_phase(self, steps: Mapping[str, list[Step]], phase: Phase) -> None:
        due = [(self._outcomes[name], step) for name, own in steps.items() for step in own if step.phase is phase]
        batch_is_done = _run_batch([step for outcome, step in due if step.batch_items and not outcome.reason])
        for outcome, step in due:
            if not outcome.reason:
                with outcome.recording_failure(), _explaining():
                    if not (step.batch_items and batch_is_done):
                        step.run(*step.batch_items)
                    outcome.actions.append(step.text)

    def converge(self, check_mode: bool) -> None:
        steps = self._plan()
        first_plans = {name: own.plan for name, own in self._outcomes.items() if name in steps and own.plan}
        if check_mode:
            for name, own_steps in steps.items():
                self._outcomes[name].actions = [step.text for step in own_steps]
        elif any(steps.values()):
            # The guest's addresses are those of the VM as it runs now.
            placed = {name: plan.spec.bad_gpus for name, plan in first_plans.items()}
            self._specs = [replace(spec, bad_gpus=placed.get(spec.name, ())) for spec in self._specs]
            self._run_phase(steps, Phase.PREPARE)
            with locked(Path(self._sysfs_root), LOCK_TIMEOUT):
                # Another run may have taken cards meanwhile, so only what is picked under the lock counts.
                steps = self._after_removals(self._plan())
                self._run_phase(steps, Phase.MARK)
                self._run_phase(steps, Phase.DEFINE)
            self._run_phase(steps, Phase.START)
            self._run_phase(steps, Phase.AUTOSTART)
        # Last, since a shutdown that has to use force adds one.
        self._warnings = [f"{name}: {warning}" for name, plan in first_plans.items() for warning in plan.warnings]

    def _after_removals(self, steps: dict[str, list[Step]]) -> dict[str, list[Step]]:
        """A card is free only once its domain has really gone."""
        leaving = {spec.name for spec in self._specs if spec.state == "absent"} & steps.keys()
        self._run_phase({name: steps[name] for name in leaving}, Phase.DEFINE)
        self._specs = [spec for spec in self._specs if spec.name not in leaving]
        return self._plan() if leaving else steps

    def _vm_result(self, name: str, outcome: Outcome[Plan]) -> dict[str, Any]:
        plan = None if outcome.reason else outcome.plan
        return {
            **outcome.as_data(name),
            "gpus": [card.address for card in plan.cards] if plan else [],
            "devices": [device.address for device in plan.devices] if plan else [],
            "drift": plan.drift if plan else [],
            "disk": str(self._steps.disk_of(plan)) if plan else None,
            "bad_gpus": list(map(asdict, plan.spec.bad_gpus)) if plan else [],
        }

    def _card_results(self) -> Iterator[dict[str, Any]]:
        marks = self._marks.read()
        for card in self._cards:
            mark = marks.get(card.address)
            judged = replace(card, problems=(self._marks.problem(mark), *card.problems)) if mark else card
            yield {**judged.as_facts(), "holders": self._pool.holders(card.functions), "bad": mark and asdict(mark)}

    def result(self, diff_mode: bool) -> dict[str, Any]:
        vms = [self._vm_result(name, outcome) for name, outcome in self._outcomes.items()]
        return {
            **call_result(vms, self._virsh.uri, diff_mode),
            "cards": list(self._card_results()),
            "warnings": self._warnings,
        }


def _run_batch(steps: Sequence[Step]) -> bool:
    """After a failure the caller runs them one by one, so that each VM gets its own result."""
    if len(steps) > 1:
        with contextlib.suppress(GpuFleetError, OSError):
            steps[0].run(*(item for step in steps for item in step.batch_items))
            return True
    return False


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GpuFleetError(f"{error.filename or 'A file on the hypervisor'}: {error.strerror or error}.") from None


def converge(params: Mapping[str, Any], check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    hypervisor = Hypervisor(params)
    hypervisor.converge(check_mode)
    return hypervisor.result(diff_mode)
