"""Enables the guard, extends it to new nodes, and disables it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from ...addresses import host_name
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import ADMISSION_BINDING, ADMISSION_POLICY, NAMESPACE, NODE, RESOURCE_QUOTA, Kind, Object
from ...kube.objects import annotations_of, dig, is_platform, timestamp
from ...wording import listing
from . import admission, profiles, quotas
from .casualties import SHOWN, Casualties, NewRules, casualties, casualty_lines, started_since
from .exemptions import Exemptions
from .ledger import Ledger
from .own_objects import OwnObjects
from .plan import AUDIT_INSTEAD, Plan
from .probe import PROOF_ANNOTATION
from .request import Wishes
from .runtime import ACCEPT_VARIABLE, GUARD_VALUES, EnvStep, Runtime, entry_of
from .site import Site
from .usage import gpu_limits

ADMISSION_KINDS = (ADMISSION_BINDING, ADMISSION_POLICY)
OWN_KINDS = (*ADMISSION_KINDS, RESOURCE_QUOTA, *profiles.KINDS)
MODE_OF_STATE = {"present": "enforce", "protected": "protect", "extended": "audit"}


def _env_steps(site: Site, mode: str) -> list[EnvStep]:
    """Audit mode only repairs settings that already reject the variable, as after CDI was switched."""
    if site.policy is None or (mode == "audit" and site.runtime.accepts_variable):
        return []
    if not site.runtime.managed:
        raise GpuFleetError(
            "The ClusterPolicy has toolkit.enabled: false, so the guard's settings would not reach the toolkit. "
            f"Enable it, or {AUDIT_INSTEAD}."
        )
    return site.runtime.guard_steps(site.policy["spec"])


def _plan_objects(cluster: Cluster, plan: Plan, wishes: Wishes, enforces: bool, taint: bool) -> NewRules:
    """Only `enforce` changes the quotas, the profiles and the rule for new namespaces."""
    site, live = plan.site, admission.LivePolicy.read(cluster)
    exemptions = Exemptions.read(cluster, site, wishes.exempt, wishes.agents_namespace)
    plan.warnings += exemptions.warnings
    dropped = (name for name in sorted(live.exempt) if not is_platform(name) and name not in exemptions.now)
    if lost := [name for name in dropped if (found := cluster.get(NAMESPACE, name)) and live.exempts(name, found)]:
        plan.warnings.append(f"{listing(lost, SHOWN)} will no longer be exempt. See gpu_tenancy_exempt_namespaces.")
    wanted: list[tuple[Kind, Object]] = []
    quota_rule = live.quota_rule
    if enforces:
        namespaces = list(cluster.items(NAMESPACE)) if wishes.quotas or wishes.default_quota else []
        limits = quotas.wanted_limits(cluster, namespaces, wishes, exemptions.now, site.resources)
        wanted += [(RESOURCE_QUOTA, quotas.manifest(namespace, own)) for namespace, own in limits.items()]
        wanted += profiles.manifests(cluster, site, wishes.profile_namespace) if wishes.profiles else []
        quota_rule = admission.quota_rule(wishes.default_quota, namespaces, exemptions.reserved)
    rules = admission.Rules(exemptions, site.runtime.runtime_classes, taint, quota_rule)
    # After the quotas, since the policy admits GPU requests in the namespaces that have theirs.
    if wishes.admission != "none" and cluster.serves(ADMISSION_POLICY):
        wanted += admission.manifests(wishes.admission, rules)
    elif wishes.admission != "none":
        plan.warnings.append("This cluster has no ValidatingAdmissionPolicy (OpenShift 4.17), so its routes stay open.")
    plan.own = OwnObjects.plan(cluster, OWN_KINDS if enforces else ADMISSION_KINDS, wanted)

    changes = plan.own.changes
    begins_to_deny = wishes.admission == "deny" and any(change.kind in ADMISSION_KINDS for change in changes)
    return NewRules(
        settings=site.runtime.accepts_variable and bool(plan.env),
        new_refusal=(lambda pod: live.new_refusal(pod, rules)) if begins_to_deny else None,
        taints=plan.taints if enforces else (),
        quotas={
            change.item["metadata"]["namespace"]: gpu_limits({"spec": change.after})
            for change in changes
            if change.kind == RESOURCE_QUOTA
        },
    )


def _describe_or_refuse(cluster: Cluster, plan: Plan, wishes: Wishes, found: Casualties) -> dict[str, Any]:
    lacking = [entry for entry in found.affected if not wishes.disrupt_workloads.covers(entry["node"])]
    workloads = f"The guard would affect these workloads:\n{casualty_lines(lacking)}\n" if lacking else ""
    try:
        result = plan.describe(cluster)
    except GpuFleetError as owned:
        raise GpuFleetError(
            f"{owned}\n{workloads}The guard needs that to keep GPUs from pods that request none. Merge it and run "
            f"again, or {AUDIT_INSTEAD}. gpu_tenancy_disrupt_workloads does not override an owner.",
            **owned.result,
            affected=found.affected,
        ) from None
    plan.refuse_reaching(wishes.left_out)
    if lacking:
        nodes = sorted({entry["node"] for entry in lacking})
        scope = listing(nodes, SHOWN) if all(nodes) else "the whole cluster"
        raise GpuFleetError(
            f"{workloads}Mend or end them, consent for {scope} with disrupt_workloads (in the role: "
            f"gpu_tenancy_disrupt_workloads), or {AUDIT_INSTEAD}. "
            "The namespace of an agent that would be refused belongs in gpu_tenancy_exempt_namespaces.",
            affected=found.affected,
        )
    return result


def _next_ledger(stored: Ledger | None, plan: Plan, mode: str, wishes: Wishes) -> Ledger:
    ledger = deepcopy(stored) or Ledger()
    if mode == "enforce":
        ledger.mode, ledger.taint = mode, wishes.taint
    elif mode == "protect":
        ledger.mode = ledger.mode or mode
    for setting, _entry in plan.pending_env:
        ledger.replaced.setdefault(setting.id, entry_of(dig(plan.site.policy, "spec"), setting))
    ledger.since = "" if ACCEPT_VARIABLE in dict(plan.pending_env) else ledger.since
    ledger.note_tolerations(each.id for each in plan.tolerations)
    return ledger


def _carry_out(cluster: Cluster, plan: Plan, ledger: Ledger, timeout: float) -> None:
    began = timestamp()
    ledger.save(cluster)
    plan.carry_out(cluster, ledger, timeout)
    ledger.tolerations = [name for name in ledger.tolerations if name not in {old.id for old in plan.old_tolerations}]
    ledger.save(cluster)
    if plan.interrupts_requests and (pods := started_since(cluster, plan.site, began)):
        plan.warnings.append(
            f"{listing(pods, SHOWN)} started while the container toolkit restarted, and may have got no GPU. "
            "Delete such a pod, and its successor works."
        )


def put_on(cluster: Cluster, mode: str, wishes: Wishes, names: Sequence[str], check_mode: bool) -> dict[str, Any]:
    stored = Ledger.read(cluster)
    if stored is None and mode == "audit":
        return {"written": [], "enforced": False, "affected": [], "previous_settings": {}}
    site, enforces = Site.read(cluster), mode == "enforce"
    plan = Plan(site, _env_steps(site, mode))
    taint = wishes.taint if enforces else stored is not None and stored.taint
    if taint:
        wanted = set(site.vendors) if enforces else set(names).intersection(site.vendors)
        plan.add_taints(cluster, sorted(wanted.difference(wishes.left_out)))
        plan.newcomers = [name for name in names if check_mode and name not in site.nodes]
    elif enforces:
        plan.add_untaints(cluster, stored or Ledger())
    rules = NewRules() if mode == "audit" else _plan_objects(cluster, plan, wishes, enforces, taint)
    ledger = _next_ledger(stored, plan, mode, wishes)
    plan.records = ledger != stored

    found = casualties(cluster, site, rules)
    result = _describe_or_refuse(cluster, plan, wishes, found)
    joining = () if enforces else plan.taints
    plan.require_consent_to_restarts(wishes, joining)
    plan.add_rollout(cluster, ledger, wishes, joining)
    if found.doubtful:
        plan.warnings.append(
            f"These pods request no GPU and show no sign of using one, and get none from their next start: "
            f"{listing(found.doubtful, SHOWN)}."
        )
    # Pending GPU pods land on a new node within moments, so they cause a warning and do not prevent its taint.
    if not enforces and (shut_out := casualties(cluster, site, NewRules(taints=plan.taints)).affected):
        plan.warnings.append(f"The taint affects these workloads:\n{casualty_lines(shut_out)}")
        found.affected += shut_out
    if not check_mode and (result["changed"] or mode != "audit"):
        _carry_out(cluster, plan, ledger, wishes.timeout)
    return {**result, "enforced": True, "affected": found.affected, "previous_settings": plan.previous_settings}


def remove(cluster: Cluster, wishes: Wishes, check_mode: bool) -> dict[str, Any]:
    site, stored = Site.read(cluster), Ledger.read(cluster)
    ledger = stored or Ledger()
    plan = Plan(site)
    # Match the guard's values for both CDI modes, since CDI may have been switched after they were written.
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
    plan.refuse_reaching(wishes.left_out, audit_helps=False)
    plan.require_consent_to_restarts(wishes)
    plan.add_rollout(cluster, ledger, wishes)
    if not check_mode:
        plan.carry_out(cluster, ledger, wishes.timeout)
        for name, node in site.nodes.items():
            if PROOF_ANNOTATION in annotations_of(node) and name not in wishes.left_out:
                cluster.patch(NODE, node, {"metadata": {"annotations": {PROOF_ANNOTATION: None}}})
        if stored:
            Ledger.delete(cluster)
    changed = result["changed"] or stored is not None
    return {**result, "changed": changed, "enforced": False, "affected": [], "previous_settings": {}}


def ensure_guard(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    wishes, names = Wishes.read(params), [host_name(name) for name in params["nodes"] or ()]
    if params["state"] == "absent":
        return remove(cluster, wishes, check_mode)
    return put_on(cluster, MODE_OF_STATE[params["state"]], wishes, names, check_mode)
