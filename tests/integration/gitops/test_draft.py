"""The stages' modules on a draft of a real API server, and the tree that comes of it."""

import json
import shutil

import pytest
import yaml

from lab import catalog, clouds, crds
from lab.api import manifest
from lab.brownfield import TRACKING
from plugins.module_utils.kube.objects import MANAGED_BY
from plugins.module_utils.kube.overlays import with_base
from plugins.module_utils.kube.ownership import RENDERED
from tests.support import gitops
from tests.support.gitops import drafted, files_in, oc, succeeded
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_pools

NAMESPACE, KINDS = "openshift-nfd", ("NodeFeatureDiscovery", "NodeFeatureRule")
EXAMPLE = manifest("NodeFeatureDiscovery", "nfd", NAMESPACE, spec={"instance": "a"})
INSTANCE = f"nodefeaturediscovery_{NAMESPACE}_nfd.yaml"
WITH_DRA = "26.7.0"
EITHER_APPLY = pytest.mark.parametrize(
    "how", [[], ["--server-side", "--field-manager=argocd-controller"]], ids=["client", "server"]
)


def gpu_operator(cluster):
    return next(package for package in catalog.packages(cluster.release) if package.name == catalog.GPU_OPERATOR)


@pytest.fixture(scope="module")
def started(openshift):
    files = [f"{name}.nfd.openshift.io.yaml" for name in ("nodefeaturediscoveries", "nodefeaturerules")]
    others = [*map(crds.crd_for, (*clouds.KINDS, "HardwareProfile")), *gpu_operator(openshift).crds_of(WITH_DRA)]
    crds.install(openshift.api, [*map(crds.crd_for, KINDS, files), *others])
    for name in (NAMESPACE, "nvidia-gpu-operator", "opendatahub"):
        openshift.api.create(manifest("Namespace", name))
    return openshift


@pytest.fixture
def cluster(started):
    for kind in (*KINDS, "MachineAutoscaler", "MachineSet", "ClusterServiceVersion"):
        for item in started.api.list(kind):
            started.api.delete(item)
    return started


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "gpus"


@pytest.fixture
def render(cluster, folder):
    return lambda **nfd: drafted(cluster, folder, **({"_nfd_config": {"example": EXAMPLE, **nfd}} if nfd else {}))


def spec_in(folder):
    return yaml.safe_load((folder / INSTANCE).read_text())["spec"]


@EITHER_APPLY
def test_the_tree_takes_up_neither_defaults_nor_what_others_add(cluster, render, folder, how):
    succeeds(render(spec={}))
    before = files_in(folder)
    succeeded(oc(cluster, "apply", *how, "-k", folder))
    theirs = {"metadata": {"annotations": {TRACKING: "gpus", "theirs": "1"}}, "spec": {"labelWhiteList": "."}}
    cluster.api.patch(EXAMPLE, theirs)
    assert not succeeds(render(spec={}))["changed"]
    gitops.assert_same(before, folder)
    assert succeeds(render(spec={"instance": None, "labelWhiteList": "."}))["tree"]["written"] == [INSTANCE]
    assert spec_in(folder).get("instance") is None and spec_in(folder)["labelWhiteList"] == "."


OURS, THEIRS = ({"name": name, "value": "1"} for name in ("OURS", "THEIRS"))
SETTINGS = {"operand": {"workerEnvs": [OURS], "servicePort": 12000}, "extraLabelNs": ["a.io"], "labelWhiteList": "."}
PATCH = [
    {"op": "add", "path": "/spec/operand/workerEnvs/-", "value": THEIRS},
    {"op": "add", "path": "/spec/extraLabelNs/-", "value": "b.io"},
    {"op": "add", "path": "/spec/workerConfig", "value": {"configData": "core: {}"}},
    {"op": "add", "path": "/metadata/labels/team", "value": "ml"},
    {"op": "replace", "path": "/spec/operand/servicePort", "value": 12001},
    {"op": "remove", "path": "/spec/instance"},
]


def apply_overlay(cluster, folder, *how):
    patch = {"target": {"kind": "NodeFeatureDiscovery"}, "patch": json.dumps(PATCH)}
    (folder.parent / "kustomization.yaml").write_text(json.dumps({"resources": [folder.name], "patches": [patch]}))
    succeeded(oc(cluster, "apply", *how, "-k", folder.parent))
    return cluster.api.get("NodeFeatureDiscovery", "nfd", NAMESPACE)["spec"]


@EITHER_APPLY
def test_what_an_overlay_sets_stays_out_of_the_tree(cluster, render, folder, how):
    succeeds(render(spec=SETTINGS))
    before, applied = files_in(folder), apply_overlay(cluster, folder, *how)
    assert (applied["extraLabelNs"], applied["operand"]["servicePort"]) == (["a.io", "b.io"], 12001)
    succeeds(render(spec=SETTINGS))
    gitops.assert_same(before, folder)
    # The earlier files play no part, and neither does a stage.
    shutil.rmtree(folder)
    succeeds(render())
    gitops.assert_same(before, folder)

    more = {"name": "MORE", "value": "1"}
    succeeds(render(spec={"operand": {"workerEnvs": [more]}}))
    assert apply_overlay(cluster, folder, *how)["operand"]["workerEnvs"] == [OURS, more, THEIRS]


def test_a_list_that_a_run_has_added_to_moves_into_the_tree_without_the_overlays_entry(cluster, render, folder):
    succeeds(render(spec=SETTINGS))
    apply_overlay(cluster, folder)
    more = {"name": "MORE", "value": "1"}
    written = {"operand": {"workerEnvs": [more]}, "workerConfig": {"configData": "sources: {}"}}
    succeeds(run_module("_nfd_config", {"example": EXAMPLE, "spec": written}, cluster=cluster))
    succeeds(render())
    assert spec_in(folder)["operand"] == {"workerEnvs": [OURS, more], "servicePort": 12000}
    assert spec_in(folder)["workerConfig"] == written["workerConfig"]


def test_an_object_whose_copy_of_its_manifest_is_damaged_is_refused(cluster, render, folder):
    succeeds(render(spec={}))
    succeeded(oc(cluster, "apply", "-k", folder))
    cluster.api.patch(EXAMPLE, {"metadata": {"annotations": {"gpufleet.openshift/base": "{"}}})
    assert "what an overlay has set is unknown" in failure_of(render())


def test_what_was_applied_stays_in_the_tree_and_what_was_not_is_pruned(cluster, render, folder):
    succeeds(render(vendors=["nvidia"]))
    succeeded(oc(cluster, "apply", "-k", folder))
    before = files_in(folder)
    copy = yaml.safe_load(before[f"nodefeaturerule_{NAMESPACE}_gpufleet-nvidia.yaml"])
    cluster.api.create({**copy, "metadata": {**copy["metadata"], "name": "their-copy"}})
    succeeds(render(vendors=["amd"]))
    assert succeeds(render())["tree"]["removed"] == [f"nodefeaturerule_{NAMESPACE}_gpufleet-amd.yaml"]
    gitops.assert_same(before, folder)


def test_what_a_run_has_made_moves_into_the_tree_with_the_sites_own_edits(cluster, render, folder):
    succeeds(run_module("_nfd_config", {"example": EXAMPLE}, cluster=cluster))
    cluster.api.patch(EXAMPLE, {"metadata": {"annotations": {"theirs": "1"}}, "spec": {"instance": "edited"}})
    succeeds(render(spec={}))
    assert spec_in(folder)["instance"] == "edited" and "theirs" not in files_in(folder)[INSTANCE]


def test_a_change_to_somebody_elses_object_is_listed_and_is_no_manifest(cluster, render, folder):
    cluster.api.create(EXAMPLE)
    tree = succeeds(render(spec={"instance": "b"}))["tree"]
    assert tree["left"] == [f'patch NodeFeatureDiscovery {NAMESPACE}/nfd with {{"spec": {{"instance": "b"}}}}']
    assert [item["kind"] for item in gitops.built(cluster, folder)] == ["NodeFeatureRule"]


def test_an_object_of_ours_that_comes_from_another_source_stays_out(cluster, render, folder):
    marks = {"labels": MANAGED_BY, "annotations": {TRACKING: "platform"}}
    cluster.api.create({**EXAMPLE, "metadata": EXAMPLE["metadata"] | marks})
    assert INSTANCE not in succeeds(render(spec={}))["tree"]["files"]


def test_a_secret_in_the_settings_is_refused_and_not_shown(render, folder):
    result = render(spec={"operand": {"workerEnvs": [{"name": "HTTP_PROXY", "value": "http://me:hunter22@proxy"}]}})
    assert "spec.operand.workerEnvs[HTTP_PROXY]" in failure_of(result)
    assert "hunter22" not in json.dumps(result) and not folder.exists()


def test_texts_that_go_would_read_as_numbers_stay_texts(cluster, render, folder):
    texts = ["1e30", "0880", "y", "0o7", "on", "a\n\tb \n", "{{ x }}", "é"]
    succeeds(render(spec={"extraLabelNs": texts}))
    succeeded(oc(cluster, "apply", "-k", folder))
    assert cluster.api.get("NodeFeatureDiscovery", "nfd", NAMESPACE)["spec"]["extraLabelNs"] == texts


def test_a_set_that_was_applied_with_its_size_is_not_cut_down_by_becoming_autoscaled(cluster, render, folder):
    place = ("gpu", "openshift-machine-api")
    marks = {"labels": MANAGED_BY, "annotations": {RENDERED: "machineset_openshift-machine-api_gpu.yaml"}}
    machine_set = manifest("MachineSet", *place, marks, spec={"replicas": 5})
    succeeded(oc(cluster, "apply", "-f", "-", stdin=json.dumps(machine_set)))
    assert len(succeeds(render())["tree"]["files"]) == 2
    target = {"apiVersion": machine_set["apiVersion"], "kind": "MachineSet", "name": "gpu"}
    limits = {"minReplicas": 1, "maxReplicas": 9, "scaleTargetRef": target}
    cluster.api.create(manifest("MachineAutoscaler", *place, spec=limits))
    assert "from 5 nodes to 1" in failure_of(render())
    # An overlay's replicas are applied again.
    overlaid = with_base({**machine_set, "spec": {}}) | {"spec": {"replicas": 5}}
    succeeded(oc(cluster, "apply", "-f", "-", stdin=json.dumps(overlaid)))
    succeeds(render())
    assert "replicas" not in files_in(folder)["machineset_openshift-machine-api_gpu.yaml"]


@pytest.mark.parametrize("label", ["kustomize", None])
def test_an_applied_object_that_has_lost_our_label_is_not_dropped(cluster, render, folder, label):
    succeeds(render(spec={}))
    succeeded(oc(cluster, "apply", "-k", folder))
    before = files_in(folder)
    cluster.api.patch(EXAMPLE, {"metadata": {"labels": dict.fromkeys(MANAGED_BY, label)}})
    # Whether or not a stage reads it.
    assert "has lost the label" in failure_of(render())
    gitops.assert_same(before, folder)


def test_an_applied_role_stays_although_no_stage_has_run(cluster, render):
    name, group = "gpufleet-monitoring", "rbac.authorization.k8s.io"
    bodies = {"Role": {}, "RoleBinding": {"roleRef": {"apiGroup": group, "kind": "Role", "name": name}}}
    files = {kind: f"{kind.lower()}_{NAMESPACE}_{name}.yaml" for kind in bodies}
    marks = {kind: {"labels": MANAGED_BY, "annotations": {RENDERED: file}} for kind, file in files.items()}
    made = [cluster.api.create(manifest(kind, name, NAMESPACE, marks[kind], **bodies[kind])) for kind in bodies]
    result = render()
    for item in made:
        cluster.api.delete(item)
    assert succeeds(result)["tree"]["files"] == [*files.values(), "kustomization.yaml"]


def test_a_tree_that_cannot_have_its_profiles_and_limits_yet_says_so(cluster, folder):
    guard = {"nodes": ["compute-0"], "quotas": [{"namespaces": ["default"], "gpus": 1}]}
    result = succeeds(drafted(cluster, folder, _gpu_tenancy_guard=guard))
    assert "profiles and the quotas" in result["said"] and "render again" in result["said"]
    assert "resourcequota_default_gpufleet-gpus.yaml" in result["tree"]["files"]


def test_tuning_comes_before_its_pool_and_leaves_the_move_to_a_run(cluster, folder):
    cluster.start_standins("machine_config")
    wait_for_pools(cluster)
    config = {"name": "99-tuned", "kernel_arguments": ["iommu=pt"]}
    rollout = {"configs": [config], "gpu_pool": "tuned", "nodes": ["compute-0"], "move_existing_nodes": True}
    rollout |= {"spare_other_nodes": True, "later_nodes": True}
    tree = succeeds(drafted(cluster, folder, machine_config_rollout=rollout))["tree"]
    config, pool = sorted(gitops.built(cluster, folder), key=gitops.wave_of)
    assert (config["spec"]["kernelArguments"], pool["kind"]) == (["iommu=pt"], "MachineConfigPool")
    assert "Prune=false" in pool["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]
    assert tree["left"] == ["move Node compute-0 into the pool tuned, which reboots it"]


def with_dra(cluster, version):
    """The arguments of _nvidia_config, beside an operator that runs this release."""
    package = gpu_operator(cluster)
    spec = {**package.description(version), "install": package.install_strategy(version)}
    csv = manifest("ClusterServiceVersion", package.csv_name(version), "nvidia-gpu-operator", spec=spec)
    cluster.api.set_status(cluster.api.create(csv), {"phase": "Succeeded"})
    examples = {item["kind"]: item for item in json.loads(package.annotations(WITH_DRA)["alm-examples"])}
    nodes = [{"name": "compute-0", "model": "L40S"}]
    return {"allocation": "dra", "examples": examples, "operator_version": WITH_DRA, "nodes": nodes}


def test_a_dra_cluster_gets_its_driver_and_no_cluster_policy(cluster, folder):
    succeeds(drafted(cluster, folder, _nvidia_config=with_dra(cluster, WITH_DRA)))
    items = sorted(gitops.built(cluster, folder), key=gitops.wave_of)
    assert [item["kind"] for item in items if "nvidia.com" in item["apiVersion"]] == ["NVIDIADriver", "GPUCluster"]
    succeeded(oc(cluster, "apply", "--dry-run=server", "--validate=strict", "-k", folder))


def test_no_driver_is_named_for_a_release_that_does_not_run_yet(cluster, folder):
    result = drafted(cluster, folder, _nvidia_config=with_dra(cluster, "26.3.3"))
    assert "being upgraded" in failure_of(result) and not folder.exists()
