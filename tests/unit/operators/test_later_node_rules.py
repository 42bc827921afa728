"""The rules for nodes that join later, as the lab's NFD evaluates them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.hardware import profile
from lab.standins.nfd import node_features
from plugins.module_utils.cluster.later_nodes.kinds import kinds_of
from plugins.module_utils.cluster.later_nodes.node_rules import (
    DRIVER_CLASSES,
    POOL_LABEL,
    SHARING,
    TAINT_RULE,
    NodeRules,
)
from plugins.module_utils.cluster.later_nodes.rule_set import RuleSet
from plugins.module_utils.cluster.machine_config.gpu_pool import new_pool
from plugins.module_utils.cluster.machine_config.later_members import admit_later_nodes
from plugins.module_utils.cluster.machine_config.request import Options
from plugins.module_utils.cluster.pools import pools_selecting
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.kube.custom_resources import ANY_SCHEMA, apply_changes
from plugins.module_utils.kube.kinds import (
    CLUSTER_VERSION,
    MACHINE_CONFIG_POOL,
    MACHINE_SET,
    NFD_INSTANCE,
    NFD_RULE,
    NODE,
)
from plugins.module_utils.stack.nfd.instance import ensure_instance
from plugins.module_utils.stack.nfd.rules import plan_rule
from tests.unit.operators.fake_cluster import FakeCluster

PLUGIN, MIG = SHARING.labels
ROLE = "node-role.kubernetes.io/"
SITES_POOL = MACHINE_CONFIG_POOL.new("rt", spec=new_pool("rt")["spec"])
SCANS = [rule for v in ("nvidia", "amd") for rule in plan_rule(FakeCluster(), v, "", Catalogue(), True).after["rules"]]


def cluster_with(*objects, release="4.21.3", **spec):
    version = CLUSTER_VERSION.new("version", status={"history": [{"state": "Completed", "version": release}]})
    return FakeCluster(
        version, NFD_INSTANCE.new("nfd", "nfd", metadata={"creationTimestamp": "1"}, spec=spec), *objects
    )


def from_nfd(cluster, name, cards):
    rules = [*SCANS, *(rule for item in cluster.items(NFD_RULE) for rule in item["spec"]["rules"])]
    return node_features({}, rules, [device for card in cards for device in profile(card).devices], {}, name).labels


def node(cluster, name, cards, labels=None):
    return NODE.new(
        name, metadata={"labels": {f"{ROLE}worker": "", **from_nfd(cluster, name, cards), **(labels or {})}}
    )


def sharing_in(labels):
    return {key: labels[key] for key in SHARING.labels if key in labels}


MODELS = st.sampled_from(["T4", "L4", "A30"])
VALUES = st.sampled_from([{}, {PLUGIN: "a"}, {PLUGIN: "b"}, {MIG: "all-1g.6gb"}, {PLUGIN: "a", MIG: "all-2g.12gb"}])
ROUNDS = st.tuples(
    st.lists(st.tuples(st.lists(MODELS, max_size=2), VALUES), max_size=3), st.dictionaries(MODELS, VALUES)
)


@settings(max_examples=150, deadline=None)
@given(st.lists(ROUNDS, min_size=1, max_size=3))
def test_whatever_a_kind_gets_the_nodes_that_are_there_keep_their_labels_and_a_later_one_follows_it(rounds):
    cluster, nodes, cards_of = cluster_with(), [], {}
    for arrivals, by_model in rounds:
        for cards, by_hand in arrivals:
            cards_of[name := f"n{len(nodes)}"] = cards
            nodes.append(node(cluster, name, cards, by_hand))
        before = {name: sharing_in(from_nfd(cluster, name, cards)) for name, cards in cards_of.items()}
        kinds = {min(kinds_of(node(cluster, "x", [model]))): values for model, values in by_model.items() if values}
        apply_changes(cluster, NodeRules.read(cluster, SHARING, nodes, False).change(kinds, nodes), False)
        for own, (name, cards) in zip(nodes, cards_of.items(), strict=True):
            labels = sharing_in(own["metadata"]["labels"])
            kept = {key: value for key, value in labels.items() if key not in before[name]}
            assert kept | sharing_in(from_nfd(cluster, name, cards)) == labels
        for model in ("T4", "L4", "A30"):
            assert sharing_in(from_nfd(cluster, "later", [model] * 2)) == by_model.get(model, {})
        if by_model.get("T4") != by_model.get("L4"):
            assert sharing_in(from_nfd(cluster, "mixed", ["T4", "L4"])) == {}
        assert NodeRules.read(cluster, SHARING, nodes, False).change(kinds, nodes) == []


def test_a_skipped_node_that_the_autoscaler_took_is_no_reason_to_write_and_goes_with_the_next_write():
    cluster, kinds = cluster_with(), {"10de:1eb8": {PLUGIN: "a"}}
    nodes = [node(cluster, name, ["T4"], {PLUGIN: "a"}) for name in ("stays", "goes")]
    apply_changes(cluster, NodeRules.read(cluster, SHARING, nodes, False).change(kinds, nodes), False)
    rules = NodeRules.read(cluster, SHARING, nodes[:1], False)
    assert rules.change(kinds, nodes[:1]) == []
    [change] = rules.change({"10de:1eb8": {PLUGIN: "b"}}, nodes[:1])
    assert RuleSet.parse({"spec": change.after}).skipped == {"stays"}


def test_a_narrowed_run_keeps_the_kinds_of_the_nodes_that_it_leaves_out():
    stored = {"10de:1eb8": {PLUGIN: "a"}, "10de:27b8": {PLUGIN: "a"}}
    rules = NodeRules(SHARING, {}, True, RuleSet(stored))
    wanted = {kind: {PLUGIN: "b"} for kind in (*stored, "10de:20b7")}
    left_out = [node(FakeCluster(), "x", ["T4"]), node(FakeCluster(), "y", ["A30"])]
    assert rules.sparing(wanted, left_out) == {"10de:1eb8": {PLUGIN: "a"}, "10de:27b8": {PLUGIN: "b"}}


@pytest.mark.parametrize(
    ("purpose", "given", "named"),
    [
        (SHARING, {"release": "4.9.1"}, "OpenShift 4.10"),
        (SHARING, {"release": "4.12.1"}, None),
        (SHARING, {"labelWhiteList": "^pci"}, "labelWhiteList"),
        (DRIVER_CLASSES, {"release": "4.12.1"}, "extraLabelNs"),
        (DRIVER_CLASSES, {"release": "4.12.1", "extraLabelNs": ["gpufleet.openshift"]}, None),
        (TAINT_RULE, {"release": "4.16.1"}, "OpenShift 4.17"),
    ],
)
def test_what_nfd_cannot_give_gets_a_warning_and_no_rule(purpose, given, named):
    rules, kinds = NodeRules.read(cluster_with(**given), purpose, (), False), {"10de:*": {"key": "value"}}
    assert [named in warning for warning in rules.warnings(kinds)] == [True] * bool(named)
    assert bool(rules.change(kinds, ())) == (named is None)


@pytest.mark.parametrize(
    ("more", "params", "is_enabled"),
    [
        ([], {}, True),
        ([], {"tenancy": {"mode": "protect"}}, False),
        ([], {"spec": {"enableTaints": False}}, False),
        ([NFD_RULE.new("site", "nfd", spec={"rules": [{"name": "site", "taints": [{"key": "a/b"}]}]})], {}, False),
    ],
)
def test_nfds_taints_are_turned_on_only_for_the_guard_and_only_if_that_wakes_none(
    monkeypatch, more, params, is_enabled
):
    monkeypatch.setattr("plugins.module_utils.stack.nfd.instance.schema_of", lambda *_: ANY_SCHEMA)
    usual = {"example": {}, "namespace": "nfd", "spec": {}, "vendors": [], "catalogue": [], "left_out_nodes": []}
    ensure_instance(cluster := cluster_with(*more), {**usual, "tenancy": {"mode": "enforce"}, **params}, False)
    assert cluster.get(NFD_INSTANCE, "nfd")["spec"].get("enableTaints", False) == is_enabled


def admit(*more, pool=None):
    """Returns a function from a later MI300X node's further labels to its pools, and the warnings."""
    member = node(FakeCluster(), "member", ["MI300X"], {f"{ROLE}amd": ""})
    workers = MACHINE_CONFIG_POOL.new("worker", spec=new_pool("worker")["spec"])
    cluster = cluster_with(pool or new_pool("amd"), workers, member, *more)
    result = {"pools": [{"name": "amd", "nodes": []}], "changed": False, "written": [], "diff": [], "warnings": []}
    before = [pools_selecting(own, cluster.items(MACHINE_CONFIG_POOL)) for own in cluster.items(NODE)]
    warnings = admit_later_nodes(cluster, Options(gpu_pool="amd"), result, False)["warnings"]
    assert [pools_selecting(own, cluster.items(MACHINE_CONFIG_POOL)) for own in cluster.items(NODE)] == before

    def pools_of_later_node(labels=None):
        return pools_selecting(node(cluster, "later", ["MI300X"], labels), cluster.items(MACHINE_CONFIG_POOL))

    return pools_of_later_node, " ".join(warnings)


def test_a_later_node_enters_its_kinds_pool_unless_it_is_meant_for_one_of_the_sites():
    pools_of, warnings = admit(SITES_POOL)
    assert (pools_of(), pools_of({f"{ROLE}rt": ""}), warnings) == (["amd"], ["rt"], "")


@pytest.mark.parametrize(
    ("more", "pool", "named"),
    [
        ([node(FakeCluster(), "plain", ["MI300X"])], None, "but not plain"),
        ([node(FakeCluster(), "former", ["MI210"], {POOL_LABEL: "amd"})], None, "former would be moved"),
        ([SITES_POOL, node(FakeCluster(), "torn", ["MI210"], {f"{ROLE}amd": "", f"{ROLE}rt": ""})], None, "torn is in"),
        ([node(FakeCluster(), "moved", ["MI210"], {f"{ROLE}amd": "", POOL_LABEL: "tuned"})], None, "moved has"),
        ([], MACHINE_CONFIG_POOL.new("amd", spec=new_pool("amd")["spec"]), "the site's own"),
    ],
)
def test_a_later_node_stays_a_worker_where_its_pool_is_in_doubt(more, pool, named):
    pools_of, warnings = admit(*more, pool=pool)
    assert pools_of() == ["worker"] and named in warnings


def test_a_machine_set_that_gives_the_pools_role_keeps_working():
    role = {f"{ROLE}amd": ""}
    pools_of, warnings = admit(
        MACHINE_SET.new("amd", "api", spec={"template": {"spec": {"metadata": {"labels": role}}}})
    )
    assert (pools_of(role), warnings) == (["amd"], "")
