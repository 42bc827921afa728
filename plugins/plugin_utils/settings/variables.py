"""The collection's variables, as the roles' argument specifications declare them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load
from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils.errors import GpuFleetError
from .typed_text import from_text

NODE, SERVER, CLUSTER, UNITED = "node", "server", "cluster", "cluster, united over the hosts"
_SCOPE_LINES = {f"Scope: {scope}.": scope for scope in (NODE, SERVER, CLUSTER, UNITED)}
# Not `choices` of the argument specifications, which would refuse " Enforce".
CHOICES = {
    "repair_action": ("auto", "reboot", "maintenance"),
    "gpu_tenancy_mode": ("audit", "protect", "enforce"),
    **dict.fromkeys(("gpu_monitoring_state", "gpu_tenancy_state", "stack_state"), ("present", "absent")),
    "gpu_health_level": ("quick", "medium", "long"),
}
_ROLES_FOLDER = Path(__file__).parents[3] / "roles"


@dataclass(frozen=True)
class Variable:
    name: str
    role: str  # empty where every role reads it
    scope: str
    type: str = "raw"
    default: Any = None
    is_secret: bool = False

    @property
    def short_name(self) -> str:
        return self.name.removeprefix(f"{self.role}_")

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    def read(self, typed: Any) -> Any:
        """The value in one spelling. An empty one, as a survey leaves it, is the default."""
        typed = typed.strip() if isinstance(typed, str) else typed
        if typed is None or typed == "":
            return None if self.default == "" else self.default
        if self.is_switch:
            try:
                return boolean(str(typed))
            except TypeError:
                raise self._wrong(typed, "true or false") from None
        if self.type == "int" or isinstance(self.default, int):
            if not re.fullmatch(r"[0-9]{1,12}(\.0*)?", str(typed)):
                raise self._wrong(typed, "a whole number")
            return int(float(typed))
        if self.name in CHOICES and str(typed).lower() not in CHOICES[self.name]:
            raise self._wrong(typed, " or ".join(CHOICES[self.name]))
        if self.type == "str" and isinstance(typed, (Mapping, list)):
            raise self._wrong(typed, "one value, not a list or a mapping")
        if self.type == "dict" and not isinstance(typed, (Mapping, str)):
            raise self._wrong(typed, "a mapping")
        if self.role and self.name.endswith("_connection") and not isinstance(from_text(typed), Mapping):
            raise self._wrong(typed, "a mapping")
        return typed

    def _wrong(self, typed: Any, wanted: str) -> GpuFleetError:
        shown = "has the wrong form" if self.is_secret else f"is {typed!r:.100}"
        return GpuFleetError(f"{self.name} {shown}. Set it to {wanted}.")


def _declared() -> Iterator[Variable]:
    # The role awx runs on the controller and concerns no node.
    for file in sorted(set(_ROLES_FOLDER.glob("*/meta/argument_specs.yml")) - set(_ROLES_FOLDER.glob("awx/*/*"))):
        for name, option in yaml_load(file.read_text("utf-8"))["argument_specs"]["main"]["options"].items():
            scope, is_secret = _SCOPE_LINES[option["description"][-1]], option.get("no_log", False)
            yield Variable(name, file.parts[-3], scope, option["type"], option.get("default"), is_secret)
    yield Variable("entitlement_content", "entitlement", CLUSTER, is_secret=True)
    yield Variable("gpu_catalogue", "", CLUSTER, default=[])
    yield Variable("gpu_cluster_connection", "", CLUSTER, "dict", {}, is_secret=True)


VARIABLES = {variable.name: variable for variable in _declared()}
