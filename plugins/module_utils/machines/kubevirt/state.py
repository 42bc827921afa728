"""A VM and its disk as the host cluster shows them, and what has failed for good."""

from __future__ import annotations

from dataclasses import dataclass

from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig, is_ours, is_terminating, name_of, owners_of
from ..disk_record import DiskRecord
from .definition import HOST_LABEL, OFF, RECORD, claims_of, devices_of

# DataVolumeError is read from the DataVolume, which has the cause and is never behind.
FAILED_STATUSES = ("ErrorUnschedulable", "ErrImagePull", "ImagePullBackOff", "ErrorPvcNotFound", "CrashLoopBackOff")
# KubeVirt starts no guest from a DataVolume in one of these phases.
UNFILLED_PHASES = ("Pending", "WaitForFirstConsumer", "PendingPopulation", "ImportScheduled", "ImportInProgress")
TROUBLES = (("Failure", "True"), ("Synchronized", "False"), ("PodScheduled", "False"))
RESTORED = "cdi.kubevirt.io/storage.prePopulated"


def _conditions(item: Object | None) -> list[Object]:
    return list(dig(item, "status", "conditions", default=()))


@dataclass(frozen=True)
class Vm:
    definition: Object
    instance: Object | None

    @property
    def name(self) -> str:
        return name_of(self.definition)

    @property
    def template(self) -> Object:
        return dict(dig(self.definition, "spec", "template", default={"spec": {}}))

    @property
    def running(self) -> bool:
        return bool(dig(self.instance, "status", "phase") == "Running")

    @property
    def held(self) -> set[str]:
        return set(devices_of(self.template["spec"]))

    @property
    def is_switched_on(self) -> bool:
        spec = self.definition["spec"]
        return bool(spec.get("running") or spec.get("runStrategy", OFF) != OFF)

    @property
    def is_going_down(self) -> bool:
        return self.instance is not None and (not self.is_switched_on or is_terminating(self.instance))

    @property
    def is_up(self) -> bool:
        return self.running and not self.is_going_down

    @property
    def is_off(self) -> bool:
        return not self.is_switched_on and self.instance is None

    @property
    def host_label(self) -> str:
        return str(dig(self.template, "spec", "nodeSelector", HOST_LABEL, default=""))

    @property
    def disk(self) -> str:
        return next(iter(claims_of(self.template["spec"])), "")

    @property
    def status(self) -> str:
        return str(dig(self.definition, "status", "printableStatus", default="not yet seen by KubeVirt"))

    @property
    def failure(self) -> str:
        """A launcher pod that cannot be made, for a quota or a device, leaves the status at Starting."""
        is_refused = any(str(c.get("reason")).startswith("FailedCreate") for c in self._troubles)
        return self.status if not self.running and (is_refused or self.status in FAILED_STATUSES) else ""

    @property
    def _troubles(self) -> list[Object]:
        return [c for c in _conditions(self.definition) if (c["type"], c["status"]) in TROUBLES]

    @property
    def complaint(self) -> str:
        """What KubeVirt says stands in its way. It keeps trying, also with a card that QEMU cannot open."""
        return "; ".join(c["message"].rstrip(".") for c in self._troubles if c.get("message"))


@dataclass(frozen=True)
class Disk:
    """The claim holds the data. It gets its DataVolume's labels and annotations, and may outlive it."""

    name: str
    volume: Object | None
    claim: Object | None

    @property
    def parts(self) -> list[Object]:
        return [part for part in (self.volume, self.claim) if part]

    @property
    def is_ours(self) -> bool:
        return all(map(is_ours, self.parts))

    @property
    def is_leaving(self) -> bool:
        return any(map(is_terminating, self.parts))

    @property
    def record(self) -> DiskRecord | None:
        return DiskRecord.found_in(" ".join(annotations_of(part).get(RECORD, "") for part in self.parts))

    @property
    def is_unfilled(self) -> bool:
        """Whether its import has yet to end, so that it holds nobody's data."""
        if self.volume is None or not self.is_ours or RESTORED in annotations_of(self.volume):
            return False
        is_its_claim = self.claim is None or any(
            owner["uid"] == self.volume["metadata"]["uid"] for owner in owners_of(self.claim)
        )
        return is_its_claim and (self.claim is None or dig(self.volume, "status", "phase") in UNFILLED_PHASES)

    @property
    def failure(self) -> str:
        for condition in _conditions(self.volume):
            reasons = ("Error", "ImagePullFailed", "ErrClaimNotValid", "ErrExceededQuota")
            if condition["status"] != "True" and condition.get("reason") in reasons:
                return f"{condition['reason']}: {condition.get('message', '')}".rstrip(". :")
        return "Failed" if dig(self.volume, "status", "phase") == "Failed" else ""

    @property
    def progress(self) -> str:
        status = dig(self.volume, "status", default={})
        told = [str(status[key]) for key in ("phase", "progress") if status.get(key) not in (None, "N/A")]
        # That may pass, or last for ever, as on a tainted host with local storage.
        told += [f"({c.get('message')})" for c in _conditions(self.volume) if c.get("reason") == "Unschedulable"]
        return " ".join(told)
