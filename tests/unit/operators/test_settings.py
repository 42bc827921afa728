from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.kube.merging import APPEND, DELETE, merge, merge_patch, unknown_keys, without_unknown_keys

keys = st.sampled_from("abc")
specs = st.dictionaries(
    keys, st.recursive(st.integers() | st.lists(st.integers()), lambda inner: st.dictionaries(keys, inner))
)
SCHEMA = {
    "properties": {
        "driver": {"properties": {"env": {"items": {"properties": {"name": {}}}}}},
        "labels": {"additionalProperties": {"type": "string"}},
        "free": {"x-kubernetes-preserve-unknown-fields": True},
    }
}


@given(specs, specs)
def test_merging_twice_is_merging_once(live, wanted):
    assert merge(merge(live, wanted), wanted) == merge(live, wanted)


@given(specs, specs)
def test_the_patch_turns_one_into_the_other(before, after):
    assert merge(before, merge_patch(before, after)) == after


def test_tolerations_merge_by_key_and_effect_and_other_lists_are_replaced():
    ours, theirs = {"key": "a", "effect": "NoExecute"}, {"key": "a", "effect": "NoSchedule"}
    merged = merge(
        {"tolerations": [theirs], "args": [1], "gone": 1}, {"tolerations": [ours], "args": [2], "gone": None}
    )
    assert merged == {"tolerations": [theirs, ours], "args": [2]}


def test_unknown_keys_are_found_at_any_depth():
    value = {"driver": {"env": [{"name": "A", "nme": 1}]}, "labels": {"any": "x"}, "free": {"a": [{"b": 1}]}, "old": 1}
    assert list(unknown_keys(value, SCHEMA)) == ["spec.driver.env[0].nme (did you mean name?)", "spec.old"]
    pruned = without_unknown_keys(value, SCHEMA)
    assert pruned == {"driver": {"env": [{"name": "A"}]}, "labels": value["labels"], "free": value["free"]}


def test_tolerations_that_share_a_key_all_stay():
    theirs = [{"key": "team", "value": value, "effect": "NoSchedule"} for value in "ab"]
    ours = {"key": "team", "operator": "Exists", "effect": "NoSchedule"}
    assert merge(theirs, [{"key": "other"}], "tolerations") == [*theirs, {"key": "other"}]
    assert merge([ours], theirs, "tolerations") == theirs
    added = merge(theirs, [ours | APPEND], "tolerations")
    assert added == [*theirs, ours] and merge(added, [ours | DELETE], "tolerations") == theirs
