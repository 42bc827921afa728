"""Which Prometheus watches an operator's namespace, and what it takes for it to scrape the exporter there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...cluster.operators import GPU_OPERATOR, USUAL_NAMESPACES
from ...kube.client import Cluster
from ...kube.kinds import NAMESPACE, Kind, Object
from ...kube.objects import dig, full_name, is_ours, labels_of, name_of
from ...kube.selectors import NOTHING, Selector, label_selector
from ...wording import listing
from .writes import OWN_NAME, Plan, own_object, undo_of, with_undo

_MONITORING, _RBAC = "monitoring.coreos.com/v1", "rbac.authorization.k8s.io"
PROMETHEUS = Kind(_MONITORING, "Prometheus", "prometheuses", True)
PROMETHEUS_RULE = Kind(_MONITORING, "PrometheusRule", "prometheusrules", True)
SERVICE_MONITOR = Kind(_MONITORING, "ServiceMonitor", "servicemonitors", True)
ROLE = Kind(f"{_RBAC}/v1", "Role", "roles", True)
ROLE_BINDING = Kind(f"{_RBAC}/v1", "RoleBinding", "rolebindings", True)
PLATFORM, USER_WORKLOAD = "openshift-monitoring/k8s", "openshift-user-workload-monitoring/user-workload"
PLATFORM_LABEL = "openshift.io/cluster-monitoring"


@dataclass(frozen=True)
class Exporter:
    vendor: str
    namespace: str
    port: str
    # The labels of each Service that needs a ServiceMonitor, which differ in one value.
    services: Sequence[dict[str, str]] = field(default_factory=list)
    metric_prefix: str = ""
    # Its operator lets the platform's Prometheus find the pods.
    grants_discovery: bool = True
    # NVIDIA's operator labels its usual namespace itself.
    labels_namespace: bool = True


@dataclass(frozen=True)
class Monitoring:
    """The specs of the cluster's own two Prometheus servers."""

    platform: Object
    user_workload: Object | None

    @classmethod
    def read(cls, cluster: Cluster) -> Monitoring | None:
        specs = {full_name(item): item["spec"] for item in cluster.items(PROMETHEUS)}
        running = {name: spec for name, spec in specs.items() if spec.get("replicas") != 0}
        return cls(running[PLATFORM], running.get(USER_WORKLOAD)) if PLATFORM in running else None


def _namespaces_of(prometheus: Object | None) -> Selector:
    return label_selector(prometheus.get("serviceMonitorNamespaceSelector")) if prometheus else NOTHING


def _selects(monitor: Object, namespace: str, service: dict[str, str], is_confined: bool) -> bool:
    own, wanted = monitor["metadata"]["namespace"], dig(monitor, "spec", "namespaceSelector", default={})
    places = [own] if is_confined else [namespace] if wanted.get("any") else wanted.get("matchNames") or [own]
    return namespace in places and label_selector(dig(monitor, "spec", "selector")).matches(service)


def _unscraped(cluster: Cluster, prometheus: Object, exporter: Exporter) -> list[dict[str, str]]:
    """A second ServiceMonitor would double every series, and with them the site's own sums."""

    def is_watched(monitor: Object) -> bool:
        place = monitor["metadata"]["namespace"]
        if not label_selector(prometheus.get("serviceMonitorSelector")).matches(labels_of(monitor)):
            return False
        namespace = None if place == exporter.namespace else cluster.get(NAMESPACE, place)
        return namespace is None or _namespaces_of(prometheus).matches(labels_of(namespace))

    monitors = [item for item in cluster.items(SERVICE_MONITOR) if not is_ours(item)] if exporter.services else []
    is_confined = bool(prometheus.get("ignoreNamespaceSelectors"))
    return [
        service
        for service in exporter.services
        if not any(_selects(each, exporter.namespace, service, is_confined) and is_watched(each) for each in monitors)
    ]


def _service_monitor(exporter: Exporter, services: Sequence[dict[str, str]]) -> Object:
    [key] = services[0]
    selector = {"matchExpressions": [{"key": key, "operator": "In", "values": sorted(own[key] for own in services)}]}
    spec = {"selector": selector, "endpoints": [{"port": exporter.port, "path": "/metrics", "interval": "30s"}]}
    return own_object(SERVICE_MONITOR, exporter.namespace, spec=spec)


def _grant_discovery(cluster: Cluster, plan: Plan, namespace: str) -> None:
    rule = {"apiGroups": [""], "resources": ["endpoints", "pods", "services"], "verbs": ["get", "list", "watch"]}
    account = {"kind": "ServiceAccount", "name": "prometheus-k8s", "namespace": "openshift-monitoring"}
    role = {"apiGroup": _RBAC, "kind": ROLE.name, "name": OWN_NAME}
    plan.add(
        plan.ensure(cluster, ROLE, own_object(ROLE, namespace, rules=[rule])),
        plan.ensure(cluster, ROLE_BINDING, own_object(ROLE_BINDING, namespace, roleRef=role, subjects=[account])),
    )


def _others_monitors(cluster: Cluster, namespace: str) -> str:
    return listing([name_of(item) for item in cluster.items(SERVICE_MONITOR, namespace) if not is_ours(item)])


def _prometheus_for(cluster: Cluster, plan: Plan, monitoring: Monitoring, exporter: Exporter) -> Object | None:
    name = exporter.namespace
    namespace = cluster.get(NAMESPACE, name) or NAMESPACE.new(name)
    labels = labels_of(namespace)
    is_labelled_by_operator = (
        exporter.labels_namespace and name == USUAL_NAMESPACES[GPU_OPERATOR] and PLATFORM_LABEL not in labels
    )
    if is_labelled_by_operator or _namespaces_of(monitoring.platform).matches(labels):
        return monitoring.platform
    # The label would take the namespace away from user-workload monitoring.
    if _namespaces_of(monitoring.user_workload).matches(labels):
        return monitoring.user_workload
    if PLATFORM_LABEL in labels:
        plan.notes.append(
            f"The GPUs are not monitored, since the namespace {name} has {PLATFORM_LABEL}={labels[PLATFORM_LABEL]}. "
            f"To change that: `oc label namespace {name} {PLATFORM_LABEL}=true --overwrite`."
        )
        return None
    labelling = with_undo({"metadata": {"labels": {PLATFORM_LABEL: "true"}}}, {})
    plan.add(edit := plan.edit(NAMESPACE, namespace, lambda _live: labelling))
    if edit and (others := _others_monitors(cluster, name)):
        plan.notes.append(f"With the label on {name}, the platform's Prometheus also scrapes its monitors {others}.")
    return monitoring.platform


def plan_scraping(cluster: Cluster, plan: Plan, monitoring: Monitoring, exporter: Exporter) -> bool:
    """Whether a Prometheus will watch the exporter's namespace."""
    prometheus = _prometheus_for(cluster, plan, monitoring, exporter)
    if prometheus is None:
        return False
    if prometheus is monitoring.platform and not exporter.grants_discovery:
        _grant_discovery(cluster, plan, exporter.namespace)
    if services := _unscraped(cluster, prometheus, exporter):
        plan.add(plan.ensure(cluster, SERVICE_MONITOR, _service_monitor(exporter, services)))
    return True


def plan_unlabelling(cluster: Cluster, plan: Plan, name: str) -> None:
    def restored(live: Object) -> Object:
        is_unchanged = labels_of(live).get(PLATFORM_LABEL) == "true"
        return with_undo({"metadata": {"labels": {PLATFORM_LABEL: None}}} if is_unchanged else {}, None)

    namespace = cluster.get(NAMESPACE, name)
    if namespace and undo_of(namespace) is not None:
        plan.add(edit := plan.edit(NAMESPACE, namespace, restored))
        if edit and (others := _others_monitors(cluster, name)):
            plan.warnings.append(
                f"Without its label, the platform's Prometheus no longer scrapes the monitors {others} in {name}. "
                f"To keep that: `oc label namespace {name} {PLATFORM_LABEL}=true`."
            )
