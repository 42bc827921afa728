"""stale_crd on the real API server and etcd."""

import base64
import gzip
import json
import subprocess
import sys

import pytest

from lab import crds, paths
from lab.ansible_env import ansible_environment
from lab.api import manifest
from lab.sandbox import wait_until
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import install_crds

KIND = "NodeFeatureDiscovery"
NAME = crds.crd_name(KIND)


@pytest.fixture(autouse=True)
def no_crd(openshift):
    openshift.api.delete(manifest("CustomResourceDefinition", NAME))
    wait_until(lambda: live_crd(openshift) is None, "the CRD to go")


def live_crd(cluster):
    return cluster.api.get("CustomResourceDefinition", NAME)


def old_crd(cluster, versions, objects=0):
    """v1alpha1 is the stored version."""
    install_crds(cluster.api, [crds.own_crd(KIND, [*versions, "v1alpha1"])])
    for number in range(objects):
        item = manifest(KIND, f"old-{number}", spec={"n": number}) | {"apiVersion": "nfd.openshift.io/v1alpha1"}
        cluster.api.request("POST", "/apis/nfd.openshift.io/v1alpha1/namespaces/default/nodefeaturediscoveries", item)


def in_etcd(cluster):
    """Each object's number, and the version that it is stored in."""
    etcdctl = [paths.kubernetes_bin("1.34") / "etcdctl", "get", "--prefix", "--print-value-only"]
    stored = map(json.loads, cluster.sandbox.run([*etcdctl, "/registry/nfd.openshift.io/"]).stdout.split())
    return {item["spec"]["n"]: item["apiVersion"].rpartition("/")[2] for item in stored}


def repair(cluster, check=False, **options):
    return run_module("stale_crd", {"name": NAME, "keep_versions": ["v1"], **options}, cluster=cluster, check=check)


def test_nothing_to_do_without_a_crd_or_without_a_stale_version(openshift):
    assert succeeds(repair(openshift))["action"] == "none"
    old_crd(openshift, [])
    result = succeeds(repair(openshift, keep_versions=["v1", "v1alpha1"]))
    assert result["action"] == "none" and not result["changed"]


def test_an_empty_crd_is_deleted_and_its_backup_in_the_cluster_restores_it(openshift):
    old_crd(openshift, [])
    assert succeeds(repair(openshift, check=True))["action"] == "deleted" and live_crd(openshift)
    result = succeeds(repair(openshift))
    assert result["action"] == "deleted" and live_crd(openshift) is None
    secret = openshift.api.get("Secret", result["backups"][0].split()[0].removeprefix("secret/"), "gpufleet")
    [saved] = json.loads(gzip.decompress(base64.b64decode(secret["data"]["backup.json.gz"])))["items"]
    restored = openshift.api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", saved)
    assert [version["name"] for version in restored["spec"]["versions"]] == ["v1alpha1"]


def test_objects_are_deleted_only_with_consent_and_after_a_backup(openshift, tmp_path):
    old_crd(openshift, [], objects=2)
    assert "default/old-0, default/old-1" in failure_of(repair(openshift))
    (tmp_path / "file").touch()
    assert "backup" in failure_of(repair(openshift, delete_objects=True, backup_dir=tmp_path / "file"))
    assert live_crd(openshift)
    succeeds(repair(openshift, delete_objects=True, backup_dir=tmp_path / "new"))
    [file] = (tmp_path / "new").iterdir()
    assert [item["spec"] for item in json.loads(file.read_text())["items"][1:]] == [{"n": 0}, {"n": 1}]
    assert live_crd(openshift) is None and file.stat().st_mode & 0o077 == 0


def test_with_a_shared_version_every_object_is_rewritten_in_etcd(openshift):
    old_crd(openshift, ["v1"], objects=20)
    assert succeeds(repair(openshift))["action"] == "migrated"
    assert live_crd(openshift)["status"]["storedVersions"] == ["v1"]
    assert in_etcd(openshift) == dict.fromkeys(range(20), "v1")
    assert succeeds(repair(openshift))["action"] == "none"


def test_a_crd_whose_objects_cannot_be_read_is_not_taken_for_empty(openshift):
    old_crd(openshift, [], objects=1)
    crd = live_crd(openshift)
    openshift.api.patch(crd, {"spec": {"versions": [crd["spec"]["versions"][0] | {"served": False}]}})
    assert "unknown" in failure_of(repair(openshift, delete_objects=True))
    openshift.api.patch(crd, {"spec": crd["spec"]})


def test_no_version_to_keep_is_an_error(openshift):
    assert "keep_versions" in failure_of(repair(openshift, keep_versions=[""]))


def test_a_crd_of_argos_is_left_alone(openshift):
    old_crd(openshift, [])
    openshift.api.patch(live_crd(openshift), {"metadata": {"labels": {"argocd.argoproj.io/instance": "nfd"}}})
    assert "Argo CD owns it" in failure_of(repair(openshift)) and live_crd(openshift)


def test_a_deletion_that_a_finalizer_holds_is_named_and_finished_by_the_next_run(openshift):
    old_crd(openshift, [], objects=1)
    held = "/apis/nfd.openshift.io/v1alpha1/namespaces/default/nodefeaturediscoveries/old-0"
    openshift.api.request("PATCH", held, {"metadata": {"finalizers": ["example.com/keep"]}})
    assert "finalizers" in failure_of(repair(openshift, delete_objects=True, wait_timeout=1))
    assert "finalizers" in failure_of(repair(openshift, wait_timeout=1))
    openshift.api.request("PATCH", held, {"metadata": {"finalizers": None}})
    succeeds(repair(openshift))
    assert live_crd(openshift) is None


@pytest.mark.deep
def test_a_migration_of_a_thousand_objects_killed_halfway_loses_none(openshift, tmp_path):
    old_crd(openshift, ["v1"], objects=1000)
    arguments = tmp_path / "arguments.json"
    arguments.write_text(json.dumps({"ANSIBLE_MODULE_ARGS": {"name": NAME, "keep_versions": ["v1"]}}))
    command = [sys.executable, "-m", "plugins.modules.stale_crd", arguments]
    with subprocess.Popen(command, cwd=paths.CHECKOUT, env=ansible_environment(openshift.kubeconfig)) as first_run:
        wait_until(lambda: list(in_etcd(openshift).values()).count("v1") >= 400, "half of the migration", 300)
        first_run.kill()
    assert set(in_etcd(openshift).values()) == {"v1", "v1alpha1"}
    assert "v1alpha1" in live_crd(openshift)["status"]["storedVersions"]

    assert succeeds(repair(openshift))["action"] == "migrated"

    assert in_etcd(openshift) == dict.fromkeys(range(1000), "v1")
    assert live_crd(openshift)["status"]["storedVersions"] == ["v1"]
