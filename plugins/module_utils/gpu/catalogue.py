"""Finds a GPU model by its PCI ids, its product label or the name that a person typed."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import GpuFleetError
from .models import GPU_CLASSES, MODELS, SERVER_VIDEO_IDS, VENDOR_IDS, Model

_ID_FIELDS = ("vendor_id", "device_id", "subsystem_id")
CATALOGUE_OPTION: dict[str, Any] = {
    "type": "list",
    "elements": "dict",
    "default": [],
    "options": {
        "name": {"type": "str", "required": True},
        **{field: {"type": "str"} for field in ("vendor", "product", "system", "form", "family")},
        **{field: {"type": "raw"} for field in _ID_FIELDS},
        "memory_mib": {"type": "int"},
        "aliases": {"type": "list", "elements": "str"},
    },
}
_BRANDS = {"nvidia", "tesla", "amd", "instinct", "intel"}


@functools.lru_cache(maxsize=4096)
def words(name: str) -> frozenset[str]:
    """The words of a model's name, ignoring brand, case, order and punctuation."""
    return frozenset(re.findall(r"[a-z0-9]+", re.sub(r"(?<=\d)[ _-](?=gb\b)", "", name.lower()))) - _BRANDS


def _spellings(model: Model) -> list[frozenset[str]]:
    return [words(name) for name in (model.name, model.product, *model.aliases) if name and words(name)]


def is_called(model: Model, typed: str) -> bool:
    """Whether this is the model's full name, in any spelling, or its ids as in `10de:26b9`."""
    ids = [f"{model.vendor_id}:{device_id}" for device_id in model.device_ids]
    return words(typed) in _spellings(model) or typed.strip().lower() in ids


def answers_to(model: Model, typed: str) -> bool:
    """Also takes part of a name, by whole words: `H100` fits H100-PCIe, and `L40` does not fit L40S."""
    known = frozenset().union(*_spellings(model), words(f"{model.system or ''} {model.form or ''}"))
    # "PCIe" or "80GB" alone names no card.
    names_a_chip = any(re.fullmatch(r"(?!sxm|hbm)[a-z]*\d{1,5}(?!\d|gb?$)[a-z]*", word) for word in words(typed))
    return is_called(model, typed) or (names_a_chip and words(typed) <= known)


def _hex_id(entry: str, field: str, typed: Any) -> str:
    if not isinstance(typed, str):
        raise GpuFleetError(f"catalogue entry {entry}: YAML read {field} as the number {typed}. Put it in quotes.")
    digits = typed.strip().lower().removeprefix("0x")
    if not re.fullmatch("[0-9a-f]{4}", digits):
        raise GpuFleetError(f"catalogue entry {entry}: {field} is {typed!r}, not four hex digits as `lspci -nn` shows.")
    return digits


def _model_from(entry: Mapping[str, Any]) -> Model:
    """An entry with the name of a shipped model changes only the fields that it gives."""
    if not isinstance(entry, Mapping):
        raise GpuFleetError(f"A catalogue entry is a mapping such as {{name: L40S, system: l40s}}, not {entry!r}.")
    given: dict[str, Any] = {
        k: v.strip() if isinstance(v, str) else v for k, v in entry.items() if v is not None and str(v).strip()
    }
    name = str(given.pop("name", ""))
    if not words(name):
        raise GpuFleetError(f"A catalogue entry needs a model's name: {dict(entry)}")
    if unknown := given.keys() - CATALOGUE_OPTION["options"].keys():
        raise GpuFleetError(f"catalogue entry {name}: unknown keys {', '.join(sorted(unknown))}.")
    given.update({field: _hex_id(name, field, given[field]) for field in _ID_FIELDS if field in given})
    given.update({field: str(given[field]).lower() for field in ("vendor", "form") if field in given})
    given.update({field: str(given[field]) for field in ("product", "system", "family") if field in given})
    shipped = next((model for model in MODELS if words(name) in _spellings(model)), None)
    base = shipped or Model(name)
    # A module's arguments arrive converted, but an inventory file's do not.
    aliases = given.get("aliases", ())
    given["aliases"] = (*base.aliases, *map(str, aliases if isinstance(aliases, (list, tuple)) else [aliases]))
    if "memory_mib" in given:
        if not re.fullmatch("[0-9]{1,9}", memory := str(given["memory_mib"])):
            raise GpuFleetError(f"catalogue entry {name}: memory_mib is {memory!r}, not a whole number of MiB.")
        given["memory_mib"] = int(memory)
    if "vendor" not in given and "vendor_id" in given:
        given["vendor"] = vendor_name(given["vendor_id"]) or given["vendor_id"]
    elif "vendor" in given and "vendor_id" not in given:
        if given["vendor"] not in VENDOR_IDS:
            raise GpuFleetError(f"catalogue entry {name}: the vendor {given['vendor']!r} needs its vendor_id.")
        given["vendor_id"] = VENDOR_IDS[given["vendor"]]
    elif "vendor" not in given and not shipped:
        raise GpuFleetError(f"catalogue entry {name}: give its vendor (nvidia, amd or intel) or vendor_id.")
    return dataclasses.replace(base, **given)


def vendor_name(vendor_id: str) -> str | None:
    return next((name for name, known in VENDOR_IDS.items() if known == vendor_id), None)


def is_gpu_class(vendor_id: str, pci_class: str) -> bool:
    # Intel's processing accelerators are NPUs.
    return (
        vendor_name(vendor_id) is not None and pci_class in GPU_CLASSES and (vendor_id, pci_class) != ("8086", "1200")
    )


class Catalogue:
    """The user's own models, followed by the shipped ones."""

    def __init__(self, entries: Iterable[Mapping[str, Any]] | None = None) -> None:
        self._own = [_model_from(entry) for entry in entries or ()]
        self.models = [*self._own, *MODELS]
        self._by_spelling = {spelling: model for model in reversed(self.models) for spelling in _spellings(model)}

    def by_pci_id(self, vendor_id: str, device_id: str, subsystem_id: str | None = None) -> Model | None:
        for model in self.models:
            same_chip = model.vendor_id == vendor_id and device_id in (*model.device_ids, model.virtual_function_id)
            if same_chip and model.subsystem_id in (None, subsystem_id):
                return model
        return None

    def by_name(self, name: str) -> Model | None:
        """By full name or product label. A part of a name is never taken for the whole."""
        return self._by_spelling.get(words(name))

    def fitting(self, typed: str) -> list[Model]:
        """Part of a name, such as H100, may fit several."""
        if exact := self.by_name(typed):
            return [exact]
        return [model for model in self.models if answers_to(model, typed) and self.by_name(model.name) is model]

    def best_fit(self, typed: str | None) -> Model | None:
        return next(iter(self.fitting(typed or "")), None)

    def vendor_of_model(self, typed: str) -> str | None:
        """PCI ids, as in `1002:74a1`, tell the vendor even of a model that is not listed."""
        if known := self.best_fit(typed):
            return known.vendor
        by_ids = re.fullmatch("([0-9a-f]{4}):[0-9a-f]{4}", typed.strip().lower())
        return vendor_name(by_ids[1]) if by_ids else None

    def device_ids(self, vendor: str) -> list[str]:
        return sorted({each for model in self.models if model.vendor == vendor for each in model.device_ids})

    def is_gpu(self, vendor_id: str, device_id: str, pci_class: str) -> bool:
        if any((model.vendor_id, model.device_id) == (vendor_id, device_id) for model in self._own):
            return True
        return is_gpu_class(vendor_id, pci_class) and (vendor_id, device_id) not in SERVER_VIDEO_IDS


SHIPPED_MODELS = Catalogue()
