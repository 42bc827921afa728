"""Tests the free cards of all nodes under load at once, and records the results on the Nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ....cluster.cordon import boot_id
from ....errors import GpuFleetError
from ....gpu.dra import CLASS_VENDORS, DraGpus
from ....kube.client import ApiError, Cluster
from ....kube.kinds import NODE, Object
from ....kube.objects import is_cordoned, is_terminating
from ....kube.own_namespace import OWN_NAMESPACE
from ....kube.quantities import has_finished
from ....kube.version import release_of
from ....stack.dra import gpus_of
from ....stack.proof.claims import ensure_template
from ....stack.proof.pod_runner import ready_namespace
from ....wording import listing
from ..card import FAILED, excerpt
from ..check import NodeReading, node_names, node_results, read_nodes
from ..tool_pods import started_tools
from . import amd_test_runner, pods
from .pods import Ending, Subject
from .priority import without_preemption
from .record import LEVELS, LONG, MEDIUM, QUICK, Entry, entry_for, read_record, record_patch
from .selection import BUSY, NOT_RUN, PLANNED, SKIPPED, Selection, assumed_cards, select

# The image's download counts too.
SECONDS = {QUICK: 1200, MEDIUM: 2400, LONG: 5400}
TOOL_START_SECONDS = 600


@dataclass
class NodeTest:
    reading: NodeReading
    selection: Selection = field(default_factory=Selection)
    pod: Object | None = None
    # The result and the reason, where the node's cards are not known.
    whole: tuple[str, str] | None = None
    tested: list[Entry] = field(default_factory=list)

    def take(self, ending: Ending, level: str) -> None:
        assert self.pod and self.reading.node
        selection, cards = self.selection, list(self.selection.cards)
        if ending.is_refused and sum(selection.limits.values()) > len(self.reading.cards):
            selection.omit(cards, SKIPPED, f"a pod may not take all shares of the cards; {ending.reason}")
            return
        readings = pods.TOOLS[str(cards[0].vendor)].read(ending.outputs, level, cards)
        users = ending.users or (Subject.of(self.pod).users if readings else "")
        time, image = self.pod["metadata"]["creationTimestamp"], pods.image_of(self.pod)
        boot = boot_id(self.reading.node)
        for card in cards:
            if card.address not in readings and users:
                selection.omit([card], BUSY, f"in use by {users}")
            elif card.address not in readings and readings:
                selection.omit([card], NOT_RUN, "the device plugin did not hand it out: read the plugin's log")
            elif (reading := readings.get(card.address)) is None:
                selection.omit([card], NOT_RUN, ending.reason)
            elif any(finding.verdict == FAILED for finding in reading.findings):
                self.tested.append(Entry.of(card, level, time, image, reading, boot))
            elif reading.obstacle:
                selection.omit([card], NOT_RUN, reading.obstacle)
            elif reading.is_unsupported:
                selection.omit([card], SKIPPED, f"DCGM has no {level} test for the {card.model}")
            else:
                self.tested.append(Entry.of(card, level, time, image, reading, boot))

    def omissions(self) -> list[dict[str, Any]]:
        """The cards that were left out for the same reason are named together."""
        alike: dict[tuple[str, str], list[str | None]] = defaultdict(list, {self.whole: []} if self.whole else {})
        for address, omission in self.selection.omitted.items():
            alike[omission].append(address)
        return [{"result": result, "reason": excerpt(why), "cards": own} for (result, why), own in alike.items()]


class _Acceptance:
    def __init__(self, cluster: Cluster, params: Mapping[str, Any], level: str, check_mode: bool) -> None:
        self._cluster, self._params, self._level, self._check_mode = cluster, params, level, check_mode
        self._names, self._seconds = node_names(params["nodes"]), params["wait_timeout"] or SECONDS[level]
        self._dra = DraGpus.of(cluster)

    @cached_property
    def _dcgm_image(self) -> str:
        return (self._params["image"] or "").strip() or pods.dcgm_image(self._cluster)

    def _image(self, vendor: str | None) -> str:
        amd_image = (self._params["amd_image"] or "").strip() or amd_test_runner.IMAGE
        return amd_image if vendor == "amd" else self._dcgm_image

    def _pods_to_take_up(self) -> dict[str, Object]:
        """By node, the pod of a killed run that is this very test. The others are deleted."""
        kept: dict[str, Object] = {}
        stale = []
        for name, pod in pods.left_pods(self._cluster, self._names):
            is_same = Subject.of(pod).level == self._level and pods.image_of(pod) in map(self._image, pods.TOOLS)
            is_over = is_terminating(pod) or pod["status"]["phase"] == "Failed"
            if is_same and name not in kept and not is_over and not (self._params["retest"] and has_finished(pod)):
                kept[name] = pod
            else:
                stale.append(pod)
        pods.delete_and_wait(self._cluster, () if self._check_mode else stale)
        return kept

    def _without_cards(self, reading: NodeReading) -> tuple[str, str] | None:
        """A plan's account may not ask the tools, and a plan's node may not be there yet."""
        cause = reading.findings[0]
        if cause.id == "cards-in-vms":
            return SKIPPED, cause.evidence
        if not self._check_mode:
            return NOT_RUN, f"{cause.evidence}. {cause.remedy}"
        node = reading.node or NODE.new(reading.name)
        gpus, covered = gpus_of(node, self._dra), sum(entry.covers(self._level) for entry in read_record(node))
        if covered >= (gpus.physical_count or 1) and not self._params["retest"]:
            return None
        if gpus.allocatable:
            cards = assumed_cards(gpus)
            selection = select(cards, cards, gpus, pods.others_on(self._cluster, reading.name, self._dra), self._dra)
            if not selection.cards:
                return next(iter(selection.omitted.values()))
        return PLANNED, "its cards cannot be listed now"

    def _plan(self, reading: NodeReading, left: Object | None) -> NodeTest:
        node, cards = reading.node, reading.cards
        if node is None or not cards:
            return NodeTest(reading, whole=self._without_cards(reading))
        stored = read_record(node)
        entries = [(card, entry_for(card, cards, stored)) for card in cards]
        due = [card for card, entry in entries if self._params["retest"] or not (entry and entry.covers(self._level))]
        if left and (own := Subject.of(left).among(cards)):
            others = [card for card in due if card not in own]
            return NodeTest(reading, Selection(own).omit(others, BUSY, "an earlier run had left it out"), left)
        # A repair leaves a node cordoned until its bad card has passed.
        if is_cordoned(node) and not any(entry and entry.findings for _, entry in entries):
            return NodeTest(reading, Selection().omit(due, SKIPPED, "the node is cordoned"))
        users = pods.others_on(self._cluster, reading.name, self._dra) if due else []
        return NodeTest(reading, select(due, cards, gpus_of(node, self._dra), users, self._dra))

    def _start(self, tests: Sequence[NodeTest]) -> None:
        namespace, release = ready_namespace(self._cluster, OWN_NAMESPACE), release_of(self._cluster)
        with without_preemption(self._cluster) as create:
            for test in tests:
                assert test.reading.node
                selection, image = test.selection, self._image(test.selection.cards[0].vendor)
                pod = pods.load_pod(test.reading.node, selection, self._level, image, self._seconds, namespace, release)
                try:
                    for name in selection.limits.keys() & CLASS_VENDORS.keys():
                        ensure_template(self._cluster, OWN_NAMESPACE, name, selection.limits[name])
                    test.pod = create(pod)
                except ApiError as error:
                    selection.omit(selection.cards, NOT_RUN, str(error))

    def _test(self, tests: Mapping[str, NodeTest]) -> list[str]:
        """Returns the nodes whose record has changed. A pod is deleted only once its result is recorded."""
        if new := [test for test in tests.values() if test.selection.cards and not test.pod]:
            self._start(new)
        started = {name: test.pod for name, test in tests.items() if test.pod}
        recorded = []
        for name, ending in pods.wait_for_pods(self._cluster, started, self._level, self._seconds).items():
            tests[name].take(ending, self._level)
            patch_for = partial(record_patch, cards=tests[name].reading.cards, tested=tests[name].tested)
            if tests[name].tested and self._cluster.update(NODE, name, None, patch_for):
                recorded.append(name)
        pods.delete_and_wait(self._cluster, list(started.values()))
        return recorded

    def _read(self, names: Sequence[str]) -> list[NodeReading]:
        return read_nodes(self._cluster, names, self._params["timeout"]) if names else []

    def run(self) -> dict[str, Any]:
        if not self._check_mode:
            started_tools(self._cluster, self._names, min(self._seconds, TOOL_START_SECONDS))
        left = self._pods_to_take_up()
        tests = {own.name: self._plan(own, left.get(own.name)) for own in self._read(self._names)}
        if self._check_mode:
            recorded = [n for n, test in tests.items() if test.selection.cards or PLANNED in (test.whole or ())]
        else:
            pods.delete_and_wait(self._cluster, [pod for name, pod in left.items() if not tests[name].pod])
            recorded = self._test(tests)
            # The load may have caused an Xid, or thrown a card off the bus.
            for reading in self._read([name for name, test in tests.items() if test.pod]):
                tests[reading.name].reading = reading
        nodes = node_results(self._cluster, [test.reading for test in tests.values()])
        return {"recorded": recorded, "nodes": [self._result(tests[node["name"]], node) for node in nodes]}

    def _result(self, test: NodeTest, health: Mapping[str, Any]) -> dict[str, Any]:
        omitted, tested = test.omissions(), [card.address for card in test.selection.cards]
        not_run = [own["reason"] for own in omitted if own["result"] == NOT_RUN]
        reason = f"The {self._level} test under load could not run: {listing(not_run)}" if not_run else ""
        return {
            "name": health["name"],
            "ok": not not_run,
            "reason": reason,
            "tested": tested,
            "omitted": omitted,
            "health": health,
        }


def run_load_tests(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    level = params["level"].strip().lower()
    if level not in LEVELS:
        raise GpuFleetError(f"level is {params['level']!r}, but must be one of {', '.join(LEVELS)}.")
    if params["wait_timeout"] < 0:
        raise GpuFleetError(f"wait_timeout must be 1 second or more, not {params['wait_timeout']}.")
    return {"level": level, **_Acceptance(cluster, params, level, check_mode).run()}
