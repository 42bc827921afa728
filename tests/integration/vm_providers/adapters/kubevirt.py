"""A host cluster, with the stand-ins of KubeVirt and CDI."""

import base64

from lab.api import manifest
from lab.sandbox import wait_until
from lab.servers.image_mirror import KUBEVIRT_IMAGE
from lab.servers.kubevirt import NAMESPACE, KubeVirt, resource_of
from tests.integration.vm_providers.adapters.base import CARDS, Base, Machine
from tests.support.access import apply_rbac

HOST, ACCOUNT = "metal-1", "gpufleet-vms-run"
MODELS = {resource_of(model): model for model in CARDS}


class Adapter(Base):
    """The module has only the rights of rbac/kubevirt.yml."""

    writes = r"^(POST|PATCH|DELETE) (?!.*dryRun)\S+"

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.server = KubeVirt(sandbox)
        self.server.start({HOST: CARDS})
        self.cluster, self.api = self.server.cluster, self.server.cluster.api
        apply_rbac(self.cluster, "kubevirt")
        self.secrets = (self.cluster.token(NAMESPACE, ACCOUNT),)

    def options(self):
        ca = str(self.cluster.authority.certificate)
        connection = {"kubeconfig": None, "host": self.cluster.url, "api_key": self.secrets[0], "ca_cert": ca}
        images = [{"architecture": "x86_64", "location": KUBEVIRT_IMAGE}]
        return self.server.module_options() | connection | {"cluster_images": images}

    def vm_options(self):
        return {"host": HOST}

    def reset(self):
        kinds = ("VirtualMachine", "VirtualMachineInstance", "Pod", "DataVolume", "PersistentVolumeClaim", "Secret")

        def is_empty():
            left = [item for kind in kinds for item in self.api.list(kind, NAMESPACE)]
            for item in (item for item in left if "deletionTimestamp" not in item["metadata"]):
                self.api.delete(item)
            return not left

        wait_until(is_empty, "the VMs to go")

    def add_foreign(self, name, model, run_strategy="Always", mac="02:00:00:00:00:99"):
        devices = {
            "hostDevices": [{"name": "card", "deviceName": resource_of(model)}],
            "interfaces": [{"name": "default", "masquerade": {}, "macAddress": mac}],
        }
        spec = {
            "nodeSelector": {"kubernetes.io/hostname": HOST},
            "domain": {"cpu": {"cores": 2}, "memory": {"guest": "4096Mi"}, "devices": devices},
            "networks": [{"name": "default", "pod": {}}],
        }
        whole = {"runStrategy": run_strategy, "template": {"spec": spec}}
        self.api.create(manifest("VirtualMachine", name, NAMESPACE, spec=whole))
        self.machines()

    def _machine(self, vm):
        spec, name = vm["spec"]["template"]["spec"], vm["metadata"]["name"]
        is_running = vm["status"]["printableStatus"] == "Running"
        spec = self.api.get("VirtualMachineInstance", name, NAMESPACE)["spec"] if is_running else spec
        domain, volumes = spec["domain"], {key: value for own in spec.get("volumes", ()) for key, value in own.items()}
        secret = volumes and self.api.get("Secret", volumes["cloudInitConfigDrive"]["secretRef"]["name"], NAMESPACE)
        claim = volumes and self.api.get("PersistentVolumeClaim", volumes["dataVolume"]["name"], NAMESPACE)
        return Machine(
            is_running,
            sorted(
                MODELS[own["deviceName"]] for key in ("gpus", "hostDevices") for own in domain["devices"].get(key, ())
            ),
            domain["cpu"]["cores"] * domain["cpu"].get("sockets", 1),
            int(domain["memory"]["guest"].removesuffix("Mi")),
            domain["devices"]["interfaces"][0]["macAddress"],
            base64.b64decode(secret["data"]["userdata"]).decode() if secret else None,
            claim["metadata"]["uid"] if claim else None,
        )

    def machines(self):
        def settled():
            vms = self.api.list("VirtualMachine", NAMESPACE)
            statuses = [(vm["spec"]["runStrategy"], vm.get("status", {}).get("printableStatus")) for vm in vms]
            is_leaving = any("deletionTimestamp" in vm["metadata"] for vm in vms)
            return not is_leaving and {*statuses} <= {("Always", "Running"), ("Halted", "Stopped")} and [vms]

        return {vm["metadata"]["name"]: self._machine(vm) for vm in wait_until(settled, "the VMs to settle")[0]}

    def disks(self):
        def settled():
            claims, volumes = (self.api.list(kind, NAMESPACE) for kind in ("PersistentVolumeClaim", "DataVolume"))
            return len(claims) == len(volumes) and [claims]

        return {claim["metadata"]["uid"] for claim in wait_until(settled, "the disks to settle")[0]}

    def everything(self):
        writes = self.cluster.writes([f"system:serviceaccount:{NAMESPACE}:{ACCOUNT}"])
        return [write["auditID"] for write in writes]

    def leftovers(self):
        return [secret["metadata"]["name"] for secret in self.api.list("Secret", NAMESPACE)]
