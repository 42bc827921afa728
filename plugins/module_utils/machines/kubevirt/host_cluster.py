"""The connection to the cluster that runs the VMs, and the proof that it is the intended one.

Nothing of the guest cluster's connection may fill in for it: that would send one cluster's token to the other.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.connection import CONNECTION_OPTIONS, connect
from ..join.cluster_check import Identity, read_identity, wrong_cluster

VARIABLE = "passthrough_vm_kubevirt_connection"


def _own_options(params: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses those that the default kubeconfig would complete, since that is most likely the guest cluster's."""
    options = {name: params[name] for name in CONNECTION_OPTIONS if params[name] is not None}
    options = {name: value for name, value in options.items() if str(value).strip()}
    if "host" in options and not options.keys() & {"api_key", "password", "client_cert"}:
        raise GpuFleetError(
            f"{VARIABLE} has a host and no api_key or client_cert. Add one: no other credentials are sent to that host."
        )
    if not options.keys() & {"host", "kubeconfig", "context"}:
        raise GpuFleetError(
            f"{VARIABLE} does not say where the host cluster is. Give its host, kubeconfig or context, "
            "even if it is the cluster that the nodes join."
        )
    return options


def _confirm(found: Identity, domain: str, cluster_id: str) -> None:
    this = f"{found.api} is {found.domain} (id {found.id})"
    if not (domain or cluster_id):
        raise GpuFleetError(
            f"The host cluster is not confirmed: {this}. If the VMs belong there, say so with "
            f"passthrough_vm_kubevirt_cluster_domain: {found.domain}"
        )
    if wrong_cluster(found, domain, cluster_id, ()):
        meant = " with id ".join(filter(None, (domain or "the cluster", cluster_id)))
        raise GpuFleetError(f"Wrong host cluster: {this}, not {meant}. Correct {VARIABLE}.")


@contextlib.contextmanager
def host_cluster(params: Mapping[str, Any]) -> Iterator[tuple[Cluster, Identity]]:
    options = _own_options(params)
    with contextlib.ExitStack() as stack:
        try:
            cluster = Cluster(stack.enter_context(connect(options, environment={})))
            found = read_identity(cluster)
        except GpuFleetError as error:
            raise GpuFleetError(f"The host cluster, of {VARIABLE}: {error}") from None
        _confirm(found, (params["host_domain"] or "").strip(), (params["host_id"] or "").strip())
        yield cluster, found
