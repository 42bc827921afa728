import base64

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lab import pki
from plugins.module_utils.kube.node_wait import Waiting
from plugins.module_utils.kube.version import running_version
from plugins.module_utils.machines.join import csr_rules
from plugins.module_utils.machines.join.approver import expected_nodes
from plugins.module_utils.machines.join.cluster_check import Identity, clashes, missing_nodes, wrong_cluster
from plugins.module_utils.machines.join.obstacles import join_obstacles
from plugins.module_utils.machines.join.progress import Csr, join_state

NAME = "gpu-1.ocp4.example.com"
EXPECTED = expected_nodes([{"name": NAME, "addresses": ["192.0.2.31"]}])
CLUSTER = Identity("https://api.ocp4.example.com:6443", "ocp4.example.com", "ab-12", "4.21.3")


def objection_to(pem):
    spec = {
        "request": base64.b64encode(pem).decode(),
        "signerName": csr_rules.CLIENT_SIGNER,
        "username": csr_rules.BOOTSTRAPPER,
        "groups": list(csr_rules.BOOTSTRAPPER_GROUPS),
        "usages": ["digital signature", "client auth"],
    }
    return csr_rules.objection(csr_rules.read_request({"spec": spec}), EXPECTED, [])


def good_pem():
    return pki.signing_request(pki.new_key(), f"system:node:{NAME}", ["system:nodes"])


def test_a_forged_signature_is_refused():
    """The API server refuses these itself, so they can only be shown here."""
    assert objection_to(good_pem()) is None
    der = x509.load_pem_x509_csr(good_pem()).public_bytes(serialization.Encoding.DER)
    forged = x509.load_der_x509_csr(der[:-1] + bytes([der[-1] ^ 1]))
    assert "signature" in objection_to(forged.public_bytes(pki.PEM))
    assert "cannot be read" in objection_to(b"rubbish")


def test_a_weak_key_a_second_name_and_a_wish_to_sign_are_refused():
    subject = x509.load_pem_x509_csr(good_pem()).subject
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
    two_names = x509.Name([*subject, x509.NameAttribute(x509.NameOID.COMMON_NAME, "system:node:control-0")])
    requests = {
        "RSA key": (builder, rsa.generate_private_key(65537, 1024)),
        "authority": (builder.add_extension(x509.BasicConstraints(True, None), True), pki.new_key()),
        "common name": (x509.CertificateSigningRequestBuilder().subject_name(two_names), pki.new_key()),
    }
    for cause, (request, key) in requests.items():
        assert cause in objection_to(request.sign(key, hashes.SHA256()).public_bytes(pki.PEM))


def node(name=NAME, address="192.0.2.31", **labels):
    status = {
        "addresses": [{"type": "InternalIP", "address": address}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return {"metadata": {"name": name, "labels": labels, "creationTimestamp": "2026-01-02T00:00:00Z"}, "status": status}


def test_a_certificate_of_an_earlier_machine_of_that_name_does_not_count():
    request = csr_rules.Request(csr_rules.SERVING_SIGNER, "", frozenset(), frozenset(), (f"system:node:{NAME}",))

    def state(created):
        return join_state(EXPECTED[NAME], node(), [Csr("csr-1", request, "issued", created)], lambda: False)

    assert isinstance(state("2026-01-01T23:59:00Z"), Waiting)
    assert state("2026-01-02T00:00:05Z").ok


def test_a_strangers_request_does_not_fail_an_established_node_and_a_denial_is_named():
    def csr(signer, state, objection=None):
        request = csr_rules.Request(signer, "stranger", frozenset(), frozenset(), (f"system:node:{NAME}",))
        return Csr("csr-1", request, state, "2026-01-03T00:00:00Z", objection)

    established = node()
    established["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    assert join_state(EXPECTED[NAME], established, [csr(csr_rules.SERVING_SIGNER, "pending", "no")], lambda: None).ok
    denied = join_state(EXPECTED[NAME], None, [csr(csr_rules.CLIENT_SIGNER, "closed")], lambda: None)
    assert "csr-1 was denied" in denied.seen


@pytest.mark.parametrize(
    ("domain", "cluster_id", "name", "is_wrong"),
    [
        ("", "", NAME, False),
        ("", "", "gpu-1.prod.example.com", True),
        ("", "", "gpu-1.example.com", True),
        ("API.ocp4.example.com.", "", "gpu-1.example.com", False),
        ("example.com", "", NAME, True),
        ("", "AB-12", "gpu-1.example.com", False),
        ("ocp4.example.com", "cd-34", NAME, True),
    ],
)
def test_which_cluster_is_the_intended_one(domain, cluster_id, name, is_wrong):
    assert bool(wrong_cluster(CLUSTER, domain, cluster_id, expected_nodes([{"name": name}]).values())) == is_wrong


def test_an_existing_node_of_that_name_must_be_that_worker():
    assert clashes(EXPECTED.values(), [node(), node("other", "not an address")]) == []
    assert "already exists with address 192.0.2.9" in clashes(EXPECTED.values(), [node(address="192.0.2.9")])[0]
    assert "set gpu_node_name" in clashes(EXPECTED.values(), [node("gpu-1", "192.0.2.9")])[0]
    master = node(**{"node-role.kubernetes.io/master": ""})
    assert "control-plane" in clashes(EXPECTED.values(), [master])[0]
    assert clashes(EXPECTED.values(), [master], existing=list(EXPECTED)) == []


def test_a_node_that_should_have_joined_is_given_the_name_that_it_may_have():
    missing = missing_nodes(["worker-0", "worker-1.example.com", "zebra"], [node("worker-0"), node("worker-1")])
    assert list(missing) == ["worker-1.example.com", "zebra"]
    assert "If it is worker-1," in missing["worker-1.example.com"] and "If it is" not in missing["zebra"]


def external(state):
    return {"platformStatus": {"type": "External", "external": {"cloudControllerManager": {"state": state}}}}


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        *(({"platformStatus": {"type": kind}}, None) for kind in ("None", "BareMetal", "oVirt", "External")),
        *(({"platformStatus": {"type": kind}}, f"platform {kind}") for kind in ("VSphere", "Nutanix", "AWS")),
        ({}, None),
        ({"platform": "OpenStack"}, "platform OpenStack"),
        (external("None"), None),
        (external("External"), "platform External"),
        ({"platformStatus": {"type": "None"}, "controlPlaneTopology": "External"}, "NodePools"),
    ],
)
def test_a_platform_stops_only_new_machines_that_it_would_not_know(status, cause):
    def look(provider, *nodes):
        return join_obstacles({"status": status}, nodes, EXPECTED.values(), {NAME: provider}, {})

    found = [] if cause is None else [True]
    assert [[cause in text for text in texts] for texts in look("libvirt")] == [found, []]
    assert [[cause in text for text in texts] for texts in look("manual")] == [[], found]
    assert look("libvirt", node()) == ([], [])


@pytest.mark.parametrize(
    ("platform", "topology", "joins"),
    [("VSphere", "HighlyAvailable", True), ("None", "", True), ("Nutanix", "", False), ("VSphere", "External", False)],
)
def test_a_machine_that_is_made_on_the_clusters_own_platform_may_join(platform, topology, joins):
    infrastructure = {"status": {"platformStatus": {"type": platform}, "controlPlaneTopology": topology}}
    obstacles, warnings = join_obstacles(infrastructure, [], EXPECTED.values(), {NAME: "vsphere"}, {NAME: "VSphere"})
    assert (not obstacles, warnings) == (joins, [])


def test_a_dual_stack_cluster_needs_a_new_nodes_second_address():
    worker = node("compute-0", "192.0.2.20")
    assert join_obstacles({}, [worker], EXPECTED.values(), {}, {}) == ([], [])
    worker["status"]["addresses"].append({"type": "InternalIP", "address": "2001:db8::20"})
    [obstacle], _ = join_obstacles({}, [worker], EXPECTED.values(), {}, {})
    assert "IPv6" in obstacle and "gpu_node_extra_addresses" in obstacle
    both = expected_nodes([{"name": NAME, "addresses": ["192.0.2.31", "2001:db8::31"]}])
    assert join_obstacles({}, [worker], both.values(), {}, {}) == ([], [])
    assert join_obstacles({}, [worker, node()], EXPECTED.values(), {}, {}) == ([], [])


def test_a_machine_that_never_asks_may_have_an_expired_iso():
    assert "expires after 24 to 48 hours" in join_state(EXPECTED[NAME], None, [], lambda: None).advice


def test_during_an_upgrade_the_last_completed_release_counts():
    history = [{"state": "Partial", "version": "4.21.0"}, {"state": "Completed", "version": "4.20.9"}]
    assert running_version({"status": {"desired": {"version": "4.21.0"}, "history": history}}) == "4.20.9"
