"""MachineConfig pools and their drains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...cluster.drain.forecast import DrainQueue, Plan
from ...cluster.drain.request import forecast_plans
from ...cluster.pools import MASTER, ROLE, WORKER, is_degraded, note, pools_selecting, selects_config
from ...cluster.repair_record import why_out
from ...kube.kinds import MACHINE_CONFIG_POOL
from ...kube.objects import dig, is_cordoned, is_platform, name_of, true_condition
from .rule import SUSPECTED, WARNING, Finding, Symptom, rule
from .snapshot import Snapshot
from .witnesses import witnessed

LINK = "machine-config"


@rule(
    LINK,
    "Heal what spends the budget, and the operator goes on by itself. Never delete or edit the budget.",
    is_indirect=True,
)
def drain_blocked(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    stuck = {
        name: note(node, "reason")
        for name, node in snapshot.stack.nodes.items()
        if "failed to drain" in note(node, "reason")
    }
    plans = [Plan([DrainQueue([name])], nodes_return=True) for name in stuck]
    # A forecast needs every pod of the cluster, which no collection of files has.
    forecasts = [] if snapshot.stored else forecast_plans(snapshot.cluster, list(snapshot.stack.nodes.values()), plans)
    causes = {forecast.name: [blocker.message for blocker in forecast.blockers] for forecast in forecasts}
    for name, reason in stuck.items():
        yield _blocked(Symptom(f"Node {name}", " ".join([*causes.get(name, [])[:3], reason])))
    for pool in () if stuck else snapshot.all(MACHINE_CONFIG_POOL):
        if "failed to drain" in (said := dig(true_condition(pool, "NodeDegraded"), "message", default="")):
            yield _blocked(Symptom(f"MachineConfigPool {name_of(pool)}", said))


def _blocked(symptom: Symptom) -> Symptom | Finding:
    """A finalizer or a webhook can hold a drain too."""
    if "budget" in symptom.evidence.lower():
        return symptom
    remedy = "Read `oc logs -n openshift-machine-config-operator deployment/machine-config-controller`."
    return Finding(replace(drain_blocked, remedy=remedy, certainty=SUSPECTED), symptom)


@rule(LINK, "Leave the node one custom role at most, and none on a control-plane node.", is_indirect=True)
def node_in_two_pools(snapshot: Snapshot) -> Iterator[Symptom]:
    pools = snapshot.all(MACHINE_CONFIG_POOL)
    for node in snapshot.nodes:
        custom = pools_selecting(node, [pool for pool in pools if name_of(pool) not in (MASTER, WORKER)])
        if len(names := sorted({*custom, *pools_selecting(node, pools)} - {WORKER})) > 1:
            yield Symptom.on(node, f"the pools {' and '.join(names)} both select it")


@rule(LINK, "Have its machineConfigSelector take both `worker` and its own role.", is_indirect=True)
def pool_lacks_worker_configs(snapshot: Snapshot) -> Iterator[Symptom]:
    for pool in snapshot.all(MACHINE_CONFIG_POOL):
        # The two built-in pools are the operator's own, and it reports a pool without a selector itself.
        is_custom = name_of(pool) not in (MASTER, WORKER) and dig(pool, "spec", "machineConfigSelector")
        if is_custom and not selects_config(pool, {ROLE: WORKER}):
            for node in (node for node in snapshot.nodes if name_of(pool) in pools_selecting(node, [pool])):
                yield Symptom(
                    f"MachineConfigPool {name_of(pool)}", "it does not select the workers' configs", name_of(node)
                )


@rule(LINK, "Read the log of the node's machine-config-daemon pod.", is_indirect=True, certainty=SUSPECTED)
def node_degraded(snapshot: Snapshot) -> Iterator[Finding]:
    for node in filter(is_degraded, snapshot.nodes):
        if not any(words in note(node, "reason") for words in ("failed to drain", "blacklist-amdgpu.conf")):
            pods = [
                pod for pod in snapshot.all_pods_on(name_of(node)).items if is_platform(pod["metadata"]["namespace"])
            ]
            daemons = [pod for pod in pods if name_of(pod).startswith("machine-config-daemon")]
            symptom = Symptom.on(node, f"{note(node, 'state')}: {note(node, 'reason')}")
            yield witnessed(snapshot, node_degraded, symptom, daemons)
    # The node's own annotation changes with each new try, while its pool keeps the message.
    for pool in snapshot.held(MACHINE_CONFIG_POOL):
        said = dig(true_condition(pool, "NodeDegraded"), "message", default="")
        for node in (node for node in snapshot.nodes if f"Node {name_of(node)} is reporting" in said):
            if not is_degraded(node) and "failed to drain" not in said:
                yield Finding(node_degraded, Symptom(f"MachineConfigPool {name_of(pool)}", said, name_of(node)))


@rule(LINK, "Correct or delete the MachineConfig that it names.", is_indirect=True, certainty=SUSPECTED)
def pool_not_rendered(snapshot: Snapshot) -> Iterator[Symptom]:
    pools = snapshot.all(MACHINE_CONFIG_POOL)
    for pool in (pool for pool in pools if true_condition(pool, "RenderDegraded")):
        said = dig(true_condition(pool, "RenderDegraded"), "message", default="it is RenderDegraded")
        for node in (node for node in snapshot.nodes if name_of(pool) in pools_selecting(node, pools)):
            yield Symptom(f"MachineConfigPool {name_of(pool)}", said, name_of(node))


@rule(LINK, "Unless a repair has it, when it may take pods: `oc adm uncordon NODE`.", WARNING)
def node_cordoned(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in (node for node in snapshot.nodes if is_cordoned(node)):
        yield Symptom.on(node, why_out(node) or "it is cordoned")


RULES = (drain_blocked, node_in_two_pools, pool_lacks_worker_configs, node_degraded, pool_not_rendered, node_cordoned)
