"""One recipe file's content, checked by itself."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...kube.kinds import Object
from ..nvidia.driver_rules import DRIVER_OPTIONS, DriverOptions
from .accelerators import accelerator_named, intent_named
from .versions import Range

ARCHITECTURE, MEMORY = "architecture", "gpu_memory_mib"
# By vendor, the constraint on its operator's version.
OPERATOR_CONSTRAINTS = {"nvidia": "gpu_operator", "amd": "amd_operator"}
RANGES = ("openshift", "kubernetes", *OPERATOR_CONSTRAINTS.values(), "driver", "gpu_count", MEMORY)
SETTINGS = ("cluster_policy", "driver", "device_config", "images", "tuning")
KEYS = ("name", "description", "base", "criteria", "aliases", "constraints", *SETTINGS)
ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64"}
# A size outside this range was given in GB or in bytes by mistake.
PLAUSIBLE_MIB = range(1024, 2**24)


@dataclass(frozen=True)
class Recipe:
    """`accelerators` and `intent` are None where it says nothing. `rank` is its folder's; ours is 0."""

    name: str
    file: str
    rank: int
    base: str | None
    accelerators: frozenset[str] | None
    intent: str | None
    ranges: Mapping[str, Range]
    architectures: frozenset[str] | None
    settings: Object


def _map(what: str, value: Any, keys: Collection[str] | None = None) -> Object:
    if not isinstance(value, (dict, type(None))):
        raise GpuFleetError(f"{what} must be a map, not {str(value)[:100]!r}")
    for key in value or ():
        if keys and key not in keys:
            close = difflib.get_close_matches(key[:50], keys, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}"
            raise GpuFleetError(f"{what} has no key {key[:100]} ({hint})")
    return dict(value or {})


def _text(what: str, value: Any) -> str:
    if not isinstance(value, (str, type(None))):
        raise GpuFleetError(f"{what} must be one text, not {str(value)[:100]}")
    return value or ""


def _texts(what: str, value: Any) -> list[str]:
    return [_text(what, entry) for entry in (value if isinstance(value, list) else [value]) if entry]


def _words(what: str, value: Any) -> list[str]:
    return [word for entry in _texts(what, value) for word in re.split(r"\s*(?:,|\|\|)\s*", entry) if word]


def _architectures(what: str, value: Any) -> list[str]:
    names = [name.lower().removeprefix("linux/") for name in _words(what, value)]
    if not names or not set(names) <= ARCHITECTURES.keys():
        raise GpuFleetError(f"{what} must list amd64, arm64 or both, not {str(value)[:100]}")
    return sorted({ARCHITECTURES[name] for name in names})


def _range(name: str, typed: Any) -> Range:
    text = _text(f"constraints.{name}", typed)
    if name == MEMORY and (
        re.search("[a-zA-Z.]", text) or any(int(n) not in PLAUSIBLE_MIB for n in re.findall(r"[0-9]{1,20}", text))
    ):
        raise GpuFleetError(f"{MEMORY} is {text[:100]!r}, but counts whole MiB as the driver does: an H100 has 81559")
    try:
        allowed = Range.parse(text)
    except GpuFleetError as error:
        raise GpuFleetError(f"constraints.{name}: {error}") from None
    if not allowed:
        raise GpuFleetError(f"constraints.{name} is {text!r}, an empty range")
    return allowed


def _image(name: str, typed: Any) -> Object:
    what = f"images.{name}"
    image = _map(what, typed, ("image", "command", "architectures") if name == "smoke_test" else ("architectures",))
    read: Object = {"architectures": _architectures(f"{what}.architectures", image.get("architectures"))}
    if name == "smoke_test":
        read |= {"image": _text(f"{what}.image", image.get("image"))}
        # Without one, an earlier recipe's value stays, which is right for a mirror of that image.
        read |= {"command": _texts(what, image["command"])} if "command" in image else {}
        if not re.fullmatch(r"\S+", read["image"]):
            raise GpuFleetError(f"{what} needs the name of an image")
    return read


def _tuning(typed: Any) -> Object:
    """Both as maps, so that a later recipe replaces one argument and keeps the others."""
    tuning = _map("tuning", typed, ("kernel_arguments", "sysctls"))
    arguments = [word for entry in _texts("kernel_arguments", tuning.get("kernel_arguments")) for word in entry.split()]
    names = [argument.partition("=")[0] for argument in arguments]
    # Repeated arguments, such as hugepagesz and hugepages, must stay together and in order.
    repeated = " ".join(sorted(name for name, count in Counter(names).items() if count > 1))
    by_name: dict[str, str] = {}
    for name, argument in zip(names, arguments):
        if not re.fullmatch(r"[\w.-]+(=[!#-&(-~]*)?", argument, re.ASCII):
            raise GpuFleetError(f"{argument[:100]!r} is not a kernel argument")
        key = repeated if name in repeated.split() else name
        by_name[key] = f"{by_name.get(key, '')} {argument}".strip()
    sysctls = _map("tuning.sysctls", tuning.get("sysctls"))
    for name, value in sysctls.items():
        if not re.fullmatch(r"\w+([./][\w-]+)+", name, re.ASCII) or not _text(name, value).isprintable():
            raise GpuFleetError(f"the sysctl {name[:100]!r} needs a name like vm.swappiness and a value on one line")
    return _keeping_nulls({"kernel_arguments": by_name, "sysctls": sysctls}, tuning)


def _keeping_nulls(read: Object, typed: Object) -> Object:
    return {key: None if typed.get(key, ()) is None else value for key, value in read.items()}


def _settings(content: Object) -> Object:
    driver = _map("driver", content.get("driver"), list(DRIVER_OPTIONS))
    source_options = vars(DriverOptions.read({key: _text(f"driver.{key}", value) for key, value in driver.items()}))
    images = _map("images", content.get("images"))
    read = {
        "cluster_policy": _map("cluster_policy", content.get("cluster_policy")),
        "device_config": _map("device_config", content.get("device_config")),
        "driver": {key: source_options[key] or None for key in driver},
        "images": {name: None if image is None else _image(name, image) for name, image in images.items()},
        "tuning": _tuning(content.get("tuning")),
    }
    return _keeping_nulls(read, content)


def _read(document: Mapping[str, Any], catalogue: Catalogue) -> Recipe:
    content = _map("a recipe", document["content"], KEYS)
    criteria = _map("criteria", content.get("criteria"), ("accelerator", "intent"))
    constraints = _map("constraints", content.get("constraints"), (*RANGES, ARCHITECTURE))
    name, accelerator = _text("name", content.get("name")).lower(), _text("accelerator", criteria.get("accelerator"))
    aliases = _words("aliases", content.get("aliases"))
    if not name:
        raise GpuFleetError("it has no name")
    if blank := [key for key, value in criteria.items() if not value]:
        raise GpuFleetError(f"criteria.{blank[0]} is blank. Leave it out to match all")
    if aliases and not accelerator:
        raise GpuFleetError("aliases are further accelerators, so criteria.accelerator must name the first")
    has_architecture = ARCHITECTURE in constraints
    return Recipe(
        name=name,
        file=document["file"],
        rank=document["rank"],
        base=_text("base", content.get("base")).lower() or None,
        accelerators=frozenset(accelerator_named(catalogue, n) for n in [accelerator, *aliases] if n) or None,
        intent=intent_named(_text("intent", criteria.get("intent"))),
        ranges={key: _range(key, value) for key, value in constraints.items() if key in RANGES},
        architectures=frozenset(_architectures(ARCHITECTURE, constraints[ARCHITECTURE])) if has_architecture else None,
        settings=_settings(content),
    )


def read_recipe(document: Mapping[str, Any], catalogue: Catalogue) -> Recipe:
    try:
        return _read(document, catalogue)
    except GpuFleetError as error:
        raise GpuFleetError(f"Recipe {document['file']}: {str(error).rstrip('.')}.") from None
