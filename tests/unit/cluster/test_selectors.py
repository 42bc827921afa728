"""A list's selectors, as a draft and a stored cluster answer them without a server."""

import pytest

from plugins.module_utils.kube.kinds import POD
from plugins.module_utils.kube.objects import name_of
from plugins.module_utils.kube.selectors import UNFINISHED, selected

PODS = [
    POD.new("a", "ns", metadata={"labels": {"app": "x"}}, spec={"nodeName": "n"}, status={"phase": "Failed"}),
    POD.new("b", "ns", metadata={"labels": {"app": "y", "own": ""}}, spec={"nodeName": "n"}),
    POD.new("c", "ns"),
]


@pytest.mark.parametrize(
    ("labels", "fields", "names"),
    [
        (None, None, "abc"),
        ("app", None, "ab"),
        ("!own", None, "ac"),
        ("app=x", None, "a"),
        ("app!=x", None, "bc"),
        ("app, own", None, "b"),
        (None, f"spec.nodeName=n,{UNFINISHED}", "b"),
        ("!own", "spec.nodeName!=", "a"),
    ],
)
def test_every_term_of_both_selectors_must_hold(labels, fields, names):
    assert "".join(map(name_of, selected(PODS, {"labelSelector": labels, "fieldSelector": fields}))) == names
