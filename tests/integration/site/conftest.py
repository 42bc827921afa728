import pytest

from lab.sandbox import Sandbox
from lab.scenarios import Lab
from tests.support.running import run_playbook


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox)
        started.start()
        yield started


@pytest.fixture
def site(lab):
    """Runs site.yml for these nodes, with these further variables."""

    def run(nodes, *options, **variables):
        return run_playbook("gpufleet.openshift.site", lab.inventory_with(nodes, variables), *options, report=True)

    return run
