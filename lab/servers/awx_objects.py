"""The objects of the AWX stand-in, and the API's calls on them.

Like AWX it fills in defaults, drops unknown fields, shows secrets as $encrypted$, really clones a project, and refuses
a playbook that the last sync did not see or two credentials of one type on a template. It has no users or roles.
"""

from __future__ import annotations

import copy
import itertools
import shutil
import subprocess
from pathlib import Path
from typing import Any

from lab.servers import awx_rules
from lab.servers.awx_rules import Object, Refusal

API = "/api/v2"
OPENSHIFT = "OpenShift or Kubernetes API Bearer Token"
NODES, APPROVALS = "workflow_job_template_nodes", "workflow_approval_templates"
NAMED = {"name": "", "description": ""}
OWNED = {**NAMED, "organization": None}
DEFAULTS: dict[str, Object] = {
    "organizations": NAMED,
    "credential_types": {**NAMED, "kind": "", "inputs": {}, "injectors": {}, "managed": False},
    "credentials": {**OWNED, "credential_type": None, "inputs": {}},
    "execution_environments": {**OWNED, "image": "", "pull": "", "credential": None},
    "projects": {
        **OWNED,
        **dict.fromkeys(("scm_type", "scm_url", "scm_branch", "scm_revision"), ""),
        "credential": None,
        "scm_update_on_launch": False,
    },
    "project_updates": {"project": None, "status": "", "failed": False, "finished": True, "scm_revision": ""},
    "inventories": {**OWNED, "kind": "", "host_filter": None},
    "inventory_sources": {
        **NAMED,
        **dict.fromkeys(("inventory", "source_project", "execution_environment")),
        **dict.fromkeys(("source", "source_path"), ""),
        **dict.fromkeys(("overwrite", "overwrite_vars", "update_on_launch"), False),
    },
    "job_templates": {
        **OWNED,
        **dict.fromkeys(("project", "inventory", "execution_environment")),
        **dict.fromkeys(("diff_mode", "survey_enabled"), False),
        "playbook": "",
        "job_type": "run",
    },
    "workflow_job_templates": {**OWNED, "survey_enabled": False},
    NODES: {"identifier": "", "workflow_job_template": None, "unified_job_template": None},
    APPROVALS: {**NAMED, "timeout": 0},
}
UNIFIED = ("job_templates", "workflow_job_templates", "projects", "inventory_sources")
LISTS = {("job_templates", "credentials"), *((NODES, f"{end}_nodes") for end in ("success", "failure", "always"))}
NOT_FOUND = {"detail": "Not found."}


class Objects:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.items: dict[int, Object] = {}
        self.surveys: dict[int, Object] = {}
        self.links: dict[tuple[int, str], list[int]] = {}
        self._endpoints: dict[int, str] = {}
        self._ids = itertools.count(1)
        self._add("organizations", {"name": "Default"})
        fields = [
            {"id": "host", "type": "string"},
            {"id": "bearer_token", "type": "string", "secret": True},
            {"id": "verify_ssl", "type": "boolean"},
            {"id": "ssl_ca_cert", "type": "string", "secret": True},
        ]
        own = {"name": OPENSHIFT, "kind": "kubernetes", "managed": True, "inputs": {"fields": fields}}
        self._add("credential_types", own)

    def find(self, endpoint: str, **wanted: Any) -> list[Object]:
        endpoints = UNIFIED if endpoint == "unified_job_templates" else (endpoint,)
        items = [item for item in self.items.values() if self._endpoints[item["id"]] in endpoints]
        return [item for item in items if all(str(item.get(key)) == str(value) for key, value in wanted.items())]

    def linked(self, item: Object, relation: str) -> list[Object]:
        return [self.items[number] for number in self.links.get((item["id"], relation), [])]

    def checkout(self, project: int) -> Path:
        return self.folder / f"project-{project}"

    def call(self, method: str, path: str, query: dict[str, str], body: Object) -> tuple[int, Object | None]:
        endpoint, *rest = path.removeprefix(API).strip("/").split("/")
        if not rest and method == "GET" and endpoint in (*DEFAULTS, "unified_job_templates"):
            return 200, self._page(self.find(endpoint, **query))
        if not rest and method == "POST" and endpoint in DEFAULTS:
            return 201, self._create(endpoint, body)
        if not rest or not rest[0].isdigit() or self._endpoints.get(int(rest[0])) != endpoint:
            raise Refusal(NOT_FOUND, 404)
        item = self.items[int(rest[0])]
        if rest[1:]:
            return self._related(method, endpoint, item, rest[1], body)
        if method == "PATCH":
            item.update(self._checked(endpoint, item, body))
        elif method != "GET":
            raise Refusal({"detail": f'Method "{method}" not allowed.'}, 405)
        return 200, self._shown(item)

    def _related(self, method: str, endpoint: str, item: Object, name: str, body: Object) -> tuple[int, Object | None]:
        if name == "survey_spec" and endpoint.endswith("job_templates"):
            if method == "GET":
                return 200, self.surveys.get(item["id"], {})
            awx_rules.check_survey(body)
            self.surveys[item["id"]] = body
            return 200, None
        if (endpoint, name) in LISTS:
            if method == "GET":
                return 200, self._page(self.linked(item, name))
            self._link(item, name, body)
            return 204, None
        if (method, endpoint, name) == ("POST", "projects", "update"):
            return 202, self._shown(self._sync(item))
        if (method, endpoint, name) == ("POST", NODES, "create_approval_template"):
            approval = self._create(APPROVALS, body)
            item["unified_job_template"] = approval["id"]
            return 201, approval
        raise Refusal(NOT_FOUND, 404)

    def _add(self, endpoint: str, fields: Object) -> Object:
        number = next(self._ids)
        kind = "inventory" if endpoint == "inventories" else endpoint.removesuffix("s")
        identity = {"id": number, "type": kind, "url": f"{API}/{endpoint}/{number}/"}
        self.items[number], self._endpoints[number] = DEFAULTS[endpoint] | fields | identity, endpoint
        return self.items[number]

    def _create(self, endpoint: str, body: Object) -> Object:
        item = self._add(endpoint, self._checked(endpoint, DEFAULTS[endpoint], body))
        if endpoint != "projects":
            return self._shown(item)
        shown = self._shown(item)
        return shown | {"summary_fields": {"current_update": {"id": self._sync(item)["id"]}}}

    def _checked(self, endpoint: str, old: Object, body: Object) -> Object:
        item = old | {key: value for key, value in body.items() if key in DEFAULTS[endpoint] and value is not None}
        if endpoint == "credential_types":
            awx_rules.check_credential_type(item)
        elif endpoint == "credentials":
            awx_rules.check_inputs(item["inputs"], self.items[item["credential_type"]])
        elif endpoint == "job_templates":
            file = self.checkout(item["project"]) / item["playbook"]
            if not (file.is_file() and awx_rules.looks_like_playbook(file.read_text())):
                raise Refusal({"playbook": ["Playbook not found for project."]})
        elif endpoint == APPROVALS:
            item["timeout"] = int(item["timeout"])
        return item

    def _link(self, item: Object, relation: str, body: Object) -> None:
        numbers = self.links.setdefault((item["id"], relation), [])
        if body.get("disassociate"):
            numbers.remove(body["id"])
            return
        kind = self.items[body["id"]].get("credential_type")
        if kind and kind in [other["credential_type"] for other in self.linked(item, relation)]:
            raise Refusal({"error": f"Cannot assign multiple {self.items[kind]['name']} credentials."})
        numbers.append(body["id"])

    def _sync(self, project: Object) -> Object:
        checkout = self.checkout(project["id"])
        shutil.rmtree(checkout, ignore_errors=True)
        branch = ["--branch", project["scm_branch"]] if project["scm_branch"] else []
        clone = ["git", "-c", "protocol.allow=never", "-c", "protocol.file.allow=always", "clone", *branch]
        failed = bool(subprocess.run([*clone, "--", project["scm_url"], checkout], capture_output=True).returncode)
        if not failed:
            head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True)
            project["scm_revision"] = head.strip()
        outcome = {"status": "failed" if failed else "successful", "failed": failed}
        return self._add(
            "project_updates", {"project": project["id"], "scm_revision": project["scm_revision"], **outcome}
        )

    def _shown(self, item: Object) -> Object:
        shown: Object = copy.deepcopy(item) | {"summary_fields": {}}
        shown["related"] = {name: f"{item['url']}{name}/" for name in ("survey_spec", "update")}
        if item.get("unified_job_template"):
            shown["related"]["unified_job_template"] = self.items[item["unified_job_template"]]["url"]
        if item["type"] == "credential":
            for field in self.items[item["credential_type"]]["inputs"]["fields"]:
                if field.get("secret") and field["id"] in item["inputs"]:
                    shown["inputs"][field["id"]] = "$encrypted$"
        return shown

    def _page(self, items: list[Object]) -> Object:
        return {"count": len(items), "next": None, "previous": None, "results": [self._shown(item) for item in items]}
