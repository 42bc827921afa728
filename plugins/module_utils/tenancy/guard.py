"""Enforces the guard, extends it to new nodes, and takes it off again."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..addresses import host_name
from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.kinds import (
    ADMISSION_BINDING,
    ADMISSION_POLICY,
    CLUSTER_POLICY,
    DAEMON_SET,
    DEVICE_CONFIG,
    NODE,
    RESOURCE_QUOTA,
    Kind,
    Object,
)
from ..kube.objects import annotations_of, dig, full_name, timestamp
from ..kube.own_namespace import OWN_NAMESPACE
from ..lifecycle.owners import is_control_plane
from ..nvidia.policy import UPGRADE_STATE, is_upgrading
from ..olm.config import Change, apply_changes, schema_of
from ..olm.settings import DELETE
from ..proof.node_gpus import offering_of
from . import admission, profiles, quotas
from .casualties import News, casualties, listing
from .ledger import Ledger
from .operands import is_operand, wait_for_setting, wait_for_tolerations
from .own_objects import OwnObjects
from .probe import PROOF_ANNOTATION
from .runtime import ACCEPT_VARIABLE, STRATEGY, WITHOUT_CDI, Runtime, Setting, entry_of
from .site import Site, serves_vms
from .taints import (
    MARK,
    TolerationList,
    has_taint,
    refuse_tainting_every_worker,
    set_taint,
    shut_out,
    toleration_changes,
    toleration_lists,
)
from .usage import gpu_limits
from .wishes import Wishes

OWN_KINDS = (ADMISSION_BINDING, ADMISSION_POLICY, RESOURCE_QUOTA, *profiles.KINDS)
EnvStep = tuple[Setting, "Object | None"]


@dataclass
class Plan:
    """In the order of the work. `tolerations` go in before the taints, and `old_tolerations` out after them."""

    site: Site
    env: list[EnvStep] = field(default_factory=list)
    tolerations: list[TolerationList] = field(default_factory=list)
    taints: list[str] = field(default_factory=list)
    newcomers: list[str] = field(default_factory=list)  # in a plan: will have the taint, once they show a GPU
    untaints: list[str] = field(default_factory=list)
    old_tolerations: list[TolerationList] = field(default_factory=list)
    own: OwnObjects = field(default_factory=OwnObjects)
    warnings: list[str] = field(default_factory=list)

    def env_change(self, steps: Iterable[EnvStep]) -> list[Change]:
        settings: Object = {}
        for (section, name), entry in steps:
            settings.setdefault(section, {"env": []})["env"].append(entry or {"name": name, **DELETE})
        return (
            [Change(CLUSTER_POLICY, self.site.policy, settings, exists=True)] if self.site.policy and settings else []
        )

    @property
    def pending_env(self) -> list[EnvStep]:
        spec = dig(self.site.policy, "spec", default={})
        return [(setting, entry) for setting, entry in self.env if entry_of(spec, setting) != entry]

    def describe(self, cluster: Cluster) -> dict[str, Any]:
        """Fails, with the patch, if a GitOps tool owns something that would change."""
        changes = [
            *self.env_change(self.pending_env),
            *toleration_changes(self.tolerations),
            *toleration_changes(self.old_tolerations, remove=True),
            *self.own.changes,
        ]
        result = apply_changes(cluster, changes, check_mode=True)
        others = [f"taint Node {name}" for name in sorted([*self.taints, *self.newcomers])]
        others += [f"take the taint off Node {name}" for name in self.untaints]
        others += [f"delete {kind.name} {full_name(item)}" for kind, item in self.own.surplus]
        return {
            "changed": bool(result["written"] or others),
            "written": [*dict.fromkeys(result["written"]), *others],
            "diff": [*result["diff"], *({"before": "", "after": f"{line}\n"} for line in others)],
            "warnings": self.warnings,
        }


def _lists(cluster: Cluster, site: Site) -> list[TolerationList]:
    return list(toleration_lists(cluster, site, schema_of(cluster, DEVICE_CONFIG, check_mode=True)))


def _plan_taints(cluster: Cluster, plan: Plan, names: Collection[str]) -> None:
    site = plan.site
    bare = [name for name in names if not has_taint(site.nodes[name], site.vendors[name])]
    # A VM's pod requests its card under a name of the site's choosing, and brings no toleration.
    spared = [name for name in bare if is_control_plane(site.nodes[name]) or serves_vms(site.nodes[name])]
    if spared:
        plan.warnings.append(f"{', '.join(spared)}: a control-plane node, or one whose cards go to VMs, gets no taint.")
    plan.taints = sorted(set(bare) - set(spared))
    refuse_tainting_every_worker(site, plan.taints)
    vendors = {site.vendors[name] for name in plan.taints}
    plan.tolerations = [each for each in _lists(cluster, site) if each.vendor in vendors and each.is_lacking]
    others = (item for item in cluster.items(DAEMON_SET) if not is_operand(item, site)) if plan.taints else ()
    if lacking := shut_out(others, site, plan.taints):
        plan.warnings.append(
            f"The taint shuts out new pods of the DaemonSets {', '.join(map(full_name, lacking))}. "
            "Give those that GPU nodes need the toleration, and exempt their namespaces."
        )


def _plan_untaints(cluster: Cluster, plan: Plan, ledger: Ledger) -> None:
    plan.untaints = [name for name, node in plan.site.nodes.items() if MARK in annotations_of(node)]
    plan.old_tolerations = [each for each in _lists(cluster, plan.site) if each.id in ledger.tolerations]


def _require_consent_to_restarts(plan: Plan, wishes: Wishes, joining: Collection[str] = ()) -> None:
    site, lists = plan.site, [*plan.tolerations, *plan.old_tolerations]
    if (plan.pending_env or lists) and (busy := [name for name, node in site.nodes.items() if is_upgrading(node)]):
        raise GpuFleetError(
            f"A driver upgrade is under way on {', '.join(busy)}, and a change now could strand it. "
            f"See `oc get nodes -L {UPGRADE_STATE}`."
        )
    vendors = {each.vendor for each in lists if each.restarts_drivers}
    working = [
        n for v in vendors for n in site.nodes_of(v) if n not in joining and offering_of(site.nodes[n]).allocatable
    ]
    if working and not wishes.restart_drivers:
        raise GpuFleetError(
            f"A change to the operands' tolerations may restart the driver on {', '.join(working)}, which ends the GPU "
            "pods there. Consent with restart_drivers (in the role: gpu_tenancy_restart_drivers)."
        )


def _carry_out(cluster: Cluster, plan: Plan, ledger: Ledger, timeout: float) -> None:
    """The settings go one at a time, each awaited on every node, since the next relies on it."""
    site, spec = plan.site, dig(plan.site.policy, "spec", default={})
    # A killed run may have written a setting and not seen it arrive.
    for step in plan.env if plan.pending_env or not ledger.since else ():
        setting, entry = step
        apply_changes(cluster, plan.env_change([step]), check_mode=False)
        earlier = entry_of(spec, setting) or ledger.replaced.get("/".join(setting))
        arrived = wait_for_setting(cluster, site, setting, entry, earlier, timeout)
        if setting == ACCEPT_VARIABLE and (step in plan.pending_env or not ledger.since):
            ledger.since = arrived or timestamp()
    apply_changes(cluster, toleration_changes(plan.tolerations), check_mode=False)
    if plan.taints:
        wait_for_tolerations(cluster, site, plan.taints, timeout)
    for name in [*plan.taints, *plan.untaints]:
        set_taint(cluster, name, site.vendors[name] if name in plan.taints else None)
    apply_changes(cluster, toleration_changes(plan.old_tolerations, remove=True), check_mode=False)
    plan.own.carry_out(cluster)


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
    steps = site.runtime.guard_steps()
    return [(setting, None if value is None else {"name": setting[1], "value": value}) for setting, value in steps]


def enforce(cluster: Cluster, wishes: Wishes, names: Sequence[str], check_mode: bool) -> dict[str, Any]:
    site, stored = Site.read(cluster), Ledger.read(cluster)
    ledger = stored or Ledger()
    plan = Plan(site, _env_steps(site))
    if wishes.taint:
        _plan_taints(cluster, plan, site.vendors)
        plan.newcomers = [name for name in names if check_mode and name not in site.nodes]
    else:
        _plan_untaints(cluster, plan, ledger)
    exempt = {*site.stack_namespaces, OWN_NAMESPACE, *wishes.exempt}
    wanted = _wanted_objects(cluster, plan, wishes, exempt)
    plan.own = OwnObjects.plan(cluster, OWN_KINDS, wanted)
    if (STRATEGY, {"name": STRATEGY[1], "value": "volume-mounts"}) in plan.pending_env:
        plan.warnings.append(
            "GPU pods from before the guard keep their GPUs, but get none if a container restarts in place: "
            "the kubelet hands it the old allocation. Delete such a pod, and its successor works."
        )

    result = plan.describe(cluster)
    begins_to_deny = wishes.admission == "deny" and any(c.kind in OWN_KINDS[:2] for c in plan.own.changes)
    new_quotas = {
        change.item["metadata"]["namespace"]: gpu_limits({"spec": change.after})
        for change in plan.own.changes
        if change.kind == RESOURCE_QUOTA
    }
    news = News(site.runtime.accepts_variable and bool(plan.env), begins_to_deny, plan.taints, new_quotas)
    affected = list(casualties(cluster, site, news, exempt, wishes.taint))
    if affected and not wishes.disrupt_workloads:
        raise GpuFleetError(
            f"The guard would affect these workloads:\n{listing(affected)}\nHave them request their GPUs, or consent "
            "with disrupt_workloads (in the role: gpu_tenancy_disrupt_workloads).",
            affected=affected,
        )
    _require_consent_to_restarts(plan, wishes)
    changed = result["changed"] or stored is None or stored.taint != wishes.taint
    if not check_mode:
        for setting, _entry in plan.pending_env:
            ledger.replaced.setdefault("/".join(setting), entry_of(dig(site.policy, "spec"), setting))
        ledger.taint = wishes.taint
        ledger.since = "" if ACCEPT_VARIABLE in dict(plan.pending_env) else ledger.since
        _note_tolerations_and_save(cluster, ledger, plan)
        _carry_out(cluster, plan, ledger, wishes.timeout)
        ledger.tolerations = ledger.tolerations if wishes.taint else []
        ledger.save(cluster)
    return {**result, "changed": changed, "enforced": True, "affected": affected}


def _note_tolerations_and_save(cluster: Cluster, ledger: Ledger, plan: Plan) -> None:
    ledger.tolerations = sorted({*ledger.tolerations, *(each.id for each in plan.tolerations)})
    ledger.save(cluster)


def extend(cluster: Cluster, wishes: Wishes, names: Sequence[str], check_mode: bool) -> dict[str, Any]:
    ledger = Ledger.read(cluster)
    if ledger is None or not ledger.taint:
        return {"written": [], "enforced": ledger is not None, "affected": []}
    plan = Plan(Site.read(cluster))
    _plan_taints(cluster, plan, [name for name in names if name in plan.site.vendors])
    plan.newcomers = [name for name in names if check_mode and name not in plan.site.nodes]
    result = plan.describe(cluster)
    _require_consent_to_restarts(plan, wishes, joining=plan.taints)
    # Pods that were waiting for a GPU take a new node's within moments, and must not keep its taint off.
    affected = list(casualties(cluster, plan.site, News(False, False, plan.taints, {}), (), with_taint=True))
    plan.warnings += [f"The taint affects these workloads:\n{listing(affected)}"] if affected else []
    if not check_mode and result["changed"]:
        _note_tolerations_and_save(cluster, ledger, plan)
        _carry_out(cluster, plan, ledger, wishes.timeout)
    return {**result, "enforced": True, "affected": affected}


def remove(cluster: Cluster, wishes: Wishes, check_mode: bool) -> dict[str, Any]:
    site, stored = Site.read(cluster), Ledger.read(cluster)
    ledger = stored or Ledger()
    plan = Plan(site)
    # The guard's values of either CDI mode, which may have been switched since.
    for setting, value in reversed(WITHOUT_CDI) if site.policy else ():
        if (key := "/".join(setting)) not in ledger.replaced:
            continue
        if entry_of(dig(site.policy, "spec"), setting) in (
            None,
            {"name": setting[1], "value": value},
            ledger.replaced[key],
        ):
            plan.env.append((setting, ledger.replaced[key]))
        else:
            plan.warnings.append(f"Someone has changed {setting[1]} since the guard set it, so it stays.")
    for change in plan.env_change(plan.env):
        if not Runtime.read({"spec": change.after}, site.runtime.cdi).serves_requests:
            plan.warnings.append("With the settings from before the guard, pods that request a GPU get none.")
    _plan_untaints(cluster, plan, ledger)
    plan.own = OwnObjects.plan(cluster, OWN_KINDS, [])
    result = plan.describe(cluster)
    _require_consent_to_restarts(plan, wishes)
    if not check_mode:
        _carry_out(cluster, plan, ledger, wishes.timeout)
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
