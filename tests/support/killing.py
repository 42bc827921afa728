"""Kills a playbook as a power cut would, and describes what a lab has come to."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

from lab.ansible_env import ansible_environment
from tests.support.running import Run


def _stop_tree(pid):
    """Ansible's workers leave its process group, so they are found by descent. A service manager would live on."""
    with contextlib.suppress(OSError):
        if b"lab.systemctl" in Path(f"/proc/{pid}/cmdline").read_bytes():
            return []
        os.kill(pid, signal.SIGSTOP)
        # Until it has stopped it may still fork. D: it waits for a child of vfork, which is already listed.
        while Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "TtZD":
            time.sleep(0.001)
        children = [int(n) for file in Path(f"/proc/{pid}/task").glob("*/children") for n in file.read_text().split()]
        return [pid, *(descendant for child in children for descendant in _stop_tree(child))]
    return [pid] if Path(f"/proc/{pid}").exists() else []


def _shape(value):
    return {key: _shape(inner) for key, inner in value.items()} if isinstance(value, dict) else value is None


class WriteKiller:
    """Kills inside a module: when the cluster has made a write, and before the module hears of it.

    Each sort of write does so once, since a rerun rightly repeats some, such as making a test pod.
    """

    def __init__(self, door):
        self.kill, self._seen = None, set()
        door.after_write = self._after_write

    def _after_write(self, method, path, body):
        sent = json.loads(body or "{}")
        is_pod = "/pods" in path
        sort = (method, re.sub("/pods/[^/]+", "/pods", path), is_pod or str(_shape(sent)))
        sort += () if is_pod else (sent.get("metadata", {}).get("name"),)
        if sort not in self._seen:
            self._seen.add(sort)
            self.kill()


def run_and_kill(playbook, inventory, *options, after_changes=None, after_seconds=None, killer=None):
    """Returns the run, and the task during which it was killed or None if it came to its end."""
    command = ["ansible-playbook", "-i", str(inventory), playbook, *options]
    environment = ansible_environment() | {"ANSIBLE_NOCOLOR": "1", "PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:

        def kill():
            for pid in _stop_tree(process.pid) if process.poll() is None else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

        if killer:
            killer.kill = kill
        timer = threading.Timer(after_seconds or 1800, kill)
        timer.start()
        output, changed = "", set()
        for line in process.stdout:
            output += line
            if line.startswith("changed: ["):
                changed.add(output.rindex("TASK ["))
                if len(changed) == after_changes:
                    kill()
        timer.cancel()
    task = [None, *re.findall(r"^TASK \[(.*?)\] \*", output, re.M)][-1]
    return Run(process.returncode, output), (task or "the start") if process.returncode == -signal.SIGKILL else None


def final_state(lab):
    """All that an interrupted run could leave otherwise, less names and times that differ between labs anyway."""
    api = lab.cluster.api

    def names(kind, namespace=""):
        return sorted(
            (item["metadata"].get("namespace"), item["metadata"]["name"]) for item in api.list(kind, namespace)
        )

    def text_of(file):
        text = file.read_text().replace(str(lab.sandbox.folder), "")
        return re.sub(r"\d+(?=\s*; serial)", "", text)

    files = [*lab.dns.files(), *lab.dhcp.files()]
    beside = [other.name for folder in {file.parent for file in files} for other in folder.iterdir()]
    zones = re.findall(r'zone "([^"]+)"', lab.dns.zone_list.read_text())
    return {
        "files": {file.name: text_of(file) for file in files},
        "beside them": sorted(name for name in beside if "leases" not in name and not name.endswith("Z~")),
        "served": [lab.dns.query(f"gpu-{number}.ocp4.example.com", "A") for number in (1, 2)],
        "frozen": [zone for zone in zones if "frozen: yes" in lab.dns.rndc("zonestatus", zone, check=False)],
        "guests": [
            sorted((g.name, g.mac, str(g.devices)) for g in own.running_guests()) for own in lab.hypervisors.values()
        ],
        "domains": [own.virsh("list", "--all", "--name").split() for own in lab.hypervisors.values()],
        "images": [
            sorted(re.sub("[0-9a-f]{12,}", "", file.name) for file in own.images.rglob("*"))
            for own in lab.hypervisors.values()
        ],
        "nodes": {
            node["metadata"]["name"]: (
                node["metadata"]["labels"],
                sorted(key for key in node["metadata"].get("annotations", {}) if "gpufleet" in key),
                node["spec"],
                node["status"]["allocatable"],
            )
            for node in api.list("Node")
        },
        "pools": {pool["metadata"]["name"]: bool(pool["spec"].get("paused")) for pool in api.list("MachineConfigPool")},
        "configs": [name for _, name in names("MachineConfig") if not name.startswith("rendered-")],
        "pods": names("Pod", "gpufleet"),
        "notes": {
            item["metadata"]["name"]: re.sub(r"[\d-]+T[\d:]+Z", "a time", json.dumps(item.get("data"), sort_keys=True))
            for item in api.list("ConfigMap", "gpufleet")
            if item["metadata"]["name"] != "kube-root-ca.crt"
        },
        "policy": [item["spec"] for item in api.list("ClusterPolicy")],
        **{kind: names(kind) for kind in ("Subscription", "ClusterServiceVersion", "OperatorGroup", "ResourceQuota")},
    }
