import pytest

from lab import paths


@pytest.fixture(autouse=True)
def checkers_on_path(monkeypatch):
    monkeypatch.setenv("PATH", paths.search_path())
