"""What the collection makes of NFD's settings, beside the labels that the stand-in then writes."""

import pytest
import yaml

from lab.hardware import profile
from lab.standins.nfd import PREFIX, node_features
from plugins.module_utils.kube.custom_resources import ANY_SCHEMA
from plugins.module_utils.kube.kinds import NFD_INSTANCE, NFD_RULE
from plugins.module_utils.stack.nfd.instance import ensure_instance
from tests.unit.operators.fake_cluster import FakeCluster

KNOWN_TO_THE_OPERATOR = {"pci-10de.present", "pci-0300_10de.present", "pci-0302_10de.present"}


@pytest.mark.parametrize(
    ("core", "master", "rules", "named"),
    [
        ({}, "", 0, None),
        ({"labelSources": ["cpu", "pci"], "labelWhiteList": "^(pci|system)-"}, "pci-|system", 0, None),
        ({"labelSources": ["all", "-pci"]}, "", 1, None),
        ({"sources": ["cpu", "system"], "labelSources": ["all"]}, "", 1, None),
        ({"labelWhiteList": "^system-"}, "", 1, None),
        ({"featureSources": ["all", "-pci"]}, "", 0, "core.featureSources"),
        ({}, "^cpu-", 0, "spec.labelWhiteList"),
    ],
)
def test_the_card_is_labelled_or_the_setting_that_prevents_it_is_named(monkeypatch, core, master, rules, named):
    monkeypatch.setattr("plugins.module_utils.stack.nfd.instance.schema_of", lambda *_: ANY_SCHEMA)
    spec = {"workerConfig": {"configData": yaml.safe_dump({"core": core})}, "labelWhiteList": master}
    cluster = FakeCluster(NFD_INSTANCE.new("site", "nfd", metadata={"creationTimestamp": "2026"}, spec=spec))
    params = {
        "example": {},
        "namespace": "nfd",
        "spec": {},
        "vendors": ["nvidia"],
        "catalogue": [],
        "left_out_nodes": [],
    }
    warnings = ensure_instance(cluster, params, False)["warnings"]
    made = [rule for item in cluster.items(NFD_RULE) for rule in item["spec"]["rules"]]
    labels = {key.removeprefix(PREFIX) for key in node_features(spec, made, profile("L40S").devices, {}).labels}
    showing = [rule for rule in made if "matchAny" in rule]
    assert (len(showing), bool(KNOWN_TO_THE_OPERATOR & labels)) == (rules, named is None)
    assert [named in warning for warning in warnings] == ([True] if named else [])
