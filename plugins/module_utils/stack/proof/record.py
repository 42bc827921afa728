"""A passed test is kept in an annotation of the Node, with what it proved."""

from __future__ import annotations

import json

from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import Outcome
from ...kube.objects import annotations_of, dig, timestamp

FORMAT = 1


def proof_of(node: Object, annotation: str) -> Object:
    """Empty if there is none, or if it cannot be read."""
    try:
        proof = json.loads(annotations_of(node).get(annotation, "{}"))
    except ValueError:
        return {}
    return proof if isinstance(proof, dict) and "proved" in proof else {}


def kernel_of(node: Object) -> str:
    return str(dig(node, "status", "nodeInfo", "kernelVersion", default=""))


def is_proved(node: Object, annotation: str, subject: object, kernel: str = "") -> bool:
    """A proof that names no kernel, as those of 0.1.0, holds for any."""
    proof = proof_of(node, annotation)
    is_same_kernel = not kernel or proof.get("kernel", kernel) == kernel
    return bool(proof) and proof["proved"] == subject and is_same_kernel


def record(
    cluster: Cluster, node: Object, annotation: str, subject: object, outcome: Outcome, kernel: str = ""
) -> bool:
    """Returns whether what is proved has changed; adding the kernel to a proof that lacks it is no change.

    A failed test removes the record of an earlier pass.
    """
    has_passed, is_new = outcome.details["result"] == "passed", not is_proved(node, annotation, subject, kernel)
    if has_passed and (is_new or (kernel and "kernel" not in proof_of(node, annotation))):
        proof = {"format": FORMAT, "proved": subject, "time": timestamp(), **({"kernel": kernel} if kernel else {})}
        text = json.dumps(proof, sort_keys=True)
    elif not outcome.ok and annotation in annotations_of(node):
        text = None
    else:
        return False
    cluster.patch(NODE, node, {"metadata": {"annotations": {annotation: text}}})
    return is_new or not has_passed
