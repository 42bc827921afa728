"""A generated cluster: for each unit of `scale`, 250 nodes, 7,500 pods and 150 budgets.

It is meant to be hard. Pods under a budget sit in pairs on their nodes, so that most drains have to wait for a
replacement; some have anti-affinity or spread constraints, some fit nowhere else, and some are sick.
Every node has GPUs and no guard, so nearly every container is exposed.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator

from benchmarks.drains.cases import HOST, REQUIRED, ZONE, spread, term
from lab.api import Object, manifest
from lab.nodes import node_manifest
from lab.releases import RELEASES
from lab.standins.base import condition

NODES, GUARDED_APPS, GUARDED_REPLICAS, PLAIN_APPS, PLAIN_REPLICAS, DAEMON_SETS = 250, 150, 20, 400, 10, 2


def _pod_spec(cpu: int, rules: Object) -> Object:
    container = {
        "name": "main",
        "image": "registry.example.com/team/app@sha256:" + "0123456789abcdef" * 4,
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(8)],
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
        "resources": {"requests": {"cpu": f"{cpu}m", "memory": "512Mi"}},
    }
    return {"containers": [container], "automountServiceAccountToken": False, **rules}


def _app(name: str, namespace: str, kind: str, homes: list[str], spec: Object, sick: int = 0) -> Iterator[Object]:
    labels = {"group": name}
    controller: Object = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }
    controller |= {} if kind == "DaemonSet" else {"replicas": len(homes)}
    yield manifest(kind, name, namespace, {"uid": name}, spec=controller)
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    for number, home in enumerate(homes):
        state = {"name": "main", "image": "app", "ready": number >= sick, "state": {"running": {}}}
        status = {"phase": "Running", "conditions": [condition("Ready", number >= sick)], "containerStatuses": [state]}
        metadata = {"labels": labels, "ownerReferences": [owner]}
        yield manifest("Pod", f"{name}-{number}", namespace, metadata, spec={**spec, "nodeName": home}, status=status)


def objects(scale: int = 1) -> Iterator[Object]:
    chance = random.Random(1)
    names = [f"node-{number}" for number in range(NODES * scale)]
    for number, name in enumerate(names):
        node = node_manifest(name, "192.0.2.50", RELEASES["current"], cpu="16")
        node["metadata"]["labels"][ZONE] = f"zone-{number % 3}"
        node["metadata"]["labels"] |= {"nvidia.com/gpu.product": "NVIDIA-L40S", "nvidia.com/gpu.count": "8"}
        node["status"]["allocatable"]["nvidia.com/gpu"] = "8"
        yield node
    next_node = itertools.cycle(names)
    for number in range(GUARDED_APPS * scale):
        name, namespace, sick = f"guarded-{number}", f"team-{number}", int(number % 50 == 7)
        homes = list(itertools.islice(next_node, GUARDED_REPLICAS // 2)) * 2
        rules: Object = {}
        if number % 5 == 1:
            rules = {"affinity": {"podAntiAffinity": {REQUIRED: [term(name, HOST)]}}}
        elif number % 5 == 2:
            rules = {"topologySpreadConstraints": [spread(name, ZONE, 4)]}
        elif number % 50 == 3:
            rules = {"nodeSelector": {"retired": "label"}}
        yield manifest("Namespace", namespace)
        yield from _app(name, namespace, "ReplicaSet", homes, _pod_spec(chance.randrange(100, 800), rules), sick)
        status = {"observedGeneration": 1, "expectedPods": len(homes), "desiredHealthy": len(homes) - 1}
        status |= {"currentHealthy": len(homes) - sick, "disruptionsAllowed": 1 - sick}
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"group": name}}}
        yield manifest("PodDisruptionBudget", name, namespace, spec=spec, status=status)
    for number in range(PLAIN_APPS * scale):
        homes, plain = list(itertools.islice(next_node, PLAIN_REPLICAS)), _pod_spec(chance.randrange(100, 800), {})
        if number % 10 == 0:
            plain["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "1"}
        yield from _app(f"plain-{number}", f"team-{number % (GUARDED_APPS * scale)}", "ReplicaSet", homes, plain)
    for number in range(DAEMON_SETS):
        yield from _app(f"agent-{number}", "team-0", "DaemonSet", names, _pod_spec(50, {}))
