"""The first cluster task of each playbook.

Ansible loads an action of a task's own name in its main process. What is imported here, every later task inherits.
"""

import contextlib

from ..plugin_utils import inventory  # noqa: F401
from .on_controller import ActionModule

with contextlib.suppress(ImportError):
    import kubernetes.client.rest
    import kubernetes.config  # noqa: F401

__all__ = ["ActionModule"]
