"""The diagnosis, again and again, while stack.yml installs the stack."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from lab import monitoring
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import Sandbox
from lab.scenarios import STANDINS, Lab
from plugins.module_utils.insight.diagnosis.diagnose import run_rules
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from tests.support.running import run_playbook

pytestmark = pytest.mark.deep
CARDS = {"compute-0": "L40S", "compute-1": "MI300X"}


@pytest.fixture
def cluster():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox).cluster
        started.install()
        monitoring.install(started.api)
        for name, model in CARDS.items():
            record_devices(sandbox.folder, name, profile(model).devices)
        started.start_standins(*STANDINS)
        yield started


def test_no_moment_of_a_normal_install_is_an_error(cluster):
    client, seen = Cluster(Connection({"kubeconfig": str(cluster.kubeconfig)})), {}

    def diagnose():
        return run_rules(Snapshot(client, list(CARDS)))["findings"]

    with ThreadPoolExecutor() as pool:
        run = pool.submit(run_playbook, "gpufleet.openshift.stack", None, cluster=cluster)
        while not wait([run], timeout=0.3).done:
            if seen or cluster.api.list("Subscription"):
                found = diagnose()
                # The lab can take several steps between two lists of one look, so an error is looked at again.
                found = diagnose() if any(own["severity"] == "error" for own in found) else found
                seen |= {(own["severity"], own["id"], own["object"], own["evidence"]): own for own in found}
    assert run.result().returncode == 0, run.result().output
    errors = [" ".join(key) for key in seen if key[0] == "error"]
    assert not errors, "\n".join(errors)
    assert "install-in-progress" in {own["id"] for own in seen.values()}
    assert [own for own in diagnose() if own["severity"] == "error" or own["id"] == "install-in-progress"] == []
