"""Runs modules and playbooks as Ansible does: in a process of their own."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from lab import paths
from lab.ansible_env import ansible_environment
from tests.support.module_server import run_forked

MODULE_SECONDS = 600
# No test's server has a public certificate, and some modules would load all public CAs for each request.
PLAYBOOK_ENVIRONMENT = {"ANSIBLE_NOCOLOR": "1", "SSL_CERT_FILE": os.devnull}


def run_module(
    name, arguments, *, check=False, diff=False, cluster=None, sandbox=None, env=None, python=None, dies=None
):
    """The module's result. `cluster` supplies the kubeconfig; with `sandbox` the module runs inside that.

    `dies` is a pattern of writes, and how many it may make. If it tries more, the result has only `killed_after`.
    """
    module = name if "." in name else f"plugins.modules.{name}"
    if dies:
        module, env = "tests.support.dying", {**(env or {}), "DYING": json.dumps([module, *dies])}
    arguments = {**arguments, "_ansible_check_mode": check, "_ansible_diff": diff}
    environment = (
        ansible_environment(cluster and cluster.kubeconfig) | {"PYTHONPATH": str(paths.CHECKOUT)} | (env or {})
    )
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"ANSIBLE_MODULE_ARGS": arguments}, file, default=str)
        file.flush()
        if sandbox or python:
            command = [python or sys.executable, "-m", module, file.name]
            command = sandbox.inside(command) if sandbox else command
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=MODULE_SECONDS)
            output, errors = done.stdout, done.stderr
        else:
            output, errors = run_forked(module, file.name, environment, MODULE_SECONDS)
    assert output.strip(), f"{name} crashed or ran out of time:\n{errors}"
    return json.loads(output)


def succeeds(result):
    assert not result.get("failed"), result["msg"]
    return result


def failure_of(result):
    assert result.get("failed"), f"expected a failure, got {result}"
    return result["msg"]


@dataclass
class Run:
    returncode: int
    output: str
    report: dict | None = None

    @property
    def results(self):
        return {node["name"]: node["result"] for node in self.report["nodes"]}

    @property
    def errors(self):
        """The report's errors, as (stage or rule, the nodes or the object): evidence."""
        return {(f["id"], f["object"]): f["evidence"] for f in self.report["findings"] if f["severity"] == "error"}

    @property
    def folded(self):
        """The output with its spacing folded, since Ansible wraps long lines."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        return sum(map(int, re.findall(r" changed=(\d+) ", self.output.rpartition("PLAY RECAP")[2])))

    @property
    def failed_tasks(self):
        """Task name: what it printed, with its spacing folded."""
        sections = re.findall(r"^TASK \[(.*?)\] \*(.*?)(?=^TASK |^PLAY |\Z)", self.output, re.M | re.S)
        return {
            name: " ".join(text.split())
            for name, text in sections
            if re.search(r"^(fatal|failed): ", text, re.M) and "...ignoring" not in text
        }


def run_playbook(playbook, inventory, *options, cluster=None, env=None, report=False, timeout=900):
    """`playbook` is a path, a collection name or a list of plays; `inventory` a path, a dict or None.

    With `report`, the run comes with its JSON report.
    """
    with tempfile.TemporaryDirectory() as folder:

        def as_argument(content, name):
            if not isinstance(content, (list, dict)):
                return str(content)
            Path(folder, name).write_text(yaml.safe_dump(content, sort_keys=False))
            return f"{folder}/{name}"

        done = subprocess.run(
            [
                "ansible-playbook",
                *(() if inventory is None else ("-i", as_argument(inventory, "hosts.yml"))),
                as_argument(playbook, "play.yml"),
                *options,
                *(("-e", f"report_dir={folder}") if report else ()),
            ],
            env=ansible_environment(cluster and cluster.kubeconfig) | PLAYBOOK_ENVIRONMENT | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
        )
        reports = [json.loads(file.read_text()) for file in Path(folder).glob("gpufleet-*.json")]
    return Run(done.returncode, done.stdout, *reports)
