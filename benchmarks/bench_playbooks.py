"""Whole playbooks on the lab, each beside its baseline. Arguments choose among: install, wait, idle, fleet."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import yaml

from benchmarks.measuring import HERE, finish, playbook_seconds, within
from lab import paths, site
from lab.hardware import profile
from lab.nodes import record_devices
from lab.openshift import OpenShift
from lab.sandbox import Sandbox
from lab.scenarios import STANDINS, Lab, gpu_node
from lab.settings import Settings
from lab.standins import nvidia_drivers, olm
from lab.standins.nfd import PREFIX

SITE = "gpufleet.openshift.site"
BUILT_IN_DELAY, PLAIN_TASKS, HYPERVISORS, FLEET = 10, 20, 5, 50


def _write(file: Path, content: object) -> Path:
    file.write_text(yaml.safe_dump(content, sort_keys=False))
    return file


def _install_seconds(playbook: str) -> float:
    with Sandbox.temporary("bench") as sandbox:
        cluster = OpenShift(sandbox)
        cluster.install()
        record_devices(sandbox.folder, "compute-0", profile("T4").devices)
        # Each operator takes a step to unpack and one for each phase, and then the driver is built.
        fixed = 2 * (1 + len(olm.NEXT_PHASE)) * olm.STEP_SECONDS + nvidia_drivers.BUILD_SECONDS
        Settings(operator_start_seconds=(BUILT_IN_DELAY - fixed) / 2).save(sandbox.folder)
        cluster.start_standins(*STANDINS)
        node = {
            "ip": "192.0.2.20",
            "name": "compute-0",
            "provider": "manual",
            "mac": "52:54:00:aa:00:14",
            "gpus": {"model": "T4"},
        }
        hosts = {f"compute-0.{site.CLUSTER_DOMAIN}": {f"gpu_node_{key}": value for key, value in node.items()}}
        inventory = _write(sandbox.folder / "inventory.yml", {"gpu_nodes": {"hosts": hosts}})
        return playbook_seconds(HERE / "playbooks" / playbook, inventory, cluster.kubeconfig) - BUILT_IN_DELAY


def install() -> bool:
    ours, usual = map(_install_seconds, ("our_install.yml", "usual_install.yml"))
    return within(f"NFD and the GPU Operator, less {BUILT_IN_DELAY} s of delay", ours, usual, 0.1)


def wait() -> bool:
    """From the write that makes the condition true to the end of the module's process."""
    with Sandbox.temporary("bench") as sandbox:
        cluster = OpenShift(sandbox)
        cluster.install()
        arguments = {"kubeconfig": str(cluster.kubeconfig), "nodes": [{"name": "compute-0"}], "state": "labelled"}
        (file := sandbox.folder / "arguments.json").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}))
        node, delays = {"kind": "Node", "metadata": {"name": "compute-0"}}, []
        for turn in range(10):
            cluster.api.patch(node, {"metadata": {"labels": {f"{PREFIX}pci-10de.present": None}}})
            command = [sys.executable, "-m", "plugins.modules._gpu_node_wait", str(file)]
            environment = {**os.environ, "PYTHONPATH": str(paths.CHECKOUT)}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as module:
                time.sleep(2 + turn / 5)  # at each point of the waiter's own clock
                started = time.perf_counter()
                cluster.api.patch(node, {"metadata": {"labels": {f"{PREFIX}pci-10de.present": "true"}}})
                assert json.loads(module.communicate()[0])["nodes"][0]["ok"]
            delays.append(time.perf_counter() - started)
    return within("The longest of 10 waits past its condition", max(delays), 1, 1)


def idle() -> bool:
    with Sandbox.temporary("bench") as sandbox:
        lab = Lab(sandbox)
        lab.start()
        definition = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
        tasks = [{"kubernetes.core.k8s": {"definition": definition}}] * PLAIN_TASKS
        plain = _write(sandbox.folder / "plain.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
        playbook_seconds(SITE, lab.inventory, lab.cluster.kubeconfig)
        rounds = [
            [
                playbook_seconds(playbook, lab.inventory, lab.cluster.kubeconfig, changes=False)
                for playbook in (SITE, plain)
            ]
            for _ in range(3)
        ]
    ours, baseline = map(statistics.median, zip(*rounds, strict=True))
    return within(f"site.yml with nothing to change, beside {PLAIN_TASKS} k8s tasks", ours, baseline, 0.25)


def _own_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def _lab_cpu_seconds(sandbox: Sandbox) -> float:
    pids = filter(None, (sandbox.pid(record.stem) for record in sandbox.folder.glob("services/*.json")))
    ticks = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15] for pid in pids)
    return sum(int(count) for counts in ticks for count in counts) / os.sysconf("SC_CLK_TCK")


def _adding_seconds(count: int) -> float:
    cards = {f"kvm-{number}.{site.ZONE}": ["T4"] * (FLEET // HYPERVISORS) for number in range(HYPERVISORS)}
    with Sandbox.temporary("bench") as sandbox:
        lab = Lab(sandbox, cards)
        lab.start_site("current")
        lab.cluster.start_standins(*STANDINS)
        entries = (gpu_node(number + 1, list(cards)[number % HYPERVISORS], "T4") for number in range(count))
        _write(lab.inventory, lab.inventory_with({name: own for entry in entries for name, own in entry.items()}))
        own, theirs = _own_cpu_seconds(), _lab_cpu_seconds(sandbox)
        wall = playbook_seconds(SITE, lab.inventory, lab.cluster.kubeconfig)
        own, theirs = _own_cpu_seconds() - own, _lab_cpu_seconds(sandbox) - theirs
        print(f"  {count} nodes: {own:.0f} CPU s for Ansible and the modules, {theirs:.0f} for the lab")
        return wall


def fleet() -> bool:
    return within(f"Adding {FLEET} nodes, beside adding one", _adding_seconds(FLEET), _adding_seconds(1), 2)


if __name__ == "__main__":
    rows = {row.__name__: row for row in (install, wait, idle, fleet)}
    finish(rows[name]() for name in sys.argv[1:] or rows)
