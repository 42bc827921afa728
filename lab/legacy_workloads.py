"""What the `legacy` cluster has gathered: expired entitlements, a Ceph with a sick OSD, and a full worker."""

from __future__ import annotations

import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import NameOID

from lab import crds, pki
from lab.api import Api, Object, manifest
from lab.openshift import OpenShift
from lab.sandbox import wait_until
from lab.standins import rook
from lab.standins.base import is_ready, name_of
from lab.standins.pods import BEHAVIOUR
from lab.standins.rendering import file_config

STORAGE = "openshift-storage"
OSD_HOSTS = ["compute-0", "compute-1", "compute-2"]
SICK_OSD = "rook-ceph-osd-2"
FULL_WORKER = "compute-1"
OLD_CONFIGS = {
    "50-entitlement-pem": "/etc/pki/entitlement/entitlement.pem",
    "50-entitlement-key-pem": "/etc/pki/entitlement/entitlement-key.pem",
}


def entitlement_pem(days_left: int = 300) -> bytes:
    """A made-up certificate, valid for a year in all, followed by its key."""
    key = pki.new_key()
    end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days_left)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "lab-entitlement")])
    validity = (end - datetime.timedelta(days=365), end)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    return builder.sign(key, hashes.SHA256()).public_bytes(pki.PEM) + pki.key_pem(key)


def write_entitlement(path: Path, days_left: int = 300) -> None:
    path.touch(mode=0o600)
    path.write_bytes(entitlement_pem(days_left))


def _pinned(name: str, namespace: str, node: str, cpu: str, labels: dict[str, str], behaviour: str = "") -> Object:
    container = {"name": "main", "image": "registry.example.com/app", "resources": {"requests": {"cpu": cpu}}}
    template = {
        "metadata": {"labels": labels, "annotations": {BEHAVIOUR: behaviour}},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]},
    }
    spec = {"replicas": 1, "strategy": {"type": "Recreate"}, "selector": {"matchLabels": labels}, "template": template}
    return manifest("Deployment", name, namespace, {"labels": labels}, spec=spec)


def install_ceph(api: Api, hosts: list[str], sick: str = "", namespace: str = STORAGE) -> None:
    """An OSD for each entry of `hosts`. The Deployment named `sick` crash-loops."""
    crds.install(api, [crds.own_crd("CephCluster")])
    api.create(manifest("Namespace", namespace))
    spec = {"disruptionManagement": {"managePodBudgets": True}}
    api.create(manifest("CephCluster", "ocs-storagecluster-cephcluster", namespace, spec=spec))
    for number, host in enumerate(hosts):
        name, labels = f"{rook.OSD}-{number}", {"app": rook.OSD, "osd": str(number), rook.HOST: host}
        api.create(_pinned(name, namespace, host, "2", labels, "crash-loop" if name == sick else ""))
    api.create(rook.default_budget(namespace))


def install(cluster: OpenShift) -> None:
    """Call it before the stand-ins start, so that the nodes are found with the old entitlement in place."""
    expired = entitlement_pem(days_left=-3)
    for name, path in OLD_CONFIGS.items():
        cluster.api.create(file_config(name, "worker", path, expired, spec="2.2.0"))
    install_ceph(cluster.api, OSD_HOSTS, SICK_OSD)
    cluster.api.create(manifest("Namespace", "reporting"))
    # With its OSD's 2 CPUs, that is 98% of the worker's 8.
    cluster.api.create(_pinned("warehouse", "reporting", FULL_WORKER, "5840m", {"app": "warehouse"}))


def _budgets(api: Api, namespace: str = STORAGE) -> dict[str, tuple[int, int]]:
    """Name: healthy pods and disruptions allowed."""
    statuses = {name_of(budget): budget.get("status", {}) for budget in api.list("PodDisruptionBudget", namespace)}
    return {name: (s.get("currentHealthy", 0), s.get("disruptionsAllowed", 0)) for name, s in statuses.items()}


def wait_until_sick(cluster: OpenShift) -> None:
    """Returns once the stand-ins run the pods and Rook has reacted to the sick OSD."""
    guarded = {f"{rook.OSD}-host-{host}": (1, 0) for host in OSD_HOSTS[:2]}

    def settled() -> bool:
        phases = [pod["status"]["phase"] for pod in cluster.api.list("Pod", STORAGE)]
        return phases == ["Running"] * len(OSD_HOSTS) and _budgets(cluster.api) == guarded

    wait_until(settled, "Rook to guard the healthy OSDs", 120)


def wait_until_healthy(api: Api, osds: int, namespace: str = STORAGE) -> None:
    def healthy() -> bool:
        health = api.list("CephCluster", namespace)[0].get("status", {}).get("ceph", {}).get("health")
        ready = [is_ready(pod) for pod in api.list("Pod", namespace)]
        return health == "HEALTH_OK" and ready == [True] * osds and _budgets(api, namespace) == {rook.OSD: (osds, 1)}

    wait_until(healthy, "Ceph and its budget to be healthy", 120)


def heal_osd(cluster: OpenShift) -> None:
    """Returns once Ceph and its budget are healthy."""
    cure = {"spec": {"template": {"metadata": {"annotations": {BEHAVIOUR: ""}}}}}
    cluster.api.patch(manifest("Deployment", SICK_OSD, STORAGE), cure)
    wait_until_healthy(cluster.api, len(OSD_HOSTS))
