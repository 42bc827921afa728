"""Each cause planted in a sound cluster, and found with the plan's rights."""

import contextlib
import json
import re

import pytest
import yaml

from lab import paths
from lab.api import manifest
from lab.legacy_workloads import entitlement_pem
from lab.sandbox import wait_until
from lab.standins.rendering import file_config
from tests.support.access import token_with, wait_for_right
from tests.support.operators import NAMESPACE, start_gpu_pod, with_gpu_operator
from tests.support.running import run_module, run_playbook, succeeds

pytestmark = pytest.mark.deep
VERSION = manifest("ClusterVersion", "version")
POLICY = manifest("ClusterPolicy", "gpu-cluster-policy")
CSV = manifest("ClusterServiceVersion", "gpu-operator-certified.v26.3.3", NAMESPACE)
NFD = manifest("NodeFeatureDiscovery", "nfd-instance", "openshift-nfd")
WORKERS, T4_NODE = manifest("MachineConfigPool", "worker"), manifest("Node", "compute-1")
CONFIG = "machineconfiguration.openshift.io/currentConfig"
RBAC = list(yaml.safe_load_all((paths.CHECKOUT / "rbac/plan.yml").read_text()))
[RULES] = [item["rules"] for item in RBAC if item["kind"] == "ClusterRole"]
MAXIMUM = json.dumps({"properties": [{"type": "olm.maxOpenShiftVersion", "value": "4.21"}]})


@pytest.fixture(scope="module")
def cluster(openshift):
    """Only the catalog and the kubelets go on, so that no operator acts on what a test plants."""
    with_gpu_operator(openshift, {"compute-0": ["L40S", "L40S"], "compute-1": ["T4"]})
    for item in RBAC:
        openshift.api.ensure(item)
    wait_for_right(openshift, "gpufleet", "gpufleet-plan", RULES[0])
    wait_until(lambda: all(map(is_updated, openshift.api.list("Node"))), "the pools")
    openshift.start_standins("pods", "machines", "package_server")
    openshift.api.set_status(VERSION, {"availableUpdates": [{"version": "4.22.3", "image": "registry.example.com/r"}]})
    return openshift


def is_updated(node):
    return CONFIG in node["metadata"].get("annotations", {})


def check(cluster, token=None, **options):
    token = token or cluster.token("gpufleet", "gpufleet-plan")
    connection = {"host": cluster.url, "api_key": token, "ca_cert": cluster.authority.certificate}
    return succeeds(run_module("cluster_upgrade_info", connection | options))


def causes(result):
    return sorted({finding["id"] for finding in result["findings"]})


def undoing(live, changes):
    return {
        key: undoing(live[key], value) if isinstance(value, dict) and key in live else live.get(key)
        for key, value in changes.items()
    }


@contextlib.contextmanager
def planted(cluster, *patches):
    with contextlib.ExitStack() as stack:
        for item, changes in patches:
            live = cluster.api.get(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace", ""))
            write, part = (cluster.api.set_status, "status") if "status" in changes else (cluster.api.patch, None)
            write(item, changes[part] if part else changes)
            undo = undoing(live, changes)
            stack.callback(write, item, undo[part] if part else undo)
        yield


@contextlib.contextmanager
def created(cluster, item):
    try:
        yield item
    finally:
        cluster.api.delete(item, gracePeriodSeconds=0)


def test_a_sound_cluster_is_ready(cluster):
    result = check(cluster)
    assert (result["verdict"], result["target"], result["findings"], result["changed"]) == (
        "ready",
        "4.22.3",
        [],
        False,
    )
    assert {pool["name"]: len(pool["nodes"]) for pool in result["pools"]} == {"master": 3, "worker": 3}
    assert [(row["allocatable"], row["lowest"]) for row in result["capacity"]] == [(3, 1)]
    assert check(cluster, version=4.30)["verdict"] == "unknown"


OLD_OPERATOR = (CSV, {"spec": {"version": "25.10.1"}})
NO_TOOLKIT = (POLICY, {"spec": {"operator": {"use_ocp_driver_toolkit": False}}})
DEGRADED = {"type": "NodeDegraded", "status": "True", "message": "unexpected on-disk state"}
KEPLER = {"nvidia.com/gpu.product": "Tesla-K80", "nvidia.com/gpu.family": "kepler"}
UPGRADE_FAILED = {"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}
OUR_PAUSE = {"metadata": {"annotations": {"gpufleet.openshift/paused-for": "50-x"}}, "spec": {"paused": True}}


def pinned(version):
    return POLICY, {"spec": {"driver": {"repository": "nvcr.io/nvidia", "image": "driver", "version": version}}}


@pytest.mark.parametrize(
    ("cause", "step", "patches"),
    [
        ("operator-unsupported", "nvidia_operator_version=26.3.3", [OLD_OPERATOR]),
        (
            "operator-maximum",
            "allows OpenShift 4.22",
            [(CSV, {"metadata": {"annotations": {"operatorframework.io/properties": MAXIMUM}}})],
        ),
        ("driver-too-old", "nvidia_operator_driver_version=580.126.20", [pinned("580.95.05")]),
        ("card-dropped", "Replace the cards", [pinned("470.256.02"), (T4_NODE, {"metadata": {"labels": KEPLER}})]),
        ("nfd-image-pinned", '"image": null', [(NFD, {"spec": {"operand": {"image": "nfd:v4.21"}}})]),
        ("entitlement-missing", "entitlement_certificate", [NO_TOOLKIT]),
        ("driver-upgrading", "Finish the driver's upgrade", [(T4_NODE, {"metadata": {"labels": UPGRADE_FAILED}})]),
        ("pool-paused", "oc patch mcp worker", [(WORKERS, OUR_PAUSE)]),
        ("pool-degraded", "oc describe mcp worker", [(WORKERS, {"status": {"conditions": [DEGRADED]}})]),
        ("pool-stalled", "uncordon", [(T4_NODE, {"spec": {"unschedulable": True}})]),
    ],
)
def test_a_cause_blocks_the_upgrade_and_its_remedy_comes_first(cluster, cause, step, patches):
    with planted(cluster, *patches):
        result = check(cluster)
    assert [finding["id"] for finding in result["findings"] if finding["severity"] == "error"] == [cause]
    assert result["verdict"] == "blocked" and step in result["steps"][0]


def test_an_upgrade_across_minors_has_steps_for_each(cluster):
    [completed] = cluster.api.get("ClusterVersion", "version")["status"]["history"]
    earlier = (VERSION, {"status": {"history": [completed | {"version": "4.20.9"}]}})
    with planted(cluster, earlier, OLD_OPERATOR, pinned("580.95.05")):
        result = check(cluster)
    moves = re.findall(r"(?:operator_version=|driver_version=|--to )([\w.]+)", " ".join(result["steps"]))
    assert (result["path"], moves) == (["4.21", "4.22.3"], ["26.3.3", "4.21.Z", "580.126.20", "4.22.3"])


@pytest.mark.parametrize(("days", "verdict"), [(30, "ready"), (-1, "blocked")])
def test_an_entitlement_that_the_build_needs_must_be_in_date(cluster, days, verdict):
    config = file_config("entitled", "none", "/etc/pki/entitlement/entitlement.pem", entitlement_pem(days))
    notes = {CONFIG: "entitled", CONFIG.replace("current", "desired"): "entitled"}
    nodes = [(manifest("Node", f"compute-{number}"), {"metadata": {"annotations": notes}}) for number in (0, 1)]
    with created(cluster, cluster.api.create(config)), planted(cluster, NO_TOOLKIT, *nodes):
        assert check(cluster)["verdict"] == verdict


def test_an_install_plan_that_waits_is_named(cluster):
    spec = {"approval": "Manual", "approved": False, "clusterServiceVersionNames": ["gpu-operator-certified.v26.7.0"]}
    with created(cluster, cluster.api.create(manifest("InstallPlan", "install-next", NAMESPACE, spec=spec))):
        [finding] = check(cluster)["findings"]
    assert (finding["id"], finding["object"]) == ("install-plan-waiting", f"InstallPlan {NAMESPACE}/install-next")


def test_a_budget_blocks_its_nodes_drain_and_the_gpu_job_is_named(cluster):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "train"}}}
    with (
        created(cluster, start_gpu_pod(cluster, "train", "compute-1", app="train")),
        created(cluster, cluster.api.create(manifest("PodDisruptionBudget", "train", "default", spec=spec))),
    ):
        wait_until(
            lambda: cluster.api.get("PodDisruptionBudget", "train", "default")["status"]["currentHealthy"], "the budget"
        )
        result = check(cluster)
    assert (result["verdict"], causes(result)) == ("blocked", ["drain-blocked", "gpu-jobs-ended"])
    assert result["gpu_pods"] == ["default/train"] and "default/train" in result["steps"][0]


@pytest.mark.parametrize(
    "withheld", ["clusterversions", "imagestreams", "poddisruptionbudgets", "clusterserviceversions", "resourceslices"]
)
def test_what_may_not_be_read_is_unknown(cluster, withheld):
    rules = [rule | {"resources": [own for own in rule["resources"] if own != withheld]} for rule in RULES]
    result = check(cluster, token_with(cluster, [rule for rule in rules if rule["resources"]]))
    assert (result["verdict"], causes(result)) == ("unknown", ["unknown"])
    assert withheld in result["findings"][0]["evidence"]


def test_the_playbook_needs_no_inventory_and_passes_only_when_ready(cluster):
    token = cluster.token("gpufleet", "gpufleet-plan")
    env = {"K8S_AUTH_HOST": cluster.url, "K8S_AUTH_API_KEY": token}
    env["K8S_AUTH_SSL_CA_CERT"] = str(cluster.authority.certificate)

    def play(*options):
        return run_playbook("gpufleet.openshift.upgrade_check", None, *options, env=env, report=True)

    ready = play("--check")
    assert (ready.returncode, ready.changed, ready.report["kind"]) == (0, 0, "upgrade_check"), ready.output
    assert "READY" in ready.output and "1. Upgrade the cluster to 4.22.3" in ready.output
    assert ready.report["changes"] == [] and len(ready.report["reboots"]) == 6
    unknown = play("-e", '{"upgrade_check_version": 4.30}', "--tags", "other")
    assert unknown.returncode and (unknown.report["verdict"], unknown.report["target"]) == ("unknown", "4.30")


def test_verify_names_the_node_that_is_not_proved_on_its_new_kernel(cluster):
    succeeds(run_module("gpu_smoke_test", {"nodes": ["compute-0", "compute-1"]}, cluster=cluster))
    rebooted = [
        (manifest("Node", f"compute-{n}"), {"status": {"nodeInfo": {"kernelVersion": "5.14.0-687"}}}) for n in (0, 1)
    ]
    with planted(cluster, *rebooted), created(cluster, start_gpu_pod(cluster, "tenant", "compute-1")):
        run = run_playbook(
            "gpufleet.openshift.verify", None, "--tags", "gpu_count,smoke_test", cluster=cluster, report=True
        )
    [finding] = [finding for finding in run.report["findings"] if finding["id"] == "kernel-unproved"]
    assert finding["object"] == "compute-1" and "5.14.0-687" in finding["evidence"]
    assert run.results == {"compute-0": "CUDA passed", "compute-1": "busy, not tested"}
