"""A run that adds a node, beside a rule for driver classes that Argo CD has from the tree."""

from lab.brownfield import TRACKING
from plugins.module_utils.cluster.later_nodes.node_rules import CLASS_LABEL, DRIVER_CLASSES, NodeRules
from plugins.module_utils.cluster.later_nodes.rule_set import RuleSet
from plugins.module_utils.kube.kinds import NFD_RULE
from plugins.module_utils.kube.ownership import RENDERED, manifest_name

DEFAULT = {CLASS_LABEL: "default"}
KINDS = {"10de:*": DEFAULT}


def planned(is_from_tree):
    item = NFD_RULE.new(DRIVER_CLASSES.name, "nfd", spec={"rules": RuleSet(KINDS).render(DRIVER_CLASSES.name, False)})
    marks = {TRACKING: "gpus", RENDERED: manifest_name(NFD_RULE, item)}
    item["metadata"]["annotations"] = marks if is_from_tree else {}
    rules = NodeRules(DRIVER_CLASSES, item, True, RuleSet.parse(item))
    return rules.change(KINDS, [], {"gpu-1": DEFAULT}, joining={"gpu-1": ["10de:26b9"]})


def test_a_node_of_the_inventory_joins_with_no_write_to_the_rule():
    assert planned(is_from_tree=True) == [] and len(planned(is_from_tree=False)) == 1
