"""A node's life through the templates that awx.yml made: real ansible-runner, survey answers, injected credentials."""

import pytest
import yaml

from lab import paths
from lab.ansible_env import ansible_environment
from lab.sandbox import Sandbox
from lab.scenarios import KVM_1, KVM_2, Lab, gpu_node
from lab.servers.awx import Awx
from lab.servers.awx_jobs import Jobs
from lab.servers.awx_objects import OPENSHIFT
from lab.servers.bind import DynamicBind
from tests.integration.awx.setting_up import WORKFLOW, set_up, sources
from tests.support.servers import assert_gpu_node, objects

pytestmark = pytest.mark.deep

NODE, ADDRESS = "gpu-1.ocp4.example.com", "192.0.2.31"
ANSWERS = {
    "survey_node_fqdn": NODE,
    "survey_node_ip": ADDRESS,
    "survey_node_hypervisor": KVM_1,
    "survey_node_gpu_model": "L40S",
    "survey_node_gpu_count": 2,
}
ACCOUNTS = {"plan": ["plan", "stack plan", "upgrade check", "diagnose"], "run": ["add", "stack", "verify", "remove"]}


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox)
        started.dns = DynamicBind(sandbox)
        started.start()
        yield started


@pytest.fixture(scope="module")
def credentials(lab):
    tsig = {"key_name": lab.dns.KEY, "secret": lab.dns.secret}
    listed = [{"name": "DNS", "type": "gpufleet TSIG key", "inputs": tsig}]
    for account, templates in ACCOUNTS.items():
        for item in yaml.safe_load_all((paths.CHECKOUT / f"rbac/{account}.yml").read_text()):
            lab.cluster.api.create(item)
        inputs = {
            "host": lab.cluster.url,
            "bearer_token": lab.cluster.token("gpufleet", f"gpufleet-{account}"),
            "verify_ssl": True,
            "ssl_ca_cert": lab.cluster.authority.certificate.read_text(),
        }
        listed.append({"name": account, "type": OPENSHIFT, "inputs": inputs, "templates": templates})
    return listed


@pytest.fixture(scope="module")
def jobs(lab, credentials, tmp_path_factory):
    """The inventory holds no secret and no kubeconfig, and only another node."""
    inventory = lab.inventory_with(gpu_node(2, KVM_2, "T4"))
    for name in ("gpu_cluster_connection", "dns_records_key_name", "dns_records_key_secret"):
        del inventory["gpu_nodes"]["vars"][name]
    variables = sources(tmp_path_factory.mktemp("git"), inventory) | {"awx_credentials": credentials}
    with Awx.running(tmp_path_factory.mktemp("awx")) as awx:
        run = set_up(awx, variables)
        assert run.returncode == 0, run.failed_tasks
    environment = ansible_environment() | {"ANSIBLE_NOCOLOR": "1", "ANSIBLE_VERBOSITY": "3"}
    del environment["KUBECONFIG"]
    # So that ~/.kube/config is not the user's.
    return Jobs(awx.objects, environment | {"HOME": str(tmp_path_factory.mktemp("home"))})


def report_of(job, credentials):
    assert job.is_successful, job.output[-6000:]
    secrets = [each["inputs"].get("secret") or each["inputs"]["bearer_token"] for each in credentials]
    assert not any(secret in f"{job.output} {job.artifacts}" for secret in secrets), "a secret was shown"
    return job.artifacts.get("gpufleet")


def results(report):
    return report["kind"], {node["name"]: node["result"] for node in report["nodes"]}


def gpu_nodes(lab):
    return [name for name in objects(lab, "v1", "Node") if name.startswith("gpu-")]


def test_a_node_is_planned_approved_added_verified_diagnosed_and_removed(lab, jobs, credentials):
    workflow = jobs.launch_workflow(WORKFLOW, ANSWERS | {"recipes_tuning": "false"})
    [plan] = workflow.jobs
    assert results(report_of(plan, credentials)) == ("plan", {NODE: "planned"})
    assert (lab.dns.query(NODE, "A"), lab.hypervisors[KVM_1].running_guests(), gpu_nodes(lab)) == ([], [], [])

    workflow.approve()
    assert [results(report_of(job, credentials)) for job in workflow.jobs[1:]] == [
        ("run", {NODE: "CUDA passed"}),
        ("verification", {NODE: "CUDA passed"}),
    ]
    assert_gpu_node(lab, NODE, ADDRESS, KVM_1, ["10de:26b9", "10de:22ba"] * 2, gpus=2)
    assert gpu_nodes(lab) == [NODE]

    diagnosis = jobs.launch("GPU nodes: diagnose", ANSWERS)
    assert results(report_of(diagnosis, credentials)) == ("diagnosis", {NODE: "no broken link"})

    checked = report_of(jobs.launch("GPU nodes: upgrade check", {"upgrade_check_version": "4.22"}), credentials)
    assert (checked["verdict"], checked["target"]) == ("ready", "4.22") and NODE in checked["reboots"]

    answers = {"stack_node_selector": "", "gpu_sharing_mode": "time-slicing", "gpu_sharing_replicas": 2}
    foreseen = report_of(jobs.launch("GPU nodes: stack plan", answers), credentials)
    assert results(foreseen) == ("plan", {NODE: "planned"}) and foreseen["changes"]
    assert results(report_of(jobs.launch("GPU nodes: stack", {}), credentials)) == ("run", {NODE: "CUDA passed"})

    disks = sorted(lab.hypervisors[KVM_1].images.rglob(f"{NODE}*.qcow2"))
    report_of(jobs.launch("GPU nodes: remove", ANSWERS | {"node_remove_nodes": NODE}), credentials)
    assert (lab.dns.query(NODE, "A"), lab.hypervisors[KVM_1].running_guests(), gpu_nodes(lab)) == ([], [], [])
    # The survey's default is the text "false".
    assert disks and all(disk.exists() for disk in disks)
