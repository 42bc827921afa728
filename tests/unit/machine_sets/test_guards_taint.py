"""The guard's taint in the templates of our MachineSets."""

import pytest

from lab import clouds
from plugins.module_utils.kube.custom_resources import apply_changes
from plugins.module_utils.kube.kinds import MACHINE_SET
from plugins.module_utils.kube.objects import MANAGED_BY
from plugins.module_utils.machines.machine_sets.machine_api import NAMESPACE, machine_spec, provider_spec
from plugins.module_utils.machines.machine_sets.platforms import PLATFORMS
from plugins.module_utils.machines.machine_sets.template import Workers
from plugins.module_utils.machines.owners import MACHINE
from plugins.module_utils.stack.tenancy.gpu_stack import GpuStack
from plugins.module_utils.stack.tenancy.guard_record import GuardRecord
from plugins.module_utils.stack.tenancy.later_taints import LaterTaints
from plugins.module_utils.stack.tenancy.plan import Plan
from plugins.module_utils.stack.tenancy.taints import TAINTS
from tests.unit.operators.fake_cluster import FakeCluster

SITES = {"key": "team", "value": "a", "effect": "NoSchedule"}


def gpu_set(labels=MANAGED_BY, size="Standard_NC4as_T4_v3"):
    item = clouds.worker_set("Azure", "1", pool="gpu")
    item["metadata"]["labels"] = dict(labels)
    item["spec"]["template"]["spec"]["taints"] = [SITES]
    item["spec"]["template"]["spec"]["providerSpec"]["value"]["vmSize"] = size
    return item


def guard(cluster, joining=(), check=False):
    changes, _warnings = LaterTaints(GpuStack.read(cluster), (), joining, ()).plan(cluster, ["nvidia"], check)
    return [name for name in apply_changes(cluster, changes, check)["written"] if name.startswith("Machine")]


def test_a_set_has_the_taint_until_the_guard_takes_it_off_the_set_and_its_machines():
    cluster = FakeCluster(own := gpu_set())
    assert (len(guard(cluster)), guard(cluster)) == (1, [])
    assert machine_spec(own)["taints"] == [SITES, TAINTS["nvidia"]]
    cluster.add(machine := MACHINE.new("later", NAMESPACE, spec=machine_spec(own)))
    (plan := Plan(GpuStack.read(cluster))).add_untaints(cluster, GuardRecord())
    plan.apply(cluster, GuardRecord(), 0)
    assert [machine_spec(item)["taints"] for item in (own, machine)] == [[SITES], [SITES]]


@pytest.mark.parametrize(
    "other",
    [
        gpu_set(labels={}),
        gpu_set(labels={**MANAGED_BY, "argocd.argoproj.io/instance": "gpus"}),
        gpu_set(size="Standard_ND96isr_MI300X_v5"),
    ],
)
def test_not_anothers_set_nor_one_whose_operands_may_not_tolerate_it(other):
    assert guard(FakeCluster(other)) == []


def test_somebodys_copy_of_a_tainted_set_keeps_its_taint():
    guard(cluster := FakeCluster(copy := gpu_set()))
    copy["metadata"]["labels"] = {}
    cluster.add(MACHINE.new("theirs", NAMESPACE, **copy["spec"]["template"]))
    (plan := Plan(GpuStack.read(cluster))).add_untaints(cluster, GuardRecord())
    assert plan.later_taints == []


def test_a_plan_names_a_set_that_the_run_is_still_to_make():
    joining = ["ocp-gpu-t4-new-1", "ocp-gpu-t4-new-2", "compute-3"]
    assert guard(FakeCluster(), joining, check=True) == [f"{MACHINE_SET.name} {NAMESPACE}/ocp-gpu-t4"]


def test_a_set_that_changes_its_vendor_loses_the_taint_that_the_new_operands_do_not_tolerate():
    guard(FakeCluster(own := gpu_set()))
    azure = PLATFORMS["Azure"]
    hardware = azure.hardware(provider_spec(gpu_set(size="Standard_ND96isr_MI300X_v5")))
    assert machine_spec(Workers(azure, []).updated(own, "gpu", hardware, ""))["taints"] == [SITES]
