"""Reads and checks the variables of every GPU node in one process.

A task that runs once sees only its first host's variables, and none of the hosts that --limit leaves out.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils.errors import GpuFleetError
from ...module_utils.wording import listing
from ..inventory import InventoryError, NodeSpec, conflicts, read_node
from ..providers import CONTROLLER, EXISTING, MACHINE_PROVIDERS, NETWORK_STAGES
from . import scopes
from .near_misses import near_misses
from .variables import CLUSTER, NODE, UNITED, VARIABLES, Variable

DEFAULT_INVENTORY = "/etc/ansible/hosts"


@dataclass(frozen=True)
class _Unreadable:
    """A template that fails, as on a vault that this run was not given. It matters only to a role that reads it."""

    error: str


def _storable(name: str, value: Any) -> Any:
    """An address may have been typed with its password, and the description of a run is a file."""
    if isinstance(value, _Unreadable):
        return None
    is_address = isinstance(value, str) and ("://" in value or name.endswith("_bmc"))
    return re.sub(r"^(\w+://)?.*@", r"\1", value) if is_address else value


def _hosts_by_server(nodes: Iterable[NodeSpec]) -> dict[str, list[str]]:
    """The nodes that share one call for their VMs, and so its variables."""
    hosts = defaultdict(list)
    for node in nodes:
        if MACHINE_PROVIDERS[node.provider].server == CONTROLLER:
            hosts[node.provider].append(node.host)
        elif node.hypervisor:
            hosts[node.hypervisor].append(node.host)
    return hosts


class Settings:
    """`task` and `own` are an action's task and variables. It reads `roles`, and `used` must be able to read theirs.

    `finds_nodes`: the run's nodes are the cluster's, and the inventory only has variables for some of them.
    """

    def __init__(
        self,
        task: Any,
        templar: Any,
        own: Mapping[str, Any],
        roles: Collection[str],
        used: Collection[str],
        finds_nodes: bool = False,
    ) -> None:
        self._task, self._templar, self._own = task, templar, own
        self._hosts_by_problem: dict[str, list[str]] = defaultdict(list)
        self._rendered: dict[str, Any] = {}
        # A node's secret may be fetched from elsewhere. It is needed only to tell which nodes can share a call.
        self._variables = variables = [
            variable
            for variable in VARIABLES.values()
            if variable.role in (*roles, "")
            and not (variable.is_secret and variable.scope == NODE and variable.role not in {*used} & {*NETWORK_STAGES})
        ]
        inventory, this_host = list(own["groups"].get("gpu_nodes", ())), own["inventory_hostname"]
        if this_host not in inventory and "gpu_node_ip" in own:
            # A user's own play may have its nodes in a group of another name.
            inventory = list(dict.fromkeys([*inventory, *own["ansible_play_hosts_all"]]))
        inventory = [host for host in inventory if not (finds_nodes and host == "localhost")]
        self._hosts = inventory if finds_nodes or this_host in inventory else []
        self._nodes, problems = self._read_nodes(self._hosts)
        self._values = {host: self._read(host, variables) for host in dict.fromkeys([*self._hosts, this_host])}
        servers = _hosts_by_server(self._nodes.values())
        for server in filter(own["groups"]["all"].__contains__, servers if "passthrough_vm" in roles else ()):
            self._note_near_misses(server, self._variables_of(server))
        self._lists = [variable for variable in variables if variable.scope == UNITED and variable.role in used]
        # A play on localhost must not drop what the nodes' own entries ask for.
        others = [host for host in inventory if self._lists and host not in self._values]
        self._of_all = self._values | {host: self._read(host, self._lists) for host in others}
        self._note_unreadable(self._lists, self._of_all, self._of_all)
        needed = [variable for variable in variables if variable.role in used and variable not in self._lists]
        self._note_unreadable(needed, self._values, own["ansible_play_hosts"])
        problems += [f"{listing(hosts)}: {problem}" for problem, hosts in self._hosts_by_problem.items()]
        self.problems = problems or list(scopes.disagreements(variables, self._values, servers))

    def unread_inventories(self) -> list[str]:
        read = list(map(str, self._task.get_variable_manager()._inventory._inventory.processed_sources))
        given = (source for source in self._own["ansible_inventory_sources"] if source != DEFAULT_INVENTORY)
        return [source for source in given if not (os.path.isdir(source) or source in read)]

    def of_cluster(self, name: str) -> Any:
        value = self._values[self._own["inventory_hostname"]].get(name)
        return None if isinstance(value, _Unreadable) else value

    def of_role(self, host: str, role: str) -> list[Any]:
        return [self._values[host][variable.name] for variable in self._variables if variable.role == role]

    def described_nodes(self) -> list[dict[str, Any]]:
        """Each with its node variables by role, less their prefix. A host that could not be read has only its name."""
        described = []
        for host in self._hosts:
            node = self._nodes[host].as_data() if host in self._nodes else {"host": host, "name": host, "vendor": ""}
            described.append({**node, "settings": self._node_settings(self._values[host])})
        return described

    def unnamed_node(self) -> dict[str, Any]:
        """What holds for a node that the inventory does not name: the variables of a host outside gpu_nodes."""
        host = "localhost" if self._own["inventory_hostname"] in self._hosts else self._own["inventory_hostname"]
        values = self._read(host, [variable for variable in self._variables if variable.scope == NODE])
        self.problems += [f"{host}: {problem}" for problem in self._hosts_by_problem if not self.problems]
        intent = self._own["hostvars"][host].get("gpu_node_intent")
        try:
            node = read_node("localhost", {"gpu_node_provider": EXISTING.name, "gpu_node_intent": intent}, ()).as_data()
        except InventoryError as error:
            self.problems += error.problems
            return {}
        return {**node, "settings": self._node_settings(values)}

    def _node_settings(self, values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        settings: dict[str, dict[str, Any]] = defaultdict(dict)
        for variable in self._variables:
            if variable.scope == NODE and not variable.is_secret:
                settings[variable.role][variable.short_name] = _storable(variable.name, values.get(variable.name))
        return settings

    def consent(self, play_hosts: Sequence[str]) -> dict[str, bool | list[str]]:
        """For each switch of node scope: true for the whole cluster, false, or the Nodes that have it on."""
        own, nodes = self._own, self._nodes
        in_run = {host: nodes[host].name if nodes else host for host in play_hosts if host in self._values}
        is_narrowed = bool(nodes and (own.get("ansible_limit") or own["groups"].get("gpu_nodes_surveyed")))
        switches = [variable for variable in self._variables if variable.scope == NODE and variable.is_switch]
        return {variable.name: scopes.consent(variable, self._values, in_run, is_narrowed) for variable in switches}

    def united(self) -> dict[str, list[Any]]:
        return {variable.name: scopes.united(variable, self._of_all) for variable in self._lists}

    def given(self) -> list[str]:
        """A secret that cannot be read counts, so that the task which needs it says why."""
        own = self._values[self._own["inventory_hostname"]]
        return [v.name for v in self._variables if v.scope == CLUSTER and scopes.is_given(v, own.get(v.name))]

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
        found = manager._inventory.get_host(host)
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
            if value is None or value == variable.default:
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
