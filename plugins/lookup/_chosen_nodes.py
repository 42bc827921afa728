from __future__ import annotations

DOCUMENTATION = r"""
name: _chosen_nodes
short_description: (private) The hosts that a survey or a list of names chooses
author: The gpufleet.openshift maintainers
description:
  - Returns them for C(add_host), and refuses a choice that leaves no node.
  - The term is V(survey), V(survey or cluster) where the cluster's own nodes will do, V(survey or named) where those
    in C(repair_nodes) will, or the variable that has the names, such as V(node_remove_nodes).
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils.addresses import host_name
from ..module_utils.errors import GpuFleetError
from ..plugin_utils.inventory import named_hosts, typed_names
from ..plugin_utils.providers import EXISTING

PREFIX = "survey_node_"


def _surveyed(answers: dict[str, Any], hosts: list[str], limit: str) -> list[dict[str, Any]]:
    fqdn = str(answers.pop("fqdn", "")).lower().removesuffix(".")
    model, count = answers.pop("gpu_model", ""), answers.pop("gpu_count", 1)
    typed = answers.pop("gpu_addresses", "")
    addresses = typed if isinstance(typed, list) else str(typed).replace(",", " ").split()
    describes = model or addresses or answers.keys() & {"ip", "mac", "name", "hypervisor"}
    if (describes and not fqdn) or (model and addresses):
        raise GpuFleetError(
            "Set survey_node_fqdn to the node's full name, "
            "and either survey_node_gpu_model or survey_node_gpu_addresses."
        )
    if fqdn and limit:
        raise GpuFleetError(f"survey_node_fqdn already narrows the run to {fqdn}. Leave out --limit.")
    gpus = {"gpus": addresses or {"model": model, "count": count}} if model or addresses else {}
    host = next((host for host in hosts if host.lower().removesuffix(".") == fqdn), fqdn)
    return [{**answers, **gpus, "host": host}] if fqdn else []


@contextlib.contextmanager
def _naming_errors(variable: str) -> Iterator[None]:
    try:
        yield
    except GpuFleetError as error:
        example = f"`-e {variable}=gpu-1.ocp4.example.com`"
        raise GpuFleetError(f"{variable}: {error}. Name each node, as in {example}.") from None


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[Any]:
        hosts, in_play = list(variables["groups"].get("gpu_nodes", ())), variables["ansible_play_hosts_all"]
        try:
            if terms[0].endswith("_nodes"):
                return self._named(terms[0], variables, hosts, in_play)
            chosen = self._surveyed(variables, hosts, in_play, needs_nodes=terms[0] == "survey")
            return self._existing(variables) if terms[0] == "survey or named" and not (hosts or chosen) else chosen
        except GpuFleetError as error:
            raise AnsibleLookupError(str(error)) from None

    def _surveyed(
        self, variables: dict[str, Any], hosts: list[str], in_play: list[str], needs_nodes: bool
    ) -> list[Any]:
        typed = {
            name.removeprefix(PREFIX): self._templar.template(variables[name])
            for name in variables
            if name.startswith(PREFIX)
        }
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in typed.items()}
        limit = variables.get("ansible_limit") or ""
        chosen = _surveyed(
            {name: value for name, value in stripped.items() if value not in ("", None, [])}, hosts, limit
        )
        # Ansible itself would skip the following plays and report success.
        if needs_nodes and not (hosts or chosen):
            raise GpuFleetError(
                "The inventory has no hosts in the group gpu_nodes, and no survey names one. "
                "Check it with `ansible-inventory -i INVENTORY --graph`."
            )
        if limit and set(hosts or ["localhost"]).isdisjoint(in_play):
            raise GpuFleetError(
                f"--limit {limit} matches no host of the group gpu_nodes, so there is nothing to look at."
            )
        return chosen

    def _existing(self, variables: dict[str, Any]) -> list[dict[str, str]]:
        """A cluster that stack.yml has set up may have no inventory."""
        with _naming_errors("repair_nodes"):
            names = typed_names(self._templar.template(variables.get("repair_nodes")))
            return [{"host": host_name(name), "provider": EXISTING.name} for name in names]

    def _named(self, variable: str, variables: dict[str, Any], hosts: list[str], in_play: list[str]) -> list[str]:
        names = {host: variables["hostvars"][host].get("gpu_node_name") for host in hosts}
        with _naming_errors(variable):
            named = named_hosts(self._templar.template(variables.get(variable)), names)
        if left_out := [host for host in named if host not in in_play]:
            raise GpuFleetError(f"{variable} names {', '.join(left_out)}, which --limit leaves out.")
        return named
