"""What a removal takes and leaves, on clusters given as lists of objects. Ours are marked as release 0.1.0 did."""

import copy
import json

import pytest

from plugins.module_utils.cluster.pools import pools_selecting
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.pci_scan import CARD_TEMPLATE
from plugins.module_utils.kube.kinds import Kind
from plugins.module_utils.kube.merging import merge
from plugins.module_utils.stack.removal.components import Target
from plugins.module_utils.stack.removal.execution import remove_stack
from plugins.module_utils.stack.removal.namespaces import Contents, staying_objects
from plugins.module_utils.stack.removal.plan import plan_removal
from plugins.module_utils.stack.removal.snapshot import read_snapshot
from plugins.module_utils.stack.removal.steps import AwaitOperands, CleanNodes, SaveRecord, SelectByRole
from tests.support import dra
from tests.unit.operators.fake_cluster import FakeCluster

OURS = {"app.kubernetes.io/managed-by": "gpufleet.openshift"}
ARGO = {"argocd.argoproj.io/instance": "gpus"}
FEATURE, POOL = "feature.node.kubernetes.io/", "gpufleet.openshift/pool"
CARD = f"{FEATURE}pci-10de.present"
GPU_NS, NFD_NS = "nvidia-gpu-operator", "openshift-nfd"
GPU_SUBSCRIPTION, NFD_SUBSCRIPTION = f"Subscription {GPU_NS}/gpu-operator-certified", f"Subscription {NFD_NS}/nfd"
GUARD, POLICIES = (
    "ValidatingAdmissionPolicy gpufleet-gpu-tenancy",
    "CustomResourceDefinition clusterpolicies.nvidia.com",
)


def item(kind, place, labels=None, created="2026-02-01", metadata=None, **body):
    namespace, _, name = place.rpartition("/")
    identity = {"name": name, "uid": f"{kind} {place}", "creationTimestamp": created, "labels": labels or {}}
    return {"kind": kind, "metadata": {**identity, "namespace": namespace, **(metadata or {})}, "spec": {}, **body}


def crd(kind, name):
    plural, _, group = name.partition(".")
    versions = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {}}}]
    spec = {"group": group, "names": {"kind": kind, "plural": plural}, "scope": "Cluster", "versions": versions}
    return item("CustomResourceDefinition", name, spec=spec)


def operator(package, namespace, *crds, labels=OURS, required=()):
    owned = [{"name": each["metadata"]["name"], "version": "v1"} for each in crds]
    described = {"customresourcedefinitions": {"owned": owned, "required": [{"name": name} for name in required]}}
    return [
        item("Subscription", f"{namespace}/{package}", labels, spec={"name": package}),
        item("ClusterServiceVersion", f"{namespace}/{package}.v26.3.3", spec=described, status={"phase": "Succeeded"}),
        *crds,
    ]


def pod(place, node="gpu-1", labels=None, metadata=None, container=None, **spec):
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "app", **(container or {})}], **spec}
    return item("Pod", place, labels, metadata=metadata, spec=spec, status={"phase": "Running"})


def pool(name, selector, labels=OURS):
    configs = {"matchLabels": {"machineconfiguration.openshift.io/role": name}}
    spec = {"nodeSelector": {"matchLabels": selector}, "machineConfigSelector": configs}
    return item("MachineConfigPool", name, labels, spec=spec)


def rule(place, label, labels=OURS):
    return item("NodeFeatureRule", place, labels, spec={"rules": [{"labels": {label: "true"}}]})


NODE = item(
    "Node",
    "gpu-1",
    {CARD: "true", "nvidia.com/gpu.present": "true"},
    metadata={"annotations": {"nfd.node.kubernetes.io/feature-labels": "pci-10de.present"}},
    status={"allocatable": {"nvidia.com/gpu": "1"}, "conditions": [{"type": "Ready", "status": "True"}]},
)
INSTALLED = [
    NODE,
    *operator("gpu-operator-certified", GPU_NS, crd("ClusterPolicy", "clusterpolicies.nvidia.com")),
    *operator(
        "nfd",
        NFD_NS,
        crd("NodeFeatureDiscovery", "nodefeaturediscoveries.nfd.openshift.io"),
        crd("NodeFeatureRule", "nodefeaturerules.nfd.openshift.io"),
    ),
    item("ClusterPolicy", "policy", OURS, spec={"cdi": {"enabled": False}}),
    item("NodeFeatureDiscovery", f"{NFD_NS}/nfd", OURS, metadata={"finalizers": ["nfd-finalizer"]}),
    rule(f"{NFD_NS}/gpufleet-nvidia", CARD),
    item("ValidatingAdmissionPolicy", "gpufleet-gpu-tenancy", OURS),
    item("ConfigMap", f"{GPU_NS}/gpufleet-sharing", OURS),
]


class ListedCluster:
    def __init__(self, objects):
        self._objects = copy.deepcopy(objects)

    def items(self, kind, labelSelector=None, **_selectors):
        wanted = OURS if labelSelector and "managed-by" in labelSelector else {}
        return [
            o for o in self._objects if o["kind"] == kind.name and wanted.items() <= o["metadata"]["labels"].items()
        ]

    def request(self, method, path):
        return {"versions": [{"version": "v1"}]}

    def get(self, kind, name, namespace=None):
        place = (name, namespace or "")
        return next((o for o in self.items(kind) if (o["metadata"]["name"], o["metadata"]["namespace"]) == place), None)


def planned(*more, without=(), changed=None):
    """`changed` has a merge patch for each object that differs from the usual install."""
    objects = [merge(o, (changed or {}).get(o["metadata"]["uid"], {})) for o in INSTALLED]
    objects = [o for o in objects if not o["metadata"]["uid"].startswith(tuple(without))]
    return plan_removal(read_snapshot(ListedCluster([*objects, *more])))


def with_labels(labels, name="Node gpu-1"):
    return {name: {"metadata": {"labels": labels}}}


def adopted(name):
    return with_labels(dict.fromkeys(OURS), name)


def only(plan, step_type):
    [step] = [step for step in plan.steps if isinstance(step, step_type)]
    return step


def cleaned(plan):
    step = only(plan, CleanNodes)
    return merge(step.nodes[0], step.cleanup.patch(step.nodes[0]))


def test_resources_go_before_their_operators_and_the_guard_only_once_no_gpu_is_served():
    plan = planned()
    order = [
        f"end {step.namespace}" if isinstance(step, AwaitOperands) else text
        for step in plan.steps
        for text, _diff in step.changes() or [("", {})]
    ]
    expected = [
        *("write ConfigMap gpufleet/stack-removal", "delete ClusterPolicy policy", f"end {GPU_NS}"),
        *(f"delete NodeFeatureRule {NFD_NS}/gpufleet-nvidia", f"delete NodeFeatureDiscovery {NFD_NS}/nfd"),
        *(f"end {NFD_NS}", "take the stack's marks off Node gpu-1", f"delete {GUARD}", f"delete {GPU_SUBSCRIPTION}"),
        *(f"delete {POLICIES}", "delete ConfigMap gpufleet/stack-removal"),
    ]
    assert [text for text in order if text in expected] == expected
    assert (plan.left, plan.refusals) == ({}, [])


@pytest.mark.parametrize(
    "arguments",
    [
        {"changed": adopted("ClusterPolicy policy")},
        {"changed": with_labels(ARGO, "ClusterPolicy policy")},
        {"without": ["ClusterPolicy"]},
    ],
    ids=["adopted", "taken over by Argo CD", "a device plugin of the site's"],
)
def test_gpus_that_stay_on_offer_keep_their_guard_and_all_that_serves_them(arguments):
    plan = planned(**arguments)
    assert plan.steps == [] and {GUARD, GPU_SUBSCRIPTION, NFD_SUBSCRIPTION} <= plan.left.keys()
    assert "gpu_tenancy_state=absent" in plan.left[GUARD]


def test_our_policy_stays_while_an_unguarded_one_would_take_over():
    plan = planned(item("ClusterPolicy", "second", created="2026-03-01"))
    assert plan.steps == [] and "ClusterPolicy second" in plan.left["ClusterPolicy policy"]


def test_our_policy_goes_from_an_adopted_operator_with_a_warning():
    plan = planned(changed=adopted(GPU_SUBSCRIPTION))
    assert {"ClusterPolicy policy", GUARD} <= plan.deleted and plan.deleted.isdisjoint({GPU_SUBSCRIPTION, POLICIES})
    assert "will lack the guard" in plan.warnings[0] and "stays and needs it" in plan.left[NFD_SUBSCRIPTION]


@pytest.mark.parametrize(
    ("user", "named"),
    [
        ([rule(f"{NFD_NS}/nics", "nic", {})], f"NodeFeatureRule {NFD_NS}/nics"),
        (operator("nvidia-network-operator", "nics", labels={}), "nvidia-network-operator"),
        (operator("other", "other", required=["nodefeaturerules.nfd.openshift.io"]), "other/other.v26"),
        ([pod("team/app", "cpu-1", nodeSelector={CARD: "true"})], "Pod team/app"),
        ([pool("cards", {CARD: "true"}, {})], "MachineConfigPool cards"),
    ],
)
def test_nfd_stays_with_its_labels_for_whoever_uses_it(user, named):
    plan = planned(*user)
    assert named in plan.left[NFD_SUBSCRIPTION] and GPU_SUBSCRIPTION in plan.deleted
    assert "nodefeaturediscover" not in str(plan.deleted).lower() and cleaned(plan)["metadata"]["labels"] == {
        CARD: "true"
    }


def test_backups_and_a_users_copies_of_our_objects_stay():
    def saved(name, labels):
        data = {"subscription.json": json.dumps({"metadata": {"labels": labels}})}
        return item("ConfigMap", f"gpufleet/replaced-subscription-{name}", OURS, data=data)

    copies = [item("ConfigMap", "team/gpufleet-sharing", OURS), item("ResourceQuota", "team/mine", OURS)]
    plan = planned(saved("theirs", {}), saved("ours", OURS), *copies)
    assert plan.deleted - planned().deleted == {"ConfigMap gpufleet/replaced-subscription-ours"}


def test_a_crd_from_before_the_install_stays():
    plan = planned(changed={POLICIES: {"metadata": {"creationTimestamp": "2025-01-01"}}})
    assert list(plan.left) == [POLICIES] and POLICIES not in plan.deleted and GPU_SUBSCRIPTION in plan.deleted


def test_the_record_lets_the_next_run_finish_when_our_labelled_objects_are_gone():
    record = merge(item("ConfigMap", "gpufleet/stack-removal"), only(planned(), SaveRecord).item)
    gone = ["ClusterPolicy", "NodeFeature", "Subscription"]
    plan = planned(record, without=gone)
    assert POLICIES in plan.deleted and cleaned(plan)["metadata"]["labels"] == {}
    assert sum(name.startswith("ClusterServiceVersion") for name in plan.deleted) == 2
    assert planned(without=gone).steps == []
    project = item("Namespace", "gpufleet", metadata={"annotations": {"openshift.io/requester": "someone"}})
    assert POLICIES not in planned(record, project, without=gone).deleted
    with pytest.raises(GpuFleetError, match="damaged or from a later release"):
        planned(merge(record, {"data": {"removal.json": json.dumps({"format": 2})}}))


def test_labels_that_would_mislead_the_next_install_go_and_the_administrators_stay():
    theirs = {f"{FEATURE}network-sriov.capable": "true", "nvidia.com/gpu.deploy.dcgm": "false", "nvidia.com/gpu": "yes"}
    stale = {
        "nvidia.com/gpu.deploy.device-plugin": "paused-for-mig-change",
        "nvidia.com/gpu-driver-upgrade-state": "upgrade-failed",
        "nvidia.com/mig.config": "all-1g.10gb",
        "nvidia.com/mig-1g.10gb.count": "7",
        "gpufleet.openshift/driver-class": "default",
    }
    taints = [{"key": key, "value": "present", "effect": "NoSchedule"} for key in ("nvidia.com/gpu", "theirs")]
    notes = {"gpufleet.openshift/tenancy-taint": "nvidia.com/gpu", "gpufleet.openshift/load-test": "{}"}
    metadata = {"labels": theirs | stale, "annotations": notes}
    plan = planned(changed={"Node gpu-1": {"metadata": metadata, "spec": {"taints": taints, "unschedulable": True}}})
    node = cleaned(plan)
    assert (node["metadata"]["labels"], node["metadata"]["annotations"]) == (theirs, {})
    assert node["spec"] == {"taints": taints[1:]} and "stay in MIG mode" in plan.warnings[0]
    assert cleaned(planned(changed={"Node gpu-1": {"spec": {"unschedulable": True}}}))["spec"] == {
        "unschedulable": True
    }


@pytest.mark.parametrize(
    ("running", "is_refused"),
    [
        (pod("team/a", container={"resources": {"limits": {"nvidia.com/mig-1g.10gb": "1"}}}), True),
        (pod(f"{GPU_NS}/a", container={"resources": {"limits": {"nvidia.com/gpu": "1"}}}), True),
        (pod("team/a", container={"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}), True),
        (pod("team/a", None, container={"resources": {"limits": {"nvidia.com/gpu": "1"}}}), False),
        (pod("team/a"), False),
    ],
)
def test_it_refuses_for_the_pods_that_use_a_gpu(running, is_refused):
    assert ["/a on gpu-1" in text for text in planned(running).refusals] == [True] * is_refused


@pytest.mark.parametrize(
    ("place", "driver", "fields", "is_refused"),
    [
        ("team/a", dra.NVIDIA, {}, True),
        ("openshift-ai/a", dra.NVIDIA, {}, True),
        ("team/a", "dra.net", {}, False),
        ("team/a", dra.NVIDIA, {"adminAccess": True}, False),
    ],
)
def test_it_refuses_for_the_claims_that_hold_a_gpu(place, driver, fields, is_refused):
    claim = dra.allocated(dra.claim(*place.split("/"), dra.request(**fields)), "gpu-1", ["gpu-0"], driver=driver)
    claim["metadata"]["labels"] = {}
    running = pod(place, resourceClaims=[{"name": "gpu", "resourceClaimName": "a"}])
    assert ["/a on gpu-1" in text for text in planned(running, claim).refusals] == [True] * is_refused


def test_it_refuses_what_would_hang():
    [refusal] = planned(
        changed={f"ClusterServiceVersion {NFD_NS}/nfd.v26.3.3": {"status": {"phase": "Failed"}}}
    ).refusals
    assert "nfd-finalizer" in refusal
    worker = pod(f"{NFD_NS}/nfd-worker-a", metadata={"ownerReferences": [{"kind": "DaemonSet", "uid": "gone"}]})
    [refusal] = planned(worker, changed={"Node gpu-1": {"status": {"conditions": []}}}).refusals
    assert "not Ready: gpu-1" in refusal


@pytest.mark.parametrize("narrowing", [{"node_selector": "a=b"}, {"left_out_nodes": ["a"]}, {"skipped_tags": ["nfd"]}])
def test_a_narrowed_run_is_refused_before_any_request(narrowing):
    with pytest.raises(GpuFleetError, match="Run this without"):
        remove_stack(None, {"node_selector": " ", "left_out_nodes": [], "skipped_tags": [], **narrowing}, False)


def test_no_node_changes_its_pool_or_its_config():
    config = item("MachineConfig", "99-amd", OURS | {"machineconfiguration.openshift.io/role": "amd"})
    noted = {"annotations": {"nfd.node.kubernetes.io/feature-labels": POOL}, "labels": {POOL: "amd"}}
    plan = planned(pool("amd", {POOL: "amd"}), config, changed={"Node gpu-1": {"metadata": noted}})
    assert list(plan.left) == ["MachineConfigPool amd", "MachineConfig 99-amd"] and NFD_SUBSCRIPTION in plan.deleted
    assert only(plan, SelectByRole).members == ["gpu-1"]
    stray = item("Node", "cpu-1", {"node-role.kubernetes.io/amd": ""})
    plan = planned(pool("amd", {POOL: "amd"}), stray, changed={"Node gpu-1": {"metadata": noted}})
    assert "would reboot" in plan.left[NFD_SUBSCRIPTION] and POOL in cleaned(plan)["metadata"]["labels"]
    assert {"MachineConfigPool amd", "MachineConfig 99-amd"} <= planned(pool("amd", {"role": "amd"}), config).deleted


def test_a_machine_set_stays_and_no_longer_scales():
    ours = [item(kind, "api/t4", OURS) for kind in ("MachineSet", "MachineAutoscaler")]
    ours.append(item("ClusterAutoscaler", "default", OURS))
    plan = planned(*ours)
    assert list(plan.left) == ["MachineSet api/t4"] and "ClusterAutoscaler default" in plan.deleted
    assert plan.steps[0].changes()[0][0] == "delete MachineAutoscaler api/t4"
    assert "api/cpus" in planned(*ours, item("MachineAutoscaler", "api/cpus")).left["ClusterAutoscaler default"]


def test_a_machine_set_is_proved_again_after_the_next_install():
    proved = item("MachineSet", "api/t4", OURS, metadata={"annotations": {"gpufleet.openshift/proved": "g4dn.xlarge"}})
    steps, cluster = [step for step in planned(proved).steps if "MachineSet" in str(step)], FakeCluster(proved)
    for step in steps:
        step.take(cluster, 0)
    assert not proved["metadata"]["annotations"]
    assert "MachineSet" not in str([step.changes() for step in planned(proved).steps])


def test_the_machines_lose_the_guards_taint_before_their_nodes_and_only_once_no_gpu_is_served():
    taint, mark = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}, "gpufleet.openshift/tenancy-taint"
    spec = {"taints": [taint], "metadata": {"annotations": {mark: taint["key"]}}}
    machines = (
        item("MachineSet", "api/t4", OURS, spec={"template": {"spec": spec}}),
        item("Machine", "api/a", spec=spec),
    )
    said = [text for step in planned(*machines).phases["clear"] for text, _diff in step.changes()]
    assert said[:2] == ["take the taint off MachineSet api/t4", "take the taint off Machine api/a"]
    served = planned(*machines, changed=adopted("ClusterPolicy policy"))
    assert "taint" not in str([text for step in served.steps for text, _diff in step.changes()])


def test_a_node_that_enters_a_pool_during_the_removal_stays_in_it():
    step, late = only(planned(pool("amd", {POOL: "amd"})), SelectByRole), item("Node", "late", {POOL: "amd"})
    step.take(FakeCluster(late), 0)
    assert pools_selecting(late, [step.pool.item]) == ["amd"]


def test_a_rule_stays_for_a_pool_that_selects_by_a_card_that_it_lists():
    card = f"{FEATURE}gpufleet-card-0302_10de_1eb8_12a2"
    lists_cards = {"spec": {"rules": [{"labels": {CARD: "true"}}, {"labelsTemplate": CARD_TEMPLATE}]}}
    name = f"NodeFeatureRule {NFD_NS}/gpufleet-nvidia"
    changed = {name: lists_cards, **with_labels({card: "1"})}
    assert "would reboot" in planned(pool("t4", {card: "1"}, labels={}), changed=changed).left[name]


def test_a_namespace_is_kept_by_a_users_objects_and_not_by_the_platforms():
    automatic = [
        item("ConfigMap", "a/openshift-service-ca.crt"),
        item("Secret", "a/default-dockercfg-x", {"kubernetes.io/service-account.name": "default"}),
        item("ClusterServiceVersion", "a/copy", {"olm.copiedFrom": "b"}),
        item("Deployment", "a/operator", metadata={"ownerReferences": [{"kind": "ClusterServiceVersion"}]}),
        item("Subscription", "a/ours"),
    ]
    theirs = [
        item("Secret", "a/licence"),
        item("Subscription", "a/theirs", {"olm.managed": "true"}),
        item("Route", "a/ui", metadata={"ownerReferences": [{"kind": "ClusterDashboard"}]}),
    ]
    contents = Contents([Target(Kind("v1", each["kind"], "", True), each) for each in automatic + theirs])
    assert [each.item for each in staying_objects(contents, {"Subscription a/ours"})] == theirs
