"""Pods and budgets to drain."""

from lab.api import manifest
from lab.sandbox import wait_until


def pod(api, name, node, app="", **metadata):
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "registry.example.com/app"}]}
    return api.create(manifest("Pod", name, "default", {"labels": {"app": app or name}, **metadata}, spec=spec))


def budget(api, app, least, pods):
    """Returns once the budget has counted that many healthy pods."""
    spec = {"minAvailable": least, "selector": {"matchLabels": {"app": app}}}
    made = api.create(manifest("PodDisruptionBudget", app, "default", spec=spec))

    def counted():
        status = api.get("PodDisruptionBudget", app, "default")["status"]
        return status.get("observedGeneration") and status["currentHealthy"] == pods

    wait_until(counted, "the budget's count")
    return made


def is_cordoned(api, node):
    return bool(api.get("Node", node)["spec"].get("unschedulable"))
