"""Checks that an agent's pods would be admitted: the server accepts any DaemonSet, and rejects only its pods."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import GpuFleetError
from ...kube.access import is_allowed
from ...kube.client import ApiError, Cluster
from ...kube.kinds import NAMESPACE, POD, RESOURCE_QUOTA, Object
from ...kube.objects import dig, full_name, is_platform, labels_of, name_of
from ...kube.waiter import Pending, WaitTimeout, wait_for
from ..tenancy import admission
from ..tenancy.gpu_stack import GpuStack

ENFORCED_LEVEL = "pod-security.kubernetes.io/enforce"
LABEL_SYNCER = "pod-security-admission-label-synchronization-controller"
_OWNED_LABELS = ("fieldsV1", "f:metadata", "f:labels")
CONTROLLER_NAMESPACE, CONTROLLER = "kube-system", "daemon-set-controller"
# A new namespace's UID range and Pod Security level, and a new binding, take effect a moment late.
SETTLES_WITHIN = 30
CONSENT_ADVICE = (
    "Access to the host needs privileged: true (gpu_agents_privileged), or a security context constraint "
    "that you grant to the agent's service account."
)


def refuse_by_level(namespace: Object, daemon_sets: Sequence[Object]) -> None:
    """Pod Security admission lets the DaemonSet in and then refuses each of its pods."""
    level = labels_of(namespace).get(ENFORCED_LEVEL, "privileged")
    # Where OpenShift manages the label, it raises the level once the service account is privileged.
    follows_privileges = any(
        fields.get("manager") == LABEL_SYNCER and f"f:{ENFORCED_LEVEL}" in dig(fields, *_OWNED_LABELS, default=())
        for fields in dig(namespace, "metadata", "managedFields", default=())
    )
    containers = (item["spec"]["template"]["spec"]["containers"][0] for item in daemon_sets)
    is_privileged = any(dig(container, "securityContext", "privileged") for container in containers)
    if is_privileged and level != "privileged" and not follows_privileges:
        raise GpuFleetError(
            f"The namespace {name_of(namespace)} has the label {ENFORCED_LEVEL}={level}, so it admits no privileged "
            "pod. Give the agent a namespace of its own, or set that label to privileged."
        )


def refuse_by_guard(cluster: Cluster, namespace: str, daemon_sets: Sequence[Object]) -> None:
    """An agent tolerates the GPU taint and may watch GPUs, and it requests none."""
    policy = admission.LivePolicy.read(cluster)
    if is_platform(namespace) or policy.mode != "deny" or policy.exempts(namespace, cluster.get(NAMESPACE, namespace)):
        return
    runtime_classes = GpuStack.read(cluster).runtime.runtime_classes
    for item in daemon_sets:
        if refusal := admission.refusal_of(item["spec"]["template"], runtime_classes, policy.taint, policy.claims):
            raise GpuFleetError(
                f"The admission policy {admission.NAME} would refuse each pod of DaemonSet {full_name(item)}: "
                f"{refusal}. Add {namespace} to gpu_tenancy_exempt_namespaces, and run site.yml with the tag "
                "gpu_tenancy."
            )


def _refusal(cluster: Cluster, daemon_sets: Sequence[Object]) -> bool | Pending:
    for item in daemon_sets:
        template, namespace = item["spec"]["template"], item["metadata"]["namespace"]
        metadata = {**template["metadata"], "generateName": f"{name_of(item)}-"}
        try:
            cluster.create(POD, POD.new("", namespace, metadata=metadata, spec=template["spec"]), dry_run=True)
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            return Pending(f"The pods of DaemonSet {full_name(item)} would be refused. {error}")
    return True


def try_pods(cluster: Cluster, daemon_sets: Sequence[Object], patience: float) -> list[str]:
    """Dry-runs each pod as the DaemonSet controller, which may do less than an administrator. Returns warnings."""
    right = {"verb": "impersonate", "resource": "serviceaccounts", "namespace": CONTROLLER_NAMESPACE}
    connection = cluster.connection.acting_as(f"system:serviceaccount:{CONTROLLER_NAMESPACE}:{CONTROLLER}")
    if not (daemon_sets and connection and is_allowed(cluster, right | {"name": CONTROLLER})):
        return []
    controller = Cluster(connection)
    try:
        wait_for(cluster, "the agent's admission", [], lambda: _refusal(controller, daemon_sets), patience)
    except WaitTimeout as error:
        # A quota that is full now may have room once the present pods are replaced.
        if any(cluster.items(RESOURCE_QUOTA, daemon_sets[0]["metadata"]["namespace"])):
            return [error.seen]
        raise GpuFleetError(f"{error.seen} No DaemonSet was changed. {CONSENT_ADVICE}") from None
    return []
