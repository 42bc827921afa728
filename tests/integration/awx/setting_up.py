"""Runs awx.yml against the stand-in."""

import tempfile

import yaml

from tests.support.repositories import commit_all, repository_of_checkout
from tests.support.running import run_playbook

WORKFLOW = "GPU nodes: plan, approve, add, verify"


def sources(folder, inventory):
    """The required variables, with a repository of this checkout and one of this inventory."""
    (folder / "site").mkdir()
    (folder / "site/inventory.yml").write_text(yaml.safe_dump(inventory))
    return {
        "awx_image": "registry.example.com/gpufleet-ee:0.1.0",
        "awx_project_url": repository_of_checkout(folder / "collection"),
        "awx_inventory_url": commit_all(folder / "site"),
    }


def set_up(awx, variables, *options, env=None):
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        yaml.safe_dump(variables, file)
        environment = awx.environment() | (env or {})
        return run_playbook("gpufleet.openshift.awx", {"all": {}}, "-e", f"@{file.name}", *options, env=environment)
