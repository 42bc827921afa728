"""A cluster made of dictionaries, with budgets' statuses as the controller manager would compute them."""

import math
from collections import defaultdict

from lab.api import manifest
from lab.nodes import node_manifest
from lab.releases import RELEASES
from plugins.module_utils.cluster.drain.forecast import DrainQueue, forecast
from plugins.module_utils.cluster.drain.reading import read_snapshot
from plugins.module_utils.cluster.drain.request import plans_for
from plugins.module_utils.kube.client import ApiError

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def term(app, key=HOST, **more):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}


class Scene:
    """Nodes a, b and c, with 8 CPUs each."""

    def __init__(self, nodes="abc", version="v1.34.3"):
        self.objects, self.version, self.forbidden = defaultdict(list), version, set()
        self.nodes = {name: self.add(node_manifest(name, "192.0.2.1", RELEASES["current"])) for name in nodes}

    def add(self, item):
        item["metadata"].setdefault("uid", f"{item['kind']}-{item['metadata']['name']}")
        self.objects[item["kind"]].append(item)
        return item

    def label(self, key, **values):
        for node, value in values.items():
            self.nodes[node]["metadata"]["labels"][key] = value

    def app(self, name, homes, cpu="1", kind="ReplicaSet", labels=None, container=None, namespace="ns", **spec):
        """A pod on each of `homes`; `-` is no node. Returns the pods; their controller is `self.controller`."""
        container = {"name": "main", "resources": {"requests": {"cpu": cpu}}, **(container or {})}
        labels, spec = {"app": name, **(labels or {})}, {"containers": [container], **spec}
        owners = []
        if kind:
            plain, _, group = kind.partition(".")
            template = {"metadata": {"labels": dict(labels)}, "spec": dict(spec)}
            self.controller = self.add(
                {"kind": plain, "metadata": {"name": name, "namespace": namespace}, "spec": {"template": template}}
            )
            uid = self.controller["metadata"]["uid"]
            owners = [
                {"apiVersion": f"{group or 'apps'}/v1", "kind": plain, "name": name, "uid": uid, "controller": True}
            ]
        pods = []
        for number, home in enumerate(homes):
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            if home == "-":
                unplaced = {
                    "type": "PodScheduled",
                    "status": "False",
                    "reason": "Unschedulable",
                    "message": "0/3 nodes",
                }
                status = {"phase": "Pending", "conditions": [unplaced]}
            metadata, where = {"labels": dict(labels), "ownerReferences": owners}, {"nodeName": home.strip("-")}
            pods.append(
                self.add(manifest("Pod", f"{name}-{number}", namespace, metadata, spec=spec | where, status=status))
            )
        return pods

    def fill(self, nodes, leaving=0.0, **spec):
        self.app(f"filler-{nodes}", nodes, f"{round(8000 - 1000 * leaving)}m", kind="DaemonSet", **spec)

    def budget(self, app, name=None, selector=None, namespace="ns", **spec):
        """Call it after the pods are as they shall be."""
        selector = {"matchLabels": {"app": app}} if selector is None else selector
        wanted = selector.get("matchLabels", {}).items()
        pods = [pod for pod in self.objects["Pod"] if wanted <= pod["metadata"]["labels"].items()]
        spec = spec if spec.keys() & {"minAvailable", "maxUnavailable"} else {"maxUnavailable": 1, **spec}
        limit = spec.get("minAvailable", spec.get("maxUnavailable"))
        limit = math.ceil(len(pods) * int(limit[:-1]) / 100) if isinstance(limit, str) else limit
        status = {
            "observedGeneration": 1,
            "expectedPods": len(pods),
            "desiredHealthy": limit if "minAvailable" in spec else max(0, len(pods) - limit),
            "currentHealthy": sum({"type": "Ready", "status": "True"} in pod["status"]["conditions"] for pod in pods),
        }
        spec["selector"] = selector
        return self.add(
            manifest("PodDisruptionBudget", name or app, namespace, {"generation": 1}, spec=spec, status=status)
        )

    def items(self, kind, namespace=None):
        if kind.name in self.forbidden:
            raise ApiError("forbidden", 403)
        return (item for item in self.objects[kind.name] if namespace in (None, item["metadata"].get("namespace")))

    def request(self, method, path):
        return {
            "/version": {"gitVersion": self.version},
            "/apis/resource.k8s.io": {"versions": [{"version": "v1"}]},
        }.get(path, {})

    def forecasts(self, nodes, purpose="drain", concurrent=1):
        snapshot = read_snapshot(self, self.objects["Node"], set(nodes))
        return forecast(snapshot, plans_for([DrainQueue(list(nodes), concurrent)], purpose))

    def verdicts(self, *arguments, **options):
        return [node.verdict for node in self.forecasts(*arguments, **options)]

    def outcome(self, node="a"):
        """The verdict and the blockers' reasons."""
        [found] = self.forecasts([node])
        return (found.verdict, *sorted({blocker.reason for blocker in found.blockers}))

    def blocker(self, node="a"):
        return self.forecasts([node])[0].blockers[0]


def crash(pod):
    waiting = {"name": "main", "restartCount": 7, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    pod["status"] |= {"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [waiting]}
