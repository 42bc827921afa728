"""Puts the GPUs into the cluster's monitoring, or takes them out again."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...cluster.operators import OPERATOR_OF_VENDOR, USUAL_NAMESPACES, Install, gpu_operators, original_csvs
from ...consent import left_out_refusal
from ...errors import GpuFleetError
from ...gpu.node_reader import managed_vendors
from ...kube.client import ApiError, Cluster
from ...kube.custom_resources import oldest
from ...kube.kinds import CLUSTER_POLICY, CONFIG_MAP, DEVICE_CONFIG, GPU_CLUSTER, NODE, Object
from ...kube.merging import merge
from ...kube.objects import dig, is_ours, name_of
from ...kube.version import numbers_of
from ..amd.device_config import exporter_section, gets_exporter, starting_point
from ..dra import NvidiaSetup, kind_of, read_gpu_cluster
from ..tenancy.gpu_stack import OLD_OPERAND_NAMESPACE
from . import amd, nvidia
from .alerts import prometheus_rule
from .dashboard import DASHBOARD_NAMESPACE, dashboard
from .scraping import (
    PROMETHEUS_RULE,
    ROLE,
    ROLE_BINDING,
    SERVICE_MONITOR,
    Exporter,
    Monitoring,
    plan_scraping,
    plan_unlabelling,
)
from .writes import OWN_NAME, OWN_SELECTOR, Plan, Write, in_words, title

# An operator that a plan has yet to install counts as a recent one.
LATEST = (9999,)
_ADVICE = "With an account of rbac/, apply those files again. To do without: `--skip-tags gpu_monitoring`."


@dataclass(frozen=True)
class Operators:
    installs: dict[str, Install]
    policy: Object | None  # or the GPUCluster
    device_configs: list[Object]

    @classmethod
    def read(cls, cluster: Cluster) -> Operators:
        by_package = gpu_operators(original_csvs(cluster))
        installs = {vendor: by_package[name] for vendor, name in OPERATOR_OF_VENDOR.items() if name in by_package}
        policy = oldest(cluster.items(CLUSTER_POLICY))
        return cls(installs, policy or read_gpu_cluster(cluster, policy), list(cluster.items(DEVICE_CONFIG)))

    def namespace(self, vendor: str, planned: str | None = None) -> str:
        install = self.installs.get(vendor)
        if vendor == "amd":
            stated = None if install else dig(oldest(self.device_configs), "metadata", "namespace")
        elif install and numbers_of(install.version) < (1, 9):
            stated = OLD_OPERAND_NAMESPACE
        else:
            stated = dig(self.policy, "status", "namespace")
        return str(stated or (install and install.namespace) or planned or USUAL_NAMESPACES[OPERATOR_OF_VENDOR[vendor]])

    def version(self, vendor: str, planned: str | None) -> tuple[int, ...]:
        """Empty for an operator that OLM has not installed."""
        if vendor in self.installs:
            return numbers_of(self.installs[vendor].version)
        is_there = self.policy if vendor == "nvidia" else self.device_configs
        return () if is_there else numbers_of(planned or "") or LATEST


def _exporters(
    cluster: Cluster, plan: Plan, operators: Operators, params: Mapping[str, Any], foreseen: Collection[str]
) -> Iterator[Exporter | None]:
    """`foreseen` are the vendors whose settings a plan has yet to write."""

    def given(vendor: str) -> Object:
        return dict(params[vendor] or {})

    def as_planned(vendor: str, item: Object) -> Object:
        return dict(merge(item, {"spec": given(vendor).get("spec") or {}})) if vendor in foreseen else item

    def place(vendor: str) -> tuple[str, tuple[int, ...]]:
        own = given(vendor)
        return operators.namespace(vendor, own.get("namespace")), operators.version(vendor, own.get("version"))

    policy = operators.policy
    if policy is None and "nvidia" in foreseen and not (setup := NvidiaSetup.read(cluster)).uses_dra:
        policy = nvidia.NEW_GPU_CLUSTER if setup.will_use_dra(given("nvidia").get("allocation")) else nvidia.NEW_POLICY
    if policy:
        policy = as_planned("nvidia", policy)
        yield nvidia.plan_exporter(cluster, plan, policy, *place("nvidia"), given("nvidia").get("spec") or {})
    namespace, version = place("amd")
    # The exporter's service account exists only in the operator's namespace.
    configs = [config for config in operators.device_configs if config["metadata"]["namespace"] == namespace]
    if configs or "amd" in foreseen:
        first = oldest(configs) or starting_point({}, namespace)
        others = [config for config in configs if config is not first]
        if "amd" in foreseen and gets_exporter(first):
            first = dict(merge(first, {"spec": exporter_section(first["spec"])}))
        configs = [as_planned("amd", first), *others]
        yield amd.plan_exporter(cluster, plan, configs, namespace, version)


def _new_plan(cluster: Cluster, operators: Operators) -> Plan:
    """One with our labels in another namespace, or by another name, is somebody's copy."""
    homes = {DASHBOARD_NAMESPACE, *map(operators.namespace, OPERATOR_OF_VENDOR)}
    found = [
        (kind, item)
        for kind in (PROMETHEUS_RULE, SERVICE_MONITOR, CONFIG_MAP)
        for item in cluster.items(kind, labelSelector=OWN_SELECTOR)
        if name_of(item) == OWN_NAME and item["metadata"]["namespace"] in homes
    ]
    return Plan({title(*entry): entry for entry in found})


def _delete_surplus(plan: Plan) -> None:
    for kind, item in list(plan.surplus()):
        plan.add(plan.delete(kind, item))


def plan_present(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> Plan:
    manual_url = (params["manual_url"] or "").strip()
    # Prometheus would take braces for a template.
    if manual_url and not re.fullmatch(r"https?://[^\s{}]+", manual_url, re.IGNORECASE):
        raise GpuFleetError(
            f"gpu_monitoring_manual_url is an address that starts with https://, not {manual_url!r:.200}."
        )
    monitoring = Monitoring.read(cluster)
    if monitoring is None:
        return Plan(notes=["The cluster's monitoring does not run, so the GPUs get no alerts and no dashboard."])
    operators, foreseen = Operators.read(cluster), params["planned_vendors"] if check_mode else ()
    plan, is_watched = _new_plan(cluster, operators), False
    for exporter in filter(None, _exporters(cluster, plan, operators, params, foreseen)):
        if plan_scraping(cluster, plan, monitoring, exporter):
            plan.add(plan.ensure(cluster, PROMETHEUS_RULE, prometheus_rule(exporter, manual_url)))
            is_watched = True
    if is_watched:
        plan.add(plan.ensure(cluster, CONFIG_MAP, dashboard()))
    _delete_surplus(plan)
    return plan


def plan_absent(cluster: Cluster) -> Plan:
    operators = Operators.read(cluster)
    plan = _new_plan(cluster, operators)
    nvidia_namespace, amd_namespace = operators.namespace("nvidia"), operators.namespace("amd")
    # First, so that no alert fires for an exporter that goes.
    for kind, item in [entry for entry in plan.surplus() if entry[0] != CONFIG_MAP]:
        plan.add(plan.delete(kind, item))
    nvidia.plan_restoring(cluster, plan, operators.policy, nvidia_namespace)
    amd.plan_restoring(cluster, plan, operators.device_configs, amd_namespace)
    granted = [amd_namespace, *([nvidia_namespace] if kind_of(operators.policy) == GPU_CLUSTER else [])]
    for namespace in dict.fromkeys(granted):
        for kind in (ROLE_BINDING, ROLE):
            if (live := cluster.get(kind, OWN_NAME, namespace)) and is_ours(live):
                plan.add(plan.delete(kind, live))
    for namespace in dict.fromkeys((nvidia_namespace, amd_namespace)):
        plan_unlabelling(cluster, plan, namespace)
    _delete_surplus(plan)
    return plan


def _narrowed_refusal(cluster: Cluster, plan: Plan, left_out: Collection[str]) -> str:
    """The exporters' settings and the alerts serve every GPU node."""
    gpu_nodes = managed_vendors(cluster.items(NODE)) if left_out and plan.writes else ()
    return left_out_refusal(gpu_nodes, left_out, "The GPUs' monitoring is left as it is, since it is for all nodes.")


def _is_refusal(error: ApiError) -> bool:
    return error.status in (400, 403, 404, 422)


def _apply(cluster: Cluster, plan: Plan, goes_on: bool) -> Iterator[Write]:
    for chain in plan.chains:
        try:
            for write in chain:
                write.apply(cluster)
                yield write
        except ApiError as error:
            if not (goes_on and _is_refusal(error)):
                raise
            plan.warnings.append(f"The GPUs' monitoring is incomplete. {error} {_ADVICE}")


def ensure_monitoring(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    """The GPUs work without monitoring, so a refused request is only a warning. It does fail a removal."""
    is_wanted = params["state"] == "present"
    try:
        plan = plan_present(cluster, params, check_mode) if is_wanted else plan_absent(cluster)
    except ApiError as error:
        if cluster.is_draft or not (is_wanted and _is_refusal(error)):
            raise
        plan = Plan(warnings=[f"The GPUs' monitoring is not set up. {error} {_ADVICE}"])
    if refusal := _narrowed_refusal(cluster, plan, params["left_out_nodes"] or ()):
        if not is_wanted:
            raise GpuFleetError(refusal)
        plan = Plan(notes=[refusal])
    done = list(_apply(cluster, plan, goes_on=is_wanted)) if cluster.takes_writes(check_mode) else plan.writes
    for kind, item in plan.own.values():
        cluster.keep(kind, item)
    return {
        "changed": bool(done),
        "written": list(map(in_words, done)),
        "diff": [write.diff for write in done],
        "patches": plan.patches,
        "warnings": plan.warnings,
        "notes": plan.notes,
    }
