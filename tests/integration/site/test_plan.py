"""plan.yml against what site.yml then does, each under its own RBAC role; then verify.yml and diagnose.yml."""

import json
import re

import pytest
import yaml

from lab import field_faults, legacy_workloads, paths
from lab.sandbox import Sandbox
from lab.scenarios import Lab
from lab.tampering import Tampering
from tests.support.running import run_playbook
from tests.support.servers import snapshot
from tests.support.story import step

ACCOUNT = "system:serviceaccount:gpufleet:gpufleet-"
MARKUP = "<script>alert(1)</script> {{ 6 * 7 }}"


class Operator:
    """Runs playbooks as AWX would: with a token, and no kubeconfig."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        for file in ("plan.yml", "run.yml"):
            for item in yaml.safe_load_all((paths.CHECKOUT / "rbac" / file).read_text()):
                lab.cluster.api.create(item)
        # Bound everywhere, since the operator's namespace is yet to be made.
        role, binding, _ = yaml.safe_load_all((paths.CHECKOUT / "rbac/health.yml").read_text())
        lab.cluster.api.create(role)
        lab.cluster.api.create(binding | {"kind": "ClusterRoleBinding", "metadata": role["metadata"]})
        self.inventory = yaml.safe_load(lab.inventory.read_text())
        del self.inventory["gpu_nodes"]["vars"]["gpu_cluster_connection"]

    def play(self, playbook, role, kind, *options, inventory=None):
        cluster = self.lab.cluster
        env = {
            "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "true",
            "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
            "K8S_AUTH_HOST": cluster.url,
            "K8S_AUTH_API_KEY": cluster.token("gpufleet", f"gpufleet-{role}"),
            "K8S_AUTH_SSL_CA_CERT": str(cluster.authority.certificate),
        }
        inventory = self.inventory if inventory is None else inventory
        run = run_playbook(
            f"gpufleet.openshift.{playbook}", inventory, "-e", f"report_dir={self.folder}", *options, env=env
        )
        file = self.folder / f"gpufleet-{kind}.json"
        assert file.exists(), run.output
        report = json.loads(file.read_text())
        file.unlink()
        self.last_output = run.output
        assert report["ok"] == (run.returncode == 0), run.output
        return report, run


def plan_and_run(operator):
    lab = operator.lab
    before = snapshot(lab)
    plan, run = operator.play("plan", "plan", "plan")
    assert plan["ok"] and run.changed == 0, run.output
    assert re.search(r"\nOK: the plan on .*\nNODE ", run.output), "it starts with its verdict and nodes"
    assert snapshot(lab) == before and lab.cluster.writes([f"{ACCOUNT}plan"]) == []
    assert "patch certificatesigningrequests" in str(plan["findings"]) and "+" in plan["file_diffs"][0]

    done, run = operator.play("site", "run", "run")
    assert done["ok"] and {node["result"] for node in done["nodes"]} == {"CUDA passed"}, run.output
    assert (done["changes"], done["reboots"], done["operators"]) == (
        plan["changes"],
        plan["reboots"],
        plan["operators"],
    )

    # The report is not the only witness: the audit log names nothing that the plan did not.
    planned, by_chance = str(plan["changes"]), {"pods", "certificatesigningrequests", "installplans", "secrets"}
    written = [entry["objectRef"] for entry in lab.cluster.writes([f"{ACCOUNT}run"])]
    names = {ref["name"] for ref in written if ref["resource"] not in by_chance}
    pools = {ref["name"] for ref in written if ref["resource"] == "machineconfigpools"}
    assert {name for name in names - pools if name not in planned} == set()
    assert set(re.findall(r"(?:create|write) \w+ (?:[\w-]+/)?([\w.-]+)", planned)) <= names
    return plan


@pytest.fixture(scope="module")
def operator(lab, tmp_path_factory):
    return Operator(lab, tmp_path_factory.mktemp("reports"))


@step
def test_default(operator):
    plan = plan_and_run(operator)
    # How many lines of progress there are depends on the machine.
    assert len([line for line in operator.last_output.splitlines() if not line.startswith("  ... [")]) <= 192
    ending = re.search(r"^```text\n(NODE .*?)^```", (paths.CHECKOUT / "README.md").read_text(), re.M | re.S)[1]
    table, verdict = ending.rstrip().rsplit("\n", 1)
    assert f"{table}\n{verdict.removesuffix('.')}" in operator.last_output, operator.last_output[-3000:]
    assert any(diff.startswith("--- ClusterPolicy gpu-cluster-policy") for diff in plan["object_diffs"])
    assert plan["reboots"] == [] and len(plan["operators"]) == 2
    assert operator.play("plan", "run", "plan")[0]["changes"] == []


@step
def test_verification_tests_again_and_sees_a_missing_card(operator):
    report, run = operator.play("verify", "run", "verification", inventory={})
    assert [node["result"] for node in report["nodes"]] == ["CUDA passed"] * 2 and run.changed == 0, run.output
    assert [(row["used"], row["free"]) for row in report["gpus"]] == [(0, 2), (0, 1)]
    assert [finding["id"] for finding in report["findings"] if finding["id"] != "warning"] == []
    assert [node["guard"] for node in report["nodes"]] == ["proved"] * 2

    survey = {
        "survey_node_fqdn": "GPU-1.ocp4.example.com ",
        "survey_node_gpu_model": "L40S",
        "survey_node_gpu_count": "3",
    }
    report, run = operator.play("verify", "run", "verification", "-e", json.dumps({**survey, "survey_node_ip": ""}))
    assert [node["result"] for node in report["nodes"]] == ["FAILED at gpu_count"] and "sees 2 GPUs, not 3" in str(
        report["findings"]
    )


@step
def test_diagnosis_finds_nothing_and_then_the_first_broken_link(operator, tmp_path):
    report, run = operator.play("diagnose", "plan", "diagnosis")
    assert report["cluster"]["domain"] == "ocp4.example.com"
    assert report["ok"] and [f for f in report["findings"] if f["id"] != "warning"] == [], run.output

    lab = operator.lab
    lab.hypervisors["kvm-2.example.com"].virsh("destroy", "gpu-2.ocp4.example.com")
    lab.sandbox.stop("standins")
    with Tampering(lab.cluster) as tampering:
        field_faults.operand(
            "", "CreateContainerError", f"Key was rejected by service {MARKUP}", "gpu-1.ocp4.example.com"
        )(tampering)
        report, run = operator.play("diagnose", "plan", "diagnosis", "-e", f"diagnosis_bundle={tmp_path}/b.tar.gz")
    assert [node["result"] for node in report["nodes"]] == ["FAILED at module-unsigned", "FAILED at passthrough_vm"], (
        run.output
    )
    page = (operator.folder / "gpufleet-diagnosis.html").read_text()
    assert (
        MARKUP in str(report["findings"])
        and "<script" not in page
        and "&lt;script&gt;alert(1)&lt;/script&gt; {{ 6 * 7 }}" in page
    )
    assert (tmp_path / "b.tar.gz").exists()


@pytest.mark.deep
@pytest.mark.parametrize("scenario", ["legacy", "brownfield"])
def test_a_cluster_with_a_history(scenario, tmp_path):
    with Sandbox.temporary() as sandbox:
        lab = Lab(sandbox)
        lab.start(scenario)
        operator = Operator(lab, tmp_path)
        if scenario == "legacy":
            sick, run = operator.play("plan", "plan", "plan")
            assert not sick["ok"] and "blocked" in [drain["verdict"] for drain in sick["drain_forecast"]], run.output
            assert "gpu-operator-certified.v1.9.1" in sick["operators"], "the plan went on past the problem"
            legacy_workloads.heal_osd(lab.cluster)
        assert ("compute-1" in plan_and_run(operator)["reboots"]) == (scenario == "legacy")
