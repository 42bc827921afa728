"""Reads and checks the variables of every GPU node in one process. Private to the collection's roles.

A task that runs once sees only its first host's variables, and none of the hosts that --limit leaves out.

Arguments:
    role: whose variables to read. Without it those of all roles are checked, and nothing is returned.
    batch_by: with it `batches` is returned, of the hosts that agree on the role's variables and on these.
Returns:
    nodes: the play's nodes that have not failed, each with the role's node variables, less its prefix, as `settings`.
    other_nodes: the rest of the inventory, in the same form.
    left_out: the Nodes of the inventory that are not in this run.
    consent: for each switch of node scope, true (the whole cluster), false, or the Nodes that have it on.
    united: for each list that is united, the entries of all hosts.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.host import Host
from ansible.plugins.action import ActionBase

from ..module_utils.errors import GpuFleetError
from ..module_utils.wording import listing
from ..plugin_utils.inventory import InventoryError, NodeSpec, conflicts, read_node
from ..plugin_utils.settings import scopes
from ..plugin_utils.settings.near_misses import near_misses
from ..plugin_utils.settings.variables import NODE, UNITED, VARIABLES, Variable


@dataclass(frozen=True)
class _Unreadable:
    """A template that fails, as on a vault that this run was not given. It matters only to a role that reads it."""

    error: str


def _shown(value: Any) -> Any:
    """A result is printed at -v, and an address may have been typed with its password."""
    if isinstance(value, _Unreadable):
        return None
    return re.sub(r"^(\w+://)?.*@", r"\1", value) if isinstance(value, str) and "@" in value else value


def _variables_to_read(role: str | None, batch_by: Sequence[str] | None) -> list[Variable]:
    variables = [variable for variable in VARIABLES.values() if not role or variable.role in (role, "")]
    if batch_by is not None:
        return [*variables, *(Variable(name, "", NODE) for name in batch_by)]
    # A node's secret may be fetched from elsewhere, and nothing here needs it.
    return [variable for variable in variables if not (variable.is_secret and variable.scope == NODE)]


def _hosts_by_hypervisor(nodes: Iterable[NodeSpec]) -> dict[str, list[str]]:
    hosts = defaultdict(list)
    for node in nodes:
        if node.hypervisor:
            hosts[node.hypervisor].append(node.host)
    return hosts


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS = frozenset(("role", "batch_by"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._own = task_vars or {}
        self._hosts_by_problem: dict[str, list[str]] = defaultdict(list)
        self._rendered: dict[str, Any] = {}
        role, batch_by = self._task.args.get("role"), self._task.args.get("batch_by")
        variables = _variables_to_read(role, batch_by)
        inventory, this_host = list(self._own["groups"].get("gpu_nodes", ())), self._own["inventory_hostname"]
        nodes, problems = self._read_nodes(inventory if this_host in inventory else [])
        values = {host: self._read(host, variables) for host in (inventory if this_host in inventory else [this_host])}
        servers = _hosts_by_hypervisor(nodes.values())
        if role in (None, "passthrough_vm"):
            for server in filter(self._own["groups"]["all"].__contains__, servers):
                self._note_near_misses(server, self._variables_of(server))
        lists = [variable for variable in variables if variable.scope == UNITED and role]
        # A play on localhost must not drop what the nodes' own entries ask for.
        of_all = values | {host: self._read(host, lists) for host in inventory if lists and host not in values}
        self._note_unreadable(lists, of_all, of_all)
        if role:
            self._note_unreadable([v for v in variables if v not in lists], values, self._own["ansible_play_hosts"])
        problems += [f"{listing(hosts)}: {problem}" for problem, hosts in self._hosts_by_problem.items()]
        if problems := problems or list(scopes.disagreements(variables, values, servers)):
            return {"failed": True, "msg": "\n".join(problems)}
        if not role:
            return {"changed": False}

        result = self._summary([variable for variable in variables if variable.role == role], values, nodes)
        if batch_by is not None:
            result["batches"] = scopes.batches([h for h in self._own["ansible_play_batch"] if h in values], values)
        return {**result, "united": {variable.name: scopes.united(variable, of_all) for variable in lists}}

    def _read_nodes(self, hosts: Sequence[str]) -> tuple[dict[str, NodeSpec], list[str]]:
        nodes, problems = {}, []
        for host in hosts:
            try:
                nodes[host] = read_node(host, self._own["hostvars"][host], self._own["groups"]["all"])
            except InventoryError as error:
                problems += error.problems
        return nodes, problems + conflicts(nodes.values())

    def _variables_of(self, host: str) -> Mapping[str, Any]:
        """As this task would have them on that host. `hostvars` lacks those of the play and the role."""
        if host == self._own["inventory_hostname"]:
            return self._own
        manager = self._task.get_variable_manager()
        found: Host = manager._inventory.get_host(host)
        hosts = {"_hosts": self._own["ansible_play_hosts"], "_hosts_all": self._own["ansible_play_hosts_all"]}
        return dict(manager.get_vars(play=self._task.get_play(), host=found, task=self._task, **hosts))

    def _note_near_misses(self, host: str, typed: Mapping[str, Any]) -> None:
        for problem in near_misses(typed):
            self._hosts_by_problem[problem].append(host)

    def _note_unreadable(self, variables: Sequence[Variable], values: scopes.Values, hosts: Iterable[str]) -> None:
        names = [variable.name for variable in variables if variable.role and not variable.is_secret]
        for host in filter(values.__contains__, hosts):
            for name in names:
                if isinstance(value := values[host].get(name), _Unreadable):
                    self._hosts_by_problem[f"{name} cannot be read: {value.error}"].append(host)

    def _read(self, host: str, variables: Sequence[Variable]) -> dict[str, Any]:
        typed = self._variables_of(host)
        self._note_near_misses(host, typed)
        templar = self._templar.copy_with_new_env(available_variables={**typed, "omit": None})

        def rendered(variable: Variable) -> Any:
            value = typed.get(variable.name)
            if value == variable.default:
                return value
            if variable.scope == NODE:
                return templar.template(value)
            # A time or a fresh token differs at each rendering, which is no difference between the hosts.
            source = scopes.source_text(variable.name, typed)
            if source not in self._rendered:
                self._rendered[source] = templar.template(value)
            return self._rendered[source]

        values: dict[str, Any] = {}
        for variable in variables:
            try:
                values[variable.name] = variable.read(rendered(variable))
            except GpuFleetError as error:
                self._hosts_by_problem[str(error)].append(host)
            except AnsibleError as error:
                values[variable.name] = _Unreadable(error.message)
        return values

    def _summary(
        self, variables: list[Variable], values: scopes.Values, nodes: Mapping[str, NodeSpec]
    ) -> dict[str, Any]:
        of_nodes = [variable for variable in variables if variable.scope == NODE and not variable.is_secret]

        def described(host: str) -> dict[str, Any]:
            return {**nodes[host].as_data(), "settings": {v.short_name: _shown(values[host][v.name]) for v in of_nodes}}

        well = [host for host in self._own["ansible_play_hosts"] if host in nodes]
        in_run = {
            host: nodes[host].name if nodes else host for host in self._own["ansible_play_hosts_all"] if host in values
        }
        is_narrowed = bool(nodes and (self._own.get("ansible_limit") or self._own["groups"].get("gpu_nodes_surveyed")))
        return {
            "changed": False,
            "nodes": list(map(described, well)),
            "other_nodes": [described(host) for host in nodes if host not in well],
            "left_out": [node.name for host, node in nodes.items() if host not in in_run],
            "consent": {v.name: scopes.consent(v, values, in_run, is_narrowed) for v in of_nodes if v.is_switch},
        }
