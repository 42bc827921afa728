from lab import paths
from lab.toolkit import ACCEPT_MOUNTS, ACCEPT_VARIABLE, STRATEGY
from tests.support.running import run_playbook
from tests.support.servers import molecule_lab, objects
from tests.support.tenants import gpus_seen, policy_env, set_policy, wait_for_the_hook

lab = molecule_lab("tenancy")
cluster = lab.cluster


def test_with_cdi_off_the_guard_has_closed_the_leak():
    assert policy_env(cluster) == {ACCEPT_VARIABLE: "false", ACCEPT_MOUNTS: "true", STRATEGY: "volume-mounts"}
    assert gpus_seen(cluster, "rhods-notebooks", "compute-0") == 0
    assert gpus_seen(cluster, "team-a", "compute-0", gpus=1) == 1


def test_switched_off_it_leaves_nothing_behind():
    options = ["--tags", "gpu_tenancy", "-e", "gpu_tenancy_state=absent"]
    run = run_playbook(paths.CHECKOUT / "playbooks/site.yml", lab.inventory, *options)
    assert run.returncode == 0, run.output
    assert policy_env(cluster) == {}
    assert "nvidia.com/gpu" not in str([node["spec"] for node in objects(lab, "v1", "Node").values()])
    for kind in ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ResourceQuota", "HardwareProfile"):
        assert cluster.api.list(kind) == []
    wait_for_the_hook(cluster)
    assert gpus_seen(cluster, "rhods-notebooks", "compute-0") == 4


def test_with_cdi_on_the_runtime_class_leaks():
    set_policy(cluster, {"cdi": {"enabled": True}})
    assert gpus_seen(cluster, "rhods-notebooks", "compute-0") == 0
    assert gpus_seen(cluster, "rhods-notebooks", "compute-0", runtimeClassName="nvidia") == 4
