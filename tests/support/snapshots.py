"""Objects for a diagnosis without a server. They go over the healthy cluster of benchmarks/diagnosis/cases.py."""

from benchmarks.diagnosis.cases import NODE, cluster_of, findings_of
from plugins.module_utils.gpu.node_labels import NFD
from plugins.module_utils.kube import kinds
from plugins.module_utils.kube.objects import timestamp
from plugins.module_utils.machines.machine_sets.machine_api import NAMESPACE as MACHINES
from plugins.module_utils.machines.owners import MACHINE

NVIDIA, AMD, NFD_NAMESPACE = "nvidia-gpu-operator", "openshift-amd-gpu", "openshift-nfd"
UP, CREATING = {"ready": True, "state": {"running": {}}}, {"state": {"waiting": {"reason": "PodInitializing"}}}
UNREADY, DONE = {"state": {"running": {}}}, {"ready": True, "state": {"terminated": {"exitCode": 0}}}
NOW = 1_798_600_000


def ago(minutes):
    """Before NOW, at which the fixture `stopped_clock` keeps the time."""
    return timestamp(NOW - minutes * 60)


def crashed(log="", restarts=5, previous=None, **end):
    last = {"terminated": {"reason": "Error", "exitCode": 1, **end}}
    state = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 2m40s restarting failed container"}}
    return {"restartCount": restarts, "state": state, "lastState": last, "log": log, "previous": previous}


def refused(reason, message):
    return {"state": {"waiting": {"reason": reason, "message": message}}}


def saying(container, log):
    return {**container, "log": log}


def pod(name, containers, init=None, namespace=NVIDIA, node=NODE, since=None, labels=None, spec=None, **status):
    """`containers` and `init` are statuses by name, each with its `log`. `since` is in minutes."""
    init, is_ready = init or {}, all(own.get("ready") for own in containers.values())
    ready = {"type": "Ready", "status": str(is_ready), **({"lastTransitionTime": ago(since)} if since else {})}
    whole = {"nodeName": node, **(spec or {})}
    status = {"phase": "Running", "conditions": [ready], **status}
    for key, of_status, given in (("init", "initContainerStatuses", init), ("", "containerStatuses", containers)):
        whole.setdefault("initContainers" if key else "containers", [{"name": own, "image": "x"} for own in given])
        status[of_status] = [{"name": own, "ready": False, "restartCount": 0, **given[own]} for own in given]
    return kinds.POD.new(name, namespace, metadata={"labels": labels or {}}, spec=whole, status=status)


def event(kind, name, reason, message, namespace=NVIDIA, count=30, **more):
    about = {"kind": kind, "name": name}
    said = {"type": "Warning", "reason": reason, "message": message, "count": count}
    return kinds.EVENT.new(f"{name}.{reason.lower()}", namespace, involvedObject=about, **said, **more)


def node(labels=None, gpus="0", spec=None, annotations=None, **status):
    counts = {key: {"nvidia.com/gpu": gpus} for key in ("capacity", "allocatable")}
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return kinds.NODE.new(NODE, metadata=metadata, spec=spec or {}, status={**counts, **status})


def policy(spec=None, **status):
    return kinds.CLUSTER_POLICY.new("gpu-cluster-policy", spec=spec or {}, status=status)


def daemon_set(name, namespace=NVIDIA, status=None, **template):
    spec = {"template": {"spec": {"containers": [{"name": "main"}], **template}}}
    return kinds.DAEMON_SET.new(name, namespace, spec=spec, status=status or {})


def machine(phase, minutes=60, instance_type="g4dn.xlarge", hooks=None, **status):
    """It has been there, or been deleted, for that many minutes."""
    times = {"creationTimestamp": ago(minutes), **({"deletionTimestamp": ago(minutes)} if phase == "Deleting" else {})}
    spec = {"providerSpec": {"value": {"instanceType": instance_type}}, "lifecycleHooks": hooks or {}}
    return MACHINE.new("gpu-t4-abcde", MACHINES, metadata=times, spec=spec, status={"phase": phase, **status})


def condition(kind, reason, message):
    return [{"type": kind, "status": "True", "reason": reason, "message": message}]


NO_GPU = node()
NO_CARD = {f"{NFD}pci-10de.present": None, "nvidia.com/gpu.present": None}
NO_LABELS = node({**NO_CARD, f"{NFD}system-os_release.OSTREE_VERSION": None}, None)
AMD_NODE = node({**NO_CARD, f"{NFD}amd-gpu": "true"}, None)


def device_config(spec=None, **status):
    return kinds.DEVICE_CONFIG.new("gpus", AMD, spec=spec or {"driver": {"enable": True}}, status=status)


def driver(container, init=DONE, toolkit=UP, **options):
    containers = {"nvidia-driver-ctr": container, "openshift-driver-toolkit-ctr": toolkit}
    return pod("nvidia-driver-daemonset-418-a", containers, {"k8s-driver-manager": init}, **options)


def plugin(container, init=DONE, **options):
    return pod("nvidia-device-plugin-daemonset-a", {"plugin": container}, {"toolkit-validation": init}, **options)


def case_of(*objects):
    """Takes the logs out of the pods' statuses."""
    logs, plain = {}, []
    for item in objects:
        status = dict(item.get("status") or {})
        for key in status.keys() & {"initContainerStatuses", "containerStatuses"}:
            for own in status[key]:
                path = f"{item['metadata']['namespace']}/{item['metadata']['name']}/{own['name']}"
                logs |= {path + end: own[k] for k, end in (("log", ""), ("previous", "/previous")) if own.get(k)}
            status[key] = [{k: v for k, v in own.items() if k not in ("log", "previous")} for own in status[key]]
        plain.append({**item, "status": status} if status else item)
    return {"objects": plain, "logs": logs}


def cluster_with(*objects):
    return cluster_of(case_of(*objects))


def findings(*objects):
    return findings_of(case_of(*objects))
