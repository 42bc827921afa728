"""Each link of the chain is needed: without it the run fails at the stage that misses it, and says why."""

import pytest

from lab.sandbox import wait_until
from lab.scenarios import KVM_1, KVM_2, gpu_node
from tests.support.access import token_with

WITHOUT_LOOKING = ("--skip-tags", "preflight")
SIGNERS = {"apiGroups": ["certificates.k8s.io"], "resources": ["signers"], "verbs": ["approve"]}
ALL_BUT_APPROVING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "patch"]}


def name_of(number):
    return f"gpu-{number}.ocp4.example.com"


def failure(run, stage):
    [(node, said)] = [(node, said) for (failed, node), said in run.errors.items() if failed == stage]
    assert run.returncode and run.results[node] == f"FAILED at {stage}", run.output
    return said


def requests_from(lab):
    return [csr["spec"]["username"] for csr in lab.cluster.api.list("CertificateSigningRequest")]


@pytest.fixture
def console(lab):
    file = lab.sandbox.folder / "log/console.log"
    file.touch()
    return file


def test_without_the_dns_name_the_machine_never_asks(lab, site, console):
    node = gpu_node(1, KVM_1, "L40S")
    site(node, "--tags", "dhcp_reservations,passthrough_vm", *WITHOUT_LOOKING, dhcp_reservations_ask_dns=False)
    wait_until(lambda: "DNS has no name for 192.0.2.31" in console.read_text(), "the machine to stall")
    said = failure(site(node, "--tags", "node_join", node_join_timeout=2), "node_join")
    assert "has not asked for a certificate" in said and "dig -x 192.0.2.31" in said

    run = site(node, "--tags", "dns_records,node_join")
    assert run.returncode == 0 and lab.cluster.api.get("Node", name_of(1)), run.output


def test_without_the_reservation_the_machine_has_no_name_and_is_not_approved(lab, site):
    node, earlier = gpu_node(2, KVM_1, "L40S"), len(requests_from(lab))
    site(node, "--tags", "dns_records,passthrough_vm", *WITHOUT_LOOKING)
    wait_until(lambda: len(requests_from(lab)) > earlier, "the machine's request")
    said = failure(site(node, "--tags", "node_join", node_join_timeout=2), "node_join")
    assert "localhost.localdomain" in said and "DHCP reservation" in said
    assert lab.cluster.api.get("Node", "localhost.localdomain") is None


def test_without_the_second_approval_the_node_has_not_joined(lab, site):
    rules = [ALL_BUT_APPROVING, SIGNERS | {"resourceNames": ["kubernetes.io/kube-apiserver-client-kubelet"]}]
    connection = {
        "host": lab.cluster.url,
        "api_key": token_with(lab.cluster, rules),
        "ca_cert": str(lab.cluster.authority.certificate),
    }
    subscriptions = lab.cluster.api.list("Subscription")
    run = site(gpu_node(3, KVM_1, "L40S"), *WITHOUT_LOOKING, gpu_cluster_connection=connection)
    said = failure(run, "node_join")
    assert "kubernetes.io/kubelet-serving is valid but could not be approved" in said
    assert lab.cluster.api.get("Node", name_of(3)) and len(lab.cluster.api.list("Subscription")) == len(subscriptions)
    assert run.report["stages"][-1] == "node_join"


def test_without_the_host_device_that_node_fails_at_nfd_and_the_other_passes(lab, site):
    nodes, hypervisor = gpu_node(4, KVM_2, "T4") | gpu_node(5, KVM_2, "T4"), lab.hypervisors[KVM_2]
    site(nodes, "--tags", "dns_records,dhcp_reservations,passthrough_vm", *WITHOUT_LOOKING)
    domain = lab.sandbox.folder / "no-card.xml"
    before, _, rest = hypervisor.virsh("dumpxml", "--inactive", name_of(4)).partition("<hostdev")
    domain.write_text(before + rest.rpartition("</hostdev>")[2])
    for command in (["destroy", name_of(4)], ["define", str(domain)], ["start", name_of(4)]):
        hypervisor.virsh(*command)

    run = site(nodes, "--skip-tags", "preflight,dns_records,dhcp_reservations,passthrough_vm")

    said = failure(run, "nfd")
    assert name_of(4) in said and "shows no NVIDIA card" in said and "host device" in said
    [passed] = [node for node in run.report["nodes"] if node["name"] == name_of(5)]
    assert [passed[key] for key in ("address", "gpus", "driver", "result")] == [
        "192.0.2.35",
        "1 x Tesla-T4",
        "580.126.20",
        "CUDA passed",
    ]
    assert "... [" in run.output and "waiting for the PCI labels" in run.output
