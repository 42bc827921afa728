"""Enables the guard, extends it to new nodes, and disables it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from ...addresses import host_name
from ...errors import GpuFleetError
from ...gpu.dra import CLASS_VENDORS
from ...kube.client import Cluster
from ...kube.kinds import ADMISSION_BINDING, ADMISSION_POLICY, NAMESPACE, NODE, RESOURCE_QUOTA, Kind, Object
from ...kube.objects import annotations_of, dig, is_platform, timestamp
from ...wording import listing
from ..dra import FORBIDDEN, GRANT_ADVICE, NvidiaSetup, amd_serves_claims
from . import admission, profiles, quotas
from .exemptions import Exemptions
from .gpu_stack import GpuStack
from .guard_record import GuardRecord
from .impact import SHOWN, Impact, NewRules, assess_impact, describe_affected, started_since
from .own_objects import OwnObjects
from .plan import AUDIT_INSTEAD, Plan
from .probe import PROOF_ANNOTATION
from .request import GuardOptions
from .runtime import ACCEPT_VARIABLE, GUARD_VALUES, EnvStep, Runtime, entry_of
from .usage import gpu_limits

ADMISSION_KINDS = (ADMISSION_BINDING, ADMISSION_POLICY)
OWN_KINDS = (*ADMISSION_KINDS, RESOURCE_QUOTA, *profiles.KINDS)
MODE_OF_STATE = {"present": "enforce", "protected": "protect", "extended": "audit"}


def _env_steps(stack: GpuStack, mode: str) -> list[EnvStep]:
    """Audit mode only repairs settings that already reject the variable, as after CDI was switched."""
    if stack.policy is None or (mode == "audit" and stack.runtime.accepts_variable):
        return []
    if not stack.runtime.managed:
        raise GpuFleetError(
            "The ClusterPolicy has toolkit.enabled: false, so the guard's settings would not reach the toolkit. "
            f"Enable it, or {AUDIT_INSTEAD}."
        )
    return stack.runtime.guard_steps(stack.policy["spec"])


def _has_claims(cluster: Cluster, plan: Plan, options: GuardOptions, live: admission.LivePolicy) -> bool:
    """Whether a claim can give a GPU."""
    stack = plan.stack
    nvidia = NvidiaSetup.of(stack.policy, stack.gpu_cluster, stack.dra)
    claims = bool(options.dra_vendors) or nvidia.serves_claims or amd_serves_claims(cluster, stack.dra)
    if stack.dra.is_forbidden:
        if claims or live.claims:
            raise GpuFleetError(f"{FORBIDDEN}, which the guard needs on a cluster with DRA. {GRANT_ADVICE}")
        if options.quotas or options.default_quota:
            plan.warnings.append(f"{FORBIDDEN}, so the quotas would not limit a DRA driver's GPUs. {GRANT_ADVICE}")
    return claims


def _plan_objects(cluster: Cluster, plan: Plan, options: GuardOptions, enforces: bool, taint: bool) -> NewRules:
    """Only `enforce` changes the quotas, the profiles and the rule for new namespaces."""
    stack, live = plan.stack, admission.LivePolicy.read(cluster)
    exemptions = Exemptions.read(cluster, stack, options.exempt, options.agents_namespace)
    plan.warnings += exemptions.warnings
    dropped = (name for name in sorted(live.exempt) if not is_platform(name) and name not in exemptions.now)
    if lost := [name for name in dropped if (found := cluster.get(NAMESPACE, name)) and live.exempts(name, found)]:
        plan.warnings.append(f"{listing(lost, SHOWN)} will no longer be exempt. See gpu_tenancy_exempt_namespaces.")
    wanted: list[tuple[Kind, Object]] = []
    quota_rule = live.quota_rule
    claims = _has_claims(cluster, plan, options, live)
    if enforces:
        namespaces = list(cluster.items(NAMESPACE)) if options.quotas or options.default_quota else []
        # The operators may not have made their device classes yet.
        offered = [*stack.resources, *(name for name, vendor in CLASS_VENDORS.items() if vendor in options.dra_vendors)]
        limits = quotas.wanted_limits(cluster, namespaces, options, exemptions.now, offered, stack.dra.readable)
        wanted += [(RESOURCE_QUOTA, quotas.manifest(namespace, own)) for namespace, own in limits.items()]
        wanted += profiles.manifests(cluster, stack, options.profile_namespace) if options.profiles else []
        quota_rule = admission.quota_rule(options.default_quota, namespaces, exemptions.reserved, claims)
    rules = admission.Rules(exemptions, stack.runtime.runtime_classes, taint, quota_rule, claims)
    # After the quotas, since the policy admits GPU requests in the namespaces that have theirs.
    if options.admission != "none" and cluster.serves(ADMISSION_POLICY):
        wanted += admission.manifests(options.admission, rules)
    elif options.admission != "none":
        plan.warnings.append("This cluster has no ValidatingAdmissionPolicy (OpenShift 4.17), so its routes stay open.")
    plan.own = OwnObjects.plan(cluster, OWN_KINDS if enforces else ADMISSION_KINDS, wanted)

    changes = plan.own.changes
    begins_to_deny = options.admission == "deny" and any(change.kind in ADMISSION_KINDS for change in changes)
    return NewRules(
        settings=stack.runtime.accepts_variable and bool(plan.env),
        new_refusal=(lambda pod: live.new_refusal(pod, rules)) if begins_to_deny else None,
        taints=plan.taints if enforces else (),
        quotas={
            change.item["metadata"]["namespace"]: gpu_limits({"spec": change.after})
            for change in changes
            if change.kind == RESOURCE_QUOTA
        },
    )


def _missing_from_tree(cluster: Cluster, stack: GpuStack, options: GuardOptions, names: Sequence[str]) -> list[str]:
    """A run gets here once the nodes offer their GPUs. `render` cannot wait for that."""
    if all(name in stack.vendors and stack.gpus(name).allocatable for name in (*names, *stack.vendors)):
        return []
    missing = (
        ["OpenShift AI's profiles"] if options.profiles and profiles.place(cluster, options.profile_namespace) else []
    )
    missing += ["the quotas' limits"] if options.quotas or options.default_quota else []
    said = f"The tree has {' and '.join(missing)} only for the GPU resources that are known so far."
    return [f"{said} Apply it, and render again once all nodes offer their GPUs."] if missing else []


def _describe_or_refuse(cluster: Cluster, plan: Plan, options: GuardOptions, found: Impact) -> dict[str, Any]:
    lacking = [entry for entry in found.affected if not options.disrupt_workloads.covers(entry["node"])]
    workloads = f"The guard would affect these workloads:\n{describe_affected(lacking)}\n" if lacking else ""
    try:
        result = plan.describe(cluster)
    except GpuFleetError as owned:
        raise GpuFleetError(
            f"{owned}\n{workloads}The guard needs that to keep GPUs from pods that request none. Merge it and run "
            f"again, or {AUDIT_INSTEAD}. gpu_tenancy_disrupt_workloads does not override an owner.",
            **owned.result,
            affected=found.affected,
        ) from None
    plan.refuse_reaching(options.left_out)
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


def _next_record(stored: GuardRecord | None, plan: Plan, mode: str, options: GuardOptions) -> GuardRecord:
    record = deepcopy(stored) or GuardRecord()
    if mode == "enforce":
        record.mode, record.taint = mode, options.taint
    elif mode == "protect":
        record.mode = record.mode or mode
    for setting, _entry in plan.pending_env:
        record.replaced.setdefault(setting.id, entry_of(dig(plan.stack.policy, "spec"), setting))
    record.since = "" if ACCEPT_VARIABLE in dict(plan.pending_env) else record.since
    record.note_tolerations(each.id for each in plan.tolerations)
    return record


def _apply(cluster: Cluster, plan: Plan, record: GuardRecord, timeout: float) -> None:
    began = timestamp()
    record.save(cluster)
    plan.apply(cluster, record, timeout)
    record.forget_tolerations(old.id for old in plan.old_tolerations)
    record.save(cluster)
    if plan.interrupts_requests and (pods := started_since(cluster, plan.stack, began)):
        plan.warnings.append(
            f"{listing(pods, SHOWN)} started while the container toolkit restarted, and may have got no GPU. "
            "Delete such a pod, and its successor works."
        )


def enable(
    cluster: Cluster, mode: str, options: GuardOptions, names: Sequence[str], check_mode: bool
) -> dict[str, Any]:
    stored = GuardRecord.read(cluster)
    if stored is None and mode == "audit":
        return {"written": [], "enforced": False, "affected": [], "previous_settings": {}}
    stack, enforces = GpuStack.read(cluster), mode == "enforce"
    plan = Plan(stack, _env_steps(stack, mode))
    taint = options.taint if enforces else stored is not None and stored.taint
    if taint:
        wanted = set(stack.vendors) if enforces else set(names).intersection(stack.vendors)
        plan.add_taints(cluster, sorted(wanted.difference(options.left_out)))
        # A draft's operators are not installed meanwhile, so a node that shows no card yet goes on showing none.
        seen = stack.vendors if cluster.is_draft else stack.nodes
        plan.future_nodes = [name for name in names if check_mode and name not in seen]
        plan.add_later_taints(cluster, options.left_out, check_mode)
    elif enforces:
        plan.add_untaints(cluster, stored or GuardRecord())
    rules = NewRules() if mode == "audit" else _plan_objects(cluster, plan, options, enforces, taint)
    plan.warnings += _missing_from_tree(cluster, stack, options, names) if enforces and cluster.is_draft else []
    record = _next_record(stored, plan, mode, options)
    plan.changes_record = record != stored

    found = assess_impact(cluster, stack, rules)
    result = _describe_or_refuse(cluster, plan, options, found)
    joining = () if enforces else plan.taints
    plan.require_consent_to_restarts(options, joining)
    plan.add_rollout(cluster, record, options, joining)
    if found.maybe_affected:
        plan.warnings.append(
            f"These pods request no GPU and show no sign of using one, and get none from their next start: "
            f"{listing(found.maybe_affected, SHOWN)}."
        )
    # Pending GPU pods land on a new node within moments, so they cause a warning and do not prevent its taint.
    if not enforces and (blocked := assess_impact(cluster, stack, NewRules(taints=plan.taints)).affected):
        plan.warnings.append(f"The taint affects these workloads:\n{describe_affected(blocked)}")
        found.affected += blocked
    if not check_mode and (result["changed"] or mode != "audit"):
        _apply(cluster, plan, record, options.timeout)
    elif check_mode:
        plan.hand_over(cluster)
        record.forget_tolerations(old.id for old in plan.old_tolerations)
        record.save(cluster, check_mode)
    return {**result, "enforced": True, "affected": found.affected, "previous_settings": plan.previous_settings}


def remove(cluster: Cluster, options: GuardOptions, check_mode: bool) -> dict[str, Any]:
    stack, stored = GpuStack.read(cluster), GuardRecord.read(cluster)
    record = stored or GuardRecord()
    plan = Plan(stack)
    # Match the guard's values for both CDI modes, since CDI may have been switched after they were written.
    for setting, values in reversed(GUARD_VALUES.items()) if stack.policy else ():
        if setting.id not in record.replaced:
            continue
        earlier = record.replaced[setting.id]
        if entry_of(dig(stack.policy, "spec"), setting) in (None, *map(setting.entry, values), earlier):
            plan.env.append((setting, earlier))
        else:
            plan.warnings.append(f"Someone has changed {setting.name} since the guard set it, so it stays.")
    for change in plan.env_change(plan.env):
        if not Runtime.read({"spec": change.after}, stack.cdi_by_default).serves_requests:
            plan.warnings.append("With the settings from before the guard, pods that request a GPU get none.")
    plan.add_untaints(cluster, record)
    plan.own = OwnObjects.plan(cluster, OWN_KINDS, [])
    result = plan.describe(cluster)
    plan.refuse_reaching(options.left_out, audit_helps=False)
    plan.require_consent_to_restarts(options)
    plan.add_rollout(cluster, record, options)
    if not check_mode:
        plan.apply(cluster, record, options.timeout)
        for name, node in stack.nodes.items():
            if PROOF_ANNOTATION in annotations_of(node) and name not in options.left_out:
                cluster.patch(NODE, node, {"metadata": {"annotations": {PROOF_ANNOTATION: None}}})
    plan.hand_over(cluster)
    if stored and cluster.takes_writes(check_mode):
        GuardRecord.delete(cluster)
    changed = result["changed"] or stored is not None
    return {**result, "changed": changed, "enforced": False, "affected": [], "previous_settings": {}}


def ensure_guard(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    options, names = GuardOptions.read(params), [host_name(name) for name in params["nodes"] or ()]
    if params["state"] == "absent":
        return remove(cluster, options, check_mode)
    return enable(cluster, MODE_OF_STATE[params["state"]], options, names, check_mode)
