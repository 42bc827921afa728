"""node_csr against the real API server and signer, with requests filed under the real identities."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from lab import pki
from lab.api import Api, manifest
from lab.faulty_api import FaultyApi
from lab.kubelet import CLIENT_SIGNER, SERVING_SIGNER, Kubelet, bootstrapper, file_request
from lab.nodes import ready_condition
from lab.sandbox import wait_until
from lab.tampering import Tampering
from tests.support.running import failure_of, run_module, succeeds

CLIENT_USAGES, SERVING_USAGES = ["digital signature", "client auth"], ["digital signature", "server auth"]
NAME, IP = "gpu-9.ocp4.example.com", "192.0.2.39"
OURS = {"name": NAME, "addresses": [IP, "2001:DB8:0::9"]}
numbers = itertools.count(50)


@pytest.fixture(autouse=True)
def no_earlier_requests(openshift):
    for csr in openshift.api.list("CertificateSigningRequest"):
        openshift.api.delete(csr)


@pytest.fixture
def kubelet(openshift):
    number = next(numbers)
    # As long as a Node's name may be, which makes a longer common name than X.509 allows.
    return Kubelet(openshift, f"gpu-{number}.ocp4.example.com".rjust(63, "x"), f"192.0.2.{number}")


def as_user(cluster, name, groups):
    identity = cluster.authority.issue(name, groups)
    return Api(cluster.url, cluster.authority.certificate, identity.rename(f"{identity}.{next(numbers)}"))


def pem(name=NAME, groups=("system:nodes",), hosts=(), prefix="system:node:"):
    return pki.signing_request(pki.new_key(), prefix + name, groups, hosts)


def conditions(cluster):
    return {
        csr["metadata"]["name"]: [c["type"] for c in csr["status"].get("conditions", [])]
        for csr in cluster.api.list("CertificateSigningRequest")
    }


def one_pass(cluster, *nodes, **options):
    return succeeds(run_module("node_csr", {"nodes": nodes, "wait": False}, cluster=cluster, **options))


def join(cluster, kubelet, addresses, timeout=60):
    """Runs the module while the kubelet does its part."""
    arguments = {"nodes": [{"name": kubelet.name, "addresses": addresses}], "wait_timeout": timeout}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_module, "node_csr", arguments, cluster=cluster)
        wait_until(lambda: kubelet.step(cluster.api.get) or running.done(), "the module", timeout + 60)
    return succeeds(running.result())


def test_both_rounds_are_approved_and_a_second_run_changes_nothing(openshift, kubelet):
    result = join(openshift, kubelet, [kubelet.address])
    assert result["changed"] and result["nodes"][0]["ok"]
    assert conditions(openshift) == {name: ["Approved"] for name in result["approved"]}
    assert len(result["approved"]) == 2
    again = one_pass(openshift, {"name": kubelet.name, "addresses": [kubelet.address]})
    assert not again["changed"] and again["nodes"][0]["ok"]


def test_each_departure_from_the_rules_is_refused_with_its_reason(openshift):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-bootstrapper"}
    subjects = [{"kind": "Group", "name": "askers"}]
    openshift.api.create(manifest("ClusterRoleBinding", "askers", roleRef=role, subjects=subjects))
    boot, node = bootstrapper(openshift), as_user(openshift, f"system:node:{NAME}", ["system:nodes"])
    # Outside system:nodes, since admission would stop a real node from asking for another's name.
    other_node = as_user(openshift, "system:node:compute-0", ["askers"])
    forged = as_user(openshift, "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper", ["askers"])
    groupless = as_user(openshift, f"system:node:{NAME}", ["askers"])
    uri, mail = x509.UniformResourceIdentifier("spiffe://example.com/a"), x509.RFC822Name("a@example.com")

    def client(api=boot, usages=CLIENT_USAGES, signer=CLIENT_SIGNER, **subject):
        return file_request(api, pem(**subject), signer, usages)

    def serving(api=node, usages=SERVING_USAGES, hosts=(NAME, IP), **subject):
        return file_request(api, pem(hosts=hosts, **subject), SERVING_SIGNER, usages)

    expected = {
        client(api=as_user(openshift, "mallory", ["askers"])): "requester is mallory",
        client(api=other_node): "requester is system:node:compute-0",
        client(api=forged): "groups",
        client(signer="kubernetes.io/kube-apiserver-client"): "signer",
        client(usages=[*CLIENT_USAGES, "server auth"]): "usages",
        client(usages=["client auth"]): "usages",
        client(groups=["system:nodes", "system:masters"]): "organisations",
        client(groups=[]): "organisations",
        client(prefix=""): "common name",
        client(hosts=[NAME]): "alternative names",
        client(name="stranger.ocp4.example.com"): "not one of the nodes",
        client(name=f"{NAME}.evil.example.com"): "not one of the nodes",
        client(name="compute-1"): "already exists",
        file_request(boot, pem() + pem(name="control-0"), CLIENT_SIGNER, CLIENT_USAGES): "more than one PEM",
        serving(api=other_node): "requester is system:node:compute-0",
        serving(api=boot): "requester",
        serving(api=groupless): "groups",
        serving(usages=[*SERVING_USAGES, "client auth"]): "usages",
        serving(hosts=[NAME, IP, "192.0.2.5"]): "192.0.2.5",
        serving(hosts=[NAME, "api.ocp4.example.com"]): "api.ocp4.example.com",
        serving(hosts=["*.ocp4.example.com"]): "*.ocp4",
        serving(hosts=[x509.DNSName(IP)]): IP,
        serving(hosts=[NAME, uri]): "spiffe",
        serving(hosts=[NAME, mail]): "a@example.com",
        serving(hosts=[]): "no alternative name",
    }
    good = {client(usages=[*CLIENT_USAGES, "key encipherment"]), serving(hosts=[NAME.upper(), IP, "2001:db8::9"])}

    result = one_pass(openshift, OURS, {"name": "compute-1"})

    assert set(result["approved"]) == good
    reasons = {entry["name"]: entry["reason"] for entry in result["refused"]}
    assert {name: reasons[name] for name, word in expected.items() if word not in reasons[name]} == {}
    assert {name: found for name, found in conditions(openshift).items() if found} == {n: ["Approved"] for n in good}


def test_check_mode_names_what_it_would_approve_and_writes_nothing(openshift):
    name = file_request(bootstrapper(openshift), pem(), CLIENT_SIGNER, CLIENT_USAGES)
    result = succeeds(run_module("node_csr", {"nodes": [OURS]}, cluster=openshift, check=True))
    assert result["changed"] and result["approved"] == [name]
    assert conditions(openshift) == {name: []}


def test_a_node_that_came_up_with_another_address_fails_at_once(openshift, kubelet):
    result = join(openshift, kubelet, ["192.0.2.199"], timeout=300)
    assert not result["nodes"][0]["ok"]
    assert f"came up with address {kubelet.address}, not 192.0.2.199" in result["nodes"][0]["reason"]
    assert len(result["approved"]) == 1


def test_a_dual_stack_node_fails_at_once_until_its_second_address_is_listed(openshift):
    kubelet = Kubelet(openshift, "dual.ocp4.example.com", "192.0.2.91", "2001:db8::91")
    [node] = join(openshift, kubelet, [kubelet.address], timeout=20)["nodes"]
    assert "2001:db8::91 in gpu_node_extra_addresses" in node["reason"] and "Gave up" not in node["reason"]
    assert join(openshift, kubelet, [kubelet.address, "2001:DB8:0::91"])["nodes"][0]["ok"]


def test_a_node_that_its_cloud_provider_has_not_initialized_has_not_joined(openshift, kubelet):
    with Tampering(openshift) as lab:
        lab.set_status(lab.one("Infrastructure"), platformStatus={"type": "VSphere"})
        own = {"name": kubelet.name, "addresses": [kubelet.address]}
        for stage in ("the client request", "the serving request"):
            wait_until(lambda: kubelet.step(openshift.api.get) or not all(conditions(openshift).values()), stage)
            one_pass(openshift, own)
    wait_until(lambda: kubelet.step(openshift.api.get) or kubelet.serving_identity, "its serving certificate")
    [node] = one_pass(openshift, own)["nodes"]
    assert not node["ok"] and "cloud provider" in node["reason"]
    openshift.api.patch(openshift.api.get("Node", kubelet.name), {"spec": {"taints": None}})
    assert one_pass(openshift, own)["nodes"][0]["ok"]


def test_a_ready_node_has_not_joined_until_it_has_its_serving_certificate(openshift):
    openshift.add_node("young", "192.0.2.90")
    [node] = one_pass(openshift, {"name": "young", "addresses": ["192.0.2.90"]})["nodes"]
    assert not node["ok"] and "no serving certificate" in node["reason"]


def test_a_node_with_both_certificates_has_not_joined_while_it_is_not_ready(openshift, kubelet):
    join(openshift, kubelet, [kubelet.address])
    openshift.api.set_status(openshift.api.get("Node", kubelet.name), {"conditions": [ready_condition(False)]})
    [node] = one_pass(openshift, {"name": kubelet.name, "addresses": [kubelet.address]})["nodes"]
    assert not node["ok"] and "not Ready" in node["reason"]


@pytest.mark.parametrize(("asker", "hint"), [("localhost.localdomain", "PTR"), ("gpu-9", "gpu_node_name")])
def test_a_timeout_points_at_a_machine_that_asked_under_another_name(openshift, asker, hint):
    file_request(bootstrapper(openshift), pem(name=asker), CLIENT_SIGNER, CLIENT_USAGES)
    result = succeeds(run_module("node_csr", {"nodes": [OURS], "wait_timeout": 1}, cluster=openshift))
    assert result["approved"] == []
    assert asker in result["nodes"][0]["reason"] and hint in result["nodes"][0]["reason"]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([{"name": NAME, "addresses": ["192.0.2.300"]}], "not an IP address"),
        ([OURS, {"name": NAME.upper()}], "listed twice"),
        ([{"name": "localhost.localdomain"}], "cannot name a node"),
    ],
)
def test_bad_nodes_are_an_error(openshift, nodes, cause):
    assert cause in failure_of(run_module("node_csr", {"nodes": nodes}, cluster=openshift))


def test_once_its_requests_are_collected_the_kubelet_itself_is_asked(openshift, request):
    openshift.start_standins("machines")
    request.addfinalizer(lambda: openshift.sandbox.stop("standins"))
    established = {"name": "compute-0", "addresses": ["192.0.2.20"]}
    openshift.set_faults("no-serving-certificate")
    wait_until(lambda: not one_pass(openshift, established)["nodes"][0]["ok"], "the fault")
    openshift.set_faults()
    wait_until(lambda: one_pass(openshift, established)["nodes"][0]["ok"], "the kubelet's answer")
    assert conditions(openshift) == {}


def test_an_approval_whose_answer_is_lost_is_reported_as_made(openshift):
    name = file_request(bootstrapper(openshift), pem(), CLIENT_SIGNER, CLIENT_USAGES)
    door, faults = FaultyApi(openshift, 0, 0), iter(["lost"])
    door.pick = lambda possible, is_write: next(faults, None) if is_write else None
    with door.serving() as connection:
        result = succeeds(run_module("node_csr", {"nodes": [OURS], "wait": False, **connection}))
    assert (result["changed"], result["approved"], result["refused"]) == (True, [name], [])
