"""Whether the GPUs would survive an upgrade of the cluster, and the steps that make it so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...cluster.operators import GPU_OPERATOR
from ...gpu.catalogue import Catalogue
from ...kube.client import Cluster
from ...kube.kinds import CLUSTER_VERSION
from ...stack.recipes.library import Library
from ...stack.recipes.versions import Version
from .amd_drivers import amd_drivers, check_amd_driver
from .checklist import BLOCKED, READY, UNKNOWN, Checklist
from .cluster_version import SUBJECT, add_cluster_steps, check_state, check_upgradeable, why_no_updates
from .driver_upgrades import check_driver_upgrades
from .entitlements import check_entitlements
from .nfd import add_nfd_steps, check_nfd_image
from .nvidia_drivers import check_branch, check_new_operator, check_other_drivers, check_pin, driver_groups
from .nvidia_modules import check_modules
from .olm import check_installs, check_maximums, check_waiting_plans
from .operators import check_operator, route_for, vendor_operators
from .pools import check_pools, disruption
from .recipes import check_recipes
from .route import Hop, hops_to, target_of, wanted_version
from .snapshot import Snapshot, take_snapshot
from .support import NEWEST_MINOR, dotted

VERIFY = "ansible-playbook gpufleet.openshift.verify"
CHECK_AGAIN = "ansible-playbook gpufleet.openshift.upgrade_check"


def _check_hops(snapshot: Snapshot, hops: Sequence[Hop], library: Library, checklist: Checklist) -> None:
    """Before each hop come the operators, then the drivers; each then works on both sides of it."""
    operators = vendor_operators(snapshot, checklist)
    nvidia, groups, amd = operators.get(GPU_OPERATOR), driver_groups(snapshot), amd_drivers(snapshot)
    builders = [node for group in groups if not group.driver.spec.get("usePrecompiled") for node in group.nodes]
    check_driver_upgrades(snapshot, groups, amd, checklist)
    check_nfd_image(snapshot, hops, checklist)
    check_other_drivers(snapshot, groups, checklist)
    for group in groups:
        check_branch(group, checklist)
    for hop in hops:
        for operator in operators.values():
            route = route_for(operator, hop)
            if operator is nvidia and hop.is_known:
                check_modules(snapshot, groups, hop, operator.version, [operator.version, *route][-1], checklist)
            for group in groups if route and operator is nvidia else ():
                check_new_operator(group, hop, operator.version, route[-1], checklist)
            check_operator(operator, hop, route, checklist)
        if hop.is_known:
            for group in groups if hop.version != snapshot.running else ():
                check_pin(group, hop, nvidia.version if nvidia else "", checklist)
            for driver in amd:
                check_amd_driver(driver, hop, checklist)
        else:
            evidence = f"this release of the collection knows OpenShift up to {dotted(NEWEST_MINOR)}"
            remedy = (
                f"Look each minor up to {hop.version} up in the vendors' support matrices, or update this collection."
            )
            checklist.add(UNKNOWN, "release-unknown", f"OpenShift {hop.version}", evidence, remedy)
        check_entitlements(snapshot, hop, builders, checklist)
        check_recipes(snapshot, hop, library, operators, checklist)
        check_maximums(snapshot, hop, operators, checklist)
        if hop.is_first:
            check_upgradeable(snapshot, hop, checklist)
        if hop.version != snapshot.running:
            _add_upgrade_steps(snapshot, hop, hops[-1], checklist)


def _add_upgrade_steps(snapshot: Snapshot, hop: Hop, last: Hop, checklist: Checklist) -> None:
    if not hop.is_known and hop.minor not in ((4, NEWEST_MINOR[1] + 1), (5, 0), hop.start):
        checklist.step(f"Upgrade the cluster to {hop.version}, one minor at a time: `oc adm upgrade`.")
    else:
        add_cluster_steps(snapshot, hop, checklist)
    add_nfd_steps(snapshot, hop, checklist)
    checklist.step(f"Prove every GPU node on the kernel of {hop.version}: `{VERIFY}`.")
    if hop != last:
        checklist.step(f"Check again on {hop.version}: `{CHECK_AGAIN} -e upgrade_check_version={last.version}`.")


def _route(snapshot: Snapshot, target: str, checklist: Checklist) -> list[Hop]:
    """Empty if there is no upgrade to judge."""
    version, running = snapshot.one(CLUSTER_VERSION), snapshot.running
    if not target:
        evidence = f"no update from {running} is recommended now: {why_no_updates(version)}"
        remedy = "Name a version with upgrade_check_version, or choose a channel: `oc adm upgrade channel`."
        checklist.add(UNKNOWN, "no-update", SUBJECT, evidence, remedy)
        return []
    if Version.parse(target) < Version.parse(running):
        evidence = f"the cluster runs {running}, and OpenShift cannot go back to {target}"
        checklist.note(BLOCKED, "downgrade", SUBJECT, evidence, "Name a later version: `oc adm upgrade`.")
        return []
    if target == running:
        evidence = f"the cluster already runs {running}, so there is nothing to upgrade"
        checklist.note(READY, "already-running", SUBJECT, evidence, "See `oc adm upgrade` for later versions.")
    return hops_to(target, version, running)


def judge(snapshot: Snapshot, wanted: str, library: Library) -> dict[str, Any]:
    checklist, running = Checklist(), snapshot.running
    for what, error in snapshot.unreadable.items():
        remedy = "Check again with an account that has the rights of rbac/plan.yml, once the API answers."
        checklist.add(UNKNOWN, "unknown", what, error, remedy)
    target, hops = wanted, []
    if running:
        target = target_of(wanted, snapshot.one(CLUSTER_VERSION), running)
        hops = _route(snapshot, target, checklist)
    elif not snapshot.lacks(CLUSTER_VERSION):
        evidence = "the cluster tells no OpenShift version"
        checklist.note(UNKNOWN, "unknown", SUBJECT, evidence, "Compare it with `oc whoami --show-server`.")
    if hops:
        check_state(snapshot, checklist)
        check_pools(snapshot, checklist)
        check_installs(snapshot, checklist)
        check_waiting_plans(snapshot, checklist)
        _check_hops(snapshot, hops, library, checklist)
    is_upgrade = bool(hops) and target != running
    forecast = disruption(snapshot, checklist) if is_upgrade else {"pools": [], "gpu_pods": [], "capacity": []}
    return {
        "verdict": checklist.verdict,
        "current": running or None,
        "target": target or None,
        "path": [hop.version for hop in hops if is_upgrade],
        "findings": sorted(checklist.findings, key=lambda own: (BLOCKED, UNKNOWN, READY).index(own["verdict"])),
        "steps": checklist.steps,
        **forecast,
    }


def cluster_upgrade_info(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    wanted, catalogue = wanted_version(params["version"]), Catalogue(params["catalogue"])
    library = Library(params["recipes"] or (), catalogue)
    return judge(take_snapshot(cluster, catalogue), wanted, library)
