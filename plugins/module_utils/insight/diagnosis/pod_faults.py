"""What is wrong with one pod, in the words of its status, its events and its logs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...kube import log_errors
from ...kube.kinds import Object
from ...kube.log_errors import ERROR, HINT, WAITING, Line, ends_in_error, errors_in, read_lines
from ...kube.objects import containers_of, dig, is_ready, name_of
from ...kube.pod_state import STARTING
from ...kube.quantities import has_finished
from .events import count_of, last_seen, may_pass, words_of
from .known_errors import is_consequence, recognise
from .parts import DRIVER, OTHER, part_of
from .snapshot import Snapshot
from .times import MINUTE, condition_of, created, ready_changed, seconds_of

# How far to look: at no log; at those of crashed containers; also of running ones; also of ready ones.
STATUS, CRASHED, RUNNING, READY = range(4)
RECENT_LINES = 40
OFTEN = 3
PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
# These repeat the pod's status.
_ECHOES = ("BackOff", "Unhealthy")
# These two are all of the driver's pod. Its other containers wait for them.
_DRIVER_CONTAINERS = ("nvidia-driver-ctr", "openshift-driver-toolkit-ctr")


@dataclass(frozen=True)
class Fault:
    """A pod that has failed, or that is not ready yet."""

    pod: Object
    state: str
    lines: list[Line] = field(default_factory=list)
    container: str = ""
    has_failed: bool = True
    # No other part of the stack can have caused it, as with an image that cannot be pulled.
    is_own: bool = False
    # How often it has failed, and when it last did.
    tries: int = 0
    time: float | None = None
    # Kubernetes sees nothing wrong with it, and only its log does. That is the weakest evidence.
    is_ready: bool = False
    is_running: bool = False
    has_log: bool = False

    @property
    def is_telling(self) -> bool:
        """Whether it says more than that it ended, or that an earlier part is missing."""
        return self.is_own or (any(line.weight >= HINT for line in self.lines) and not is_consequence(self.lines))

    def evidence(self, length: int = log_errors.MAX_QUOTE) -> str:
        said = log_errors.quote(self.lines, recognise(self.lines)[1], length)
        return f"{said} ({self.state})" if said else self.state


def _said(*texts: str | None) -> list[Line]:
    """What Kubernetes itself reports is an error, whatever its words."""
    return [Line(" ".join(text.split())[: log_errors.MAX_LINE_LENGTH], ERROR) for text in dict.fromkeys(texts) if text]


def _telling(lines: list[Line]) -> int:
    return max((line.weight for line in lines), default=WAITING - 1)


def statuses_of(pod: Object) -> list[Object]:
    """In the order of the containers' start. A pod that reports none is taken by its phase."""
    given = [own for key in ("initContainerStatuses", "containerStatuses") for own in dig(pod, "status", key) or ()]
    state = {"Running": "running", "Failed": "terminated"}.get(dig(pod, "status", "phase"), "waiting")
    return given or [{"name": own["name"], "state": {state: {}}} for own in dig(pod, "spec", "containers", default=())]


def is_up(pod: Object) -> bool:
    containers = dig(pod, "status", "containerStatuses", default=())
    return is_ready(pod) or (bool(containers) and all(status.get("ready") for status in containers))


def unready_for(snapshot: Snapshot, pod: Object) -> float:
    starts = sorted(filter(None, (dig(status, "state", "running", "startedAt") for status in statuses_of(pod))))
    return snapshot.age(ready_changed(pod), dig(pod, "status", "startTime"), *starts, created(pod))


class _Examiner:
    def __init__(self, snapshot: Snapshot, pod: Object, depth: int) -> None:
        self._snapshot, self._pod, self._depth = snapshot, pod, depth
        self._statuses = statuses_of(pod)

    def _events(self, *reasons: str, is_any_age: bool = False) -> list[Object]:
        metadata = self._pod["metadata"]
        events = self._snapshot.events_of(
            "Pod", metadata["namespace"], name_of(self._pod), metadata.get("uid"), is_any_age
        )
        return [event for event in events if not reasons or event.get("reason") in reasons]

    def _event_lines(self, *reasons: str) -> list[Line]:
        return _said(*(self._snapshot.redactor.text(words_of(event)) for event in self._events(*reasons)[:3]))

    def _message(self, state: Object) -> str:
        return self._snapshot.redactor.text(": ".join(filter(None, map(state.get, ("reason", "message")))))

    def _log(self, container: str, previous: bool = False, is_needed: bool = False) -> list[Line]:
        return read_lines(self._snapshot.log(self._pod, container, previous, is_needed)) if self._depth else []

    def _last_run(self, status: Object) -> list[Line]:
        """Just after a restart the present log says nothing yet, and the previous one has the error."""
        present = self._log(status["name"], is_needed=True)
        if _telling(present) == ERROR or not (status.get("restartCount") or status.get("lastState")):
            return present
        return max(present, self._log(status["name"], previous=True), key=_telling)

    def crash(self, status: Object) -> Fault:
        name, restarts = status["name"], status.get("restartCount", 0)
        end = dig(status, "state", "terminated") or dig(status, "lastState", "terminated", default={})
        state = f"container {name} " + (f"exited with {end['exitCode']}" if "exitCode" in end else "has ended")
        state += f", {restarts} restarts" * bool(restarts)
        fault = Fault(self._pod, state, [], name, tries=restarts, time=seconds_of(end.get("finishedAt")), has_log=True)
        if end.get("reason") == "OOMKilled":
            limits = {own["name"]: dig(own, "resources", "limits", "memory") for own in containers_of(self._pod)}
            limit = f", at its limit of {limits[name]}" if limits.get(name) else ""
            return replace(fault, lines=_said(f"OOMKilled: it ran out of memory{limit}"), is_own=True)
        # The message is the runtime's for a container that did not start, or else the end of its log.
        message = self._snapshot.redactor.text(end.get("message", ""))
        lines = _said(message) if end.get("reason", "Error") != "Error" else read_lines(message)
        lines += [line for line in self._last_run(status) if line.text not in {own.text for own in lines}]
        if end.get("exitCode") in (137, 143) or not errors_in(lines):
            lines += self._event_lines("Unhealthy", "Failed", "FailedPostStartHook")
        return replace(fault, lines=lines)

    def _refusal(self, status: Object, waiting: Object) -> Fault:
        name, said = status["name"], self._message(waiting)
        image = next((own.get("image", "") for own in containers_of(self._pod) if own["name"] == name), "")
        is_pull = waiting["reason"] in PULL_ERRORS
        said += f" ({image})" if is_pull and image not in said else ""
        # A back-off does not say why the pull failed. Its event does, however old it is.
        failures = self._events("Failed", "InspectFailed", is_any_age=is_pull)
        events = [own for own in failures if len(own.get("message", "").split()) > 2]
        more = [self._snapshot.redactor.text(own["message"]) for own in events[:2] if own["message"] not in said]
        is_own = is_pull or waiting["reason"] == "CreateContainerConfigError"
        tries = max([OFTEN * (is_own and waiting["reason"] != "ErrImagePull"), *map(count_of, events)])
        time = last_seen(events[0]) if events else None
        return Fault(self._pod, f"container {name} cannot start", _said(said, *more), name, True, is_own, tries, time)

    def _has_rebooted_since(self, end: Object) -> bool:
        node = self._snapshot.stack.nodes.get(dig(self._pod, "spec", "nodeName"), {})
        ended, returned = seconds_of(end.get("finishedAt")), seconds_of(ready_changed(node))
        return bool(ended and returned and ended < returned and self._snapshot.now - returned < DRIVER.patience)

    def _running(self, status: Object) -> Fault:
        """It has failed if it is stuck at an error, or has only just been restarted after one."""
        name, restarts = status["name"], status.get("restartCount", 0)
        end = dig(status, "lastState", "terminated", default={})
        # A reboot ends every container, for a reason that the kubelet does not know.
        has_crashed = end.get("exitCode") != 0 and end.get("reason") != "Unknown" and not self._has_rebooted_since(end)
        if restarts and has_crashed and not status.get("ready"):
            crash = replace(self.crash(status), is_running=True)
            is_known = recognise(crash.lines)[0] is not None
            if (is_known and end) or (restarts > 1 and errors_in(crash.lines)) or (restarts >= OFTEN and end):
                return crash
        lines = self._log(name, is_needed=not status.get("ready")) if self._depth >= RUNNING else []
        probes = [] if status.get("ready") else self._event_lines("Unhealthy")
        is_ready = bool(status.get("ready"))
        is_stuck = ends_in_error(lines, 1 if is_ready else 3) and not is_consequence(lines)
        is_stuck |= recognise(probes)[0] is not None
        state = f"container {name} " + ("is ready" if is_ready else "runs and is not ready")
        return Fault(
            self._pod,
            state,
            lines[-RECENT_LINES:] + probes,
            name,
            is_stuck,
            is_ready=is_ready,
            is_running=True,
            has_log=True,
        )

    def _containers(self) -> Iterator[Fault]:
        for status in self._statuses:
            state = status.get("state") or {}
            reason = dig(state, "waiting", "reason")
            if reason in ("CrashLoopBackOff", "Error") or ("terminated" in state and self._has_failed(status)):
                yield self.crash(status)
            elif reason not in (None, *STARTING):
                yield self._refusal(status, state["waiting"])
            elif "running" in state or (status.get("ready") and "terminated" not in state):
                yield self._running(status)

    def _has_failed(self, status: Object) -> bool:
        end = status["state"]["terminated"] or {}
        return end.get("reason") != "Unknown" and end.get("exitCode", end.get("reason") != "Completed") != 0

    def _not_started(self) -> Fault:
        """Why a sandbox or a volume cannot be made is in no status."""
        now, scheduled = self._snapshot.now, condition_of(self._pod, "PodScheduled")
        if scheduled.get("status") == "False":
            lines = _said(self._message(scheduled)) + self._event_lines("FailedScheduling")
            is_new = (
                bool(scheduled.get("lastTransitionTime"))
                and self._snapshot.age(scheduled["lastTransitionTime"]) < MINUTE
            )
            return Fault(self._pod, "it is not scheduled", lines, has_failed=not is_new, is_own=True)
        outlived = ("FailedScheduling",) if dig(self._pod, "spec", "nodeName") else ()
        events = [own for own in self._events() if own.get("reason") not in (*_ECHOES, *outlived)]
        lasting = [own for own in events if not may_pass(own, now)]
        lines = _said(*(self._snapshot.redactor.text(words_of(own)) for own in (lasting or events)[:3]))
        if not lasting:
            old = (own for own in self._events(is_any_age=True) if own.get("reason") not in (*_ECHOES, *outlived))
            lines = lines or _said(*(self._snapshot.redactor.text(words_of(own)) for own in old))[:3]
            return Fault(self._pod, "it has not started", lines, has_failed=False)
        # An event comes every few seconds, where a restart comes every few minutes.
        tries, time = count_of(lasting[0]) // 5, last_seen(lasting[0])
        return Fault(self._pod, "it cannot start", lines, is_own=not is_consequence(lines), tries=tries, time=time)

    def fault(self) -> Fault | None:
        pod, status = self._pod, self._pod.get("status") or {}
        if deleted := pod["metadata"].get("deletionTimestamp"):
            is_stuck = self._snapshot.age(deleted) > 10 * MINUTE
            lines = self._event_lines("FailedKillPod", "FailedPreStopHook")
            return Fault(pod, f"it has been terminating since {deleted}", lines, has_failed=is_stuck, is_own=is_stuck)
        if status.get("phase") == "Succeeded" or (is_up(pod) and self._depth < READY):
            return None
        if status.get("reason"):
            lines = _said(self._message(status))
            logs = [
                line for own in self._statuses if "running" in own.get("state", {}) for line in self._log(own["name"])
            ]
            return Fault(pod, "its node does not run it", lines + logs, is_own=True)
        faults = list(self._containers())
        if is_up(pod):
            return next((own for own in faults if own.has_failed), None)
        return _combined(faults) if faults else self._not_started()


def _combined(faults: list[Fault]) -> Fault:
    """Of several containers: the one with an error of its own speaks first, and the others that have one follow."""
    unready = [own for own in faults if not own.is_ready] or faults
    driver = [own for own in unready if own.container in _DRIVER_CONTAINERS]
    is_building = any(not own.has_failed for own in driver)
    failed = [own for own in unready if own.has_failed and (own.is_own or own in driver or not is_building)]
    if not any(own.is_telling for own in failed):
        failed += [own for own in faults if own.has_failed and own.is_ready and own not in failed]
    if not failed:
        return min(unready, key=lambda own: own.has_failed)
    first, *others = sorted(failed, key=lambda own: (own.is_ready, own not in driver, not own.is_telling, -own.tries))
    more = [line for own in others if own.is_telling for line in own.lines if line.weight >= HINT]
    return replace(first, lines=list(dict.fromkeys([*more, *first.lines])))


def fault_of(snapshot: Snapshot, pod: Object, depth: int = RUNNING) -> Fault | None:
    """None for a pod that works."""
    return _Examiner(snapshot, pod, depth).fault()


def recent_crash(snapshot: Snapshot, pod: Object) -> Fault | None:
    """Of a pod that is ready at this moment, between two crashes."""
    for status in statuses_of(pod) if is_up(pod) else ():
        end = dig(status, "lastState", "terminated", default={})
        has_crashed = end.get("exitCode") and end.get("reason") != "Unknown"
        if has_crashed and status.get("restartCount", 0) >= OFTEN and snapshot.age(end.get("finishedAt")) < 10 * MINUTE:
            return _Examiner(snapshot, pod, CRASHED).crash(status)
    return None


def is_superseded(pod: Object, pods: Sequence[Object]) -> bool:
    """A pod that has failed lingers beside the one that took its place."""
    rivals = (own for own in pods if own is not pod and part_of(own) == part_of(pod) != OTHER)
    return has_finished(pod) and any(not has_finished(own) or created(own) > created(pod) for own in rivals)
