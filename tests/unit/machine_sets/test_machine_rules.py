"""What the diagnosis does not lay to a Machine. Its findings are in tests/support/diagnosis_cases.py."""

import gzip

import pytest

from plugins.module_utils.insight.diagnosis.bundle import write_bundle
from plugins.module_utils.insight.diagnosis.diagnose import run_rules
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from tests.support.snapshots import cluster_with, findings, machine

pytestmark = pytest.mark.usefixtures("stopped_clock")


@pytest.mark.parametrize(
    "normal",
    [
        machine("Provisioning", 3),
        machine("Provisioned", 12),
        machine("Running", nodeRef={"name": "gpu-0"}),
        machine("Deleting", 3, nodeRef={"name": "gpu-0"}),
        machine("Failed", instance_type="m6i.xlarge", errorMessage="a worker without GPUs"),
    ],
)
def test_a_machine_on_its_way_or_without_gpus_is_no_finding(normal):
    assert findings(normal) == []


def test_a_failed_machine_fails_no_other_node():
    found = run_rules(Snapshot(cluster_with(machine("Failed", errorMessage="no quota")), []))
    assert ([own["id"] for own in found["findings"]], [own["ok"] for own in found["nodes"]]) == (
        ["machine-failed"],
        [True],
    )


def test_a_hook_that_holds_a_deletion_is_named():
    [found] = findings(machine("Deleting", hooks={"preDrain": [{"name": "backup", "owner": "storage-team"}]}))
    assert "preDrain hook backup of storage-team" in found["evidence"]


def test_a_bundle_has_a_machines_hardware_and_none_of_its_other_cloud_settings(tmp_path):
    failed = machine("Failed", errorMessage="no quota")
    failed["spec"]["providerSpec"]["value"]["gcpMetadata"] = [{"key": "startup-script", "value": "login made-up-word"}]
    write_bundle(Snapshot(cluster_with(failed), []), str(tmp_path / "b.tar.gz"), check_mode=False)
    text = gzip.decompress((tmp_path / "b.tar.gz").read_bytes())
    assert b"g4dn.xlarge" in text and b"made-up-word" not in text
