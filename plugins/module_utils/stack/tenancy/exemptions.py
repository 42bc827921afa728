"""The namespaces that the admission policy and the default quota leave alone.

A name is no proof, since a user who may request projects can take any name that is free.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import NAMESPACE
from ...kube.objects import MANAGED_BY, annotations_of, is_ours
from ...kube.own_namespace import OWN_NAMESPACE
from .gpu_stack import GpuStack

# OpenShift records here who requested a project. A project's admin can change neither this nor its labels.
REQUESTER = "openshift.io/requester"


@dataclass(frozen=True)
class Exemptions:
    """`reserved` are exempt whenever they have the collection's label, and `found` while they have this requester."""

    reserved: frozenset[str]
    found: dict[str, str]
    now: frozenset[str]
    warnings: list[str]

    @classmethod
    def read(cls, cluster: Cluster, stack: GpuStack, named: Collection[str], agents_namespace: str) -> Exemptions:
        in_use = {install.namespace for install in stack.operators.values()}
        trusted = {*named, *in_use, *([stack.operand_namespace] if stack.policy else [])}
        reserved = frozenset({*trusted, *stack.namespaces, OWN_NAMESPACE, agents_namespace})
        found, labelled, warnings = {}, set(), []
        for name in sorted(reserved):
            namespace = cluster.get(NAMESPACE, name)
            requester = annotations_of(namespace).get(REQUESTER, "") if namespace else ""
            if name in named:
                found[name] = requester
            elif namespace is None or is_ours(namespace):
                labelled |= {name} if namespace else set()
            elif not requester or name in trusted:
                found[name] = requester
            elif name == OWN_NAMESPACE:
                label = ",".join(map("=".join, MANAGED_BY.items()))
                raise GpuFleetError(
                    f"The namespace {name}, which holds the guard's record and its test pods, is a project of the user "
                    f"{requester}. Delete it or, if that is an administrator: `oc label namespace {name} {label}`."
                )
            else:
                warnings.append(
                    f"The namespace {name} is a project of the user {requester}, so it is not exempt. "
                    "If that is an administrator, name it in gpu_tenancy_exempt_namespaces."
                )
        return cls(reserved, found, frozenset({*labelled, *found}), warnings)
