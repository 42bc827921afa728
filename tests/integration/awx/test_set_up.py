"""awx.yml with the real awx.awx modules."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from lab import paths
from lab.servers.awx import Awx
from lab.servers.awx_jobs import injected
from lab.servers.awx_objects import APPROVALS, NODES, OPENSHIFT
from lab.servers.awx_rules import survey_defaults
from tests.integration.awx.setting_up import WORKFLOW, set_up, sources

pytestmark = pytest.mark.deep

CLUSTER = {"host": "https://api.ocp4.example.com:6443", "verify_ssl": True}
ENGINE = {"url": "https://engine.example.com/ovirt-engine/api", "username": "gpu@internal", "password": "hush-ovirt"}
VCENTER = {"hostname": "vcenter.example.com", "username": "gpu@vsphere.local", "password": "hush-vcenter"}
VIRT = "https://api.virt.example.com:6443"
CREDENTIALS = [
    {"name": "reader", "type": OPENSHIFT, "inputs": CLUSTER | {"bearer_token": "hush-read"}, "templates": ["plan"]},
    {"name": "writer", "type": OPENSHIFT, "inputs": CLUSTER | {"bearer_token": "hush-write"}, "templates": ["add"]},
    {"name": "tsig", "type": "gpufleet TSIG key", "inputs": {"key_name": "gpu-key", "secret": "hush-tsig"}},
    {"name": "ipa", "type": "gpufleet FreeIPA", "inputs": {"username": "ipa-user", "password": "hush-ipa: 'x'"}},
    {"name": "bmc", "type": "gpufleet BMC", "inputs": {"username": "bmc-user", "password": "hush-bmc"}},
    {"name": "rhel", "type": "gpufleet entitlement", "inputs": {"pem": "hush-cert\nhush-key\n"}},
    {"name": "engine", "type": "gpufleet oVirt", "inputs": ENGINE | {"ca": "The engine's CA"}},
    {"name": "virt", "type": "gpufleet host cluster", "inputs": {"host": VIRT, "token": "hush-virt", "ca": "Its CA"}},
    {"name": "vcenter", "type": "gpufleet vCenter", "inputs": VCENTER | {"ca": "vCenter's CA"}},
]


@pytest.fixture(scope="module")
def required(tmp_path_factory):
    return sources(tmp_path_factory.mktemp("git"), {"gpu_nodes": {}})


@pytest.fixture
def empty(tmp_path):
    with Awx.running(tmp_path) as awx:
        yield awx


@pytest.fixture(scope="module")
def done(required, tmp_path_factory):
    """An AWX after the first run, which took its connection from a variable."""
    with Awx.running(tmp_path_factory.mktemp("awx")) as awx:
        connection = {"controller_host": awx.url, "controller_oauthtoken": awx.token}
        variables = required | {"awx_credentials": CREDENTIALS, "awx_approval_timeout": "600"}
        unset = {"CONTROLLER_HOST": "", "CONTROLLER_OAUTH_TOKEN": ""}
        run = set_up(awx, variables | {"awx_connection": connection}, "-vvv", "--diff", env=unset)
        assert run.returncode == 0, run.failed_tasks
        yield SimpleNamespace(awx=awx, objects=awx.objects, variables=variables, run=run)


def template(objects, name):
    [found] = objects.find("job_templates", name=f"GPU nodes: {name}")
    return found


def role_variables():
    files = (paths.CHECKOUT / "roles").glob("*/defaults/main.yml")
    return {name for file in files for name in yaml.safe_load(file.read_text())}


def test_no_secret_is_printed(done):
    assert "hush-" not in done.run.output and done.awx.token not in done.run.output


def test_a_second_run_only_syncs_the_projects(done):
    done.awx.writes.clear()
    run = set_up(done.awx, done.variables)
    assert (run.returncode, run.changed) == (0, 0), run.output
    assert [re.sub(r"/\d+/", "/N/", path) for _method, path in done.awx.writes] == ["/api/v2/projects/N/update/"] * 2


def test_check_mode_finds_exactly_what_differs(done):
    done.awx.writes.clear()
    named_only = [{key: value for key, value in each.items() if key != "inputs"} for each in CREDENTIALS[:2]]
    changes = {"awx_image": "registry.example.com/gpufleet-ee:0.2.0", "awx_credentials": named_only + CREDENTIALS[2:]}
    run = set_up(done.awx, done.variables | changes, "--check")
    assert (run.returncode, run.changed, done.awx.writes) == (0, 1, []), run.output
    assert re.search(r"Create the execution environment\] \*+\nchanged", run.output)


def test_check_mode_works_before_anything_exists(empty, required):
    run = set_up(empty, required | {"awx_credentials": CREDENTIALS[1:3]}, "--check")
    assert (run.returncode, empty.writes) == (0, []), run.output
    for name in ("gpufleet BMC", "tsig", "playbooks", "plan", "remove"):
        assert f"changed: [localhost] => (item={name})" in run.output


def test_the_workflow_adds_only_after_plan_and_approval(done):
    objects = done.objects
    [workflow] = objects.find("workflow_job_templates", name=WORKFLOW)
    [approval] = objects.find(APPROVALS)

    def name(node):
        return objects.items[node["unified_job_template"]]["name"].removeprefix("GPU nodes: ")

    steps = {name(node): [*map(name, objects.linked(node, "success_nodes"))] for node in objects.find(NODES)}
    assert steps == {"plan": ["approve the plan"], "approve the plan": ["add"], "add": ["verify"], "verify": []}
    assert approval["timeout"] == 600
    assert objects.surveys[workflow["id"]] == objects.surveys[template(objects, "add")["id"]]


def test_a_credential_goes_only_to_its_templates(done):
    def clusters(name):
        attached = done.objects.linked(template(done.objects, name), "credentials")
        return {each["name"] for each in attached} - {each["name"] for each in CREDENTIALS[2:]}

    assert [clusters(name) for name in ("plan", "add", "remove")] == [{"reader"}, {"writer"}, set()]


def test_the_credentials_become_the_roles_variables(done, tmp_path):
    variables = {}
    for credential in done.objects.linked(template(done.objects, "remove"), "credentials"):
        variables |= injected(done.objects, credential, tmp_path)[1]
    assert variables.keys() <= role_variables()
    assert Path(variables["passthrough_vm_ovirt_auth"].pop("ca_file")).read_text() == "The engine's CA"
    assert Path(variables["passthrough_vm_kubevirt_connection"].pop("ca_cert")).read_text() == "Its CA"
    assert Path(variables["passthrough_vm_vsphere_connection"].pop("ca_file")).read_text() == "vCenter's CA"
    assert variables == {
        "dns_records_key_name": "gpu-key",
        "dns_records_key_secret": "hush-tsig",
        "dns_records_key_algorithm": "hmac-sha256",
        "dns_records_ipa_user": "ipa-user",
        "dns_records_ipa_password": "hush-ipa: 'x'",
        "bare_metal_username": "bmc-user",
        "bare_metal_password": "hush-bmc",
        "entitlement_content": "hush-cert\nhush-key\n",
        "passthrough_vm_ovirt_auth": ENGINE,
        "passthrough_vm_kubevirt_connection": {"host": VIRT, "api_key": "hush-virt"},
        "passthrough_vm_vsphere_connection": VCENTER,
    }


def test_an_unanswered_survey_overrides_no_setting_of_the_inventory(done):
    survey = done.objects.surveys[template(done.objects, "add")["id"]]
    settings = {question["variable"] for question in survey["spec"] if not question["variable"].startswith("survey_")}
    assert "gpu_tenancy_mode" in settings and settings <= role_variables()
    assert settings.isdisjoint(survey_defaults(survey))
    for name in ("plan", "add", "stack", "verify"):
        survey = done.objects.surveys[template(done.objects, name)["id"]]
        assert "gpu_health_level" in {question["variable"] for question in survey["spec"]} - {*survey_defaults(survey)}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"awx_image": "", "awx_inventory_url": ""}, "Set awx_image, awx_inventory_url."),
        ({"awx_credentials": {"password": "hush-1"}}, "awx_credentials must be a list"),
        ({"awx_credentials": [CREDENTIALS[2] | {"templates": ["site"]}]}, "Entry 1 of awx_credentials"),
        ({"awx_credentials": [{"name": "absent", "type": OPENSHIFT}]}, 'AWX has no credential "absent"'),
    ],
)
def test_bad_settings_are_named_before_any_change(empty, required, variables, message):
    run = set_up(empty, required | variables, "-vvv")
    assert run.returncode != 0 and message in run.folded, run.failed_tasks
    assert empty.writes == [] and "hush-" not in run.output
