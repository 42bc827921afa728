from types import SimpleNamespace

import pytest

from plugins.module_utils.kube import client
from plugins.module_utils.kube.client import ApiError, Cluster
from plugins.module_utils.kube.kinds import POD


def delete_through(monkeypatch, *statuses):
    """Deletes a pod on a server that answers with these statuses first."""
    answers, clock = list(statuses), [0.0]

    def send(*_arguments):
        if answers:
            raise ApiError("refused", answers[0], transient=answers.pop(0) != 409)
        return SimpleNamespace(data=b"{}")

    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: sum(clock), sleep=clock.append))
    cluster = Cluster(SimpleNamespace())
    cluster._send = send
    cluster.delete(POD, {"metadata": {"name": "a", "namespace": "b", "uid": "1"}})
    return answers


def test_a_conflict_is_retried_also_after_other_faults(monkeypatch):
    assert delete_through(monkeypatch, 500, 429, 409, 409) == []


def test_a_conflict_that_stays_is_an_error(monkeypatch):
    with pytest.raises(ApiError):
        delete_through(monkeypatch, 409, 409, 409)
