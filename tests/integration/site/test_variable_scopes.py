"""Two nodes get different values of every role variable. Each is refused, or holds for its own node alone."""

import re

import pytest

from lab.scenarios import KVM_1, gpu_node
from plugins.plugin_utils.settings.variables import CHOICES, CLUSTER, NODE, SERVER, UNITED, VARIABLES
from plugins.plugin_utils.stages.records import Description
from plugins.plugin_utils.stages.run import Run
from tests.support.describing import described
from tests.support.running import run_playbook

FIRST, SECOND = "gpu-1.ocp4.example.com", "gpu-2.ocp4.example.com"
# These make one call for each batch of nodes that agree on all the role's variables.
BATCHED_ROLES = ("dns_records", "dhcp_reservations")


def of_scope(*scopes):
    return [variable for variable in VARIABLES.values() if variable.scope in scopes]


def another_value(variable):
    if variable.is_switch:
        return not variable.default
    if isinstance(variable.default, int):
        return variable.default + 1
    if variable.name in CHOICES:
        return next(choice for choice in CHOICES[variable.name] if choice != variable.default)
    if variable.name == "gpu_catalogue":
        return [{"name": "T4", "system": "other"}]
    return {dict: {"other": "s3cret"}, list: ["other"]}.get(type(variable.default), f"s3cret-{variable.name}")


def inventory(*own):
    """gpu-1 has the defaults, and each further node these variables."""
    hosts = [gpu_node(number, KVM_1, "T4", **variables) for number, variables in enumerate([{}, *own], 1)]
    return {"all": {"hosts": {KVM_1: {}}}, "gpu_nodes": {"hosts": {k: v for host in hosts for k, v in host.items()}}}


def test_cluster_and_server_variables_that_differ_are_refused_even_in_a_narrowed_run():
    shared = of_scope(CLUSTER, SERVER)
    hosts = inventory({variable.name: another_value(variable) for variable in shared})
    [said] = run_playbook("gpufleet.openshift.site", hosts, "--limit", FIRST).failed_tasks.values()
    refused = dict(re.findall(rf"(\w+) holds for [^,]*, but ({FIRST} .*?{SECOND} .*?)\. (?:Set|Give)", said))
    assert sorted(refused) == sorted(variable.name for variable in shared)
    assert [variable.name for variable in shared if variable.is_secret and "s3cret" in refused[variable.name]] == []


def test_equal_values_in_another_spelling_agree_and_nonsense_is_refused(tmp_path):
    spelt = {"nfd_repair_crds": " Yes", "nfd_label_timeout": "600", "nfd_approval": "automatic ", "nfd_namespace": ""}
    hosts = inventory(spelt | {"bare_metal_iso": "{{ in_a_vault_not_given }}"})
    assert described(tmp_path, hosts, "--skip-tags", "bare_metal")["consent"], "it was read to the end"

    wrong = {
        "gpu_tenancy_mode": "on",
        "passthrough_vm_apply_drift": "ture",
        "node_join_timeout": "1h",
        "passthrough_vm_memory": 131072,
    }
    [said] = run_playbook(
        "gpufleet.openshift.site", inventory(wrong), "-e", "gpu_sharing=mig", report=True
    ).errors.values()
    assert all(f"{SECOND}: {name} is " in said for name in wrong) and "did you mean gpu_sharing_mode?" in said


def test_a_template_is_compared_by_what_it_reads_and_one_that_fails_is_named():
    def refusal(first, *options, **second):
        hosts = inventory(second)
        hosts["gpu_nodes"]["vars"] = first
        task = {"gpufleet.openshift._check_variables": {"role": "gpu_tenancy"}, "run_once": True}
        run = run_playbook([{"hosts": "gpu_nodes", "gather_facts": False, "tasks": [task]}], hosts, *options)
        return " ".join(run.failed_tasks.values())

    shared = {"gpu_tenancy_image": "{{ image }}", "image": "{{ site }}/{{ 999999999 | random }}", "site": "a"}
    assert refusal(shared) == "" and "gpu_tenancy_image holds for the whole cluster" in refusal(shared, site="b")
    assert f"{SECOND}: gpu_tenancy_quotas cannot be read" in refusal({}, "-l", FIRST, gpu_tenancy_quotas="{{ nope }}")


def test_a_password_in_an_address_is_in_no_result(tmp_path):
    typed = {"bare_metal_iso": "https://user:s3cret@files.example.com/a.iso", "bare_metal_bmc": "root:s3cret@bmc"}
    read = str(described(tmp_path, inventory(typed)))
    assert "s3cret" not in read and "https://files.example.com/a.iso" in read


def test_node_variables_are_each_nodes_own_and_lists_are_united(tmp_path):
    variables = [variable for variable in of_scope(NODE, UNITED) if not variable.is_secret]
    read = described(tmp_path, inventory({variable.name: another_value(variable) for variable in variables}))
    for variable in variables:
        other = another_value(variable)
        if variable.scope == UNITED:
            assert read["united"][variable.name] == [*variable.default, *other]
            continue
        assert [node["settings"][variable.role][variable.short_name] for node in read["nodes"]] == [
            variable.read(""),
            other,
        ]
        if variable.is_switch:
            assert read["consent"][variable.name] == [SECOND if other else FIRST], variable.name


@pytest.mark.parametrize("role", BATCHED_ROLES)
def test_nodes_that_differ_in_any_setting_get_calls_of_their_own(tmp_path, role):
    own = [{variable.name: another_value(variable)} for variable in VARIABLES.values() if variable.role == role]
    hosts = inventory({}, *({f"{role}_provider": "dnsmasq"} if f"{role}_provider" in each else each for each in own))
    hosts["gpu_nodes"]["vars"] = {f"{role}_host": "ns1"}
    nodes = described(tmp_path, hosts, entries=[role])["nodes"]
    assert [node["served"][role]["caller"] for node in nodes] == [FIRST, FIRST, *(node["host"] for node in nodes[2:])]


def test_consent_covers_the_cluster_only_when_the_whole_inventory_gives_it(tmp_path):
    name = "nvidia_operator_restart_drivers"
    whole = described(tmp_path, inventory({}), "-e", f"{name}=true")
    narrowed = described(tmp_path, inventory({}), "-e", f"{name}=true", "--limit", SECOND)
    left_out = [Run(Description(**read), [], []).left_out for read in (whole, narrowed)]
    assert [read["consent"][name] for read in (whole, narrowed)] == [True, [SECOND]] and left_out == [[], [FIRST]]

    # A survey's node may be the inventory's only one, on a cluster that has more.
    surveyed = described(tmp_path, inventory() | {"gpu_nodes_surveyed": {"hosts": {FIRST: {name: True}}}})
    assert surveyed["consent"][name] == [FIRST]

    # The play's variables outrank the inventory's, and may differ from host to host.
    by_play = {name: f"{{{{ inventory_hostname == '{FIRST}' }}}}"}
    assert described(tmp_path, inventory({name: True}), play_variables=by_play)["consent"][name] == [FIRST]
