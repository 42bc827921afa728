"""Consent to overwrite a server's disk. It names each server, so it can never reach one by chance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils.errors import GpuFleetError
from .inventory import named_hosts


def _argument(hosts: Sequence[str]) -> str:
    return f"`-e bare_metal_install={','.join(dict.fromkeys(hosts))}`"


def install_consent(
    host: str, typed: Any, node_names: Mapping[str, Any], waiting: Sequence[str], has_old_variable: bool = False
) -> dict[str, Any]:
    """`node_names` has each host's gpu_node_name. `waiting` names the run's servers that are not Nodes yet."""
    named, problem = [], ""
    if str(typed or "").strip(" ,\t\r\n").lower() not in ("", "false", "no", "[]"):
        try:
            named = named_hosts(typed, node_names)
        except GpuFleetError as error:
            problem = f"bare_metal_install is a list of names: {error}."
    if has_old_variable:
        problem = "bare_metal_reinstall no longer exists. Delete it, and name the servers in bare_metal_install."
    # A later -e replaces an earlier one, so the argument repeats the names that are given already.
    advice = f"To install this server, which OVERWRITES its installation disk, add {_argument([*named, host])}."
    if others := [
        other for other in (named_hosts(waiting, node_names) if waiting else ()) if other not in (*named, host)
    ]:
        advice += f" For all of this run's servers that are not Nodes, add {_argument([*named, host, *others])}."
    return {"given": host in named, "advice": advice, "problem": problem and f"{problem} {advice}"}
