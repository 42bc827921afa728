"""Chooses the driver image when no version is given: one that the operator ships, changed only by an upgrade."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import dig
from .driver_rules import NVIDIA_REPOSITORY, DriverOptions, default_branch
from .driver_specs import Driver, pin_of
from .release import Release


@dataclass(frozen=True)
class DriverChooser:
    """`upgrade_to` is empty except in an upgrade. `running` is the branch of each digest that a node has loaded."""

    release: Release
    upgrade_to: str
    running: Mapping[str, int]

    def branch_of(self, version: str) -> int:
        return self.release.branch_of(version) or self.running.get(version, 0)

    def exceeds(self, driver: Driver, max_branch: int) -> bool:
        """Whether it is of a later branch, or would be after the upgrade."""
        if self.upgrade_to and not driver.version:
            return default_branch(self.upgrade_to) > max_branch
        return self.branch_of(driver.version) > max_branch

    def _follows(self, pin: Object, options: DriverOptions) -> bool:
        """Whether an upgrade replaces this pin. From 26.7 the operator needs a tag suffix that older tags lack."""
        if not self.upgrade_to:
            return False
        if pin["version"].startswith("sha256:"):
            return pin.get("repository") in (options.repository, self.release.default("DRIVER").get("repository"))
        return bool(options.max_branch and self.release.rolls_each_class and pin.get("repository") == NVIDIA_REPOSITORY)

    def driver_settings(self, options: DriverOptions, present: Driver, is_new: bool, site_pin: str = "") -> Object:
        """`site_pin` is the ClusterPolicy's own version, which a class that inherited it keeps."""
        settings, pin = options.settings(present.spec, self.release.version), pin_of(present.spec)
        if options.version or present.spec.get("usePrecompiled"):
            return settings
        is_too_new = bool(options.max_branch) and self.exceeds(present, options.max_branch)
        if pin:
            may_follow = options.max_branch or (present.resource and pin["version"] != site_pin)
            moves = is_too_new or (may_follow and self._follows(pin, options))
        else:
            moves = is_too_new or bool(present.resource or (is_new and options.max_branch))
        shipped = self.release.driver(options.max_branch) if moves else {}
        if is_too_new and not shipped:
            raise GpuFleetError(
                f"GPU Operator {self.release.version} names no driver of branch {options.max_branch} or older. "
                "Name a version with nvidia_operator_driver_version or nvidia_operator_driver_classes."
            )
        return {**shipped, **settings}

    def gdrcopy_settings(self, spec: Object, named: Object) -> Object:
        """An NVIDIADriver has no default for this image. `named` is what the user's settings say of GDRCopy."""
        section, shipped = spec.get("gdrcopy") or {}, self.release.default("GDRCOPY")
        if not (section.get("enabled") and shipped) or pin_of(named):
            return {}
        pin = pin_of(section)
        is_shipped = pin.get("repository") == dig(named, "repository", default=shipped["repository"])
        moves = not pin or (self.upgrade_to and is_shipped and pin["version"].startswith("sha256:"))
        own = {key: section[key] for key in ("repository", "image") if section.get(key)}
        return {"gdrcopy": {**shipped, **own}} if moves else {}
