"""How a test pod gets its GPUs under Dynamic Resource Allocation: by a claim from a template of ours."""

from __future__ import annotations

from ...kube.client import Cluster
from ...kube.kinds import RESOURCE_CLAIM_TEMPLATE, Object
from ...kube.objects import MANAGED_BY

CLAIM = "gpu"


def _template_name(device_class: str, count: int) -> str:
    return f"test-{count}-{device_class}"


def add_claim(pod: Object, device_class: str, count: int = 1) -> None:
    pod["spec"]["resourceClaims"] = [{"name": CLAIM, "resourceClaimTemplateName": _template_name(device_class, count)}]
    pod["spec"]["containers"][0]["resources"] = {"claims": [{"name": CLAIM}]}


def ensure_template(cluster: Cluster, namespace: str, device_class: str, count: int = 1) -> None:
    """Kubernetes deletes a template's claim when its pod ends, so a killed run leaves no GPU taken."""
    request = {"name": CLAIM, "exactly": {"deviceClassName": device_class, "count": count}}
    body = {"metadata": {"labels": MANAGED_BY}, "spec": {"spec": {"devices": {"requests": [request]}}}}
    template = RESOURCE_CLAIM_TEMPLATE.new(_template_name(device_class, count), namespace, **body)
    cluster.create_if_absent(RESOURCE_CLAIM_TEMPLATE, template)
