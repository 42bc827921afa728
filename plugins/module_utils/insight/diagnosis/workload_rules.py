"""Pods that should exist and do not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...cluster.tolerations import tolerates
from ...gpu.node_labels import labelled_vendors
from ...kube.kinds import DAEMON_SET, EVENT, POD, Kind, Object
from ...kube.log_errors import ERROR, Line
from ...kube.objects import dig, full_name, labels_of, lasting_taints, name_of, true_condition
from ...kube.selectors import NODE_NAME, node_selector_terms
from ...stack.nvidia.labels import takes_driver
from . import parts
from .events import count_of, is_current, last_seen, may_pass, words_of
from .known_errors import recognise
from .parts import Part, is_of_stack, part_named, part_of
from .rule import SUSPECTED, UNKNOWN, Finding, Symptom, rule
from .snapshot import Snapshot
from .times import MINUTE, created

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", True)
BUILD = Kind("build.openshift.io/v1", "Build", "builds", True)
# A controller has then been refused for minutes, and not only until its operator had made the next object.
REFUSALS = 15


def _template(item: Object, *keys: str) -> Object:
    return dict(dig(item, "spec", "template", "spec", *keys, default={}))


def _unmatched(item: Object, node: Object) -> dict[str, str]:
    """What the DaemonSet's node selector asks for, and the node does not have."""
    return {key: value for key, value in _template(item, "nodeSelector").items() if labels_of(node).get(key) != value}


def _selects(item: Object, node: Object) -> bool:
    required = _template(item, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    labels = {**labels_of(node), NODE_NAME: name_of(node)}
    return not _unmatched(item, node) and (
        not required or any(t.matches(labels) for t in node_selector_terms(required))
    )


def _lacking(snapshot: Snapshot, part: Part, prefix: str) -> list[Object]:
    """The nodes that the part is for, and that have no pod of it."""

    def is_own(pod: Object) -> bool:
        return name_of(pod).startswith(f"{prefix}-") or (part_of(pod) == part and not part.is_optional)

    nodes = snapshot.nodes_of(part.vendor) if part.vendor else snapshot.nodes
    return [node for node in nodes if not any(map(is_own, snapshot.pods_on(name_of(node))))]


def _needs(snapshot: Snapshot, node: Object, part: Part) -> bool:
    is_served = part.is_optional or (not part.is_operand and labelled_vendors(node))
    return not is_served and snapshot.offers_no_gpu(name_of(node))


def _still_lacks_pods(snapshot: Snapshot, kind: str, namespace: str, name: str) -> bool:
    """The event of a refusal stays for an hour after the pod has been made."""
    if kind != "DaemonSet":
        stem = name.rpartition("-")[0] if kind == "ReplicaSet" else name
        return not any(name_of(pod).startswith(f"{stem or name}-") for pod in snapshot.held(POD, namespace))
    item = next((own for own in snapshot.held(DAEMON_SET, namespace) if name_of(own) == name), None)
    if item and (desired := dig(item, "status", "desiredNumberScheduled")):
        return bool(dig(item, "status", "currentNumberScheduled", default=0) < desired)
    return any(not item or _selects(item, node) for node in _lacking(snapshot, part_named(name), name))


def _refused(snapshot: Snapshot, kind: str, name: str, said: str, has_lasted: bool) -> Finding:
    part = part_named(name.partition("/")[2])
    found = recognise([Line(said, ERROR)])[0] or pod_not_created
    nodes = snapshot.nodes_of(part.vendor) if part.vendor else snapshot.nodes
    is_needed = not part.is_controller and any(_needs(snapshot, node, part) for node in nodes)
    is_final = found.is_final and has_lasted and is_needed
    found = replace(found, link=part.link, is_final=is_final, is_indirect=not part.is_operand or part.is_optional)
    return Finding(found, Symptom(f"{kind} {name}", said, vendor=part.vendor))


@rule("scheduling", "Remove what refuses the pod. See `oc describe` of that object.", certainty=SUSPECTED)
def pod_not_created(snapshot: Snapshot) -> Iterator[Finding]:
    now, seen = snapshot.now, set()
    for event in sorted(snapshot.in_stack(EVENT), key=lambda event: -(last_seen(event) or now)):
        kind, name = (dig(event, "involvedObject", key, default="") for key in ("kind", "name"))
        namespace = event["metadata"]["namespace"]
        is_refusal = event.get("reason") == "FailedCreate" and is_current(event, now) and not may_pass(event, now)
        if is_refusal and name not in seen and is_of_stack(namespace, name):
            seen.add(name)
            if _still_lacks_pods(snapshot, kind, namespace, name):
                has_lasted = count_of(event) >= REFUSALS and now - (last_seen(event) or now) < 5 * MINUTE
                yield _refused(snapshot, kind, f"{namespace}/{name}", words_of(event), has_lasted)
    # A Deployment's condition lasts after its event has gone.
    for item in (own for namespace in snapshot.namespaces for own in snapshot.held(DEPLOYMENT, namespace, None, False)):
        failure = true_condition(item, "ReplicaFailure")
        if not part_of(item).is_controller or any(name.startswith(name_of(item)) for name in seen):
            continue
        if failure and snapshot.age(failure.get("lastTransitionTime") or "2000-01-01T00:00:00Z") > MINUTE:
            yield _refused(snapshot, "Deployment", full_name(item), failure.get("message", ""), False)
        elif dig(item, "spec", "replicas") == 0:
            yield _refused(snapshot, "Deployment", full_name(item), "it is scaled to 0 replicas", False)


@rule("driver", "See `oc describe` of that Build, and `oc get configs.imageregistry cluster`.", certainty=SUSPECTED)
def build_not_started(snapshot: Snapshot) -> Iterator[Symptom]:
    if any(snapshot.offers_no_gpu(name_of(node)) for node in snapshot.nodes_of("amd")):
        builds = [own for namespace in snapshot.namespaces for own in snapshot.held(BUILD, namespace, None, False)]
        has_pod = any(part_of(pod) == parts.BUILD for pod in snapshot.pods_on(None))
        for build in sorted(builds, key=created)[-1:] if not has_pod else ():
            status = build.get("status") or {}
            if status.get("reason") and status.get("phase") != "Complete":
                said = " ".join(filter(None, map(status.get, ("message", "logSnippet"))))
                yield Symptom(f"Build {full_name(build)}", f"{status['reason']}: {said}", vendor="amd")


def _why_missing(item: Object, node: Object) -> str:
    """Empty if nothing in the DaemonSet explains it."""
    tolerations = dig(item, "spec", "template", "spec", "tolerations")
    if taints := [taint["key"] for taint in lasting_taints(node) if not tolerates(tolerations, taint)]:
        return f"it does not tolerate the taint {', '.join(taints)} of {name_of(node)}"
    if unmatched := _unmatched(item, node):
        has = (
            f"{key}={value}, and the node has {labels_of(node).get(key, 'none') or 'it empty'}"
            for key, value in unmatched.items()
        )
        return f"its node selector asks for {'; '.join(has)}"
    return "its node affinity leaves the node out" if not _selects(item, node) else ""


def _is_for(item: Object, vm_workload: str) -> bool:
    """Whether the DaemonSet serves that kind of node."""
    if part_of(item).vendor != "nvidia":
        return True
    if "vgpu-manager" in name_of(item):
        return vm_workload == "vm-vgpu"
    return ("sandbox" in name_of(item)) == bool(vm_workload)


@rule(
    "scheduling",
    "Compare that DaemonSet's node selector and tolerations with the node, and change them in its operator's resource.",
    is_effect=True,
    certainty=SUSPECTED,
)
def pod_missing(snapshot: Snapshot) -> Iterator[Finding]:
    sets = [item for item in snapshot.in_stack(DAEMON_SET) if _template(item)]
    reported = set()
    for part in (parts.NFD_WORKER, parts.DRIVER, parts.TOOLKIT, *parts.PLUGINS):
        of_part = [item for item in sets if part_of(item) == part]
        for node in _lacking(snapshot, part, name_of(of_part[0])) if of_part else ():
            if not (own := [item for item in of_part if _is_for(item, snapshot.vm_workload(node))]):
                continue
            # Where the pods cannot be listed, none is known to be missing.
            snapshot.all(POD, own[0]["metadata"]["namespace"])
            if name_of(node) in reported or not _needs(snapshot, node, part):
                continue
            if part != parts.DRIVER or takes_driver(node):
                reported.add(name_of(node))
                item = min(own, key=lambda item: len(_unmatched(item, node)))
                # The driver manager and the MIG manager take operands away for a while. Other rules judge that.
                if any(labels_of(node).get(key, "").startswith("paused-for-") for key in _unmatched(item, node)):
                    continue
                why = _why_missing(item, node)
                said = f"it has no pod on {name_of(node)}: {why or 'it selects the node'}"
                link = "scheduling" if part == parts.DRIVER else part.link
                found = replace(pod_missing, link=link)
                if not why:
                    see = f"See `oc describe daemonset -n {item['metadata']['namespace']} {name_of(item)}`."
                    found = replace(found, remedy=see, certainty=UNKNOWN)
                yield Finding(found, Symptom(f"DaemonSet {full_name(item)}", said, name_of(node)))


RULES = (pod_not_created, build_not_started, pod_missing)
