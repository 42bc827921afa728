"""These fail when a stage gains a step or a kind of object on which render has not decided."""

import yaml

from lab.paths import CHECKOUT
from plugins.module_utils.stack.gitops.waves import WAVES, group_of
from plugins.plugin_utils.stages.sequences.render import DRAFTED
from plugins.plugin_utils.stages.sequences.site import AFTER_NFD

# What tests, drains and backups create.
NO_MANIFESTS = {
    *(("", name) for name in ("pods", "pods/eviction", "secrets", "serviceaccounts")),
    ("scheduling.k8s.io", "priorityclasses"),
    ("resource.k8s.io", "resourceclaimtemplates"),
}
NOT_DRAFTED = {
    *((stage, "gpus") for stage in ("nvidia_operator", "amd_operator")),
    *(("gpu_health", tasks) for tasks in ("load", "check")),
    *(("nvidia_operator", "vendor"), ("smoke_test", "test"), ("gpu_tenancy", "proof"), ("entitlement", "rollout")),
}


def test_each_kind_that_a_run_may_create_has_a_wave_or_is_no_manifest():
    files = [CHECKOUT / "rbac" / name for name in ("run.yml", "monitoring.yml")]
    rules = [rule for file in files for item in yaml.safe_load_all(file.read_text()) for rule in item.get("rules", ())]
    created = {
        (group, resource)
        for rule in rules
        if "create" in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert created - NO_MANIFESTS == {(group_of(kind), kind.plural) for kind in WAVES}


def test_each_step_after_nfd_is_drafted_or_known_not_to_be():
    assert {(step.stage, step.tasks) for step in AFTER_NFD} - NOT_DRAFTED == DRAFTED
