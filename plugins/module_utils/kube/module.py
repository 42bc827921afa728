"""What every cluster module's main() shares."""

from __future__ import annotations

from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from ..module import run
from .client import Cluster
from .connection import CONNECTION_OPTIONS, Connection, kubeconfig_secrets

# Finds secrets in options that are not `no_log`.
SecretFinder = Callable[[dict[str, Any]], set[str]]


class ClusterModule(AnsibleModule):
    """Takes kubernetes.core's connection options beside its own, and supports check mode."""

    def __init__(self, argument_spec: dict[str, Any], more_secrets: SecretFinder = lambda _params: set()) -> None:
        self._more_secrets = more_secrets
        super().__init__({**CONNECTION_OPTIONS, **argument_spec}, supports_check_mode=True)

    def _log_invocation(self) -> None:
        # The first moment at which the parameters are known, and the last before they are written anywhere.
        self.no_log_values.update(kubeconfig_secrets(self.params.get("kubeconfig")), self._more_secrets(self.params))
        super()._log_invocation()

    def run_on_cluster(self, work: Callable[[Cluster], dict[str, Any]]) -> None:
        run(self, lambda: work(Cluster(Connection(self.params))))
