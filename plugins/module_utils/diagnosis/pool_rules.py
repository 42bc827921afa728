"""MachineConfig pools, their drains and entitlements."""

from __future__ import annotations

from collections.abc import Iterator

from ..drain.request import drain_info
from ..entitlement.tasks import entitlement_info
from ..entitlement.toolkit import OS_BUILD, builds_nvidia_driver
from ..kube.kinds import DAEMON_SET, IMAGE_STREAM, MACHINE_CONFIG_POOL
from ..kube.objects import dig, full_name, labels_of, name_of, true_condition
from ..machine_config.pools import MASTER, ROLE, WORKER, is_degraded, note, pools_selecting, selects_config
from .rule import WARNING, Sign, rule, saying
from .scene import Scene

LINK = "machine-config"


@rule(LINK, "Heal what spends the budget, and the operator goes on by itself. Never delete or edit the budget.")
def drain_blocked(scene: Scene) -> Iterator[Sign]:
    stuck = {
        name: note(node, "reason")
        for name, node in scene.site.nodes.items()
        if "failed to drain" in note(node, "reason")
    }
    for name, reason in stuck.items():
        question = {"nodes": [name], "pools": None, "label_selector": None, "purpose": "rollout", "concurrent": None}
        causes = [blocker["message"] for blocker in drain_info(scene.cluster, question)["nodes"][0]["blockers"]]
        yield Sign(f"Node {name}", " ".join([*causes[:3], reason]))
    for pool in () if stuck else scene.all(MACHINE_CONFIG_POOL):
        if "failed to drain" in (said := dig(true_condition(pool, "NodeDegraded"), "message", default="")):
            yield Sign(f"MachineConfigPool {name_of(pool)}", said)


@rule(LINK, "Leave the node one custom role at most, and none on a control-plane node.")
def node_in_two_pools(scene: Scene) -> Iterator[Sign]:
    pools = scene.all(MACHINE_CONFIG_POOL)
    for node in scene.nodes:
        custom = pools_selecting(node, [pool for pool in pools if name_of(pool) not in (MASTER, WORKER)])
        if len(names := sorted({*custom, *pools_selecting(node, pools)} - {WORKER})) > 1:
            yield Sign(f"Node {name_of(node)}", f"the pools {' and '.join(names)} both select it", name_of(node))


@rule(LINK, "Have its machineConfigSelector take both `worker` and its own role.")
def pool_lacks_worker_configs(scene: Scene) -> Iterator[Sign]:
    for pool in scene.all(MACHINE_CONFIG_POOL):
        if name_of(pool) != MASTER and not selects_config(pool, {ROLE: WORKER}):
            for node in (node for node in scene.nodes if name_of(pool) in pools_selecting(node, [pool])):
                yield Sign(
                    f"MachineConfigPool {name_of(pool)}", "it does not select the workers' configs", name_of(node)
                )


@rule(LINK, "Read the log of the node's machine-config-daemon pod.", vague=True)
def node_degraded(scene: Scene) -> Iterator[Sign]:
    for node in filter(is_degraded, scene.nodes):
        yield Sign(f"Node {name_of(node)}", f"{note(node, 'state')}: {note(node, 'reason')}", name_of(node))


@rule(LINK, "When it may take pods: `oc adm uncordon NODE`.", WARNING)
def node_cordoned(scene: Scene) -> Iterator[Sign]:
    for node in (node for node in scene.nodes if dig(node, "spec", "unschedulable")):
        yield Sign(f"Node {name_of(node)}", "it is cordoned", name_of(node))


@rule(
    "driver", "Finish the node's update, or repair the import: `oc -n openshift describe imagestream driver-toolkit`."
)
def driver_toolkit_tag_missing(scene: Scene) -> Iterator[Sign]:
    for item in scene.all(DAEMON_SET, scene.site.operand_namespace):
        if labels_of(item).get("openshift.driver-toolkit.rhcos-image-missing") == "true":
            yield Sign(
                f"DaemonSet {full_name(item)}",
                "it has no Driver Toolkit image, and tries an entitled build",
                vendor="nvidia",
            )
    stream = scene.cluster.get(IMAGE_STREAM, "driver-toolkit", "openshift")
    tags = [tag["tag"] for tag in dig(stream, "status", "tags", default=()) if tag.get("items")]
    for node in filter(builds_nvidia_driver, scene.nodes if stream else ()):
        if (build := labels_of(node).get(OS_BUILD)) and build not in tags and scene.lacks_driver(name_of(node)):
            yield Sign("ImageStream openshift/driver-toolkit", f"it has no tag {build}", name_of(node))


@rule("driver", "Renew it with entitlement_certificate. Until then no driver can be built after a reboot.")
def entitlement_expired(scene: Scene) -> Iterator[Sign]:
    if not (names := [name_of(node) for node in scene.nodes_of("nvidia")]):
        return
    nothing_given = dict.fromkeys(("certificate", "key", "content", "from_cluster"))
    found = entitlement_info(scene.cluster, {**nothing_given, "nodes": names, "warn_days": 0})
    for node in found["nodes"] if found["needed"] else ():
        if node["certificate"] and not node["certificate"]["valid"]:
            yield Sign(
                f"Node {node['name']}", f"its entitlement expired on {node['certificate']['expires']}", node["name"]
            )


RULES = (
    drain_blocked,
    node_in_two_pools,
    pool_lacks_worker_configs,
    node_degraded,
    node_cordoned,
    driver_toolkit_tag_missing,
    saying(
        "driver-toolkit-broken",
        "driver",
        r"broken driver toolkit detected",
        "Update to the next patch release of OpenShift, whose Driver Toolkit works.",
    ),
    entitlement_expired,
    saying(
        "entitlement-refused",
        "driver",
        r"Status code: 403|Failed to download metadata for repo",
        "The node's entitlement is missing, expired or revoked. Give a valid one, or repair the Driver Toolkit.",
    ),
    saying(
        "entitlement-lacks-repository",
        "driver",
        r"Unable to find a match: kernel-",
        "The entitlement is older than this release's repositories. Have it issued again.",
    ),
)
