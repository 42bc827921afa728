"""What every cluster module's main() shares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from ..module import run, wants_diff
from .client import Cluster
from .connection import CONNECTION_OPTIONS, connect, kubeconfig_secrets
from .draft import cluster_or_draft

# For each option that is secret only in part or only by mistake: what finds the secrets in its value.
SecretFinders = Mapping[str, Callable[[Any], set[str]]]


def _texts_in(value: Any) -> set[str]:
    if isinstance(value, (dict, list)):
        return set().union(*map(_texts_in, value.values() if isinstance(value, dict) else value))
    return set() if value in (None, "") or isinstance(value, bool) else {str(value)}


def _secrets_of_kubeconfig(value: Any) -> set[str]:
    is_pasted_text = isinstance(value, str) and ("\n" in value.strip() or value.lstrip().startswith("{"))
    return {value, value.strip()} if is_pasted_text else kubeconfig_secrets(value)


def secrets_in(params: Any, argument_spec: Mapping[str, Any], finders: SecretFinders) -> set[str]:
    """The values of no_log options and suboptions, and what the finders find. `params` need not be valid."""
    if isinstance(params, list):
        return set().union(*(secrets_in(entry, argument_spec, finders) for entry in params))
    secrets: set[str] = set()
    for name, option in argument_spec.items() if isinstance(params, dict) else ():
        if name in finders:
            secrets |= finders[name](params.get(name))
        elif option.get("no_log"):
            secrets |= _texts_in(params.get(name))
        elif "options" in option:
            secrets |= secrets_in(params.get(name), option["options"], {})
    return secrets


def with_connection(argument_spec: dict[str, Any], more: SecretFinders | None) -> tuple[dict[str, Any], SecretFinders]:
    return {**CONNECTION_OPTIONS, **argument_spec}, {"kubeconfig": _secrets_of_kubeconfig, **(more or {})}


class ClusterModule(AnsibleModule):
    """Takes kubernetes.core's connection options beside its own, and supports check mode.

    An option with a finder starts as no_log, and its harmless words are unmasked afterwards. So if ansible-core
    changes, too much is masked rather than too little.
    """

    def __init__(self, argument_spec: dict[str, Any], more_secrets: SecretFinders | None = None) -> None:
        spec, self._finders = with_connection(argument_spec, more_secrets)
        masked = {name: {**spec[name], "no_log": True} for name in self._finders}
        super().__init__({**spec, **masked}, supports_check_mode=True)
        self._mask_only_secrets()
        self.diff_mode = wants_diff(self)

    def _mask_only_secrets(self) -> None:
        params = getattr(self, "params", {})
        self.no_log_values -= _texts_in([params.get(name) for name in self._finders])
        self.no_log_values |= secrets_in(params, self.argument_spec, self._finders)

    def fail_json(self, msg: str, **result: Any) -> Any:
        self._mask_only_secrets()  # an argument error ends the module inside AnsibleModule's constructor
        super().fail_json(msg=msg, **result)

    def run_on_cluster(self, work: Callable[[Cluster], dict[str, Any]]) -> None:
        def connect_and_work() -> dict[str, Any]:
            with connect(self.params) as connection, cluster_or_draft(connection) as cluster:
                return work(cluster)

        run(self, connect_and_work)
