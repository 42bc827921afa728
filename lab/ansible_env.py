"""The environment in which Ansible runs against the lab."""

from __future__ import annotations

import os
from pathlib import Path

from lab import paths


def ansible_environment(kubeconfig: Path | None = None) -> dict[str, str]:
    """This process's environment, less anything that could lead to a cluster of the user's."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("K8S_AUTH_", "KUBERNETES_"))}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # container images set it, and a controller does not
    return {
        **inherited,
        "PATH": paths.search_path(),
        "KUBECONFIG": str(kubeconfig or paths.STATE / "no-kubeconfig"),
        "ANSIBLE_COLLECTIONS_PATH": str(paths.COLLECTIONS),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
        "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
    }
