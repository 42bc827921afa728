"""What the lab's servers themselves say, for tests that must not take Ansible's word."""

import json

import kubernetes
from openshift.dynamic import DynamicClient

from lab import paths
from lab.sandbox import Sandbox
from lab.scenarios import Lab
from lab.servers.dhcp_client import request_lease
from tests.support.running import run_playbook


def molecule_lab(scenario):
    return Lab(Sandbox(paths.RUNS / f"molecule-{scenario}"))


def objects(lab, api_version, kind, namespace=None):
    """Through the `openshift` client, which shares nothing with the collection's or the lab's."""
    connection = kubernetes.config.new_client_from_config(str(lab.cluster.kubeconfig))
    client = DynamicClient(connection, cache_file=str(lab.sandbox.folder / "discovery.json"))
    listing = client.resources.get(api_version=api_version, kind=kind).get(namespace=namespace).to_dict()
    return {item["metadata"]["name"]: item for item in listing["items"]}


def snapshot(lab):
    """Everything that a run could change."""
    folders = {file.parent for file in [*lab.dns.files(), *lab.dhcp.files()]}
    files = [file for folder in folders for file in folder.iterdir() if "leases" not in file.name]
    return {
        "files": {file: file.read_bytes() for file in files},
        "domains": [hypervisor.virsh("list", "--all") for hypervisor in lab.hypervisors.values()],
        "images": [sorted(hypervisor.images.rglob("*")) for hypervisor in lab.hypervisors.values()],
        "cluster writes": [(entry["verb"], entry["requestURI"]) for entry in lab.cluster.writes()],
    }


def assert_a_limited_run_changes_nothing(lab):
    before = snapshot(lab)
    run = run_playbook("gpufleet.openshift.site", lab.inventory, "--limit", "gpu-1.ocp4.example.com")
    assert (run.returncode, run.changed) == (0, 0) and snapshot(lab) == before, run.output


def assert_gpu_node(lab, name, ip, hypervisor, pci_ids, gpus, offers=None):
    assert lab.dns.query(name, "A") == [ip] and lab.dns.query(ip, "PTR") == [name]

    [guest] = [guest for guest in lab.hypervisors[hypervisor].running_guests() if guest.name == name]
    assert sorted(f"{device.vendor}:{device.device}" for device in guest.devices) == sorted(pci_ids)
    lease = request_lease(lab.sandbox, guest.mac)
    assert (lease.ip, lease.host_name) == (ip, name)

    node = objects(lab, "v1", "Node")[name]
    assert [c["status"] for c in node["status"]["conditions"] if c["type"] == "Ready"] == ["True"]
    offered = {key: int(count) for key, count in node["status"]["allocatable"].items() if ".com/" in key}
    assert offered == (offers or {"nvidia.com/gpu": gpus}) and not node["spec"].get("unschedulable")
    assert lab.cluster.api.request("GET", f"/api/v1/nodes/{name}/proxy/healthz") == {"text": "ok"}
    assert json.loads(node["metadata"]["annotations"]["gpufleet.openshift/smoke-test"])["proved"]["cards"] == gpus


def assert_operators_run_and_cuda_passed(lab, times):
    csvs = objects(lab, "operators.coreos.com/v1alpha1", "ClusterServiceVersion")
    assert sorted((name.partition(".")[0], csv["status"]["phase"]) for name, csv in csvs.items()) == [
        ("gpu-operator-certified", "Succeeded"),
        ("nfd", "Succeeded"),
    ]
    assert len(objects(lab, "nvidia.com/v1", "ClusterPolicy")) == 1
    logs = [file.read_text() for file in lab.sandbox.folder.glob("pod-logs/*")]
    assert sum("Test PASSED" in log for log in logs) == times
    assert objects(lab, "v1", "Pod", "gpufleet") == {}
