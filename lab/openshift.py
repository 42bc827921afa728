"""Makes a plain control plane look like an OpenShift cluster, and runs stand-ins on it."""

from __future__ import annotations

import base64
import json
import uuid
from collections.abc import Sequence

from lab import crds, site
from lab.api import Object, manifest, timestamp
from lab.control_plane import ControlPlane
from lab.nodes import node_manifest
from lab.releases import Release
from lab.settings import Settings

MCO_NAMESPACE = "openshift-machine-config-operator"
IGNITION_SOURCE = f"https://api-int.{site.CLUSTER_DOMAIN}:22623/config/worker"
KINDS = [
    "CatalogSource",
    "ClusterServiceVersion",
    "ClusterVersion",
    "Config",
    "ImageStream",
    "Infrastructure",
    "InstallPlan",
    "MachineConfig",
    "MachineConfigPool",
    "OperatorGroup",
    "Proxy",
    "Subscription",
]
NAMESPACES = ["openshift", "openshift-config-managed", "openshift-machine-api", "openshift-marketplace", MCO_NAMESPACE]


class OpenShift(ControlPlane):
    def install(self, release_name: str = "current", nodes: bool = True, more_kinds: Sequence[str] = ()) -> None:
        """Starts the control plane and fills it. With `nodes`, it has those of site.EXISTING_NODES."""
        Settings(release_name).save(self.sandbox.folder)
        self.start(self.release.kubernetes, definitions=[crds.crd_for(kind) for kind in [*KINDS, *more_kinds]])
        for item in [*(manifest("Namespace", name) for name in NAMESPACES), *self._identity(), *self._bootstrap()]:
            self.api.create(item)
        for name, address in site.EXISTING_NODES.items() if nodes else ():
            self.add_node(name, address, ["master"] if name.startswith("control") else ["worker"])

    @property
    def release(self) -> Release:
        return Settings.load(self.sandbox.folder).release

    def add_node(
        self, name: str, address: str, roles: Sequence[str] = ("worker",), cpu: str = "8", architecture: str = "amd64"
    ) -> Object:
        """A Ready node that has been there all along."""
        wanted = node_manifest(name, address, self.release, roles, cpu, architecture=architecture)
        # Admission taints each new node as not ready, for a controller that the lab does not run to undo.
        return self.api.patch(self.api.create(wanted), {"spec": wanted["spec"]})

    def start_standins(self, *names: str) -> None:
        """Runs the named files of lab/standins/, in place of any that ran before."""
        ready = self.sandbox.folder / "standins.ready"
        self.sandbox.stop("standins")
        ready.unlink(missing_ok=True)
        self.sandbox.start("standins", self.sandbox.lab_module("lab.standins", *names))
        self.sandbox.wait_until("standins", ready.exists)

    def set_faults(self, *faults: str) -> None:
        settings = Settings.load(self.sandbox.folder)
        settings.faults = list(faults)
        settings.save(self.sandbox.folder)

    def _identity(self) -> list[Object]:
        release = self.release
        target = {"version": release.openshift, "image": f"registry.example.com/release:{release.openshift}"}
        times = {"startedTime": timestamp(), "completionTime": timestamp()}
        history = [{**target, **times, "state": "Completed", "verified": True}]
        version = {
            "desired": target,
            "history": history,
            "observedGeneration": 1,
            "versionHash": "lab",
            "availableUpdates": [{**target}],
        }
        infrastructure = {
            "infrastructureName": "ocp4-x7k2p",
            "apiServerURL": f"https://api.{site.CLUSTER_DOMAIN}:6443",
            "apiServerInternalURI": f"https://api-int.{site.CLUSTER_DOMAIN}:6443",
            "controlPlaneTopology": "HighlyAvailable",
            "platformStatus": {"type": "None"},
        }
        items = [
            manifest("ClusterVersion", "version", spec={"clusterID": str(uuid.uuid4())}, status=version),
            manifest("Infrastructure", "cluster", spec={}, status=infrastructure),
            manifest("Config", "cluster", spec={"managementState": "Managed"}),
            manifest("Proxy", "cluster", spec={}),
        ]
        if release.has_driver_toolkit:
            tags = ["latest", release.rhcos]
            image = {"kind": "DockerImage", "name": "registry.example.com/driver-toolkit"}
            spec = {"tags": [{"name": tag, "from": image} for tag in tags]}
            status = {"tags": [{"tag": tag, "items": [{"dockerImageReference": image["name"]}]} for tag in tags]}
            items.append(manifest("ImageStream", "driver-toolkit", "openshift", spec=spec, status=status))
        return items

    def _bootstrap(self) -> list[Object]:
        """What a new machine needs: the pointer Ignition, and an identity that may ask for a certificate."""
        ca = base64.b64encode(self.authority.certificate.read_bytes()).decode()
        ignition = {
            "version": self.release.ignition_spec,
            "config": {"merge": [{"source": IGNITION_SOURCE}]},
            "security": {"tls": {"certificateAuthorities": [{"source": f"data:text/plain;charset=utf-8;base64,{ca}"}]}},
        }
        user_data = {"userData": json.dumps({"ignition": ignition}), "disableTemplating": "true"}
        return [
            manifest("Secret", self.release.ignition_secret, "openshift-machine-api", stringData=user_data),
            manifest("ServiceAccount", "node-bootstrapper", MCO_NAMESPACE),
            manifest(
                "ClusterRoleBinding",
                "system-bootstrap-node-bootstrapper",
                roleRef={
                    "apiGroup": "rbac.authorization.k8s.io",
                    "kind": "ClusterRole",
                    "name": "system:node-bootstrapper",
                },
                subjects=[{"kind": "ServiceAccount", "name": "node-bootstrapper", "namespace": MCO_NAMESPACE}],
            ),
        ]
