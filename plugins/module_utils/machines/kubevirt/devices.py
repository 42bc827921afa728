"""The host devices that HyperConverged permits: which resource stands for which model of card."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue, answers_to, is_called, vendor_name, words
from ...gpu.models import NVSWITCH_IDS, Model
from ...kube.client import Cluster
from ...kube.kinds import Kind, Object
from ...kube.objects import dig, full_name, name_of
from .kinds import HYPER_CONVERGED

NVSWITCH = Model("NVSwitch", NVSWITCH_IDS[0], other_device_ids=NVSWITCH_IDS[1:])
SELECTOR = "pciDeviceSelector"


def _ids(entry: Object) -> tuple[str, str]:
    vendor_id, _, device_id = str(entry.get(SELECTOR, "")).lower().partition(":")
    return vendor_id, device_id


def _by_ids(catalogue: Catalogue, vendor_id: str, device_id: str) -> Model | None:
    """A selector has no subsystem id, so the first model with the chip stands for all."""
    known = (m for m in (NVSWITCH, *catalogue.models) if m.vendor_id == vendor_id and device_id in m.device_ids)
    if model := catalogue.by_pci_id(vendor_id, device_id) or next(known, None):
        return model
    vendor = vendor_name(vendor_id)
    # Intel's ids are mostly those of network cards.
    is_gpu_vendor = vendor in ("nvidia", "amd")
    return (
        Model(f"{vendor_id}:{device_id}", device_id, vendor=str(vendor), vendor_id=vendor_id) if is_gpu_vendor else None
    )


class Permitted:
    """`models` has the models of each resource. There are several if selectors share a resource name."""

    def __init__(self, kind: Kind, settings: Object, catalogue: Catalogue) -> None:
        self._kind, self._settings, self._catalogue = kind, settings, catalogue
        self._path = (*HYPER_CONVERGED[kind], "permittedHostDevices", "pciHostDevices")
        self._entries: list[Object] = dig(settings, *self._path, default=[])
        found: dict[str, list[Model]] = {}
        for entry in self._entries:
            if not entry.get("disabled") and (model := _by_ids(catalogue, *_ids(entry))):
                found.setdefault(entry["resourceName"], []).append(model)
        self.switches = [resource for resource, models in found.items() if NVSWITCH in models]
        self.models = {name: list(dict.fromkeys(own)) for name, own in found.items() if name not in self.switches}

    @classmethod
    def read(cls, cluster: Cluster, catalogue: Catalogue) -> Permitted:
        for kind in HYPER_CONVERGED:
            for settings in cluster.items(kind):
                return cls(kind, settings, catalogue)
        raise GpuFleetError(
            f"{cluster.connection.host} has no HyperConverged, so it does not run OpenShift Virtualization. "
            "Set passthrough_vm_kubevirt_connection to the cluster that does."
        )

    def name_of(self, resource: str) -> str:
        return " or ".join(model.name for model in self.models.get(resource, ())) or resource

    def described(self, devices: Mapping[str, int]) -> str:
        return ", ".join(f"{count} {self.name_of(name)}" for name, count in devices.items()) or "none"

    def is_model(self, resource: str, typed: str) -> bool:
        return any(answers_to(model, typed) for model in self.models.get(resource, ()))

    def resource_for(self, typed: str, offered: Collection[str]) -> str:
        """`offered` are the resources of the VM's host, which settle a name that fits several."""
        fitting = [name for name, models in self.models.items() if any(is_called(model, typed) for model in models)]
        fitting = fitting or [name for name in self.models if self.is_model(name, typed)]
        if not fitting:
            raise GpuFleetError(self.refusal(self._model_called(typed), offered))
        fitting = [name for name in fitting if name in offered] or fitting[:1]
        if len(names := sorted({self.name_of(name) for name in fitting})) > 1:
            raise GpuFleetError(f"The model {typed!r} fits {' and '.join(names)} on this host. Name one of them.")
        if not all(answers_to(model, typed) for model in self.models[fitting[0]]):
            raise GpuFleetError(
                f"The resource {fitting[0]} stands for {names[0]}, so the VM could get either. Give each model its "
                f"own resourceName in HyperConverged {full_name(self._settings)}."
            )
        return fitting[0]

    def _model_called(self, typed: str) -> Model:
        ids = re.fullmatch("([0-9a-f]{4}):([0-9a-f]{4})", typed.lower())
        models = [_by_ids(self._catalogue, ids[1], ids[2])] if ids else self._catalogue.fitting(typed)
        known = [model for model in models if model and model.device_ids]
        if len(known) == 1:
            return known[0]
        advice = (
            f"It fits {', '.join(model.name for model in known)}: name one, to be shown the patch that permits it."
            if known
            else "Check its spelling, or add it with its PCI ids to gpu_catalogue."
        )
        permitted = ", ".join(sorted(map(self.name_of, self.models))) or "none"
        raise GpuFleetError(f"No permitted host device is of the model {typed!r}; permitted: {permitted}. {advice}")

    def refusal(self, model: Model, offered: Collection[str]) -> str:
        """A merge patch replaces the list, so it repeats the entries that are there."""
        version = self._kind.api_version.partition("/")[2]
        patch: Any = self._entries_with(model, offered)
        for key in reversed(self._path):
            patch = {key: patch}
        return (
            f"The {model.name} is not a permitted host device. An administrator of the host cluster permits it with "
            f"`oc patch hyperconvergeds.{version}.hco.kubevirt.io {name_of(self._settings)} "
            f"-n {self._settings['metadata']['namespace']} --type=merge -p {shlex.quote(json.dumps(patch))}`."
        )

    def _entries_with(self, model: Model, offered: Collection[str]) -> Sequence[Object]:
        ids = [(model.vendor_id, device_id) for device_id in model.device_ids]
        prefix, taken = f"{model.vendor}.com/", {entry["resourceName"] for entry in self._entries}
        # A vendor's own device plugin may offer the card already, under a name such as nvidia.com/AD102GL_L40S.
        external = [n for n in offered if n.startswith(prefix) and n not in taken and words(model.name) <= words(n)]
        new: Object = {"resourceName": prefix + re.sub(r"[^A-Za-z0-9]+", "_", model.name)}
        if external:
            new = {"resourceName": external[0], "externalResourceProvider": True}
        listed = {_ids(entry) for entry in self._entries}
        return [
            *({**entry, "disabled": False} if _ids(entry) in ids else entry for entry in self._entries),
            *({SELECTOR: ":".join(own).upper(), **new} for own in ids if own not in listed),
        ]
