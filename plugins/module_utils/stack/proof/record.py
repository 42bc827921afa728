"""A passed test is kept in an annotation of the Node, with what it proved."""

from __future__ import annotations

import json

from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import Outcome
from ...kube.objects import annotations_of, timestamp

FORMAT = 1


def is_proved(node: Object, annotation: str, subject: object) -> bool:
    try:
        return bool(json.loads(annotations_of(node).get(annotation, "{}"))["proved"] == subject)
    except (ValueError, KeyError, TypeError):
        return False


def record(cluster: Cluster, node: Object, annotation: str, subject: object, outcome: Outcome) -> bool:
    """Returns whether the record changed. A failed test removes the record of an earlier pass."""
    if outcome.details["result"] == "passed" and not is_proved(node, annotation, subject):
        proof = json.dumps({"format": FORMAT, "proved": subject, "time": timestamp()}, sort_keys=True)
    elif not outcome.ok and annotation in annotations_of(node):
        proof = None
    else:
        return False
    cluster.patch(NODE, node, {"metadata": {"annotations": {annotation: proof}}})
    return True
