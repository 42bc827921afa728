"""What the search for nodes and the written tree mean for `render`."""

from __future__ import annotations

from ....module_utils.wording import listing
from ..call import Call
from ..outcome import Outcome, Result, finding
from .registry import translates
from .search import KEYS

AGAIN = "Apply the tree, and render again once NFD has labelled the nodes."


def record_render_search(call: Call, result: Result, outcome: Outcome) -> None:
    """The tree is for every node that shows a card, Ready or not, and for those of which the inventory tells."""
    leaving = {name for own in call.run.latest("machine_sets", ()) for name in own.get("leaving", ())}
    found = {node["name"]: {key: node[key] for key in KEYS} for node in result["nodes"] if node["name"] not in leaving}
    others = [node for node in call.run.description.named_nodes if node["name"] not in found]
    found |= {n["name"]: {"name": n["name"], "vendor": n["vendor"]} for n in others if not n["vendor_is_assumed"]}
    outcome.nodes, outcome.cluster.details["found_nodes"] = {}, [found[name] for name in sorted(found)]
    unknown = [node["name"] for node in others if node["vendor_is_assumed"]]
    if unknown:
        said = "Nothing tells the vendor of its cards, so the tree has nothing for them."
        outcome.add(
            "findings", finding("unknown", "warning", listing(unknown), said, f"Set gpu_node_vendor. Or: {AGAIN}")
        )
    if unseen := [name for name in result["unseen"] if name not in (*found, *unknown)]:
        said = "NFD has not looked yet, so the tree has nothing for any card there."
        outcome.add("findings", finding("unknown", "warning", listing(unseen), said, AGAIN))
    elif not (found or unknown or call.run.latest("machine_sets")):
        outcome.add("findings", finding("no-gpu", "warning", "", "No node has an NVIDIA or AMD GPU."))


@translates("_gitops_tree")
def _tree(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.cluster.details["tree"] = result["tree"]
