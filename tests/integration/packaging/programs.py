"""Runs the packaging tools, which must not find the checkout's own link to the collection."""

import subprocess

from lab import paths
from lab.ansible_env import ansible_environment

COLLECTION = "ansible_collections/gpufleet/openshift"


def run(*command, cwd=paths.CHECKOUT, env=None):
    """What it printed. It must succeed."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=ansible_environment() | {"ANSIBLE_COLLECTIONS_PATH": str(paths.STATE / "no-collections")} | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def install(folder, *source, cwd=paths.CHECKOUT):
    """Installs into `folder`. Offline, the dependencies must be met by the bundle in .venv."""
    env = {"ANSIBLE_COLLECTIONS_PATH": str(folder)}
    run("ansible-galaxy", "collection", "install", "--offline", *source, cwd=cwd, env=env)
    return folder / COLLECTION
