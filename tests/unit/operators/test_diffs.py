"""What `--check --diff` prints for cluster objects, on a cluster that has none of the operators' CRDs."""

import re

import pytest
from ansible.plugins.callback import CallbackBase

from plugins.module_utils.cluster.machine_config.ignition import File
from plugins.module_utils.cluster.machine_config.request import Config, Options
from plugins.module_utils.cluster.machine_config.rollout import roll_out
from plugins.module_utils.consent import Consent
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.custom_resources import Change, apply_changes
from plugins.module_utils.kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, NFD_INSTANCE, NODE
from plugins.module_utils.stack.amd.device_config import ensure_device_config
from plugins.module_utils.stack.nfd.instance import ensure_instance
from plugins.module_utils.stack.sharing.rollout import share
from plugins.module_utils.stack.tenancy.guard import ensure_guard
from tests.unit.machine_config.clusters import settled
from tests.unit.operators import test_driver_plans as drivers
from tests.unit.operators import test_olm_history as olm
from tests.unit.operators.fake_cluster import FakeCluster


class Printer(CallbackBase):
    def get_option(self, name):
        return {"result_format": "yaml"}.get(name)


def printed(*diffs):
    """The diffs as Ansible prints them, with each run of spaces as one."""
    return re.sub(" +", " ", re.sub(r"\x1b\[[\d;]*m", "", Printer()._get_diff(list(diffs))))


def test_an_install_shows_its_objects_and_a_removal_names_them():
    text = printed(*olm.ensure(FakeCluster(olm.catalog()), check=True)["diff"])
    assert re.findall(r"after: (.*)", text) == ["Namespace a", "OperatorGroup a/a", "Subscription a/op"]
    assert "+ channel: stable" in text and f"approve InstallPlan for {olm.NEW}" in text
    installed = FakeCluster(olm.subscription(olm.NEW), olm.csv(olm.NEW))
    text = printed(*olm.ensure(installed, "absent", check=True)["diff"])
    assert "- kind: Subscription" in text and f"before: ClusterServiceVersion a/{olm.NEW}" in text


def test_new_resources_are_shown_before_their_crds_exist():
    params = {"namespace": "ns", "spec": {}, "left_out_nodes": [], "catalogue": [], "vendors": ["amd"]}
    example = NFD_INSTANCE.new("nfd", "ns", spec={"operand": {"servicePort": 12000}})
    text = printed(*ensure_instance(FakeCluster(), {**params, "example": example}, True)["diff"])
    assert "after: NodeFeatureDiscovery ns/nfd" in text and "+ servicePort: 12000" in text
    assert "after: NodeFeatureRule ns/gpufleet-amd" in text

    params |= {"spec": {"driver": {"image": "mirror/amd"}}, "driver_version": "7.0", "tenancy": {}}
    params |= {"example": DEVICE_CONFIG.new("amd", "ns"), "restart_drivers": False, "drain_check": False}
    text = printed(*ensure_device_config(FakeCluster(), params, True)["diff"])
    assert "after: DeviceConfig ns/amd-gpus" in text and "+ image: mirror/amd" in text


def test_sharing_is_shown_before_the_node_and_the_cluster_policy_exist():
    node = {"name": "new", "mode": "time-slicing", "replicas": 4, "model": "T4", "gpu_count": 1}
    params = {"disrupt_workloads": False, "force_eviction": False, "planned_policy": {}, "wait_timeout": 0}
    text = printed(*share(FakeCluster(), {**params, "nodes": [node]}, check_mode=True)["diff"])
    assert "after: ConfigMap nvidia-gpu-operator/gpufleet-sharing" in text and "in the new ClusterPolicy" in text
    assert "after: Node new" in text and "+ nvidia.com/device-plugin.config: time-slicing-4" in text


def test_the_guard_shows_the_taint_that_it_takes_off():
    taints = [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
    marked = {"annotations": {"gpufleet.openshift/tenancy-taint": "nvidia.com/gpu"}}
    unset = "nodes admission exempt_namespaces agents_namespace taint quotas default_quota profiles profile_namespace"
    params = dict.fromkeys(f"{unset} disrupt_workloads restart_drivers left_out_nodes wait_timeout".split())
    cluster = FakeCluster(NODE.new("a", metadata=marked, spec={"taints": taints}))
    text = printed(*ensure_guard(cluster, {**params, "state": "absent"}, True)["diff"])
    assert "after: Node a" in text and "- key: nvidia.com/gpu" in text


def test_a_rollout_shows_each_object_and_no_content_of_a_file():
    config = Config("99-a", "gpu", (File("/etc/a", b"top secret"),))
    options = Options(nodes=("w1",), consent=Consent(everywhere=True), drain_check=False)
    text = printed(*roll_out(FakeCluster(), settled(), [config], options, check_mode=True)["diff"])
    assert re.findall(r"after: (.*)", text) == ["MachineConfig 99-a", "MachineConfigPool gpu", "Node w1"]
    assert "+ /etc/a: mode 0644, 10 bytes" in text and "top secret" not in text


def test_secrets_beside_a_changed_setting_stay_out_of_the_diff():
    env = [{"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy"}, {"name": "DRIVER_TOKEN", "value": "hunter2"}]
    cluster = drivers.cluster_of({}, {"env": env, "args": ["--mirror=https://me:hunter2@mirror"]})
    result = drivers.plan(cluster, spec={"driver": {"imagePullPolicy": "Always"}})
    assert "+ imagePullPolicy: Always" in printed(*result["diff"]) and "hunter2" not in str(result)


def test_a_secret_that_changes_is_shown_as_changed():
    def spec(**values):
        return {"driver": {"env": [{"name": name, "value": value} for name, value in values.items()]}}

    policy = CLUSTER_POLICY.new("policy", spec=spec(TOKEN="hunter2", PASSWORD="hunter3"))
    text = printed(Change(CLUSTER_POLICY, policy, spec(PASSWORD="hunter4"), exists=True).diff)
    assert text.count("(changed)") == 1 and "hunter" not in text


def test_the_patch_for_an_object_that_argo_owns_repeats_no_password():
    proxy = {"name": "HTTPS_PROXY", "value": "http://me:s3cret-word@proxy"}
    live = CLUSTER_POLICY.new(
        "policy", metadata={"annotations": {"argocd.argoproj.io/tracking-id": "gpu"}}, spec={"driver": {"env": [proxy]}}
    )
    change = Change(CLUSTER_POLICY, live, {"driver": {"env": [{"name": "NVIDIA_X", "value": "1"}]}}, exists=True)
    with pytest.raises(GpuFleetError, match=r"HTTPS_PROXY.*NVIDIA_X.*Keep your own values") as refusal:
        apply_changes(FakeCluster(), [change], check_mode=True)
    assert "s3cret" not in f"{refusal.value} {refusal.value.result}"
