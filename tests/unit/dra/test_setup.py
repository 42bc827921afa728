"""Which clusters are set up for DRA, which are adopted, and what is refused."""

from functools import partial

import pytest

from lab.catalog import GPU_CLUSTER_EXAMPLE
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.gpu.dra import DraGpus
from plugins.module_utils.gpu.pods import gpu_users_on
from plugins.module_utils.kube.client import ApiError
from plugins.module_utils.kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, GPU_CLUSTER, NODE, NVIDIA_DRIVER, POD
from plugins.module_utils.kube.node_wait import Outcome, Waiting
from plugins.module_utils.stack.agents.nvidia_access import nvidia_access
from plugins.module_utils.stack.amd.device_config import ensure_device_config
from plugins.module_utils.stack.configure_nvidia import ensure_policy
from plugins.module_utils.stack.nvidia.allocatable import gpu_state
from plugins.module_utils.stack.proof.smoke_test import why_unproved
from plugins.module_utils.stack.settings_check import check_amd, check_nvidia
from plugins.module_utils.stack.tenancy.gpu_stack import GpuStack
from plugins.module_utils.stack.tenancy.taints import toleration_lists
from tests.support import dra
from tests.unit.operators.fake_cluster import FakeCluster

EXAMPLES = {
    "GPUCluster": GPU_CLUSTER_EXAMPLE,
    "ClusterPolicy": CLUSTER_POLICY.new("policy", spec={}),
    "NVIDIADriver": NVIDIA_DRIVER.new("example", spec={}),
}
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
AMD_LABELS = {"feature.node.kubernetes.io/amd-gpu": "true"}


class Cluster(FakeCluster):
    def __init__(self, *objects, kubernetes="v1.34.3"):
        super().__init__(*objects)
        self.kubernetes = kubernetes

    def request(self, method, path):
        return {"gitVersion": self.kubernetes} if path == "/version" else super().request(method, path)

    def serves(self, kind):
        return self.kubernetes >= "v1.34"


class OldAccount(Cluster):
    def pages(self, kind, *args, **options):
        if kind.api_version.startswith("resource.k8s.io"):
            raise ApiError("forbidden", 403)
        return super().pages(kind, *args, **options)


def offering(resource, **labels):
    return NODE.new("one", metadata={"labels": labels}, status={"allocatable": {resource: "1"}})


def existing(kind, name, **spec):
    return kind.new(name, "amd", metadata={"creationTimestamp": ""}, spec=spec)


def gpu_cluster():
    return existing(GPU_CLUSTER, "gpu-cluster", draDriver={})


def policy(**spec):
    return existing(CLUSTER_POLICY, "theirs", **spec)


def helm_driver():
    return dra.device_class(dra.NVIDIA)


def nvidia(cluster, **given):
    unset = dict.fromkeys(("driver", "driver_classes", "spec", "left_out_nodes"))
    usual = {"examples": EXAMPLES, "operator_version": "26.7.0", "nodes": [{"name": "new", "model": "L40S"}]}
    rest = dict.fromkeys(("restart_drivers", "force_eviction", "drain_check"), False)
    return ensure_policy(cluster, {**unset, **usual, **rest, "tenancy": {}, **given}, True)


def amd(cluster, **given):
    usual = {"namespace": "amd", "spec": {}, "example": {}, "driver_version": "", "tenancy": {}, "left_out_nodes": []}
    usual |= {"restart_drivers": False, "drain_check": False}
    return ensure_device_config(cluster, usual | given, True)


def after(result, name):
    return next(diff["after"] for diff in result["diff"] if name in diff["after_header"])


@pytest.mark.parametrize("typed", ["dra", " DRA\r\n"])
def test_a_new_cluster_gets_a_driver_and_then_a_gpu_cluster(typed):
    result = nvidia(Cluster(), allocation=typed)
    assert (result["written"][0], result["written"][-1]) == ("NVIDIADriver gpufleet-default", "GPUCluster gpu-cluster")
    assert not any("ClusterPolicy" in each for each in result["written"])
    spec = after(result, "GPUCluster")
    assert (spec["draDriver"], spec["daemonsets"]) == ({}, {"tolerations": [TOLERATION]})


def test_a_sites_tolerations_reach_the_drivers_and_the_usual_one_stays():
    own = {"key": "team", "operator": "Exists"}
    settings = {"daemonsets": {"tolerations": [own]}}
    result = nvidia(Cluster(), allocation="dra", gpu_cluster=settings)
    assert after(result, "NVIDIADriver")["tolerations"] == [own]
    assert after(result, "GPUCluster")["daemonsets"]["tolerations"] == [TOLERATION, own]


def test_old_cards_get_their_own_driver_class():
    classes, nodes = [{"name": "v100", "models": ["V100"], "max_branch": 580}], [{"name": "old", "model": "V100"}]
    result = nvidia(Cluster(), allocation="dra", driver_classes=classes, nodes=nodes)
    assert "DRIVER_IMAGE-580" in after(result, "gpufleet-v100")["version"]


@pytest.mark.parametrize("allocation", ["", "dra"])
@pytest.mark.parametrize(
    "found",
    [
        lambda: [gpu_cluster()],
        lambda: [helm_driver()],
        lambda: [helm_driver(), policy(devicePlugin={"enabled": False})],
    ],
    ids=["a GPUCluster", "Helm's driver", "Helm's driver and a ClusterPolicy"],
)
def test_a_cluster_that_uses_dra_is_adopted(found, allocation):
    assert nvidia(Cluster(*found()), allocation=allocation)["written"] == []


def test_a_dra_driver_for_compute_domains_alone_leaves_the_device_plugin_in_charge():
    cluster = Cluster(dra.device_class("compute-domain-daemon.nvidia.com"), dra.compute_domain_slice("new"))
    assert nvidia(cluster)["written"] == ["ClusterPolicy policy"]


@pytest.mark.parametrize(
    ("cluster", "given", "said"),
    [
        (Cluster(), {"allocation": "claims"}, "is dra or device-plugin, not 'claims'"),
        (Cluster(policy()), {}, "no migration"),
        (Cluster(kubernetes="v1.33.5"), {}, "came with OpenShift 4.21"),
        (Cluster(kubernetes="v1.34.1"), {}, "Kubernetes 1.34.2"),
        (Cluster(), {"operator_version": "26.3.3"}, "26.7 or later, not 26.3.3"),
        (Cluster(), {"driver": {"version": "570.195.03"}}, "driver 580 or later"),
        (Cluster(), {"spec": {"mig": {"strategy": "mixed"}}}, "nothing would read mig"),
        (Cluster(), {"allocation": "", "gpu_cluster": {"dcgm": {"enabled": True}}}, "has no GPUCluster"),
        (Cluster(gpu_cluster()), {"allocation": "Device Plugin"}, "GPUCluster gpu-cluster exists"),
        (Cluster(helm_driver()), {"allocation": "device-plugin"}, "installed apart"),
        (Cluster(helm_driver()), {"driver": {"version": "580.126.20"}}, "no driver from here"),
        (
            Cluster(helm_driver(), policy(devicePlugin={"enabled": False})),
            {"spec": {"devicePlugin": {"enabled": True}}},
            "the device plugin stays off",
        ),
    ],
)
def test_what_nvidia_does_not_support_is_refused(cluster, given, said):
    with pytest.raises(GpuFleetError, match=said):
        nvidia(cluster, **{"allocation": "dra", **given})


def test_a_new_device_config_runs_the_dra_driver_and_no_plugin():
    result = amd(Cluster(), allocation="dra", spec={"driver": {"enable": False}})
    spec = after(result, "DeviceConfig")
    assert (spec["draDriver"], spec["devicePlugin"]["enableDevicePlugin"]) == ({"enable": True}, False)
    assert not result["plugin_problem"]


@pytest.mark.parametrize("has_own_driver", [False, True])
def test_amds_dra_is_adopted_and_gets_no_plugin(has_own_driver):
    config = existing(DEVICE_CONFIG, "theirs", **({} if has_own_driver else {"draDriver": {"enable": True}}))
    slices = [dra.resource_slice("one", [dra.amd_gpu(0)], dra.AMD)] * has_own_driver
    cluster = Cluster(config, NODE.new("one", metadata={"labels": AMD_LABELS}), *slices)
    result = amd(cluster)
    assert (result["written"], result["plugin_problem"]) == ([], "")
    labelling = amd(cluster, spec={"devicePlugin": {"enableNodeLabeller": True}})
    assert after(labelling, "DeviceConfig")["devicePlugin"]["enableDevicePlugin"] is False


@pytest.mark.parametrize(
    ("cluster", "given", "said"),
    [
        (Cluster(existing(DEVICE_CONFIG, "theirs", devicePlugin={})), {}, "exists without DRA"),
        (Cluster(existing(DEVICE_CONFIG, "a", draDriver={"enable": True})), {"allocation": "device-plugin"}, "by DRA"),
        (Cluster(), {"operator_version": "1.4.1"}, "1.5 or later"),
        (Cluster(kubernetes="v1.33.5"), {}, "came with OpenShift 4.21"),
        (Cluster(), {"spec": {"devicePlugin": {"enableDevicePlugin": True}}}, "contradicts"),
    ],
)
def test_what_amd_does_not_support_is_refused(cluster, given, said):
    with pytest.raises(GpuFleetError, match=said):
        amd(cluster, **{"allocation": "dra", **given})


def test_amds_driver_is_not_upgraded_under_a_pod_that_its_operator_would_not_evict():
    config = existing(
        DEVICE_CONFIG, "a", draDriver={"enable": True}, driver={"version": "30.10", "image": "mirror/amd"}
    )
    config["status"] = {"nodeModuleStatus": {"one": {"containerImage": "mirror/amd:coreos-30.10"}}}
    labels = AMD_LABELS | {"kmm.node.kubernetes.io/version-module.amd.a": "30.10"}
    node = NODE.new("one", metadata={"labels": labels}, status={"conditions": [{"type": "Ready", "status": "True"}]})
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    pod = POD.new("train", "team", spec={"nodeName": "one", "containers": [{}], "resourceClaims": claims})
    claim = dra.allocated(dra.claim("team", "gpu", dra.request(dra.AMD)), "one", ["gpu-0-128"], driver=dra.AMD)
    with pytest.raises(GpuFleetError, match=r"evicts no pod that has its GPU by a claim\. End team/train"):
        amd(Cluster(config, node, pod, claim), driver_version="30.30", restart_drivers=True)


def state(cards, is_validated=True, operator=gpu_cluster):
    ready = {"conditions": [{"type": "Ready", "status": str(is_validated)}]}
    validator = POD.new("v", "gpu", metadata={"labels": {"app": "nvidia-operator-validator"}}, spec={}, status=ready)
    slices = [dra.resource_slice("one", map(dra.gpu, range(cards))), dra.resource_slice("other", [dra.gpu(0)])]
    return gpu_state(NODE.new("one"), 2, [validator] if operator else [], operator and operator(), str, (), slices)


def test_the_wait_needs_all_cards_in_the_nodes_own_slice_and_the_validator():
    assert state(2).ok and state(2).details["allocatable"] == {dra.NVIDIA: 2}
    assert isinstance(state(0), Waiting) and isinstance(state(2, is_validated=False), Waiting)
    assert isinstance(state(1), Outcome) and "sees 1 GPUs, not 2" in state(1).reason


def test_the_wait_needs_no_operator_where_the_driver_is_installed_apart():
    assert state(2, operator=None).ok
    assert state(0, operator=None).seen == "0 of 2 GPUs are in a ResourceSlice"


def test_a_gpu_clusters_pods_need_the_toleration_before_the_taint_and_no_driver_restarts_for_it():
    cluster = Cluster(gpu_cluster())
    [tolerations] = toleration_lists(cluster, GpuStack.read(cluster), {})
    assert tolerations.is_lacking and not tolerations.restarts_drivers


def test_an_agent_that_would_get_no_nvml_is_refused():
    with pytest.raises(GpuFleetError, match="claim with admin access"):
        nvidia_access(Cluster(gpu_cluster()), "agents")


@pytest.mark.parametrize(
    ("configure", "found"),
    [
        (nvidia, [policy(), NODE.new("new")]),
        (nvidia, [policy(devicePlugin={"enabled": False}), offering("nvidia.com/gpu")]),
        (amd, [existing(DEVICE_CONFIG, "theirs", devicePlugin={})]),
        (amd, [existing(DEVICE_CONFIG, "theirs"), offering("amd.com/gpu", **AMD_LABELS)]),
    ],
)
def test_an_account_that_may_not_read_dra_goes_on_where_a_device_plugin_has_the_cards(configure, found):
    assert configure(OldAccount(*found))["written"] == []


@pytest.mark.parametrize(
    ("configure", "found"),
    [
        (nvidia, []),
        (nvidia, [policy(devicePlugin={"enabled": False}), offering("amd.com/gpu")]),
        (amd, []),
        (amd, [existing(DEVICE_CONFIG, "theirs"), offering("nvidia.com/gpu")]),
    ],
)
def test_that_account_adds_no_plugin_where_a_dra_driver_may_have_the_cards(configure, found):
    with pytest.raises(GpuFleetError, match=r"unknown whether a DRA driver.*rbac/plan\.yml"):
        configure(OldAccount(*found))


def test_a_claim_that_may_not_be_read_counts_as_a_gpus():
    claims = [{"name": "nic", "resourceClaimName": "nic"}]
    pod = POD.new("claiming", "team", spec={"containers": [{}], "resourceClaims": claims})
    cluster = OldAccount(pod, POD.new("plain", "team", spec={"containers": [{}]}))
    assert gpu_users_on(cluster, "one", DraGpus.of(cluster)) == [pod]


@pytest.mark.parametrize(
    ("cluster", "operator", "typed", "said"),
    [
        (Cluster(policy()), "nvidia 26.7.0", {}, "no migration"),
        (Cluster(kubernetes="v1.34.1"), "nvidia 26.7.0", {"allocation": "DRA"}, "Kubernetes 1.34.2"),
        (Cluster(helm_driver()), "nvidia 26.7.0", {"allocation": "device-plugin"}, "installed apart"),
        (Cluster(), "nvidia 26.3.3", {}, "26.7 or later"),
        (Cluster(), "nvidia 26.7.0", {"driver": {"version": "570.86.15"}}, "driver 580 or later"),
        (Cluster(), "nvidia 26.7.0", {"spec": {"mig": {}}}, "nothing would read mig"),
        (Cluster(kubernetes="v1.33.5"), "amd 1.5.0", {}, "came with OpenShift 4.21"),
        (Cluster(), "amd 1.4.1", {}, "1.5 or later"),
    ],
)
def test_what_the_cluster_or_the_release_rules_out_is_refused_without_a_node(cluster, operator, typed, said):
    vendor, version = operator.split()
    unset = dict.fromkeys(("allocation", "spec", "gpu_cluster", "driver", "driver_classes"))
    check = check_amd if vendor == "amd" else partial(check_nvidia, catalogue=Catalogue())
    check(cluster, unset, version)
    with pytest.raises(GpuFleetError, match=said):
        check(cluster, unset | {"allocation": "dra"} | typed, version)


def test_a_node_that_lists_its_cards_only_for_vms_is_done_and_needs_no_proof():
    card = dra.gpu(0)
    card["attributes"]["type"] = {"string": "vfio"}
    slices, node = [dra.resource_slice("one", [card])], NODE.new("one", status={"nodeInfo": {"kernelVersion": "5.14"}})
    assert gpu_state(node, 1, [], gpu_cluster(), str, (), slices).ok
    assert why_unproved(node, DraGpus.of(Cluster(*slices))) == ""
    assert why_unproved(node, DraGpus.of(Cluster(dra.resource_slice("one", [dra.gpu(0)]))))


def test_a_driver_beside_helms_is_not_changed_under_a_pod_that_an_older_operator_would_not_evict():
    pinned = {"repository": "nvcr.io/nvidia", "image": "driver", "version": "580.105.08"}
    theirs = policy(devicePlugin={"enabled": False}, driver={**pinned, "upgradePolicy": {"autoUpgrade": True}})
    labels = {"feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.deploy.driver": "true"}
    node = NODE.new("new", metadata={"labels": labels}, status={"conditions": [{"type": "Ready", "status": "True"}]})
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    pod = POD.new("train", "team", spec={"nodeName": "new", "containers": [{}], "resourceClaims": claims})
    claim = dra.allocated(dra.claim("team", "gpu", dra.request(dra.NVIDIA)), "new", ["gpu-0"])
    cluster = Cluster(helm_driver(), theirs, node, pod, claim, dra.resource_slice("new", [dra.gpu(0)]))
    change = {"driver": {"version": "580.126.20"}, "restart_drivers": True, "force_eviction": True}
    with pytest.raises(GpuFleetError, match=r"26\.3\.3 evicts no pod .* End team/train"):
        nvidia(cluster, operator_version="26.3.3", **change)
    assert nvidia(cluster, **change)["gpu_pods"] == ["team/train"]


def test_a_plan_reads_the_claims_no_more_often_for_more_nodes():
    def reads(count):
        labels = {"feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.deploy.driver": "true"}
        spec = {"containers": [{}], "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
        cluster = Cluster(helm_driver(), policy(devicePlugin={"enabled": False}), POD.new("train", "team", spec=spec))
        for name in map(str, range(count)):
            cluster.add(NODE.new(name, metadata={"labels": labels}), dra.resource_slice(name, [dra.gpu(0)]))
        kinds, pages = [], cluster.pages
        cluster.pages = lambda kind, *args, **options: kinds.append(kind.name) or pages(kind, *args, **options)
        nvidia(cluster, nodes=[])
        return kinds.count("ResourceClaim"), kinds.count("ClusterPolicy")

    assert reads(1) == reads(5) == (1, 1)
