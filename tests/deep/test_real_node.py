"""The roles take a VM that really runs to a Ready node: real QEMU, DHCP, DNS, Ignition, kubelet and containerd."""

import hashlib
import json
import subprocess

import pytest

from lab import site
from lab.guests.qemu_host import RunningHypervisor
from lab.guests.real_node import serve_ignition
from lab.install import guest_image
from lab.sandbox import Sandbox
from lab.scenarios import KVM_1, Lab, gpu_node
from lab.servers.image_mirror import ImageMirror
from tests.support.running import run_playbook

pytestmark = [pytest.mark.deep, pytest.mark.usefixtures("guest_disk")]

NAME, ADDRESS = f"gpu-1.{site.CLUSTER_DOMAIN}", "192.0.2.31"
STAGES = "dns_records,dhcp_reservations,passthrough_vm,node_join"


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        lab = Lab(sandbox)
        lab.hypervisors = {KVM_1: RunningHypervisor(sandbox, KVM_1)}
        lab.dns.start()
        lab.dhcp.start()
        lab.hypervisors[KVM_1].start(["T4"])
        lab.cluster.install()
        serve_ignition(lab.cluster)
        mirror = ImageMirror(sandbox)
        mirror.start(lab.cluster)
        mirror.file.with_name("debian.qcow2").symlink_to(guest_image.DISK)
        with guest_image.DISK.open("rb") as disk:
            checksum = hashlib.file_digest(disk, "sha256").hexdigest()
        settings = {
            "passthrough_vm_image": mirror.url.replace(mirror.file.name, "debian.qcow2"),
            "passthrough_vm_image_sha256": checksum,
            "passthrough_vm_cpus": 1,
            "passthrough_vm_memory_mib": 2048,
            "node_join_timeout": 1800,
        }
        inventory = lab.inventory_with(gpu_node(1, KVM_1, "T4"), settings)
        run = run_playbook("gpufleet.openshift.site", inventory, "--tags", STAGES, timeout=2400)
        assert run.returncode == 0, f"{run.output}\nThe VM's console:\n{console_of(lab)[-8000:]}"
        yield lab


def console_of(lab):
    return lab.hypervisors[KVM_1].console(NAME)


def test_the_vm_gets_its_address_and_name_from_the_real_servers(lab):
    assert f"lease: address {ADDRESS}, name in DHCP {NAME}, name in DNS {NAME}" in console_of(lab)


def test_ignition_reads_fw_cfg_and_follows_it_to_the_cluster(lab):
    console = console_of(lab)
    assert f"GET https://api-int.{site.CLUSTER_DOMAIN}:22623/config/worker" in console
    assert "fetch passed" in console and '[finished] writing file "/sysroot/etc/kubernetes/kubeconfig"' in console


def test_the_kubelet_joins_through_our_approvals_and_is_ready(lab):
    api = lab.cluster.api
    status = api.get("Node", NAME)["status"]
    assert [c["status"] for c in status["conditions"] if c["type"] == "Ready"] == ["True"]
    assert status["nodeInfo"]["containerRuntimeVersion"].startswith("containerd://")
    assert {"type": "InternalIP", "address": ADDRESS} in status["addresses"]

    signers = {r["metadata"]["name"]: r["spec"]["signerName"] for r in api.list("CertificateSigningRequest")}
    approved = [e["objectRef"]["name"] for e in lab.cluster.writes() if e["objectRef"].get("subresource") == "approval"]
    assert {signers[name] for name in approved} == {
        "kubernetes.io/kube-apiserver-client-kubelet",
        "kubernetes.io/kubelet-serving",
    }
    # The API server talks only to a kubelet that shows the issued serving certificate.
    assert api.request("GET", f"/api/v1/nodes/{NAME}/proxy/healthz") == {"text": "ok"}


def test_the_ignition_passes_ignition_validate(lab, tmp_path):
    def validate(file):
        return subprocess.run([guest_image.IGNITION_VALIDATE, file], capture_output=True, text=True)

    written = lab.hypervisors[KVM_1].images / f"{NAME}.ign"
    verdict = validate(written)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")

    damaged = json.loads(written.read_text())
    damaged["ignition"]["config"]["merge"][0]["source"] = "gopher://nowhere"
    (tmp_path / "damaged.ign").write_text(json.dumps(damaged))
    assert validate(tmp_path / "damaged.ign").returncode != 0
