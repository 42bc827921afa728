import pytest

from lab.install import guest_image


@pytest.fixture(scope="session", autouse=True)
def guest_disk():
    """`make test-deep` has built it already, unless pytest was started by hand."""
    guest_image.install()
