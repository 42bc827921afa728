from lab import paths
from tests.support.running import run_playbook
from tests.support.servers import molecule_lab, objects, snapshot


def test_it_names_the_budget_the_blocked_pods_and_the_sick_pod_and_changes_nothing():
    lab = molecule_lab("legacy")
    before = snapshot(lab)

    run = run_playbook(paths.CHECKOUT / "playbooks/site.yml", lab.inventory, report=True)

    assert run.returncode and snapshot(lab) == before, run.output
    [((stage, _), said)] = run.errors.items()
    assert stage == "entitlement"
    pods = objects(lab, "v1", "Pod", "openshift-storage")
    budgets = objects(lab, "policy/v1", "PodDisruptionBudget", "openshift-storage")
    assert (len(pods), len(budgets)) == (3, 2)
    assert [name for name in [*pods, *budgets] if f"openshift-storage/{name}" not in said] == []
    assert "CrashLoopBackOff" in said
    assert "compute-0" in run.output.partition("Nodes that already show a GPU")[2].partition("TASK")[0]
