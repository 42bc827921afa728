import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from lab import paths
from lab.openshift import OpenShift
from lab.sandbox import Sandbox

pytest.register_assert_rewrite("tests.support")
# Container images often set this, and then each module and stand-in that a test starts is compiled again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_configure(config):
    """Packing and compiling modules is a third of a playbook's time, so the session's workers share the results."""
    if not hasattr(config, "workerinput"):
        paths.CACHE.mkdir(parents=True, exist_ok=True)
        cache, helpers = tempfile.TemporaryDirectory(dir=paths.CACHE), Path(__file__).parent / "support/module_cache"
        config.add_cleanup(cache.cleanup)
        os.environ["TEST_MODULE_CACHE"] = cache.name
        os.environ |= {"PYTHONPATH": str(helpers / "site"), "ANSIBLE_CALLBACK_PLUGINS": str(helpers / "callback")}


@pytest.fixture
def sandbox():
    with Sandbox.temporary() as opened:
        yield opened


@pytest.fixture(scope="module")
def openshift():
    """A current cluster with its six nodes and no stand-in running, shared by the tests of one file."""
    with Sandbox.temporary() as opened:
        cluster = OpenShift(opened)
        cluster.install()
        yield cluster


@pytest.fixture(scope="module")
def step_failures():
    """For `tests.support.story`: the steps taken on this file's lab, each with its failure or None."""
    return {}
