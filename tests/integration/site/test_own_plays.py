"""The roles in a play of the user's own. Another team's DHCP server needs no lab: the role only lists its entries."""

from lab.scenarios import KVM_1, gpu_node
from tests.support.running import run_playbook

NODES = gpu_node(1, KVM_1, "T4") | gpu_node(2, KVM_1, "T4")
FIRST, SECOND = NODES
DHCP = {"role": "gpufleet.openshift.dhcp_reservations", "dhcp_reservations_provider": "external"}


def play(*roles, options=(), hosts="gpu_nodes", group="gpu_nodes", **more):
    inventory = {"all": {"hosts": {KVM_1: {}}}, group: {"hosts": NODES}}
    return run_playbook([{"hosts": hosts, "gather_facts": False, "roles": list(roles), **more}], inventory, *options)


def listed(run):
    return [
        (words[2], words[3])
        for line in run.output.splitlines()
        if len(words := line.split()) == 4 and words[1].startswith("192.")
    ]


def test_a_condition_chooses_a_roles_hosts_and_no_earlier_role_is_repeated():
    removing = DHCP | {"dhcp_reservations_state": "absent", "when": f"inventory_hostname == '{FIRST}'"}
    run = play(removing, DHCP | {"when": f"inventory_hostname == '{SECOND}'"})
    assert run.returncode == 0 and listed(run) == [(FIRST, "absent"), (SECOND, "present")], run.output


def test_nodes_may_be_in_a_group_of_another_name_but_a_play_without_nodes_is_refused():
    assert listed(play(DHCP, hosts="workers", group="workers")) == [(FIRST, "present"), (SECOND, "present")]
    [said] = play(DHCP, hosts="localhost").failed_tasks.values()
    assert "the play has none" in said


def test_a_role_runs_under_its_users_tags_only():
    roles = DHCP | {"tags": ["mine"]}, {"role": "gpufleet.openshift.node_remove", "tags": ["never", "remove"]}
    run = play(*roles, options=("--tags", "mine", "--skip-tags", "remove"))
    assert run.returncode == 0 and len(listed(run)) == 2, run.output
    run = play(*roles, options=("--tags", "remove"))
    assert run.returncode and listed(run) == [] and "node_remove_nodes must name it" in run.folded, run.output


def test_a_certificate_that_cannot_be_read_is_not_taken_for_none():
    variables = {"entitlement_content": "{{ in_a_vault_not_given }}", "entitlement_driver_is_prebuilt": True}
    run = play({"role": "gpufleet.openshift.entitlement"}, vars=variables)
    assert run.returncode and "in_a_vault_not_given" in run.folded, run.output


def test_a_stage_without_work_leaves_a_result():
    run = play(
        {"role": "gpufleet.openshift.amd_operator"},
        vars={"recipes_result": {}},
        tasks=[{"assert": {"that": "amd_operator_result is not changed"}}],
    )
    assert run.returncode == 0, run.output
