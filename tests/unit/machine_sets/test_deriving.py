"""From the entries as people type them to a MachineSet, with no cluster."""

import json

import pytest

from lab import clouds
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.machines.machine_sets.instance_types import Gpus, Hardware
from plugins.module_utils.machines.machine_sets.machine_api import cloud_error, machine_spec, provider_spec
from plugins.module_utils.machines.machine_sets.platforms import PLATFORMS
from plugins.module_utils.machines.machine_sets.request import SetRequest, read_requests
from plugins.module_utils.machines.machine_sets.template import Workers
from tests.support.machine_sets import differing_fields, documented_fields, unfit_worker, with_template

A, B = "us-east-1a", "us-east-1b"


def derive(platform, sources, **entry):
    [request] = read_requests([{"name": "new", "instance_type": "g4dn.xlarge", **entry}])
    hardware = PLATFORMS[platform].requested(request)
    return Workers(PLATFORMS[platform], sources).derive("ocp4-x7k2p-gpu-new", "new", hardware, request.zone)


def aws(pool, zone=A, provider=None, **machine):
    return with_template(clouds.worker_set("AWS", zone, 1, pool), provider, **machine)


@pytest.mark.parametrize(
    ("platform", "entry"),
    [
        ("AWS", {}),
        ("Azure", {"instance_type": "Standard_NC4as_T4_v3", "zone": 3}),
        ("GCP", {"instance_type": "n1-standard-4", "zone": "us-central1-f", "accelerator": "T4"}),
    ],
)
def test_the_manual_has_exactly_the_fields_that_can_differ(platform, entry):
    source = unfit_worker(platform)
    source["spec"]["replicas"] = 3
    derived, _ = derive(platform, [source], **entry)
    assert differing_fields(platform, source, derived) == documented_fields(platform)
    assert [word for word in ("argo", "hive", "infra", "max-size", "/GPU") if word in json.dumps(derived)] == []


def test_a_sites_labels_stay_and_so_does_a_taint_of_all_workers():
    starting = {"key": "node.cilium.io/agent-not-ready", "effect": "NoExecute"}
    labels = {"cost-center": "7", "cluster.ocs.openshift.io/openshift-storage": ""}
    web = aws("a-web", taints=[starting, {"key": "web", "effect": "NoSchedule"}])
    derived, source = derive("AWS", [web, aws("worker", taints=[starting], metadata={"labels": labels})])
    assert (source, machine_spec(derived)["taints"]) == (f"ocp4-x7k2p-worker-{A}", [starting])
    assert machine_spec(derived)["metadata"]["labels"] == {
        "cost-center": "7",
        "gpufleet.openshift/machine-set": "new",
        "cluster-api/accelerator": "nvidia-t4",
    }


def test_the_installers_pool_is_the_source_while_it_is_in_use():
    def running(item):
        return item | {"status": {"readyReplicas": 1}}

    database = running(aws("db", metadata={"labels": {"workload": "db"}}))
    assert derive("AWS", [database, aws("worker"), running(aws("worker", B))], zone=A)[1] == f"ocp4-x7k2p-worker-{A}"
    assert derive("AWS", [database, aws("worker")])[1] == f"ocp4-x7k2p-db-{A}"


def test_the_source_has_the_architecture_and_runs_linux():
    windows = aws("a-windows")
    windows["spec"]["template"]["metadata"]["labels"]["machine.openshift.io/os-id"] = "Windows"
    arm, confidential = (
        aws("a-arm", A, {"instanceType": "m7gd.large"}),
        aws("a-sev", A, {"cpuOptions": {"confidentialCompute": "AMD"}}),
    )
    sources = [windows, arm, confidential, aws("worker", B)]
    assert derive("AWS", sources)[1] == f"ocp4-x7k2p-worker-{B}"
    assert derive("AWS", sources, instance_type="g5g.xlarge")[1] == f"ocp4-x7k2p-a-arm-{A}"
    with pytest.raises(GpuFleetError, match=f"No amd64 worker set is in the zone {A}.*Name one of {B}"):
        derive("AWS", sources, zone=A)
    with pytest.raises(GpuFleetError, match="is amd64, and no worker set has such an image"):
        derive("AWS", [arm])


def test_an_amd_set_lacks_the_label_that_makes_the_autoscaler_wait_for_nvidias_gpus():
    source = clouds.worker_set("Azure", "1")
    derived, _ = derive("Azure", [source], instance_type=" nd96isr_mi300x_V5", zone="EastUS-2")
    assert (provider_spec(derived)["vmSize"], provider_spec(derived)["zone"]) == ("Standard_ND96isr_MI300X_v5", "2")
    assert "cluster-api/accelerator" not in machine_spec(derived)["metadata"]["labels"]
    assert "feature.node.kubernetes.io/amd-vgpu=true" in str(derived["metadata"]["annotations"])


@pytest.mark.parametrize(
    ("platform", "entry", "said"),
    [
        ("AWS", {"instance_type": "m6i.xlarge"}, "has no GPU"),
        ("AWS", {"instance_type": "inf2.xlarge"}, "has no GPU"),
        ("Azure", {"instance_type": "Standard_HB120rs_v3"}, "has no GPU"),
        ("AWS", {"instance_type": "Standard_NC4as_T4_v3"}, "no instance type of AWS"),
        ("Azure", {"instance_type": "g4dn.xlarge"}, "no instance type of Azure"),
        ("GCP", {"instance_type": "L4"}, "no instance type of GCP"),
        ("GCP", {"instance_type": "n1-standard-4"}, "Add accelerator"),
        ("GCP", {"instance_type": "a2-highgpu-1g", "accelerator": {"type": "t4"}}, "Only GCP's N1"),
        ("GCP", {"instance_type": "g2-standard-4", "zone": "us-east1-b"}, "not in the cluster's region"),
        ("Azure", {"instance_type": "NC4as_T4_v3", "zone": "westus-1"}, "is a number"),
        ("AWS", {"name": "my set"}, "letters, digits and hyphens"),
        ("AWS", {"instance_type": ""}, "needs one instance_type"),
        ("AWS", {"replicas": -1}, "whole number from 0"),
        ("AWS", {"replicas": True}, "whole number from 0"),
        ("AWS", {"replicas": 1, "max_replicas": 2}, "either replicas, or"),
        ("AWS", {"min_replicas": 1}, "needs max_replicas"),
        ("AWS", {"min_replicas": 3, "max_replicas": 2}, "is above"),
        ("AWS", {"state": "gone"}, "present or absent"),
        ("GCP", {"accelerator": {"type": "t4", "cuont": 2}}, "accelerator is like"),
    ],
)
def test_a_mistake_is_named(platform, entry, said):
    with pytest.raises(GpuFleetError, match=said):
        derive(platform, [clouds.worker_set(platform, clouds.CLOUDS[platform].zones[0])], **entry)


def test_an_entry_from_a_survey_reads_like_a_clean_one():
    typed = {"name": " T4 ", "instance_type": "N1-Standard-4 ", "zone": "", "replicas": "", "state": " Present"}
    typed |= {"min_replicas": None, "max_replicas": " 4", "accelerator": {"type": "Tesla T4", "count": "2"}}
    assert read_requests([typed]) == [SetRequest("t4", "n1-standard-4", "", None, (0, 4), "nvidia-tesla-t4", 2)]


@pytest.mark.parametrize("platform", clouds.CLOUDS)
def test_the_table_of_types_agrees_with_the_labs_clouds_and_the_catalogue(platform):
    for name, sold in clouds.CLOUDS[platform].types.items():
        hardware = Hardware(name)
        assert (hardware.gpus.model or "", hardware.gpus.count or 0) == (sold.model, sold.gpus), name
        assert (hardware.architecture, hardware.lacks_gpus) == (sold.architecture, not sold.gpus), name
        assert not sold.gpus or Catalogue().by_name(sold.model).vendor == hardware.gpus.vendor


def test_a_size_or_family_that_the_table_lacks_is_unknown():
    assert Hardware("g4dn.16xlarge").gpus == Gpus("nvidia", "T4", 1)
    assert Hardware("g6e.96xlarge").gpus == Gpus("nvidia", "L40S", None)
    assert (Hardware("g9.xlarge").gpus, Hardware("g9.xlarge").lacks_gpus) == (Gpus(), False)


def test_on_azure_an_unfinished_request_is_no_error_and_a_failed_vm_is_one():
    def machine(**status):
        return {"status": {"phase": "Provisioning", "providerStatus": status}}

    pending = {
        "reason": "MachineCreationFailed",
        "message": "cannot create vm: asynchronous operation has not completed",
    }
    assert cloud_error(machine(conditions=[pending])) == ""
    assert "its VM has failed" in cloud_error(machine(vmState="Failed"))
