"""Each shipped recipe on a node of its own hardware profile."""

import json

import pytest

from lab.api import path_of
from lab.hardware import profile
from lab.nodes import record_devices
from lab.tampering import Tampering
from plugins.module_utils.kube.merging import merge
from plugins.plugin_utils.recipe_files import read_documents
from tests.support.operators import install, wait_for_gpus, with_gpu_operator
from tests.support.recipes import PROFILES, resolved, write
from tests.support.running import failure_of, run_module, succeeds

OURS = read_documents([])
NVIDIA = [name for name in PROFILES if profile(PROFILES[name]).vendor == "nvidia"]


@pytest.fixture(scope="module")
def cluster(openshift):
    for number, (name, model) in enumerate(PROFILES.items()):
        openshift.add_node(name, f"192.0.2.{50 + number}", architecture=profile(model).architecture)
        record_devices(openshift.sandbox.folder, name, profile(model).devices)
    with_gpu_operator(openshift, {})
    with_amd_operator(openshift)
    wait_for_gpus(openshift, dict.fromkeys(NVIDIA, 1))
    return openshift


def with_amd_operator(cluster):
    example = install(cluster, "nfd", "openshift-nfd")["examples"]["NodeFeatureDiscovery"]
    succeeds(run_module("_nfd_config", {"example": example, "vendors": ["amd"]}, cluster=cluster))
    install(cluster, "amd-gpu-operator", "openshift-amd-gpu")
    succeeds(run_module("_amd_config", {"spec": {"driver": {"enable": False}}}, cluster=cluster))
    nodes = [{"name": name, "vendor": "amd"} for name in PROFILES if name not in NVIDIA]
    succeeds(run_module("_gpu_node_wait", {"nodes": nodes, "operator_namespace": "openshift-amd-gpu"}, cluster=cluster))


def survey(cluster, nodes, recipes=OURS, **options):
    return run_module("_gpu_recipe_info", {"recipes": recipes, "nodes": nodes, **options}, cluster=cluster)


def dry_run(cluster, kind, item, spec):
    path = path_of(kind, item["metadata"]["name"], item["metadata"].get("namespace", ""))
    cluster.api.request("PATCH", path, {"spec": merge(item["spec"], spec)}, dryRun="All", fieldValidation="Strict")


@pytest.mark.parametrize("intent", ["inference", "training"])
def test_each_passes_on_its_own_hardware_and_in_a_strict_dry_run(cluster, intent):
    nodes = [{"name": name, "model": name, "gpu_count": 1, "intent": intent} for name in PROFILES]
    found = succeeds(survey(cluster, nodes, installed=True, tuning=True))
    for node in found["nodes"]:
        name, checks = node["name"], {check["name"]: check for check in node["checks"]}
        assert name in node["recipes"] and {check["verdict"] for check in node["checks"]} == {"passed"}, node
        assert (checks["accelerator"]["found"], checks["gpu_memory_mib"]["found"]) == (
            name,
            str(profile(PROFILES[name]).memory_mib),
        )
        assert not name.startswith("g") or checks["architecture"]["found"] == "arm64"

    [policy], [config] = cluster.api.list("ClusterPolicy"), cluster.api.list("DeviceConfig")
    for name in PROFILES:
        settings = resolved(OURS, name, intent).settings
        dry_run(cluster, "ClusterPolicy", policy, settings["cluster_policy"])
        dry_run(cluster, "DeviceConfig", config, settings["device_config"])
    example = next(e for e in examples(cluster) if e["kind"] == "NVIDIADriver")
    for entry in found["nvidia"]["driver_classes"]:
        item = merge(example, {"spec": {**entry["spec"], "version": entry.get("version", "580.126.20")}})
        cluster.api.request("POST", path_of("NVIDIADriver"), item, dryRun="All", fieldValidation="Strict")
    assert [rollout["pool"] for rollout in found["rollouts"]] == [
        f"tuned-{n}" for n in ("gh200", "gb200", "gb300", "mi300x")
    ]


def examples(cluster):
    [csv] = cluster.api.list(
        "ClusterServiceVersion", "nvidia-gpu-operator", fieldSelector="metadata.name=gpu-operator-certified.v26.3.3"
    )
    return json.loads(csv["metadata"]["annotations"]["alm-examples"])


def test_the_smoke_test_runs_the_recipes_image(cluster):
    images = succeeds(survey(cluster, [{"name": "gb300"}, {"name": "t4"}]))["smoke_tests"]
    assert [(entry["node"], entry["image"]) for entry in images] == [("gb300", "nvcr.io/nvidia/gpu-operator:v26.7.0")]
    images.append({"node": "l4", "image": "missing.example.com/x"})
    tested = succeeds(run_module("gpu_smoke_test", {"nodes": ["gb300", "l4"], "node_images": images}, cluster=cluster))
    assert [node["result"] for node in tested["nodes"]] == ["passed", "failed"]


def test_a_test_for_gb300_does_not_pass_on_h100_nodes(cluster):
    [node] = succeeds(survey(cluster, [{"name": "h100", "model": "GB300"}], installed=True))["nodes"]
    assert not node["ok"] and "accelerator is h100, and the inventory wants gb300" in node["reason"]


def test_an_image_for_another_architecture_is_refused(cluster, tmp_path):
    own = write(tmp_path, a="criteria: {accelerator: t4}\nimages: {smoke_test: {image: x, architectures: [arm64]}}")
    [node] = succeeds(survey(cluster, [{"name": "t4"}], own))["nodes"]
    assert not node["ok"] and "architecture is amd64, and the image smoke_test" in node["reason"]


def test_a_key_that_the_schema_lacks_is_refused_with_its_file(cluster, tmp_path):
    said = failure_of(
        survey(cluster, [{"name": "t4"}], write(tmp_path, a="cluster_policy: {gdrCopy: {enabled: true}}"))
    )
    assert "a.yml" in said and "spec.gdrCopy (did you mean gdrcopy?)" in said


def test_what_cannot_be_measured_is_unknown_and_a_card_without_a_recipe_is_named(cluster):
    new, plain = succeeds(survey(cluster, [{"name": "new", "model": "GH200"}, {"name": "b", "model": "A40"}]))["nodes"]
    verdicts = {check["name"]: check["verdict"] for check in new["checks"]}
    assert verdicts == {"gpu_operator": "passed", "driver": "unknown", "architecture": "unknown"}
    assert plain["reason"] == "there is no recipe for the a40, so it gets the plain defaults"


@pytest.fixture
def adopted(cluster):
    with Tampering(cluster) as lab:
        lab.patch(lab.one("ClusterPolicy"), metadata={"labels": None})
        yield


def test_an_adopted_install_gets_differences_and_settings_only_when_asked(cluster, adopted, tmp_path):
    own = write(tmp_path, a="cluster_policy: {mig: {strategy: mixed}}")
    found = succeeds(survey(cluster, [{"name": "t4"}], own))
    assert found["nvidia"] == {"spec": {}, "driver": {}, "driver_classes": []}
    assert [(d["path"], d["found"]) for d in found["differences"]] == [("mig.strategy", "single"), ("v100", None)]
    assert succeeds(survey(cluster, [{"name": "t4"}], own, apply="true"))["nvidia"]["spec"] == {
        "mig": {"strategy": "mixed"}
    }


def test_an_image_for_the_whole_cluster_must_fit_the_other_cards_nodes_too(cluster, tmp_path):
    text = "base: h100\ncluster_policy: {toolkit: {image: mine}}\nimages: {toolkit: {architectures: amd64}}"
    assert "which is arm64" in failure_of(survey(cluster, [{"name": "h100"}], write(tmp_path, a=text)))
