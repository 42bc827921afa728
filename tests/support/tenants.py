"""Pods as a cluster's users would start them."""

import secrets

from lab.api import manifest, path_of
from lab.sandbox import wait_until
from lab.standins.workloads import lacks_its_hook
from tests.support.settling import has_rolled_out, wait_for_operands

CUDA_IMAGE = "registry.example.com/cuda-notebook"
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


def container(name="main", gpus=None, variable=None, **more):
    return {
        "name": name,
        "image": CUDA_IMAGE,
        **({} if gpus is None else {"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}),
        **({} if variable is None else {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": variable}]}),
        **more,
    }


def pod(namespace, *containers, name=None, metadata=None, **spec):
    spec = {"containers": list(containers) or [container()], **spec}
    return manifest("Pod", name or f"pod-{secrets.token_hex(3)}", namespace, metadata, spec=spec)


def gpus_seen(cluster, namespace, node, gpus=None, **spec):
    """What a CUDA image finds in /dev on that node."""
    look = container(gpus=gpus, command=["ls", "/dev"])
    name = cluster.api.create(pod(namespace, look, nodeName=node, restartPolicy="Never", **spec))["metadata"]["name"]
    wait_until(lambda: cluster.api.get("Pod", name, namespace)["status"]["phase"] == "Succeeded", "the look")
    devices = cluster.api.request("GET", f"{path_of('Pod', name, namespace)}/log")["text"].split()
    cluster.api.delete(manifest("Pod", name, namespace))
    return sum(device.removeprefix("nvidia").isdecimal() for device in devices)


def set_policy(cluster, spec):
    """Patches the ClusterPolicy, and waits until the operands' pods have been replaced."""
    [policy] = cluster.api.list("ClusterPolicy")

    def daemon_sets():
        return [
            item
            for item in cluster.api.list("DaemonSet", "nvidia-gpu-operator")
            if "toolkit" in str(item) or "device-plugin" in str(item)
        ]

    def generations():
        return [item["metadata"]["generation"] for item in daemon_sets()]

    before = generations()
    cluster.api.patch(policy, {"spec": spec})
    wait_until(lambda: generations() != before and all(map(has_rolled_out, daemon_sets())), "the operands")
    wait_for_operands(cluster)
    wait_for_the_hook(cluster)


def wait_for_the_hook(cluster):
    wait_until(lambda: not any(map(lacks_its_hook, cluster.api.list("Pod", "nvidia-gpu-operator"))), "the hook")


def policy_env(cluster):
    [policy] = cluster.api.list("ClusterPolicy")
    return {e["name"]: e["value"] for part in ("toolkit", "devicePlugin") for e in policy["spec"][part].get("env", [])}
