"""Runs the AWX stand-in's job templates through the real ansible-runner, prepared as AWX prepares them.

The inventory is what `ansible-inventory --export` makes of its source, answers and secrets are !unsafe, and artifacts
pass down a workflow. There is no container: the environment that is passed in stands for the image.
"""

from __future__ import annotations

import json
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lab.servers.awx_objects import NODES, OPENSHIFT, Objects
from lab.servers.awx_rules import Object, rendered, survey_defaults, survey_variables


@dataclass
class Job:
    name: str
    is_successful: bool
    output: str
    changed: int
    artifacts: Object


class _UnsafeDumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        return self.represent_scalar("!unsafe", data) if isinstance(data, str) else super().represent_data(data)


def _file(folder: Path, text: str) -> str:
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
        file.write(text)
    return file.name


def injected(objects: Objects, credential: Object, folder: Path) -> tuple[dict[str, str], Object]:
    """The environment and the extra variables that a credential gives a job. Its files go into `folder`."""
    kind, inputs = objects.items[credential["credential_type"]], credential["inputs"]
    if kind["name"] == OPENSHIFT:
        env = {"K8S_AUTH_HOST": inputs["host"], "K8S_AUTH_API_KEY": inputs["bearer_token"]}
        if inputs.get("verify_ssl") and "ssl_ca_cert" in inputs:
            return env | {
                "K8S_AUTH_VERIFY_SSL": "True",
                "K8S_AUTH_SSL_CA_CERT": _file(folder, inputs["ssl_ca_cert"]),
            }, {}
        return env | {"K8S_AUTH_VERIFY_SSL": "False"}, {}
    values, injectors = {name: value for name, value in inputs.items() if value != ""}, kind["injectors"]
    if "file" in injectors:
        values["tower"] = {"filename": _file(folder, rendered(injectors["file"]["template"], values))}
    return rendered(injectors.get("env", {}), values), rendered(injectors.get("extra_vars", {}), values)


class Jobs:
    def __init__(self, objects: Objects, environment: dict[str, str]) -> None:
        self.objects, self.environment = objects, environment

    def launch(self, name: str, answers: Object) -> Job:
        [template] = self.objects.find("job_templates", name=name)
        return self.run(template, survey_variables(self.objects.surveys[template["id"]], answers))

    def launch_workflow(self, name: str, answers: Object) -> Workflow:
        [workflow] = self.objects.find("workflow_job_templates", name=name)
        nodes = self.objects.find(NODES, workflow_job_template=workflow["id"])
        children = [child for node in nodes for child in self.objects.linked(node, "success_nodes")]
        started = Workflow(self, survey_variables(self.objects.surveys[workflow["id"]], answers))
        started.follow([node for node in nodes if node not in children])
        return started

    def _inventory(self, inventory: int, folder: Path) -> Path:
        [source] = self.objects.find("inventory_sources", inventory=inventory)
        path = self.objects.checkout(source["source_project"]) / source["source_path"]
        listing, script = folder / "inventory.json", folder / "hosts"
        command = ["ansible-inventory", "--list", "--export", "-i", str(path), "--output", str(listing)]
        subprocess.run(command, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        script.write_text(f"#!/bin/sh\ncat {shlex.quote(str(listing))}\n")
        script.chmod(0o700)
        return script

    def run(self, template: Object, variables: Object) -> Job:
        folder = Path(tempfile.mkdtemp(prefix="job-", dir=self.objects.folder))
        environment, options = dict(self.environment), ["-u", "root", *(["--diff"] if template["diff_mode"] else [])]
        options += ["--check"] if template.get("job_type") == "check" else []
        for credential in self.objects.linked(template, "credentials"):
            env, extra_vars = injected(self.objects, credential, folder)
            environment |= env
            if extra_vars:
                options += ["-e", f"@{_file(folder, yaml.dump(extra_vars, Dumper=_UnsafeDumper))}"]
        variables = survey_defaults(self.objects.surveys[template["id"]]) | variables
        options += ["-e", f"@{_file(folder, yaml.dump(variables, Dumper=_UnsafeDumper))}"]
        command = [
            *("ansible-runner", "run", str(folder), "--ident", "job", "--playbook", template["playbook"]),
            *("--project-dir", str(self.objects.checkout(template["project"]))),
            *("--inventory", str(self._inventory(template["inventory"], folder))),
            f"--cmdline={shlex.join(options)}",
        ]
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
        )
        events = [json.loads(file.read_text()) for file in folder.glob("artifacts/job/job_events/*.json")]
        stats: Object = next((e["event_data"] for e in events if e["event"] == "playbook_on_stats"), {})
        changed, artifacts = sum(stats.get("changed", {}).values()), stats.get("artifact_data", {})
        return Job(template["name"], done.returncode == 0, done.stdout + done.stderr, changed, artifacts)


class Workflow:
    """Runs until its steps end or wait for an approval."""

    def __init__(self, runner: Jobs, variables: Object) -> None:
        self.jobs: list[Job] = []
        self.waiting: list[Object] = []
        self._runner, self._variables = runner, variables

    def approve(self) -> None:
        self.follow(self._runner.objects.linked(self.waiting.pop(), "success_nodes"))

    def follow(self, nodes: list[Object]) -> None:
        objects = self._runner.objects
        for node in nodes:
            template = objects.items[node["unified_job_template"]]
            if template["type"] == "workflow_approval_template":
                self.waiting.append(node)
                continue
            artifacts = {key: value for job in self.jobs for key, value in job.artifacts.items()}
            self.jobs.append(self._runner.run(template, artifacts | self._variables))
            if self.jobs[-1].is_successful:
                self.follow(objects.linked(node, "success_nodes"))
