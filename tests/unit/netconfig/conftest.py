import socket

import pytest

from lab import paths


@pytest.fixture(autouse=True)
def checkers_on_path(monkeypatch):
    monkeypatch.setenv("PATH", paths.search_path())


@pytest.fixture(autouse=True)
def known_hosts(monkeypatch):
    """The system's resolver, as a table that a test can fill."""
    table = {}

    def look_up(name):
        if name not in table:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return name, [], table[name]

    monkeypatch.setattr(socket, "gethostbyname_ex", look_up)
    return table
