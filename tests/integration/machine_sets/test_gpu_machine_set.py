"""gpu_machine_set against the lab's Machine API and autoscaler, with the rights of rbac/."""

import json
import re

import pytest
import yaml

from lab import clouds
from lab.api import manifest, path_of
from lab.clouds import NAMESPACE
from lab.openshift import OpenShift
from lab.paths import CHECKOUT
from lab.sandbox import Sandbox, wait_until
from plugins.module_utils.gpu.affinity import affinity
from plugins.module_utils.machines.machine_sets.machine_api import machines_of, node_name_of, provider_spec
from plugins.module_utils.stack.proof.smoke_test import PROOF_ANNOTATION
from plugins.plugin_utils.report.discovery import discovery_rows
from tests.integration.lifecycle.workloads import budget, pod
from tests.support.access import wait_for_right
from tests.support.gitops import drafted, oc, succeeded
from tests.support.machine_sets import ARGO, PROVIDER, differing_fields, documented_fields, with_template
from tests.support.running import failure_of, run_module, run_playbook, succeeds

T4 = {"name": "t4", "instance_type": "g4dn.xlarge"}
RANGE = T4 | {"min_replicas": 0, "max_replicas": 3}
SET, KEEP = "ocp4-x7k2p-gpu-t4", "cluster-autoscaler.kubernetes.io/scale-down-disabled"
RUN = "system:serviceaccount:gpufleet:gpufleet-run"


@pytest.fixture(scope="module")
def started():
    with Sandbox.temporary() as sandbox:
        cluster = OpenShift(sandbox)
        clouds.start(cluster, "AWS", "pods")
        for file in ("plan.yml", "run.yml"):
            for item in yaml.safe_load_all((CHECKOUT / "rbac" / file).read_text()):
                cluster.api.ensure(item)
        rule = {"apiGroups": ["autoscaling.openshift.io"], "resources": ["clusterautoscalers"], "verbs": ["create"]}
        wait_for_right(cluster, "gpufleet", "gpufleet-run", rule)
        yield cluster


@pytest.fixture
def cluster(started):
    """On AWS with no GPU set. Tests that need a worker's node, or another cloud, move it."""
    started.set_faults()
    for item in [*started.api.list("PodDisruptionBudget"), *started.api.list("Pod", "default")]:
        started.api.delete(item, gracePeriodSeconds=0)
    clouds.move_to(started, "AWS", (0, 0, 0))
    return started


def call(cluster, *sets, check=False, **options):
    account = {"host": cluster.url, "ca_cert": cluster.authority.certificate}
    account["api_key"] = cluster.token("gpufleet", "gpufleet-plan" if check else "gpufleet-run")
    return run_module(
        "gpu_machine_set", {"sets": sets, "wait_timeout": 90, **account, **options}, check=check, diff=True
    )


def one(cluster, entry, ok=True, **options):
    [result] = succeeds(call(cluster, entry, **options))["sets"]
    assert result["ok"] == ok, result
    return result


def planned_and_done(cluster, entry, **options):
    plan, done = one(cluster, entry, check=True, **options), one(cluster, entry, **options)
    assert plan["changes"] == done["changes"] != []
    assert not succeeds(call(cluster, entry, **options))["changed"]
    return plan, done


def refusal(cluster, entry, **options):
    before = len(cluster.writes([RUN]))
    result = one(cluster, entry, ok=False, **options)
    assert result["refused"] and cluster.writes([RUN])[before:] == []
    return result["reason"]


def live(cluster, name=SET):
    return cluster.api.get("MachineSet", name, NAMESPACE)


def with_null(machine_set):
    machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]["keyName"] = None
    return machine_set


def annotate(cluster, kind, name, annotations):
    cluster.api.patch(manifest(kind, name, NAMESPACE * (kind != "Node")), {"metadata": {"annotations": annotations}})


def notes_on(cluster, node):
    return cluster.api.get("Node", node)["metadata"]["annotations"]


def offer_gpu(cluster, node):
    cluster.api.set_status(
        manifest("Node", node), {key: {"nvidia.com/gpu": "1"} for key in ("capacity", "allocatable")}
    )


def gpu_pod(cluster, name, **spec):
    containers = [{"name": "main", "image": "registry.example.com/app", "resources": {"limits": {"nvidia.com/gpu": 1}}}]
    cluster.api.create(manifest("Pod", name, "default", spec={"containers": containers, **spec}))


def autoscaler_for(name, least, most):
    target = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": name}
    spec = {"minReplicas": least, "maxReplicas": most, "scaleTargetRef": target}
    return manifest("MachineAutoscaler", "by-hand", NAMESPACE, spec=spec)


@pytest.mark.parametrize(
    ("platform", "entry", "own_fields"),
    [
        ("AWS", {"instance_type": " G4dn.XLarge", "zone": "us-east-1c"}, {"instanceType"}),
        ("Azure", {"instance_type": "standard_nc4as_t4_v3", "zone": 3}, {"vmSize"}),
        (
            "GCP",
            {"instance_type": "n1-standard-4", "zone": "us-central1-c", "accelerator": {"type": "nvidia-tesla-t4"}},
            {"machineType", "gpus", "onHostMaintenance"},
        ),
    ],
)
def test_a_set_is_derived_from_the_installers_and_its_nodes_join(cluster, platform, entry, own_fields):
    clouds.move_to(cluster, platform, (0, 0, 0))
    before = len(cluster.writes([RUN]))
    plan, done = planned_and_done(cluster, {"name": "T4", "replicas": "2", **entry})
    assert (plan["missing"], plan["nodes"], len(done["nodes"]), done["machine_set"]) == (2, [], 2, SET)
    assert [done[key] for key in ("vendor", "model", "gpu_count", "awaits_proof")] == ["nvidia", "T4", 1, True]
    [write] = cluster.writes([RUN])[before:]
    assert write["verb"] == "create" and "fieldValidation=Strict" in write["requestURI"]
    # The providers write nulls, which are no difference.
    wait_until(lambda: live(cluster).get("status", {}).get("readyReplicas") == 2, "the set's last status")
    cluster.api.request("PUT", path_of("MachineSet", SET, NAMESPACE), with_null(live(cluster)))
    assert one(cluster, {"name": "t4", **entry})["changes"] == []
    general = {field for field in documented_fields(platform) if not field.startswith(PROVIDER)}
    expected = general - {"spec.template.spec.taints"} | {PROVIDER + field for field in own_fields}
    assert differing_fields(platform, cluster.api.list("MachineSet")[-1], live(cluster)) == expected
    assert (
        sorted(
            node["metadata"]["name"]
            for node in cluster.api.list("Node", labelSelector="gpufleet.openshift/machine-set=t4")
        )
        == done["nodes"]
    )


def test_each_set_ends_with_its_own_result_and_a_corrected_one_recovers(cluster):
    rare = {"name": "a100", "instance_type": "p4d.24xlarge", "zone": "us-east-1c"}
    sets = [rare, {"name": "typo", "instance_type": "g4dn.xlage"}, T4 | {"name": "far", "zone": "us-west-2a"}, T4]
    zone, kind, far, well = succeeds(call(cluster, *sets))["sets"]
    assert [own["ok"] for own in (zone, kind, far, well)] == [False, False, False, True]
    assert "is not supported in your requested Availability Zone (us-east-1c)" in zone["reason"]
    assert "instance types do not exist" in kind["reason"] and kind["vendor"] is None
    assert far["refused"] and live(cluster, far["machine_set"]) is None
    _, moved = planned_and_done(cluster, rare | {"zone": "us-east-1a"})
    assert len(moved["nodes"]) == 1 and live(cluster)["spec"]["replicas"] == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [("cloud-quota", "is Failed: .*vCPU limit"), ("cloud-capacity", "is Provisioning: .*Insufficient")],
)
def test_the_clouds_refusal_ends_the_wait_and_the_next_call_tries_again(cluster, fault, said):
    cluster.set_faults(fault)
    assert re.search(said, one(cluster, T4, ok=False)["reason"])
    cluster.set_faults()
    assert len(one(cluster, T4)["nodes"]) == 1


@pytest.mark.deep
def test_a_wait_that_runs_out_says_what_it_saw_and_discover_shows_it(cluster):
    cluster.set_faults("instances-never-join")
    assert succeeds(call(cluster, T4, RANGE | {"name": "idle"}, wait=False))["changed"]
    wait_until(lambda: [m.get("status", {}).get("phase") for m in cluster.api.list("Machine")] == ["Provisioned"], "it")
    reason = one(cluster, T4, ok=False, wait_timeout=0)["reason"]
    assert "0 of 1 nodes Ready, 1 Provisioned" in reason and "oc get csr" in reason
    rows = discovery_rows({"nodes": []}, {}, (), succeeds(run_module("_gpu_machine_set_info", {}, cluster=cluster)))
    assert [(row["place"], row["note"]) for row in rows[1:]] == [
        ("MachineSet", "0 of 0 nodes with 1 each; autoscaled from 0 to 3; us-east-1a"),
        ("MachineSet", "0 of 1 nodes with 1 each; us-east-1a"),
        ("Machine", "Provisioned"),
    ]


def test_a_range_is_proved_once_and_then_left_to_the_autoscaler(cluster):
    plan, done = planned_and_done(cluster, RANGE, expect_taint=True)
    [node] = done["nodes"]
    assert (plan["missing"], done["awaits_proof"], notes_on(cluster, node)[KEEP]) == (1, True, "true")
    assert any("ClusterAutoscaler" in change for change in done["changes"])
    cluster.api.patch(manifest("ClusterAutoscaler", "default"), {"spec": {"scaleDown": {"unneededTime": "0s"}}})
    offer_gpu(cluster, node)
    assert one(cluster, RANGE, proofs_only=True)["changes"] == []

    annotate(cluster, "Node", node, {PROOF_ANNOTATION: "{}"})
    proved = one(cluster, RANGE, proofs_only=True)
    assert (proved["changes"], proved["awaits_proof"]) == (done["after_proof"], False)
    wait_until(lambda: not cluster.api.list("Machine"), "the autoscaler to take the idle node")
    assert [one(cluster, RANGE)[key] for key in ("changes", "nodes")] == [[], []]

    selecting = {"affinity": affinity("nvidia"), "nodeSelector": {"topology.kubernetes.io/zone": "us-east-1a"}}
    gpu_pod(cluster, "intolerant", **selecting)
    for name in ("first", "second"):
        gpu_pod(cluster, name, tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}], **selecting)
    wait_until(lambda: live(cluster)["status"].get("readyReplicas") == 2, "two nodes from zero")
    assert one(cluster, RANGE)["changes"] == []
    narrowed = one(cluster, RANGE | {"max_replicas": 1})
    assert (live(cluster)["spec"]["replicas"], "more than max_replicas" in narrowed["reason"]) == (2, True)


def test_another_type_is_proved_beside_the_old_machines_which_keep_theirs(cluster):
    [old] = one(cluster, RANGE)["nodes"]
    annotate(cluster, "Node", old, {PROOF_ANNOTATION: "{}"})
    # As the autoscaler's operator copies it.
    annotate(cluster, "MachineSet", SET, {"capacity.cluster-autoscaler.kubernetes.io/gpu-count": "1"})
    cluster.api.patch(live(cluster), with_template({}, {"spotMarketOptions": {"maxPrice": "1"}}))
    _, done = planned_and_done(cluster, RANGE | {"instance_type": "g4dn.12xlarge"})
    [new] = set(done["nodes"]) - {old}
    assert "Existing Machines keep g4dn.xlarge" in done["reason"] and done["awaits_proof"] and len(done["nodes"]) == 2
    assert (KEEP in notes_on(cluster, old), KEEP in notes_on(cluster, new)) == (False, True)
    assert live(cluster)["metadata"]["annotations"].get("capacity.cluster-autoscaler.kubernetes.io/gpu-count") != "1"
    assert provider_spec(live(cluster))["spotMarketOptions"] == {"maxPrice": "1"}

    _, fixed = planned_and_done(cluster, T4 | {"instance_type": "g4dn.12xlarge", "replicas": 1})
    assert (fixed["nodes"], KEEP in notes_on(cluster, new)) == ([new], False)
    wait_until(lambda: not cluster.api.list("MachineAutoscaler"), "the MachineAutoscaler to go")


def test_no_cluster_autoscaler_is_created_that_would_resize_the_workers(cluster):
    cluster.api.create(autoscaler_for("ocp4-x7k2p-worker-us-east-1a", 0, 5))
    assert "would also begin to resize ocp4-x7k2p-worker-us-east-1a" in refusal(cluster, RANGE)


def test_idle_nodes_go_first_and_none_whose_drain_is_blocked_or_loses_data(cluster):
    busy, guarded, idle = one(cluster, T4 | {"replicas": 3})["nodes"]
    offer_gpu(cluster, busy)
    gpu_pod(cluster, "training", nodeName=busy)
    pod(cluster.api, "database", guarded)
    protection = budget(cluster.api, "database", 1, 1)
    # As a killed call leaves it, that had found this node idle.
    [marked] = [m for m in cluster.api.list("Machine") if node_name_of(m) == busy]
    annotate(
        cluster, "Machine", marked["metadata"]["name"], {"machine.openshift.io/delete-machine": "gpufleet.openshift"}
    )
    plan, done = planned_and_done(cluster, T4 | {"replicas": 2})
    assert (plan["leaving"], done["nodes"], cluster.api.get("Node", idle)) == ([idle], [busy, guarded], None)

    reason = refusal(cluster, T4 | {"replicas": 1})
    assert "default/training has no controller" in reason and "held by the budget default/database" in reason
    absent = {"name": "t4", "state": "Absent"}
    assert "held by the budget" in refusal(cluster, absent, discard_data=True)
    assert one(cluster, T4 | {"replicas": 1}, discard_data=True)["nodes"] == [guarded]

    cluster.api.delete(protection)
    planned_and_done(cluster, absent, discard_data=[guarded])
    assert (live(cluster), machines_of(SET, cluster.api.list("Machine"))) == (None, [])


def test_a_set_that_another_owns_is_observed_and_never_written(cluster):
    [node] = one(cluster, T4)["nodes"]
    cluster.api.create(autoscaler_for(SET, 1, 2))
    assert "MachineAutoscaler by-hand, which belongs to someone else" in refusal(cluster, T4 | {"replicas": 2})
    cluster.api.delete(autoscaler_for(SET, 1, 2))
    wait_until(lambda: not cluster.api.list("MachineAutoscaler"), "the MachineAutoscaler to go")

    annotate(cluster, "MachineSet", SET, ARGO)
    annotate(cluster, "Node", node, {PROOF_ANNOTATION: "{}"})
    observed = one(cluster, T4 | {"replicas": 1})
    assert (observed["nodes"], observed["changes"]) == ([node], [])
    reason = refusal(cluster, T4 | {"replicas": 2})
    assert "belongs to Argo CD" in reason and json.dumps({"spec": {"replicas": 2}}) in reason
    assert "belongs to Argo CD" in refusal(cluster, T4 | {"state": "absent"})

    cluster.api.create(clouds.worker_set("AWS", "us-east-1a", 0, "gpu"))
    for name in ("us-east-1a", "ocp4-x7k2p-worker-us-east-1a"):
        for state in ("present", "absent"):
            assert "belongs to someone else" in refusal(cluster, T4 | {"name": name, "state": state})


@pytest.mark.deep
def test_a_mistake_in_the_list_or_another_platform_fails_the_task(cluster):
    assert "more than once" in failure_of(call(cluster, T4, T4 | {"name": SET}))
    cluster.api.set_status(manifest("Infrastructure", "cluster"), {"platformStatus": {"type": "VSphere"}})
    assert "this cluster's platform is VSphere" in failure_of(call(cluster, T4))
    assert live(cluster) is None


@pytest.mark.deep
def test_the_role_alone_fails_for_a_set_that_the_cloud_refuses(cluster):
    sets = [T4, {"name": "typo", "instance_type": "g4dn.xlage"}]
    play = {"hosts": "localhost", "gather_facts": False, "roles": ["gpufleet.openshift.gpu_machine_sets"]}
    run = run_playbook([play], {"all": {"vars": {"gpu_machine_sets": sets}}}, cluster=cluster)
    [said] = run.failed_tasks.values()
    assert "ocp4-x7k2p-gpu-typo" in said and "do not exist" in said and live(cluster)["spec"]["replicas"] == 1


def test_a_rendered_set_shrinks_only_by_the_chosen_machine_and_leaves_with_its_file(cluster, tmp_path):
    def render(entry):
        return drafted(cluster, tmp_path, gpu_machine_set={"sets": [entry]})

    busy, idle = one(cluster, T4 | {"replicas": 2})["nodes"]
    pod(cluster.api, "database", busy)
    file = f"machineset_{NAMESPACE}_{SET}.yaml"
    assert file in succeeds(render(T4 | {"replicas": 2}))["tree"]["files"]
    succeeded(oc(cluster, "apply", "-f", tmp_path / file))

    [command] = re.findall(r"`oc (.*?)`", failure_of(render(T4 | {"replicas": 1})))
    succeeded(oc(cluster, *command.split()))
    assert succeeds(render(T4 | {"replicas": 1}))["tree"]["written"] == [file]
    succeeded(oc(cluster, "apply", "-f", tmp_path / file))
    wait_until(lambda: [node_name_of(m) for m in machines_of(SET, cluster.api.list("Machine"))] == [busy], idle)

    cluster.api.delete(cluster.api.get("Pod", "database", "default"), gracePeriodSeconds=0)
    tree = succeeds(render({"name": "t4", "state": "absent"}))["tree"]
    assert (tree["removed"], tree["left"]) == ([file], []) and live(cluster)
