from fractions import Fraction

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.quantities import amounts, parse_quantity, pod_requests


@pytest.mark.parametrize(
    ("text", "value"),
    [("500m", Fraction(1, 2)), ("1.5Gi", 3 * 2**29), ("1k", 1000), ("1E", 10**18), ("1E3", 1000), (".5", 0.5), (2, 2)],
)
def test_quantities_are_exact(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "1GB", "NaN", "inf", "1e999999999", "9" * 5000, None])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(GpuFleetError, match="not a Kubernetes quantity"):
        parse_quantity(text)


def cpu(amount, name="main", **more):
    return {"name": name, "resources": {"requests": {"cpu": amount}}, **more}


SIDECAR = cpu("2", "sidecar", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [cpu("1"), cpu("250m")], "initContainers": [cpu("1")]}, 1250),
        ({"containers": [cpu("1")], "initContainers": [cpu("4"), SIDECAR]}, 4000),
        ({"containers": [cpu("1")], "initContainers": [SIDECAR, cpu("4")]}, 6000),
        ({"containers": [cpu("3")], "initContainers": [SIDECAR, cpu("1")], "overhead": {"cpu": "100m"}}, 5100),
        ({"containers": [cpu("1")], "resources": {"requests": {"cpu": "8"}}}, 8000),
    ],
)
def test_requests_follow_the_scheduler(spec, millicores):
    assert pod_requests({"spec": spec}) == {"cpu": millicores}


def test_a_container_that_is_being_resized_counts_with_what_it_still_holds():
    assert pod_requests({"spec": {"containers": [cpu("1")]}, "status": {"containerStatuses": [cpu("3")]}}) == {
        "cpu": 3000
    }


def test_amounts_round_up():
    assert amounts({"cpu": "1500u", "memory": "1500m"}) == {"cpu": 2, "memory": 2}
