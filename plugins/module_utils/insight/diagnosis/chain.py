"""Follows what waits for what among the pods of the GPU stack, to the first that broke."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...cluster.pools import is_updating
from ...gpu.node_labels import labelled_vendors
from ...kube.kinds import DAEMON_SET, DEVICE_CONFIG, Object
from ...kube.log_errors import errors_in
from ...kube.objects import (
    annotations_of,
    containers_of,
    dig,
    full_name,
    is_ready,
    labels_of,
    last_written,
    name_of,
    owners_of,
)
from ...kube.quantities import has_finished
from ...stack.nvidia.mig_manager import MIG_STATE
from . import parts
from .known_errors import recognise
from .parts import part_of, rank_of
from .pod_faults import (
    CRASHED,
    OFTEN,
    READY,
    RUNNING,
    STATUS,
    Fault,
    fault_of,
    is_superseded,
    is_up,
    recent_crash,
    unready_for,
)
from .pod_findings import UNKNOWN_CAUSE, amended, finding_of
from .progress import MIG_CHANGING, in_progress
from .rule import ERROR, SUSPECTED, UNKNOWN, WARNING, Finding, Rule, Symptom
from .snapshot import Snapshot
from .times import MINUTE, created, ready_changed, seconds_of
from .witnesses import complaints, fabric_signs, other_warnings, testimony

# Seconds after a part became ready, in which the next still fail for the lack of it, and in which they may.
CATCHES_UP_WITHIN, SETTLES_WITHIN = 30, 3 * MINUTE
# These say in a label of the node how their last change went, whatever their logs hold.
_LABELLED = (parts.MIG_MANAGER, parts.PARTITION_MANAGER)
AMD_BUILD_FAILED = Rule(
    "amd-build-failed",
    "driver",
    "Read the whole build with COMMAND. The variable amd_operator_driver_version chooses what it builds.",
    certainty=SUSPECTED,
    is_final=True,
)


def _rank(fault: Fault) -> float:
    return rank_of(part_of(fault.pod), fault.container)


def _chain_of(snapshot: Snapshot, name: str) -> list[Object]:
    """The pods that this node's GPUs need, less the operators' own, each before those that wait for it."""
    lacks_gpus, pods = snapshot.offers_no_gpu(name), snapshot.pods_on(name)
    if snapshot.stack.vendors.get(name) == "amd":
        pods = [*pods, *(pod for pod in snapshot.pods_on(None) if part_of(pod) == parts.BUILD)]
    uses_rdma = dig(snapshot.stack.policy, "spec", "driver", "rdma", "enabled")
    tests = (parts.CUDA_TEST, parts.PLUGIN_TEST)
    is_validated = any(is_up(pod) for pod in pods if part_of(pod) == parts.VALIDATOR)

    def counts(pod: Object) -> bool:
        part = part_of(pod)
        if has_finished(pod) and not (lacks_gpus or part == parts.BUILD or (part in tests and not is_validated)):
            return False
        is_foreign = pod["metadata"]["namespace"] == "nvidia-network-operator" and part != parts.NFD_WORKER
        return bool(uses_rdma and part == parts.NIC_DRIVER) if is_foreign else not is_superseded(pod, pods)

    return sorted(filter(counts, pods), key=lambda pod: (rank_of(part_of(pod)), name_of(pod)))


def _says(fault: Fault) -> str:
    return f"After it, Pod {name_of(fault.pod)} says: {fault.evidence(600)}"


class _NodeChain:
    """`is_quick` reads only the logs of containers that crashed with nothing before them missing."""

    def __init__(self, snapshot: Snapshot, name: str, is_quick: bool) -> None:
        self._snapshot, self._name, self._is_quick = snapshot, name, is_quick
        self._pods = _chain_of(snapshot, name)
        self._node = snapshot.stack.nodes.get(name) or {"metadata": {"name": name}}
        self._faults = sorted(self._examined(), key=_rank)

    def _examined(self) -> Iterator[Fault]:
        needed = [pod for pod in self._pods if part_of(pod).is_operand and not part_of(pod).is_optional]
        is_short = self._snapshot.offers_no_gpu(self._name) or not all(is_up(p) or has_finished(p) for p in needed)
        lacks_driver = False
        for pod in self._pods:
            part = part_of(pod)
            # A pod may be ready and yet be stuck at an error.
            is_suspect = is_short and pod in needed and part not in _LABELLED and not lacks_driver
            depth = (STATUS if lacks_driver else CRASHED) if self._is_quick else READY if is_suspect else RUNNING
            if part == parts.BUILD and is_up(pod):
                lacks_driver = True
                yield Fault(pod, "it runs", has_failed=False)
                continue
            crash = recent_crash(self._snapshot, pod) if depth == READY else None
            if fault := fault_of(self._snapshot, pod, depth) or (crash if crash and crash.is_own else None):
                lacks_driver |= part.provides_driver and not fault.is_ready
                yield replace(fault, has_failed=False) if part == parts.IMAGE_CHECK else fault

    def _ready_since(self, fault: Fault) -> float | None:
        """When the last of the parts before it became ready."""
        earlier = (pod for pod in self._pods if rank_of(part_of(pod)) < _rank(fault) and part_of(pod).is_operand)
        times = (seconds_of(ready_changed(pod)) for pod in earlier if is_up(pod) and not part_of(pod).is_optional)
        return max(filter(None, times), default=None)

    def _is_overdue(self, fault: Fault) -> bool:
        since, patience = self._ready_since(fault), part_of(fault.pod).patience
        # A driver without a probe is ready while it builds, so the wait for it may take as long.
        patience = parts.DRIVER.patience if fault.container == "driver-validation" else patience
        return unready_for(self._snapshot, fault.pod) > patience and self._snapshot.now - (since or 0) > patience

    def _waits_for_earlier(self, fault: Fault) -> bool:
        """Whether an earlier part explains the failure: by being absent now, or by having been then."""
        if fault.is_own:
            return False
        earlier = [own for own in self._faults if _rank(own) < _rank(fault) and part_of(own.pod).is_operand]
        is_dividing = labels_of(self._node).get(MIG_STATE) in MIG_CHANGING and _rank(fault) > rank_of(parts.MIG_MANAGER)
        if is_dividing or any(part_of(own.pod).provides_driver and not own.has_failed for own in earlier):
            return True
        # The exporter has no init container that waits for DCGM, and crashes until that answers.
        if part_of(fault.pod).is_optional and fault.tries < OFTEN and fault.has_log and not fault.is_ready:
            return True
        earlier = [own for own in earlier if not own.is_ready]
        if not fault.is_telling and any(own.has_failed or part_of(own.pod) == parts.TOOLKIT for own in earlier):
            return True
        since = self._ready_since(fault)
        if not (since and fault.time) or self._snapshot.now - since > part_of(fault.pod).patience:
            return False
        return fault.time < since + (0 if fault.is_telling else CATCHES_UP_WITHIN)

    def _has_settled(self, fault: Fault) -> bool:
        """Whether it has failed again and again, as the part is set up now."""
        pod, since = fault.pod, self._ready_since(fault)
        if part_of(pod) == parts.BUILD:
            configs = self._snapshot.held(DEVICE_CONFIG)
            return has_finished(pod) and all(last_written(own, "spec") <= created(pod) for own in configs)
        is_early = not fault.is_telling and since and fault.time and fault.time < since + SETTLES_WITHIN
        # A new run may do better, as after a reboot with other firmware settings.
        is_trying = fault.is_running or not is_ready(self._node)
        return fault.tries >= OFTEN and not (is_early or is_trying) and not self._may_be_mended(fault)

    def _may_be_mended(self, fault: Fault) -> bool:
        """By a MachineConfig, a newer pod, an earlier part that has yet to act, or memory that the node gets back."""
        starting = [part_of(own.pod) for own in self._faults if _rank(own) < _rank(fault) and not own.has_failed]
        limits = [dig(own, "resources", "limits") for own in containers_of(fault.pod) if own["name"] == fault.container]
        is_killed = any(line.text.startswith("OOMKilled") for line in fault.lines)
        return (
            is_updating(self._node)
            or _is_outdated(self._snapshot, fault.pod)
            or any(part == parts.BUILD or not fault.is_own for part in starting)
            or (is_killed and not any(dig(own, "memory") for own in limits))
        )

    def _finding(self, fault: Fault) -> Finding:
        part = part_of(fault.pod)
        unknown = AMD_BUILD_FAILED if part == parts.BUILD and fault.has_failed else OPERAND_NOT_READY
        around = () if self._is_quick else fabric_signs(self._snapshot, self._name, fault.lines)
        finding = finding_of(fault, self._name, unknown, part.link, around=around)
        is_needed = not part.is_optional and (part.is_operand or not labelled_vendors(self._node))
        return amended(
            finding,
            # The driver that the node has goes on working.
            severity=WARNING if part == parts.BUILD and not self._snapshot.offers_no_gpu(self._name) else ERROR,
            is_indirect=not part.is_operand or part.is_optional,
            is_effect=fault.is_ready or (part.is_operand and not part.provides_driver and not fault.is_telling),
            is_final=finding.rule.is_final and is_needed and self._has_settled(fault),
        )

    def _context(self, fault: Fault) -> str:
        """What the pods before it say and, unless it says its cause, those after it and the operators."""
        if self._is_quick or (fault.is_own and fault.has_failed):
            return ""
        earlier = [pod for pod in self._pods[::-1] if is_up(pod) and rank_of(part_of(pod)) < _rank(fault)]
        later = [own for own in self._faults if own is not fault and own.has_failed]
        if fault.is_telling and fault.has_failed and not fault.is_ready:
            providers = [pod for pod in earlier if part_of(pod).provides_driver]
            before = testimony(self._snapshot, [pod for pod in providers if errors_in(complaints(self._snapshot, pod))])
            # CUDA's test says only that the card is of no use, and a later pod may say why.
            after = [_says(own) for own in later if own.is_telling and part_of(fault.pod) == parts.CUDA_TEST]
            return ". ".join(filter(None, (before, *after[:1])))
        said = [_says(own) for own in sorted(later, key=lambda own: not own.is_telling)[:1] if own.lines]
        vendor = part_of(fault.pod).vendor
        operators = [pod for pod in self._snapshot.pods_on(None) if part_of(pod).is_controller and is_up(pod)]
        witnesses = [pod for pod in (*earlier, *operators) if part_of(pod).vendor == vendor]
        said += [testimony(self._snapshot, witnesses), *(other_warnings(self._snapshot, vendor) if vendor else ())]
        switches = (item for item in labels_of(self._node).items() if item[0].startswith("nvidia.com/gpu.deploy."))
        off = ", ".join(f"{key}={value}" for key, value in switches if value != "true")
        return ". ".join(filter(None, (*said, off and f"The node has {off}")))

    def findings(self) -> Iterator[Finding]:
        failed = [own for own in self._faults if own.has_failed and not self._waits_for_earlier(own)]
        if any(own.is_telling and not (own.is_ready or part_of(own.pod).is_optional) for own in failed):
            failed = [own for own in failed if not own.is_ready]
        # Whatever else is not ready waits for the first.
        first = next((own for own in self._faults if part_of(own.pod).is_operand and not own.is_ready), None)
        waiting = [
            own for own in self._faults if own not in failed and (own is first or not part_of(own.pod).is_operand)
        ]
        for fault in waiting:
            part, is_explained = part_of(fault.pod), any(not part_of(own.pod).is_optional for own in failed)
            if part.is_operand and is_explained and not part.provides_driver:
                continue
            if self._is_overdue(fault):
                minutes = int(unready_for(self._snapshot, fault.pod) / MINUTE)
                failed.append(replace(fault, state=f"{fault.state}, for {minutes} minutes"))
            elif not self._is_quick:
                symptom = Symptom(
                    f"Pod {full_name(fault.pod)}", f"{part.name} is starting: {fault.evidence()}", self._name
                )
                context = self._context(fault)
                certainty = SUSPECTED if context or fault.is_telling else UNKNOWN
                yield amended(in_progress(part.link, symptom), context, certainty=certainty)
        failed.sort(key=_rank)
        # A known error further on says more than a first one that only ends or waits.
        if any(own.is_telling and not own.is_own and recognise(own.lines)[0] for own in failed):
            failed = [own for own in failed if own.is_telling or part_of(own.pod).provides_driver]
        is_effect = False
        for fault in failed:
            finding = self._finding(fault)
            is_effect |= finding.rule.is_effect
            yield amended(finding, self._context(fault), is_effect=is_effect)


def _is_outdated(snapshot: Snapshot, pod: Object) -> bool:
    """Whether its DaemonSet has a newer template, which may mend it."""
    owners = {owner["name"] for owner in owners_of(pod)}
    sets = [item for item in snapshot.in_stack(DAEMON_SET) if name_of(item) in owners]
    latest = {annotations_of(item).get("deprecated.daemonset.template.generation") for item in sets} - {None}
    return bool(latest) and labels_of(pod).get("pod-template-generation") not in latest


def chain_findings(snapshot: Snapshot, is_quick: bool = False) -> Iterator[Finding]:
    for name in snapshot.names:
        yield from _NodeChain(snapshot, name, is_quick).findings()


OPERAND_NOT_READY = Rule("operand-not-ready", "runtime", UNKNOWN_CAUSE, chain_findings, certainty=SUSPECTED)
RULES = (OPERAND_NOT_READY, AMD_BUILD_FAILED)
