"""gpu_health_level in the playbooks, beside the enforced guard and its taint."""

import pytest

from lab.containers import plant
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import Sandbox
from lab.scenarios import STANDINS, Lab
from tests.support.running import run_playbook

pytestmark = pytest.mark.deep


def test_the_stack_accepts_the_cards_and_verify_names_the_one_that_fails_later():
    with Sandbox.temporary() as sandbox:
        cluster = Lab(sandbox).cluster
        cluster.install()
        record_devices(sandbox.folder, "compute-0", profile("L40S").devices * 2)
        cluster.start_standins(*STANDINS)

        def play(name, *options):
            level = '{"gpu_health_level": " Long"}'
            return run_playbook(f"gpufleet.openshift.{name}", None, "-e", level, *options, cluster=cluster, report=True)

        run = play("stack", "-e", "gpu_tenancy_mode=enforce")
        assert run.results == {"compute-0": "CUDA passed"}, run.output
        assert [card["load"]["result"] for card in run.report["nodes"][0]["cards"]] == ["passed"] * 2
        assert cluster.api.get("Node", "compute-0")["spec"]["taints"]

        plant(sandbox.folder, "compute-0", {1: ["load-bad-memory"]})
        run = play("verify", "--tags", "gpu_health")
        assert run.results == {"compute-0": "FAILED at gpu_health"}, run.output
        [(_, named)] = run.errors
        assert run.report["nodes"][0]["cards"][1]["serial"] in named
