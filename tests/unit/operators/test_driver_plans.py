"""What a change of NVIDIA drivers or of a MIG layout would do, on clusters that are written out by hand."""

import pytest

from lab.catalog import driver_image, packages
from lab.releases import RELEASES
from plugins.module_utils.cluster.operators import GPU_OPERATOR
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.custom_resources import schema_of
from plugins.module_utils.kube.kinds import CLUSTER_POLICY, CSV, NODE, NVIDIA_DRIVER, POD
from plugins.module_utils.kube.node_wait import Outcome
from plugins.module_utils.stack import configure_nvidia
from plugins.module_utils.stack.configure_nvidia import ensure_policy
from plugins.module_utils.stack.nvidia import policy, rollout
from plugins.module_utils.stack.nvidia.driver_classes import CLASS_LABEL
from plugins.module_utils.stack.nvidia.driver_rules import DriverOptions
from plugins.module_utils.stack.nvidia.release import image_parts
from plugins.module_utils.stack.sharing import plan as sharing_plan
from plugins.module_utils.stack.sharing.rollout import share
from tests.unit.operators.fake_cluster import FakeCluster

V100, T4 = {"product": "Tesla-V100-SXM2-32GB"}, {"product": "Tesla-T4"}
LIMIT = {"name": "v100", "models": ["V100"], "max_branch": 580}
# What release 0.1.0 wrote: its recipe's pin, and the digest of the operator's example.
OLD_PIN = {"repository": "nvcr.io/nvidia", "image": "driver", "version": "580.126.20"}
OLD_DIGEST = image_parts(driver_image("580.126.20"))
EXAMPLES = {"NVIDIADriver": NVIDIA_DRIVER.new("example", spec=OLD_DIGEST)}


class Cluster(FakeCluster):
    def pages(self, kind, namespace=None, whole=False, fieldSelector="", **_selectors):
        for page in super().pages(kind, namespace):
            node = (fieldSelector or "").removeprefix("spec.nodeName=")
            yield {**page, "items": [item for item in page["items"] if not node or item["spec"]["nodeName"] == node]}


def cluster_of(cards, driver=None, classes=None, version="26.3.3", **spec):
    """`cards`: each node's labels from GPU Feature Discovery. A node is in the class of its name, if there is one."""
    [package] = [each for each in packages(RELEASES["current"]) if each.name == GPU_OPERATOR]
    release = {"version": version, "install": package.install_strategy(version)}
    driver = {"upgradePolicy": {"autoUpgrade": True}, "useNvidiaDriverCRD": bool(classes), **(driver or {})}
    cluster = Cluster(
        CSV.new(package.csv_name(version), "gpu", spec=release),
        CLUSTER_POLICY.new("policy", metadata={"creationTimestamp": ""}, spec={"driver": driver, **spec}),
    )
    for name, own in (classes or {}).items():
        cluster.add(NVIDIA_DRIVER.new(f"gpufleet-{name}", spec={**own, "nodeSelector": {CLASS_LABEL: name}}))
    for name, card in cards.items():
        labels = {f"nvidia.com/gpu.{key}": value for key, value in {"count": "1", **card}.items()}
        labels["feature.node.kubernetes.io/pci-10de.present"] = "true"
        labels["nvidia.com/cuda.driver-version.full"] = "580.126.20"
        labels |= {CLASS_LABEL: name if name in classes else "default"} if classes else {}
        pod = POD.new(name, "gpu", metadata={"labels": {"app": "nvidia-driver-daemonset"}}, spec={"nodeName": name})
        cluster.add(NODE.new(name, metadata={"labels": labels}, status={"allocatable": {"nvidia.com/gpu": "1"}}), pod)
    return cluster


def add_pod(cluster, name, node, owner=None, gpus=1):
    owners = [{"kind": owner, "controller": True}] if owner else []
    spec = {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}]}
    cluster.add(POD.new(name, "jobs", metadata={"ownerReferences": owners}, spec=spec))


def plan(cluster, check_mode=True, **arguments):
    unset = dict.fromkeys(("operator_version", "driver", "driver_classes", "nodes", "spec", "left_out_nodes"))
    rest = dict.fromkeys(("restart_drivers", "force_eviction", "drain_check"), False)
    return ensure_policy(cluster, {**unset, **rest, "examples": EXAMPLES, "tenancy": {}, **arguments}, check_mode)


def written(result, name):
    return next(diff["after"] for diff in result["diff"] if diff["after_header"].endswith(name))


@pytest.mark.parametrize("version", ["26.3.3", "26.7.0"])
@pytest.mark.parametrize(
    ("cards", "driver", "classes", "arguments"),
    [
        pytest.param({"v100": V100}, OLD_PIN, None, {"driver": {"max_branch": 580}}, id="a pin"),
        pytest.param({"v100": V100, "t4": T4}, OLD_PIN, None, {"driver_classes": [LIMIT]}, id="a pin for two cards"),
        pytest.param(
            {"v100": V100, "t4": T4},
            {"imagePullSecrets": ["mirror"]},
            {"v100": OLD_PIN, "default": OLD_DIGEST},
            {"driver_classes": [LIMIT]},
            id="classes",
        ),
    ],
)
def test_what_the_first_release_made_is_taken_over_with_no_restart(version, cards, driver, classes, arguments):
    result = plan(cluster_of(cards, driver, classes, version), **arguments)
    assert result["restarts"] == [] and all(
        set(diff["after"]) <= {"upgradePolicy", "nodeSelector"} for diff in result["diff"]
    )


def test_a_working_node_of_the_default_class_stays_there_while_its_driver_suits_it():
    cluster = cluster_of({"old": V100}, classes={"default": OLD_DIGEST})
    assert plan(cluster, driver_classes=[LIMIT])["restarts"] == []


def test_a_new_node_gets_a_class_although_the_run_names_none():
    cluster = cluster_of({"v100": V100, "new": V100}, classes={"v100": OLD_PIN, "default": OLD_DIGEST})
    node = cluster.get(NODE, "new")
    del node["metadata"]["labels"][CLASS_LABEL], node["status"]
    assert written(plan(cluster), "Node new")["labels"][CLASS_LABEL] == "v100"


def test_a_class_gets_the_sites_tolerations_when_a_node_has_no_driver_for_want_of_them():
    taint = {"key": "site", "effect": "NoSchedule"}
    cluster = cluster_of({"a": T4, "b": T4}, classes={"default": OLD_DIGEST}, daemonsets={"tolerations": [taint]})
    assert not plan(cluster)["changed"]
    cluster.get(NODE, "b").update(spec={"taints": [taint]}, status={})
    result = plan(cluster, restart_drivers=["a"])
    assert written(result, "gpufleet-default")["tolerations"] == [taint] and result["restarts"] == ["a"]


def test_new_classes_keep_the_sites_pin_and_repository_settings():
    cluster = cluster_of({"t4": T4}, {**OLD_PIN, "repoConfig": {"configMapName": "repos"}})
    result = plan(cluster, driver_classes=[{"name": "t4", "models": ["T4"]}], restart_drivers=True)
    assert {**OLD_PIN, "repoConfig": {"name": "repos"}}.items() <= written(result, "gpufleet-t4").items()


@pytest.mark.parametrize(("version", "told"), [("25.10.1", True), ("26.3.3", False)])
def test_a_device_plugin_that_does_not_look_for_gdrcopy_is_told(version, told):
    training = {"name": "t4", "models": ["T4"], "spec": {"gdrcopy": {"enabled": True}}}
    result = plan(cluster_of({"t4": T4}, version=version), driver_classes=[training], restart_drivers=True)
    assert ("GDRCOPY_ENABLED" in str(written(result, "ClusterPolicy policy"))) == told


NEWER = {"driver": {"version": "595.91.07"}}
GDS = {"enabled": True, "repository": "r", "image": "i", "version": "2.26.6"}


@pytest.mark.parametrize(
    ("card", "arguments", "cause"),
    [
        ({"product": "Quadro-GV100", "family": "volta"}, NEWER, "ignores the Quadro-GV100"),
        ({"product": "Tesla-M60", "family": "maxwell"}, NEWER, "last branch is 580"),
        ({"product": "Odd", "family": "undefined"}, NEWER, "its card is unknown"),
        (V100, {"driver": image_parts(driver_image("595.71.05"))}, "driver 595 ignores the V100"),
        (T4, {"spec": {"gds": {"enabled": True}}}, "gds needs its repository"),
        (T4, {"driver_classes": [{"name": "a", "models": ["T4"], "spec": {"gds": GDS}}]}, "module type open"),
        (T4, {**NEWER, "spec": {"driver": {"upgradePolicy": {"autoUpgrade": False}}}}, "autoUpgrade is off"),
        (T4, {**NEWER, "spec": {"sandboxWorkloads": {"enabled": True}}}, "would not replace the driver"),
        (T4, {"operator_version": "24.9.2", "nodes": [{"name": "new", "model": "GH200"}]}, "needs the open kernel"),
    ],
)
def test_a_driver_that_would_not_work_is_refused(card, arguments, cause):
    with pytest.raises(GpuFleetError, match=cause):
        plan(cluster_of({"a": card}), restart_drivers=True, **arguments)


def test_an_unknown_card_may_stay_within_its_branch_and_is_called_unknown():
    result = plan(cluster_of({"a": {"product": "Odd"}}), driver={"version": "580.173.02"}, restart_drivers=True)
    assert result["restarts"] == ["a"] and "its card is unknown" in result["warnings"][0]


def test_an_operator_before_25_3_has_another_switch_for_open_modules():
    assert DriverOptions(kernel_module_type="open").settings({}, "24.9.2") == {"useOpenKernelModules": True}


def test_from_26_7_a_classs_own_upgrade_policy_counts():
    forcing = {"upgradePolicy": {"autoUpgrade": True, "podDeletion": {"force": True}}}
    classes = {"default": {**OLD_DIGEST, "upgradePolicy": {"podDeletion": {"force": False}}}}
    old, new = (cluster_of({"a": T4}, forcing, classes, version) for version in ("26.3.3", "26.7.0"))
    for cluster in (old, new):
        add_pod(cluster, "bare", "a")
    assert plan(old, restart_drivers=True, **NEWER)["gpu_pods"] == ["jobs/bare"]
    with pytest.raises(GpuFleetError, match="jobs/bare on a has no controller"):
        plan(new, restart_drivers=True, **NEWER)


def test_the_operator_drains_only_a_node_whose_gpu_pods_it_may_not_delete():
    cluster = cluster_of({"a": T4}, {"upgradePolicy": {"autoUpgrade": True, "drain": {"enable": True, "force": True}}})
    add_pod(cluster, "web", "a", "ReplicaSet", gpus=0)
    cluster.get(POD, "a", "gpu")["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    assert plan(cluster, restart_drivers=True, **NEWER)["gpu_pods"] == []
    add_pod(cluster, "bare", "a")
    assert plan(cluster, restart_drivers=True, **NEWER)["gpu_pods"] == ["jobs/web", "jobs/bare"]


def test_a_pod_whose_successor_may_stop_the_change_on_another_node_is_named():
    cluster = cluster_of({"a": T4, "b": T4})
    add_pod(cluster, "server", "a", "ReplicaSet")
    cluster.get(POD, "server")["spec"]["volumes"] = [{"name": "shm", "emptyDir": {}}]
    [warning] = plan(cluster, restart_drivers=True, force_eviction=["a"], **NEWER)["warnings"]
    assert "jobs/server may start on b" in warning


def test_a_daemon_sets_gpu_pod_stops_a_driver_change_whatever_the_consent():
    cluster = cluster_of({"a": T4})
    add_pod(cluster, "agent", "a", "DaemonSet")
    with pytest.raises(GpuFleetError, match="its DaemonSet would bring it back"):
        plan(cluster, restart_drivers=True, force_eviction=True, **NEWER)


def partition(cluster, profile, consent=False):
    node = {"name": "a", "mode": "mig", "profile": profile, "model": None, "gpu_count": 1}
    params = {"disrupt_workloads": consent, "force_eviction": False, "planned_policy": {}, "wait_timeout": 0}
    return share(cluster, {**params, "nodes": [node]}, check_mode=True)


def test_a_node_that_the_mig_manager_may_reboot_needs_consent_and_is_drained(monkeypatch):
    monkeypatch.setattr(sharing_plan, "refuse_blocked", lambda *_, **__: None)
    manager = {"env": [{"name": "WITH_REBOOT", "value": "true"}]}
    cluster = cluster_of({"a": {"product": "NVIDIA-A30"}}, migManager=manager)
    cluster.objects.remove(cluster.get(POD, "a", "gpu"))
    add_pod(cluster, "web", "a", "ReplicaSet", gpus=0)
    assert "may reboot it" in partition(cluster, "1g.6gb")["nodes"][0]["reason"]
    result = partition(cluster, "1g.6gb", consent=["a"])
    assert (result["rebooted"], result["gpu_pods"]) == (["a"], ["jobs/web"])


@pytest.mark.parametrize(
    ("card", "spec", "cause"),
    [
        ({"product": "NVIDIA-GH200-480GB"}, {}, "CDMM"),
        ({"product": "NVIDIA-GH200-480GB"}, {"migManager": {"enabled": False}}, "migManager is off"),
        ({"product": "NVIDIA-X900", "family": "hopper"}, {}, "profiles of the X900 are unknown"),
    ],
)
def test_mig_that_cannot_work_is_refused_in_the_plan(card, spec, cause):
    assert cause in partition(cluster_of({"a": card}, **spec), "1g.12gb")["nodes"][0]["reason"]


STATE = "nvidia.com/gpu-driver-upgrade-state"
CORDONED = {"spec": {"unschedulable": True}}
NOT_READY = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
WAS_CORDONED = {"nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable": "true"}
NEW_DRIVER = {"driver": {"version": "580.95.05"}, "restart_drivers": True}


def with_node_a(state, count=2, **options):
    cluster = cluster_of(dict.fromkeys("abcde"[:count], T4), **options)
    cluster.patch(NODE, cluster.get(NODE, "a"), state)
    return cluster


def cordoned_in(state, annotations=None):
    return {**CORDONED, "metadata": {"labels": {STATE: state}, "annotations": annotations or {}}}


@pytest.mark.parametrize("state", [CORDONED, NOT_READY, cordoned_in("upgrade-failed", WAS_CORDONED)])
def test_a_rollout_for_which_unavailable_nodes_leave_no_room_is_refused(state):
    with pytest.raises(GpuFleetError, match=r"start on .*b, c.* cordoned or not ready \(a\).*maxUnavailable is 25%"):
        plan(with_node_a(state, 4), **NEW_DRIVER)
    assert plan(with_node_a(state, 5), **NEW_DRIVER)["restarts"] == list("abcde")
    roomy = {"upgradePolicy": {"autoUpgrade": True, "maxUnavailable": 2}}
    assert plan(with_node_a(state, driver=roomy), **NEW_DRIVER)["restarts"] == ["a", "b"]


def test_a_cordoned_node_needs_no_room_itself():
    assert plan(with_node_a(CORDONED, 1), **NEW_DRIVER)["restarts"] == ["a"]


@pytest.mark.parametrize(
    "state",
    [
        *map(cordoned_in, ("upgrade-failed", "upgrade-required", "pod-restart-required")),
        cordoned_in("upgrade-done", {"gpufleet.openshift/cordoned-for": "driver"}),
    ],
)
def test_the_cordons_of_an_unfinished_rollout_do_not_stop_the_rerun(state):
    cluster = with_node_a(state)
    cluster.get(NODE, "b")["metadata"]["labels"][STATE] = "upgrade-required"
    assert "b" in plan(cluster, restart_drivers=True)["restarts"]


def test_from_26_7_only_the_nodes_of_its_class_take_a_nodes_room():
    def restarts(version):
        cluster = cluster_of({"v100": V100, "t4": T4}, None, {"v100": OLD_PIN, "default": OLD_PIN}, version)
        cluster.get(NODE, "v100").update(CORDONED)
        return plan(cluster, driver_classes=[{**LIMIT, "version": OLD_PIN["version"]}], **NEW_DRIVER)["restarts"]

    assert restarts("26.7.0") == ["t4"]
    with pytest.raises(GpuFleetError, match="maxUnavailable"):
        restarts("26.3.3")


def test_a_node_that_changes_its_class_is_uncordoned_before_the_others_are_awaited(monkeypatch):
    cluster, waits = cluster_of({"a": V100, "b": T4}, classes={"default": OLD_PIN}), []

    def wait_for_drivers(_cluster, wanted, *_rest):
        waits.append((list(wanted), bool(cluster.get(NODE, "a")["spec"].get("unschedulable"))))
        return dict.fromkeys(wanted, Outcome(True, ""))

    monkeypatch.setattr(rollout, "wait_for_drivers", wait_for_drivers)
    monkeypatch.setattr(policy, "schema_of", lambda cluster, kind, _check_mode: schema_of(cluster, kind, True))
    monkeypatch.setattr(rollout, "evict", lambda *_arguments: {})
    monkeypatch.setattr(configure_nvidia, "apply_changes", lambda *_arguments, **_options: {"changed": True})
    plan(cluster, False, driver_classes=[{"name": "volta", "models": ["V100"]}], wait_timeout=1, **NEW_DRIVER)
    assert waits == [(["a"], True), (["b"], False)]
