"""What the Cluster Monitoring Operator leaves in a cluster. No server runs for it: see servers/prometheus.py."""

from __future__ import annotations

from lab import crds
from lab.api import Api, Object, manifest

PLATFORM_LABEL, USER_LABEL = "openshift.io/cluster-monitoring", "openshift.io/user-monitoring"


def _unless(key: str, value: str) -> Object:
    return {"key": key, "operator": "NotIn", "values": [value]}


def platform_prometheus() -> Object:
    spec = {"serviceMonitorNamespaceSelector": {"matchLabels": {PLATFORM_LABEL: "true"}}, "serviceMonitorSelector": {}}
    return manifest("Prometheus", "k8s", "openshift-monitoring", spec={"replicas": 2, **spec})


def user_workload_prometheus() -> Object:
    namespaces = [_unless(PLATFORM_LABEL, "true"), _unless(USER_LABEL, "false")]
    spec = {
        "serviceMonitorNamespaceSelector": {"matchExpressions": namespaces},
        "serviceMonitorSelector": {"matchExpressions": [_unless(USER_LABEL, "false")]},
        "ignoreNamespaceSelectors": True,
    }
    return manifest("Prometheus", "user-workload", "openshift-user-workload-monitoring", spec=spec)


def install(api: Api) -> None:
    """User-workload monitoring is off, as in a new cluster."""
    crds.install(api, map(crds.crd_for, ("Prometheus", "PrometheusRule", "ServiceMonitor")))
    for name in ("openshift-monitoring", "openshift-user-workload-monitoring"):
        api.create(manifest("Namespace", name, metadata={"labels": {PLATFORM_LABEL: "true"}}))
    api.create(platform_prometheus())
