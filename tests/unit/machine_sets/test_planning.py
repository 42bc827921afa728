"""The plan for one set, in states that the lab's Machine API does not reach."""

import pytest

from lab import clouds
from plugins.module_utils.consent import Consent
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.merging import merge
from plugins.module_utils.machines.machine_sets.instance_types import Hardware
from plugins.module_utils.machines.machine_sets.plan import Planner, SetPlan, object_name_of
from plugins.module_utils.machines.machine_sets.platforms import PLATFORMS
from plugins.module_utils.machines.machine_sets.request import SetRequest
from plugins.module_utils.machines.machine_sets.scale_down import ScaleDown
from plugins.module_utils.machines.machine_sets.state import MachineApiState
from plugins.module_utils.machines.machine_sets.template import Workers

AWS, SET, T4 = PLATFORMS["AWS"], "ocp4-x7k2p-gpu-t4", "g4dn.xlarge"
WORKER = clouds.worker_set("AWS", "us-east-1a")
OURS, _ = Workers(AWS, [WORKER]).derive(SET, "t4", Hardware(T4), "")


def machine(name, **status):
    metadata = {"name": name, "ownerReferences": [{"kind": "MachineSet", "name": SET}]}
    return {"metadata": metadata, "spec": OURS["spec"]["template"]["spec"], "status": status}


def planned(request, *sets, machines=(), autoscalers=()):
    by_name = {item["metadata"]["name"]: item for item in sets}
    state = MachineApiState(AWS, clouds.CLUSTER_ID, by_name, machines, {}, autoscalers, None)
    plan = SetPlan(request, object_name_of(request.name, state))
    Planner(state, plan, "proof").plan_present(ScaleDown(None, {}, Consent()))
    return plan


def changes(plan):
    return [write.description for write in plan.writes]


@pytest.mark.parametrize("authority", [{"spec": "ClusterAPI"}, {"spec": "MachineAPI", "status": "Migrating"}])
def test_a_set_under_cluster_api_is_only_observed(authority):
    mirror = merge(OURS, {part: {"authoritativeAPI": value} for part, value in authority.items()})
    assert changes(planned(SetRequest("t4", T4, replicas=0), mirror)) == []
    with pytest.raises(GpuFleetError, match=r'belongs to Cluster API.*"replicas": 2'):
        planned(SetRequest("t4", T4, replicas=2), mirror)


def test_a_set_derived_from_a_mirror_of_cluster_api_is_not_paused():
    paused = {"authoritativeAPI": "ClusterAPI"}
    plan = planned(SetRequest("t4", T4), merge(WORKER, {"spec": paused | {"template": {"spec": paused}}}))
    assert "ClusterAPI" not in str(plan.writes[0].diff["after"]) and T4 in str(plan.writes[0].diff["after"])


def test_a_hand_made_copy_of_our_set_is_not_ours():
    with pytest.raises(GpuFleetError, match="belongs to someone else"):
        planned(SetRequest("copy", T4, replicas=2), merge(OURS, {"metadata": {"name": "ocp4-x7k2p-gpu-copy"}}))


def test_a_failed_machine_goes_with_no_other_marked_that_would_tie_with_it():
    machines = [machine("a", phase="Provisioned"), machine("b", phase="Failed", errorMessage="quota")]
    plan = planned(SetRequest("t4", T4, replicas=1), merge(OURS, {"spec": {"replicas": 2}}), machines=machines)
    assert changes(plan) == [f"change MachineSet {SET} from 2 to 1 replicas"]


def test_a_lost_instance_is_not_replaced_unasked():
    lost = machine("a", phase="Failed", errorMessage="can't find created instance", nodeRef={"name": "ip-1"})
    plan = planned(SetRequest("t4", T4, replicas=1), merge(OURS, {"spec": {"replicas": 1}}), machines=[lost])
    assert (changes(plan), plan.missing) == ([], 0)


def test_a_full_range_of_older_machines_is_not_raised_for_a_proof():
    request = SetRequest("t4", "g6.xlarge", size_range=(0, 1))
    plan = planned(request, merge(OURS, {"spec": {"replicas": 1}}), machines=[machine("a", nodeRef={"name": "ip-1"})])
    assert (plan.awaits_proof, plan.is_provable, plan.wanted, "replicas" in changes(plan)[0]) == (True, False, 0, False)


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        (SetRequest("x" * 43, T4), "Shorten it by 1"),
        (SetRequest("t4", "g5g.xlarge"), "needs an arm64 image"),
        (SetRequest("t4", T4, size_range=(0, 1)), "has no MachineAutoscalers"),
    ],
)
def test_what_cannot_work_is_refused(request_, said):
    with pytest.raises(GpuFleetError, match=said):
        planned(request_, WORKER, OURS, autoscalers=None)
