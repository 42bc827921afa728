import pytest

from lab.install import guest_image


@pytest.fixture(scope="session")
def guest_disk():
    """`make test-deep` has built it already, unless pytest was started by hand."""
    guest_image.install()
