"""Hands the modules that Ansible has packed for one run on to the test session's later playbooks."""

import hashlib
import os
import sys
from pathlib import Path

from ansible import constants
from ansible.plugins.callback import CallbackBase

OWN = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")
INSTALLATION = hashlib.sha256(repr((sys.prefix, constants.COLLECTIONS_PATHS)).encode()).hexdigest()
SHARED = Path(os.environ["TEST_MODULE_CACHE"], INSTALLATION)


def _copy_missing(source, target):
    target.mkdir(exist_ok=True)
    for file in source.glob("ansible*"):
        if not (file.name.endswith((".lock", "-part")) or (target / file.name).exists()):
            draft = target / f"draft-{os.getpid()}"
            draft.write_bytes(file.read_bytes())
            draft.replace(target / file.name)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "packed_modules"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_start(self, playbook):
        _copy_missing(SHARED, OWN)

    def v2_playbook_on_stats(self, stats):
        _copy_missing(OWN, SHARED)
