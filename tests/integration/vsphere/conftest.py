import pytest

from lab.sandbox import Sandbox
from lab.servers.vsphere import Vsphere
from tests.integration.vsphere.calls import CARDS, Calls


@pytest.fixture(scope="module")
def running_vsphere():
    with Sandbox.temporary() as sandbox:
        (vsphere := Vsphere(sandbox)).start(CARDS)
        yield vsphere


@pytest.fixture
def vsphere(running_vsphere):
    running_vsphere.hold_clones.unlink(missing_ok=True)
    running_vsphere.clear()
    running_vsphere.plug_in(CARDS)
    return running_vsphere


@pytest.fixture
def calls(vsphere):
    return Calls(vsphere)
