"""Real etcd, API server, controller manager and scheduler, in a sandbox."""

from __future__ import annotations

import base64
import json
import secrets
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import urllib3

from lab import cache, crds, paths, pki, site
from lab.api import Api, ApiFailure, Object, path_of
from lab.sandbox import Sandbox

INTERNAL_URL = f"https://{site.API}:6443"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["lab", "system:apiserver"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}
# A third less CPU: garbage is collected less often, and no second thread spins while it waits for work.
LOW_CPU = {"GOGC": "400", "GOMEMLIMIT": "1GiB", "GOMAXPROCS": "1"}


class ControlPlane:
    """`kubeconfig` is the administrator's, user `admin`. The lab itself acts through `api`, as user `lab`."""

    def __init__(self, sandbox: Sandbox, go_settings: Mapping[str, str] = LOW_CPU) -> None:
        self.sandbox, self._go_settings = sandbox, go_settings
        self.folder = sandbox.folder / "control-plane"
        self.authority = pki.Authority(self.folder)
        self.kubeconfig = sandbox.folder / "kubeconfig"

    @property
    def url(self) -> str:
        """The API's address: on this machine's loopback, unless the caller is in the sandbox."""
        if self.sandbox.holds_this_process():
            return INTERNAL_URL
        return str(json.loads(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"])

    @cached_property
    def api(self) -> Api:
        return Api(self.url, self.authority.certificate, token=self._own_token())

    def start(self, minor: str = "1.34", controllers: bool = True, definitions: Sequence[Object] = ()) -> None:
        """The first start with these CRDs saves a snapshot of etcd, from which later ones start in half the time."""
        self.authority.create()
        programs = paths.kubernetes_bin(minor)
        own_identity = self.authority.issue("lab", ["system:masters"])
        # The API server verifies a client's certificate anew for each request, and merely looks a token up.
        (self.folder / "tokens.csv").write_text(f"{secrets.token_hex()},lab,lab,system:masters\n")
        port = self.sandbox.publish("kube-apiserver", site.API, 6443)
        admin = base64.b64encode(self.authority.issue("admin", ["system:masters"]).read_bytes()).decode()
        user = {"client-certificate-data": admin, "client-key-data": admin}
        self._write_kubeconfig(self.kubeconfig, f"https://127.0.0.1:{port}", user)
        api_server = programs / "kube-apiserver"
        versions = [str(file.stat().st_mtime) for file in (api_server, programs / "etcd")]
        snapshot = cache.entry(minor, *versions, Path(__file__).read_text(), json.dumps(definitions))
        etcdctl, data = [str(programs / "etcdctl"), "snapshot"], f"--data-dir={self.folder}/etcd"
        if is_restored := snapshot.exists():
            self.sandbox.run([*etcdctl, "restore", snapshot, data])
        # A single member has nobody to wait for in an election.
        etcd_flags = [data, "--unsafe-no-fsync", "--heartbeat-interval=50", "--election-timeout=250"]
        self.sandbox.start("etcd", [programs / "etcd", *etcd_flags], self._go_settings)
        self.sandbox.start("kube-apiserver", [api_server, *self._api_server_flags(own_identity)], self._go_settings)
        self.wait_until_ready()
        if not is_restored:
            crds.install(self.api, definitions)
            # The controllers have not run yet: they would store this lab's CA and tokens.
            cache.fill(snapshot, lambda draft: self.sandbox.run([*etcdctl, "save", draft]))
        if controllers:
            self._start_controllers(programs)

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            try:
                return bool(self.api.request("GET", "/readyz") and self.api.get("Namespace", "default"))
            except (ApiFailure, urllib3.exceptions.HTTPError):
                return False

        self.sandbox.wait_until("kube-apiserver", ready)

    def token(self, namespace: str, service_account: str) -> str:
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        path = f"{path_of('ServiceAccount', service_account, namespace)}/token"
        return str(self.api.request("POST", path, request)["status"]["token"])

    def writes(self, users: Sequence[str] = ("admin",)) -> list[Object]:
        """The audit log's entries for what these users changed or tried to. Dry runs are left out."""
        entries = map(json.loads, (self.folder / "audit.log").read_text().splitlines())
        return [e for e in entries if e["user"].get("username") in users and "dryRun=" not in e["requestURI"]]

    def _own_token(self) -> str:
        return (self.folder / "tokens.csv").read_text().partition(",")[0]

    def _api_server_flags(self, own_identity: Path) -> list[str]:
        serving = self.authority.issue("kube-apiserver", hosts=["127.0.0.1", site.API])
        token_key = self.folder / "tokens.key"
        token_key.write_bytes(pki.key_pem(pki.new_key()))
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        (self.folder / "audit.log").touch()  # Kubernetes 1.21 makes it only with the first entry
        return [
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={site.API}",
            f"--tls-cert-file={serving}",
            f"--tls-private-key-file={serving}",
            f"--client-ca-file={self.authority.certificate}",
            f"--token-auth-file={self.folder}/tokens.csv",
            # With this, logs come only from a kubelet that holds an issued serving certificate.
            f"--kubelet-certificate-authority={self.authority.certificate}",
            f"--kubelet-client-certificate={own_identity}",
            f"--kubelet-client-key={own_identity}",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={token_key}",
            f"--service-account-signing-key-file={token_key}",
            "--service-cluster-ip-range=198.51.100.0/24",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--allow-privileged=true",
            f"--audit-policy-file={self.folder}/audit.json",
            f"--audit-log-path={self.folder}/audit.log",
        ]

    def _start_controllers(self, programs: Path) -> None:
        kubeconfig = self.folder / "controllers.kubeconfig"
        self._write_kubeconfig(kubeconfig, INTERNAL_URL, {"token": self._own_token()})
        common = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400"]
        common.append("--secure-port=0")  # nothing asks them, and each would generate an RSA key
        self.sandbox.start("kube-scheduler", [programs / "kube-scheduler", *common], self._go_settings)
        self.sandbox.start(
            "kube-controller-manager",
            [
                programs / "kube-controller-manager",
                *common,
                # The stand-in kubelet sends no heartbeats.
                "--controllers=*,-nodelifecycle",
                f"--cluster-signing-cert-file={self.authority.certificate}",
                f"--cluster-signing-key-file={self.authority.key}",
                f"--service-account-private-key-file={self.folder}/tokens.key",
                f"--root-ca-file={self.authority.certificate}",
                f"--flex-volume-plugin-dir={self.folder}/flex",
            ],
            self._go_settings,
        )
        self.sandbox.wait_until("kube-controller-manager", lambda: self.api.get("ServiceAccount", "default", "default"))

    def _write_kubeconfig(self, file: Path, server: str, user: Object) -> None:
        ca = base64.b64encode(self.authority.certificate.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority-data": ca}}],
            "users": [{"name": "lab", "user": user}],
        }
        file.touch(mode=0o600)
        file.write_text(json.dumps(config, indent=2))
