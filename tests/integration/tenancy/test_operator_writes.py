"""The guard in the first write of a ClusterPolicy and a DeviceConfig, in a switch of CDI, and as 0.1.0 left it."""

import json
from pathlib import Path

import pytest

from lab import crds
from lab.api import manifest
from lab.catalog import REQUIRED_SECTIONS
from lab.toolkit import ACCEPT_MOUNTS, ACCEPT_VARIABLE, STRATEGY
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import install_crds
from tests.support.tenants import TOLERATION, pod, policy_env

EXAMPLES = {"ClusterPolicy": manifest("ClusterPolicy", "gpus", spec={part: {} for part in REQUIRED_SECTIONS.split()})}
WITH_CDI = {ACCEPT_VARIABLE: "false"}
WITHOUT_CDI = {**WITH_CDI, ACCEPT_MOUNTS: "true", STRATEGY: "volume-mounts"}


@pytest.fixture(scope="module")
def with_crds(openshift):
    policy = crds.crd_for("ClusterPolicy", "")
    install_crds(openshift.api, [policy, crds.crd_for("DeviceConfig", "amd.com_deviceconfigs.yaml")])
    return openshift


@pytest.fixture
def cluster(with_crds):
    yield with_crds
    api = with_crds.api
    for item in [
        *api.list("ClusterPolicy"),
        *api.list("DeviceConfig"),
        *api.list("Pod"),
        *api.list("ValidatingAdmissionPolicyBinding"),
        *api.list("ValidatingAdmissionPolicy"),
        api.get("ConfigMap", "gpu-tenancy", "gpufleet"),
    ]:
        if item:
            api.delete(item, gracePeriodSeconds=0)
    for name in ("compute-0", "compute-1"):
        api.patch(manifest("Node", name), {"metadata": {"labels": {"nvidia.com/gpu.present": None}}})


def configure(cluster, spec, version="26.3.3", **tenancy):
    """The result, and the verbs of the writes to the ClusterPolicy."""
    before = len(cluster.writes())
    arguments = {"examples": EXAMPLES, "operator_version": version, "spec": spec, "tenancy": tenancy}
    result = run_module("_nvidia_config", arguments, cluster=cluster)
    return result, [w["verb"] for w in cluster.writes()[before:] if w["objectRef"]["resource"] == "clusterpolicies"]


def take_off(cluster):
    succeeds(run_module("_gpu_tenancy_guard", {"state": "absent"}, cluster=cluster))


def test_a_new_policy_is_guarded_at_once_and_follows_cdi_in_the_same_write(cluster):
    assert configure(cluster, {})[1] == ["create"] and policy_env(cluster) == WITH_CDI
    assert configure(cluster, {"cdi": {"enabled": False}}, mode="audit")[1] == ["patch"]
    assert policy_env(cluster) == WITHOUT_CDI
    assert not succeeds(configure(cluster, {"cdi": {"enabled": False}})[0])["changed"]
    assert configure(cluster, {"cdi": {"enabled": True}})[1] == ["patch"] and policy_env(cluster) == WITH_CDI
    take_off(cluster)
    assert policy_env(cluster) == {}


@pytest.mark.parametrize(
    ("cdi", "settings"),
    [
        ({"enabled": True, "default": True}, WITH_CDI),
        ({"enabled": True}, {**WITHOUT_CDI, STRATEGY: "volume-mounts,cdi-annotations"}),
    ],
)
def test_an_older_operator_keeps_its_cdi_annotations(cluster, cdi, settings):
    succeeds(configure(cluster, {"cdi": cdi}, version="25.3.4")[0])
    assert policy_env(cluster) == settings


@pytest.mark.parametrize("tenancy", [{"mode": " Audit"}, {"mode": "enforce", "state": "absent"}])
def test_no_guard_is_written_where_none_is_wanted(cluster, tenancy):
    succeeds(configure(cluster, {}, **tenancy)[0])
    assert policy_env(cluster) == {} and cluster.api.get("ConfigMap", "gpu-tenancy", "gpufleet") is None


def test_settings_that_would_fight_the_guard_are_refused_and_ones_that_agree_stay(cluster):
    result, writes = configure(cluster, {"devicePlugin": {"env": [{"name": STRATEGY, "value": "envvar"}]}})
    assert f"with CDI on needs devicePlugin.env {STRATEGY} unset" in failure_of(result) and not writes
    assert "turn the toolkit off" in failure_of(configure(cluster, {"toolkit": {"enabled": False}})[0])
    succeeds(configure(cluster, {"toolkit": {"env": [{"name": ACCEPT_VARIABLE, "value": "False"}]}})[0])
    assert "contradict the guard" in failure_of(configure(cluster, {"toolkit": {"env": None}})[0])
    take_off(cluster)
    assert policy_env(cluster) == {ACCEPT_VARIABLE: "False"}


def test_under_enforce_the_first_writes_tolerate_the_taint(cluster):
    theirs = {"key": "nvidia.com/gpu", "operator": "Equal", "value": "site", "effect": "NoSchedule"}
    assert configure(cluster, {"daemonsets": {"tolerations": [{"key": "site"}]}}, mode="enforce")[1] == ["create"]
    assert TOLERATION in cluster.api.list("ClusterPolicy")[0]["spec"]["daemonsets"]["tolerations"]
    refused, _ = configure(cluster, {"daemonsets": {"tolerations": [theirs]}}, mode="enforce")
    assert "without a toleration for the GPU nodes' taint" in failure_of(refused)

    arguments = {"namespace": "default", "spec": {"driver": {"enable": False}}, "tenancy": {"mode": "enforce"}}
    succeeds(run_module("_amd_config", arguments, cluster=cluster))
    [config] = cluster.api.list("DeviceConfig")
    assert config["metadata"]["generation"] == 1
    assert config["spec"]["driver"]["tolerations"] == [{**TOLERATION, "key": "amd.com/gpu"}]
    take_off(cluster)
    assert "amd.com/gpu" not in str(cluster.api.list("DeviceConfig")[0]["spec"])


def test_the_guard_that_the_first_release_enforced_is_kept_and_comes_off_whole(cluster):
    api = cluster.api
    for name in ("gpufleet", "team-a"):
        api.ensure(manifest("Namespace", name))
    # Its owner consented to the guard when this pod ran already.
    api.ensure(manifest("ServiceAccount", "default", "team-a"))
    api.create(pod("team-a", tolerations=[TOLERATION]))
    ledger, *others = map(api.create, json.loads((Path(__file__).parent / "stored_by_0.1.0.json").read_text()))
    spec = {"cdi": {"enabled": True}, "toolkit": {"env": [{"name": ACCEPT_VARIABLE, "value": "false"}]}}
    succeeds(configure(cluster, spec, mode="audit")[0])
    taint = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
    for name in ("compute-0", "compute-1"):
        api.patch(manifest("Node", name), {"metadata": {"labels": {"nvidia.com/gpu.present": "true"}}})
    mark = {"annotations": {"gpufleet.openshift/tenancy-taint": taint["key"]}}
    api.patch(manifest("Node", "compute-0"), {"metadata": mark, "spec": {"taints": [taint]}})

    def protect():
        return succeeds(
            run_module("_gpu_tenancy_guard", {"state": "protected", "nodes": ["compute-1"]}, cluster=cluster)
        )

    assert protect()["written"] == ["ValidatingAdmissionPolicy gpufleet-gpu-tenancy", "taint Node compute-1"]
    assert not protect()["changed"] and api.get("ConfigMap", "gpu-tenancy", "gpufleet")["data"] == ledger["data"]
    assert "tolerations" in str(api.list("ValidatingAdmissionPolicy")[0]["spec"]["validations"])
    take_off(cluster)
    assert policy_env(cluster) == {} and not api.get("Node", "compute-0")["spec"].get("taints")
    assert [item for each in others for item in api.list(each["kind"])] == []
