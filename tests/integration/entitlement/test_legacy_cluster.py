"""The role on OpenShift 4.8, with expired entitlements and a sick Ceph."""

import base64
import json
import os

import pytest

from lab import legacy_workloads
from lab.openshift import OpenShift
from lab.sandbox import Sandbox
from lab.standins.machine_config import files_on, reboots
from tests.integration.entitlement.role import NODE, PEM, run_role
from tests.support.operators import plan_and_run
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_pools
from tests.support.story import step

pytestmark = pytest.mark.deep

WORKERS = ["compute-0", "compute-1", "compute-2", NODE]


@pytest.fixture(scope="module")
def cluster():
    with Sandbox.temporary() as sandbox:
        legacy = OpenShift(sandbox)
        legacy.install("legacy")
        legacy_workloads.install(legacy)
        legacy.start_standins("pods", "machine_config", "rook")
        legacy_workloads.wait_until_sick(legacy)
        yield legacy


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("entitlement") / "new.pem"
    legacy_workloads.write_entitlement(path)
    return path


@step
def test_without_a_certificate_preflight_asks_for_one(cluster):
    [said] = run_role(cluster, entitlement_certificate="", entitlement_from_cluster="false").failed_tasks.values()
    assert "4.8.17 is older than 4.9.9" in said
    assert "expired on" in said
    assert "Set entitlement_certificate" in said


@step
def test_a_sick_osd_stops_the_run_before_any_change(cluster, certificate):
    run = run_role(cluster, entitlement_certificate=str(certificate), entitlement_pool="worker")
    [said] = run.failed_tasks.values()
    pods = {pod["spec"]["nodeName"]: pod["metadata"]["name"] for pod in cluster.api.list("Pod", "openshift-storage")}
    for node in ("compute-0", "compute-1"):
        assert f"{pods[node]} is held by the budget openshift-storage/rook-ceph-osd-host-{node}" in said
    assert f"{pods['compute-2']} on compute-2 is crash-looping" in said
    assert "compute-2 is blocked" not in said
    assert (run.changed, cluster.writes()) == (0, [])


@step
def test_the_plan_for_the_gpu_pool_spares_the_workers_and_names_the_old_gpu_node(cluster, certificate):
    label = {"metadata": {"labels": {"feature.node.kubernetes.io/pci-10de.present": "true"}}}
    cluster.api.patch(cluster.api.get("Node", "compute-0"), label)
    run = run_role(cluster, "--check", "--diff", entitlement_certificate=os.path.relpath(certificate))
    assert (run.returncode, run.changed, cluster.writes()) == (0, 1, []), run.output
    assert "compute-0 is an existing node that needs the config too" in " ".join(run.output.split())
    assert "MachineConfigPool gpu" in run.output
    with_consent = {"certificate": certificate, "nodes": [NODE], "move_existing_nodes": True}
    refusal = failure_of(run_module("_cluster_entitlement", with_consent, check=True, cluster=cluster))
    assert "compute-0 is blocked" in refusal


@step
def test_once_ceph_is_healthy_each_worker_reboots_once_and_no_key_is_shown(cluster, certificate):
    legacy_workloads.heal_osd(cluster)
    cluster.add_node(NODE, "192.0.2.31")
    wait_for_pools(cluster)
    run = run_role(cluster, "-vvv", "--diff", entitlement_certificate=str(certificate), entitlement_pool="Worker ")
    assert (run.returncode, run.changed) == (0, 1), run.output
    assert {node: count for node, count in reboots(cluster.api).items() if count} == dict.fromkeys(WORKERS, 1)
    assert all(files_on(cluster.api, node)[PEM] == certificate.read_bytes() for node in WORKERS)
    assert "nodes updated" in run.output
    pem = certificate.read_bytes()
    for secret in (pem.splitlines()[-3], base64.b64encode(pem)[-120:-60]):
        assert secret.decode() not in run.output


@step
def test_the_same_certificate_saved_on_windows_changes_nothing(cluster, certificate, tmp_path):
    (tmp_path / "copy.pem").write_bytes(b"\xef\xbb\xbf" + certificate.read_bytes().replace(b"\n", b"\r\n"))
    writes = len(cluster.writes())
    arguments = {"certificate": tmp_path / "copy.pem", "pool": "worker", "nodes": [NODE]}
    result = plan_and_run(cluster, "_cluster_entitlement", arguments)
    assert (result["changed"], result["rebooted"], len(cluster.writes())) == (False, [], writes)
    assert result["superseded"] == sorted(legacy_workloads.OLD_CONFIGS)


@step
def test_the_info_tells_the_old_configs_from_ours(cluster):
    result = succeeds(run_module("entitlement_info", {"nodes": [NODE]}, cluster=cluster))
    assert (result["needed"], result["missing"]) == (True, False)
    assert [(config["name"], config["ours"], config["certificate"]["valid"]) for config in result["configs"]] == [
        ("50-entitlement-key-pem", False, False),
        ("50-entitlement-pem", False, False),
        ("99-worker-gpufleet-entitlement", True, True),
    ]


@step
def test_the_old_configs_are_saved_and_removed_without_a_reboot(cluster, certificate):
    before, old = reboots(cluster.api), cluster.api.get("MachineConfig", "50-entitlement-pem")
    arguments = {"certificate": certificate, "pool": "worker", "remove_old": True}
    result = succeeds(run_module("_cluster_entitlement", arguments, cluster=cluster))
    assert (result["changed"], result["rebooted"], reboots(cluster.api)) == (True, [], before)
    assert not any(cluster.api.get("MachineConfig", name) for name in legacy_workloads.OLD_CONFIGS)
    secrets = [cluster.api.get("Secret", *reversed(name.split("/"))) for name in result["backups"]]
    assert old["spec"] in [json.loads(base64.b64decode(s["data"]["machineconfig.json"]))["spec"] for s in secrets]
