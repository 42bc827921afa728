"""Enforces the guard, extends it to new nodes, and takes it off again."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..addresses import host_name
from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.kinds import ADMISSION_BINDING, ADMISSION_POLICY, NODE, RESOURCE_QUOTA, Kind, Object
from ..kube.objects import annotations_of, dig
from ..kube.own_namespace import OWN_NAMESPACE
from . import admission, profiles, quotas
from .casualties import NewRules, casualties, casualty_lines
from .ledger import Ledger
from .own_objects import OwnObjects
from .plan import Plan
from .probe import PROOF_ANNOTATION
from .runtime import ACCEPT_VARIABLE, GUARD_VALUES, STRATEGY, EnvStep, Runtime, entry_of
from .site import Site
from .usage import gpu_limits
from .wishes import Wishes

ADMISSION_KINDS = (ADMISSION_BINDING, ADMISSION_POLICY)
OWN_KINDS = (*ADMISSION_KINDS, RESOURCE_QUOTA, *profiles.KINDS)


def _wanted_objects(cluster: Cluster, plan: Plan, wishes: Wishes, exempt: Collection[str]) -> list[tuple[Kind, Object]]:
    site, wanted = plan.site, []
    if wishes.admission != "none" and cluster.serves(ADMISSION_POLICY):
        wanted += admission.manifests(wishes.admission, exempt, site.runtime.runtime_classes, wishes.taint)
    elif wishes.admission != "none":
        plan.warnings.append("This cluster has no ValidatingAdmissionPolicy (OpenShift 4.17), so its routes stay open.")
    limits = quotas.wanted_limits(cluster, wishes, exempt, site.resources)
    wanted += [(RESOURCE_QUOTA, quotas.manifest(namespace, own)) for namespace, own in limits.items()]
    return wanted + (profiles.manifests(cluster, site, wishes.profile_namespace) if wishes.profiles else [])


def _env_steps(site: Site) -> list[EnvStep]:
    if site.policy is None:
        return []
    if not site.runtime.managed:
        raise GpuFleetError(
            "The ClusterPolicy has toolkit.enabled: false, so its settings would not reach the toolkit."
        )
    return site.runtime.guard_steps(site.policy["spec"])


def enforce(cluster: Cluster, wishes: Wishes, names: Sequence[str], check_mode: bool) -> dict[str, Any]:
    site, stored = Site.read(cluster), Ledger.read(cluster)
    ledger = stored or Ledger()
    plan = Plan(site, _env_steps(site))
    if wishes.taint:
        plan.add_taints(cluster, site.vendors)
        plan.newcomers = [name for name in names if check_mode and name not in site.nodes]
    else:
        plan.add_untaints(cluster, ledger)
    exempt = {*site.stack_namespaces, OWN_NAMESPACE, *wishes.exempt}
    wanted = _wanted_objects(cluster, plan, wishes, exempt)
    plan.own = OwnObjects.plan(cluster, OWN_KINDS, wanted)
    if (STRATEGY, STRATEGY.entry("volume-mounts")) in plan.pending_env:
        plan.warnings.append(
            "GPU pods from before the guard keep their GPUs, but get none if a container restarts in place: "
            "the kubelet hands it the old allocation. Delete such a pod, and its successor works."
        )

    result = plan.describe(cluster)
    begins_to_deny = wishes.admission == "deny" and any(change.kind in ADMISSION_KINDS for change in plan.own.changes)
    new_quotas = {
        change.item["metadata"]["namespace"]: gpu_limits({"spec": change.after})
        for change in plan.own.changes
        if change.kind == RESOURCE_QUOTA
    }
    rules = NewRules(site.runtime.accepts_variable and bool(plan.env), begins_to_deny, plan.taints, new_quotas)
    affected = list(casualties(cluster, site, rules, exempt, wishes.taint))
    if affected and not wishes.disrupt_workloads:
        raise GpuFleetError(
            f"The guard would affect these workloads:\n{casualty_lines(affected)}\n"
            "Have them request their GPUs, or consent "
            "with disrupt_workloads (in the role: gpu_tenancy_disrupt_workloads).",
            affected=affected,
        )
    plan.require_consent_to_restarts(wishes)
    changed = result["changed"] or stored is None or stored.taint != wishes.taint
    if not check_mode:
        for setting, _entry in plan.pending_env:
            ledger.replaced.setdefault(setting.id, entry_of(dig(site.policy, "spec"), setting))
        ledger.taint = wishes.taint
        ledger.since = "" if ACCEPT_VARIABLE in dict(plan.pending_env) else ledger.since
        ledger.note_tolerations(each.id for each in plan.tolerations)
        ledger.save(cluster)
        plan.carry_out(cluster, ledger, wishes.timeout)
        ledger.tolerations = ledger.tolerations if wishes.taint else []
        ledger.save(cluster)
    return {**result, "changed": changed, "enforced": True, "affected": affected}


def extend(cluster: Cluster, wishes: Wishes, names: Sequence[str], check_mode: bool) -> dict[str, Any]:
    ledger = Ledger.read(cluster)
    if ledger is None or not ledger.taint:
        return {"written": [], "enforced": ledger is not None, "affected": []}
    plan = Plan(Site.read(cluster))
    plan.add_taints(cluster, [name for name in names if name in plan.site.vendors])
    plan.newcomers = [name for name in names if check_mode and name not in plan.site.nodes]
    result = plan.describe(cluster)
    plan.require_consent_to_restarts(wishes, joining=plan.taints)
    # Pods that were waiting for a GPU take a new node's within moments, and must not keep its taint off.
    rules = NewRules(settings=False, admission=False, taints=plan.taints, quotas={})
    affected = list(casualties(cluster, plan.site, rules, (), with_taint=True))
    plan.warnings += [f"The taint affects these workloads:\n{casualty_lines(affected)}"] if affected else []
    if not check_mode and result["changed"]:
        ledger.note_tolerations(each.id for each in plan.tolerations)
        ledger.save(cluster)
        plan.carry_out(cluster, ledger, wishes.timeout)
    return {**result, "enforced": True, "affected": affected}


def remove(cluster: Cluster, wishes: Wishes, check_mode: bool) -> dict[str, Any]:
    site, stored = Site.read(cluster), Ledger.read(cluster)
    ledger = stored or Ledger()
    plan = Plan(site)
    # The guard's values of either CDI mode, which may have been switched since.
    for setting, values in reversed(GUARD_VALUES.items()) if site.policy else ():
        if setting.id not in ledger.replaced:
            continue
        earlier = ledger.replaced[setting.id]
        if entry_of(dig(site.policy, "spec"), setting) in (None, *map(setting.entry, values), earlier):
            plan.env.append((setting, earlier))
        else:
            plan.warnings.append(f"Someone has changed {setting.name} since the guard set it, so it stays.")
    for change in plan.env_change(plan.env):
        if not Runtime.read({"spec": change.after}, site.cdi_by_default).serves_requests:
            plan.warnings.append("With the settings from before the guard, pods that request a GPU get none.")
    plan.add_untaints(cluster, ledger)
    plan.own = OwnObjects.plan(cluster, OWN_KINDS, [])
    result = plan.describe(cluster)
    plan.require_consent_to_restarts(wishes)
    if not check_mode:
        plan.carry_out(cluster, ledger, wishes.timeout)
        for node in (node for node in site.nodes.values() if PROOF_ANNOTATION in annotations_of(node)):
            cluster.patch(NODE, node, {"metadata": {"annotations": {PROOF_ANNOTATION: None}}})
        if stored:
            Ledger.delete(cluster)
    return {**result, "changed": result["changed"] or stored is not None, "enforced": False, "affected": []}


def ensure_guard(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    wishes, names = Wishes.read(params), [host_name(name) for name in params["nodes"] or ()]
    if params["state"] == "absent":
        return remove(cluster, wishes, check_mode)
    return (enforce if params["state"] == "present" else extend)(cluster, wishes, names, check_mode)
