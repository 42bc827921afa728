"""The stages' modules on a draft of a real API server, and the tree that comes of it."""

import json

import pytest
import yaml

from lab import clouds, crds
from lab.api import manifest
from lab.brownfield import TRACKING
from plugins.module_utils.kube.draft import DRAFT_FILE_VARIABLE
from plugins.module_utils.kube.objects import MANAGED_BY
from plugins.module_utils.kube.ownership import RENDERED
from tests.support import gitops
from tests.support.gitops import files_in, oc, succeeded
from tests.support.running import failure_of, run_module, succeeds

NAMESPACE, KINDS = "openshift-nfd", ("NodeFeatureDiscovery", "NodeFeatureRule")
EXAMPLE = manifest("NodeFeatureDiscovery", "nfd", NAMESPACE, spec={"instance": "a"})
INSTANCE = f"nodefeaturediscovery_{NAMESPACE}_nfd.yaml"


@pytest.fixture(scope="module")
def started(openshift):
    files = [f"{name}.nfd.openshift.io.yaml" for name in ("nodefeaturediscoveries", "nodefeaturerules")]
    crds.install(openshift.api, [*map(crds.crd_for, KINDS, files), *map(crds.crd_for, clouds.KINDS)])
    openshift.api.create(manifest("Namespace", NAMESPACE))
    return openshift


@pytest.fixture
def cluster(started):
    for kind in (*KINDS, "MachineAutoscaler", "MachineSet"):
        for item in started.api.list(kind):
            started.api.delete(item)
    return started


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "gpus"


@pytest.fixture
def render(cluster, folder, tmp_path):
    def drafted(**nfd):
        (tmp_path / "draft").write_text("{}")
        where, before = {"cluster": cluster, "env": {DRAFT_FILE_VARIABLE: str(tmp_path / "draft")}}, cluster.writes()
        if nfd:
            succeeds(run_module("_nfd_config", {"example": EXAMPLE, **nfd}, check=True, **where))
        result = run_module("_gitops_tree", {"path": str(folder), "cluster": "ocp4.example.com"}, **where)
        assert [entry for entry in cluster.writes()[len(before) :] if "gpufleet" in entry["requestURI"]] == []
        return result

    return drafted


def spec_in(folder):
    return yaml.safe_load((folder / INSTANCE).read_text())["spec"]


@pytest.mark.parametrize("how", [[], ["--server-side", "--field-manager=argocd-controller"]], ids=["client", "server"])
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


def test_a_set_that_was_applied_with_its_size_is_not_cut_down_by_becoming_autoscaled(cluster, render):
    place = ("gpu", "openshift-machine-api")
    marks = {"labels": MANAGED_BY, "annotations": {RENDERED: "machineset_openshift-machine-api_gpu.yaml"}}
    machine_set = manifest("MachineSet", *place, marks, spec={"replicas": 5})
    succeeded(oc(cluster, "apply", "-f", "-", stdin=json.dumps(machine_set)))
    assert len(succeeds(render())["tree"]["files"]) == 2
    target = {"apiVersion": machine_set["apiVersion"], "kind": "MachineSet", "name": "gpu"}
    limits = {"minReplicas": 1, "maxReplicas": 9, "scaleTargetRef": target}
    cluster.api.create(manifest("MachineAutoscaler", *place, spec=limits))
    assert "from 5 nodes to 1" in failure_of(render())
