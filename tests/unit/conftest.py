import time

import pytest

from tests.support.snapshots import NOW


@pytest.fixture
def stopped_clock(monkeypatch):
    """For cases with ages: they are made when the tests are collected, which can be long before they run."""
    monkeypatch.setattr(time, "time", lambda: NOW)
