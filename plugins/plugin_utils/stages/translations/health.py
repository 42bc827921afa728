"""What the verdicts mean for a run: a failed card fails its node, and all else but healthy is a warning."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ....module_utils.insight.health.card import FAILED, HEALTHY, UNKNOWN
from ....module_utils.insight.health.load.selection import BUSY, PLANNED, SKIPPED
from ....module_utils.wording import listing
from ..outcome import Outcome, Result, finding


def card_name(node: str, card: Result) -> str:
    known = ", ".join(f"{title} {card[key]}" for key, title in (("serial", "serial"), ("uuid", "UUID")) if card[key])
    return f"{node}, card {card['address'] or 'without an address'}" + f" ({known})" * bool(known)


def _card_finding(node: str, card: Result) -> dict[str, str]:
    first, is_failed = card["findings"][0], card["verdict"] == FAILED
    evidence = f"It is {card['verdict']}: {'; '.join(own['evidence'] for own in card['findings'])}"
    repair = f" `ansible-playbook gpufleet.openshift.repair -e repair_nodes={node}` does what it can." * is_failed
    severity = "error" if is_failed else "warning"
    return finding(first["id"], severity, card_name(node, card), evidence, first["remedy"] + repair)


def record_verdicts(nodes: Sequence[Result], outcome: Outcome, explains_only: bool) -> None:
    """`explains_only`: the nodes have failed already, perhaps for lack of the driver that this check needs."""
    unchecked: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for node in nodes:
        entry = outcome.nodes[node["name"]]
        entry.details["health"] = {"verdict": node["verdict"], "cards": node["cards"]}
        passed_over = (HEALTHY, UNKNOWN) if explains_only else (HEALTHY,)
        cards = [card for card in node["cards"] if card["verdict"] not in passed_over]
        outcome.add("findings", *(_card_finding(node["name"], card) for card in cards))
        if node["verdict"] == FAILED and not explains_only:
            entry.fail(node["reason"])
            entry.details["has_findings"] = True
        for own in () if explains_only else node["findings"]:
            unchecked[own["id"], own["remedy"]].append({"name": node["name"], **own})
    # One missing right would otherwise be a warning for each node.
    for (cause, remedy), alike in unchecked.items():
        names = listing([own["name"] for own in alike])
        outcome.add("findings", finding(cause, "warning", names, f"Health unknown: {alike[0]['evidence']}", remedy))


def record_load_tests(result: Result, outcome: Outcome, is_last_look: bool) -> None:
    """`is_last_look`: a node that fails here is left out of the check that follows, so its verdicts are taken now."""
    level, untested = result["level"], defaultdict(list)
    for node in result["nodes"]:
        entry = outcome.nodes[node["name"]]
        if node["name"] in result["recorded"]:
            cards = listing(node["tested"], len(node["tested"])) or "the cards"
            entry.changes = [f"run the {level} test on {cards} where free, and record the result on the Node"]
        omitted = [own for own in node["omitted"] if own["result"] != PLANNED]
        entry.details["untested"] = {
            address: {"result": own["result"], "level": level, "reason": own["reason"]}
            for own in omitted
            for address in own["cards"]
        }
        for own in (own for own in omitted if own["result"] in (BUSY, SKIPPED)):
            untested[own["result"], own["reason"]].append(" ".join([node["name"], *filter(None, own["cards"])]))
        if is_last_look and not entry.ok:
            entry.details["health"] = {key: node["health"][key] for key in ("verdict", "cards")}
            bad = (card for card in node["health"]["cards"] if card["verdict"] not in (HEALTHY, UNKNOWN))
            outcome.add("findings", *(_card_finding(node["name"], card) for card in bad))
    for (state, reason), names in untested.items():
        evidence, remedy = f"Not tested under load: {reason}", "A later run tests a card once it is free and whole."
        outcome.add("findings", finding(f"load-test-{state}", "warning", listing(names), evidence, remedy))
