import pytest

from tests.integration.packaging.programs import run


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    """Built from the checkout itself, with its lab, caches and virtual environment lying about."""
    folder = tmp_path_factory.mktemp("built")
    run("ansible-galaxy", "collection", "build", "--output-path", folder)
    [file] = folder.iterdir()
    return file
