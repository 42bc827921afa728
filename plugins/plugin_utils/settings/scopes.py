"""What the hosts' values of a variable come to, given its scope."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .variables import CLUSTER, SERVER, Variable

Values = Mapping[str, Mapping[str, Any]]  # by host, then by variable


def source_text(name: str, typed: Mapping[str, Any]) -> str:
    """A variable before templating, with all that it refers to. Equal for hosts that have it from the same lines."""
    texts: dict[str, str] = {}
    pending = [name]
    while pending:
        text = texts[pending[0]] = repr(typed.get(pending[0]))
        words = set(re.findall(r"\w+", text)) - {"hostvars", "vars", "groups"} if re.search("{[{%]", text) else set()
        pending = [word for word in (*pending, *sorted(words)) if word in typed and word not in texts]
    return repr(texts)


def _comparable(variable: Variable, value: Any) -> Any:
    if value is None or isinstance(value, (Mapping, list)):
        return value
    is_keyword = variable.name.endswith(("_mode", "_state", "_approval", "_admission", "_type", "_level"))
    return str(value).lower() if is_keyword else str(value)


def is_given(variable: Variable, value: Any) -> bool:
    return bool(value) and _comparable(variable, value) != _comparable(variable, variable.default)


def _disagreement(variable: Variable, hosts: Sequence[str], values: Values) -> str:
    first, *others = hosts
    own = _comparable(variable, values[first][variable.name])
    other = next((host for host in others if _comparable(variable, values[host][variable.name]) != own), None)
    if other is None:
        return ""
    if variable.is_secret:
        return f"{first} and {other} have different values"
    shown = ["none" if (value := values[host][variable.name]) is None else f"{value!r:.100}" for host in (first, other)]
    return f"{first} has {shown[0]} and {other} has {shown[1]}"


def disagreements(variables: Iterable[Variable], values: Values, servers: Mapping[str, list[str]]) -> Iterator[str]:
    """`servers` has the hosts that each hypervisor runs."""
    for variable in variables:
        if variable.scope == CLUSTER and (found := _disagreement(variable, list(values), values)):
            yield f"{variable.name} holds for the whole cluster, but {found}. Set it once, for the group gpu_nodes."
        for server, hosts in servers.items() if variable.scope == SERVER else ():
            if found := _disagreement(variable, hosts, values):
                yield f"{variable.name} holds for all nodes on {server}, but {found}. Give them the same."


def united(variable: Variable, values: Values) -> list[Any]:
    entries: list[Any] = []
    for own in values.values():
        value = own[variable.name]
        if isinstance(value, str):
            value = value.replace(",", " ").split()
        entries += [entry for entry in (value if isinstance(value, list) else [value]) if entry not in entries]
    return [entry for entry in entries if entry is not None]


def consent(variable: Variable, values: Values, in_run: Mapping[str, str], is_narrowed: bool) -> bool | list[str]:
    """`in_run` has the Node of each host of the run. Only the whole inventory can speak for nodes that it lacks."""
    names = [name for host, name in in_run.items() if values[host][variable.name] is True]
    return True if len(names) == len(values) and not is_narrowed else names or False
