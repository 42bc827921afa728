"""What site.yml must find before its first change. The lab stays untouched throughout."""

import json

import pytest

from lab import paths
from lab.hardware import Sysfs, profile
from lab.scenarios import KVM_1, KVM_2, gpu_node
from lab.servers.dhcpd import existing_mac
from lab.tampering import Tampering
from plugins.plugin_utils.stages.table import STAGES
from tests.support.access import expired_token
from tests.support.field_failures import BY_PLAN
from tests.support.running import run_playbook
from tests.support.servers import snapshot

FIRST, SECOND = "gpu-1.ocp4.example.com", "gpu-2.ocp4.example.com"


def nodes(**second):
    """A good node, and a second with these variables."""
    return gpu_node(1, KVM_1, "L40S", 2) | {SECOND: gpu_node(2, KVM_2, "T4")[SECOND] | second}


@pytest.fixture(autouse=True)
def nothing_changes(lab):
    before = snapshot(lab)
    yield
    assert snapshot(lab) == before


def error_of(run):
    """Of a run that preflight has stopped."""
    assert run.returncode and run.changed == 0 and not run.report["ok"] and run.report["changes"] == [], run.output
    assert all(result == "not started" or result.startswith("FAILED at") for result in run.results.values())
    return " ".join(run.errors.values())


def test_check_mode_plans_every_stage(site):
    run = site(nodes(), "--check", "--diff")
    assert run.returncode == 0, run.output
    for planned in (
        "192.0.2.32",
        "fixed-address 192.0.2.31",
        "Subscription openshift-nfd/nfd",
        "gpu-cluster-policy",
    ):
        assert any(planned in line for line in run.output.splitlines() if line.startswith("+")), planned
    assert run.results == {FIRST: "planned", SECOND: "planned"}


def test_new_nodes_are_refused_where_a_cloud_provider_would_not_know_them(lab, site):
    with Tampering(lab.cluster) as changed:
        changed.set_status(changed.one("Infrastructure"), platformStatus={"type": "VSphere"})
        said = error_of(site(nodes()))
    assert FIRST in said and SECOND in said and "platform VSphere" in said


def test_all_mistakes_in_the_inventory_are_named_at_once(site):
    inventory = nodes(gpu_node_ip="192.0.2.300", gpu_node_hypervisor="kvm-9") | {
        f"gpu-{number}.ocp4.example.com": variables | {"gpu_node_mac": mac}
        for number, mac in ((3, "52:54:00:AB:CD:EF"), (4, "52-54-00-ab-cd-ef"))
        for variables in gpu_node(number, KVM_2, "T4").values()
    }
    said = error_of(site(inventory))
    assert "192.0.2.300" in said and "is not an IP address" in said and "kvm-9" in said
    assert "gpu-3.ocp4.example.com and gpu-4.ocp4.example.com have the same MAC 52:54:00:ab:cd:ef" in said


@pytest.mark.parametrize(
    ("second", "causes"),
    [
        ({"gpu_node_ip": "192.0.2.21"}, ["192.0.2.21 belongs to Node compute-1"]),
        ({"gpu_node_ip": "203.0.113.9"}, ["9.113.0.203.in-addr.arpa is outside every zone"]),
        ({"gpu_node_mac": existing_mac("192.0.2.21")}, ["compute-1", "dhcpd.conf"]),
        ({"gpu_node_gpus": {"model": "T4", "count": 3}}, [KVM_2, "T4", "free"]),
    ],
    ids=["address of a node", "address outside the site", "MAC of a node", "no free card"],
)
def test_a_clash_with_the_site_stops_all_nodes(site, second, causes):
    run = site(nodes(**second))
    assert all(cause in error_of(run) for cause in causes) and run.results[SECOND].startswith("FAILED"), run.output


def test_a_wrong_cluster_stops_even_a_single_stage(site):
    said = error_of(site(nodes(), "--tags", "dns_records", preflight_cluster_domain="prod.example.com"))
    assert "Wrong cluster" in said and "is ocp4.example.com" in said and "not prod.example.com" in said


def test_an_expired_token_is_named_and_stays_secret(lab, site):
    token = expired_token(lab.cluster)
    connection = {"host": lab.cluster.url, "api_key": token, "ca_cert": str(lab.cluster.authority.certificate)}
    run = site(nodes(), "-vvv", gpu_cluster_connection=connection)
    assert "the token has expired" in error_of(run) and token not in run.output


def test_an_inventory_without_gpu_nodes_is_no_success(site):
    assert "no hosts in the group gpu_nodes" in " ".join(site({}).failed_tasks.values())


def test_an_unreachable_server_stops_only_the_nodes_that_need_it(lab):
    away = {"ansible_connection": "ssh", "ansible_ssh_executable": str(lab.sandbox.folder / "bin/no-route")}
    lab.sandbox.write_program("no-route", ["sh", "-c", "echo 'No route to host' >&2; exit 255"])
    inventory = lab.inventory_with(
        nodes(gpu_node_hypervisor="kvm-away") | gpu_node(3, KVM_1, "L40S", dns_records_host="ns-away")
    )
    inventory["all"]["hosts"] |= {"kvm-away": away, "ns-away": away}
    stages = ("--check", "--tags", "dns_records,passthrough_vm")
    run = run_playbook(paths.CHECKOUT / "playbooks/site.yml", inventory, *stages, report=True)
    assert run.returncode and list(run.results.values()) == [
        "planned",
        "FAILED at passthrough_vm",
        "FAILED at dns_records",
    ]
    hypervisor, dns = run.errors.values()
    assert hypervisor.startswith("On kvm-away: It is unreachable") and dns.startswith("On ns-away: It is unreachable")


def test_the_plan_gathers_the_problems_of_every_stage_and_node(lab, tmp_path):
    hosts = {}
    for number in BY_PLAN:
        sysfs = Sysfs(tmp_path / f"sys-{number}")
        sysfs.add_server([], iommu=number != 6)
        group = {5: 2, 6: None, 8: 20}[number]  # the NIC's, none, and one of its own
        sysfs.add("0000:31:00.0", profile("T4").devices[0], group, "vfio-pci", [16], boot_vga=number == 8)
        hosts[f"kvm-{number}.example.com"] = lab.hypervisors[KVM_2].host_vars() | {
            "passthrough_vm_sysfs_root": str(sysfs.root)
        }
    wanted = {name: own for n in BY_PLAN for name, own in gpu_node(n, f"kvm-{n}.example.com", "T4").items()}
    wanted["gpu-5.ocp4.example.com"]["gpu_node_ip"] = "203.0.113.9"
    inventory = lab.inventory_with(wanted, {"nvidia_operator_channel": "v99", "report_dir": str(tmp_path)})
    inventory["all"]["hosts"] |= hosts

    run = run_playbook(paths.CHECKOUT / "playbooks/plan.yml", inventory)
    findings = json.loads((tmp_path / "gpufleet-plan.json").read_text())["findings"]
    said = {(finding["id"], finding["object"][:5]): finding["evidence"] for finding in findings}
    assert run.returncode and "no channel v99" in said["nvidia_operator", "gpu-5"], run.output
    assert "outside every zone" in said["dns_records", "gpu-5"]
    assert [
        number for number, words in BY_PLAN.items() if words not in said["passthrough_vm", f"gpu-{number}"]
    ] == [], said


def test_roles_that_a_condition_skips_do_nothing(lab):
    roles = [{"role": f"gpufleet.openshift.{stage}", "when": False} for stage in STAGES if stage != "gpu_count"]
    run = run_playbook([{"hosts": "gpu_nodes", "gather_facts": False, "roles": roles}], lab.inventory_with(nodes()))
    assert (run.returncode, run.changed) == (0, 0), run.output


@pytest.mark.parametrize("answer", ["survey_node_ip=192.0.2.31", "survey_node_gpu_model=T4", "survey_node_name=gpu-1"])
def test_a_survey_that_describes_a_node_without_naming_it_runs_on_none(site, answer):
    run = site(gpu_node(1, KVM_1, "L40S"), "-e", answer)
    [said] = run.failed_tasks.values()
    assert "Set survey_node_fqdn" in said and run.report is None, run.output
