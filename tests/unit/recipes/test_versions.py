import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.stack.recipes.versions import Range, Version, satisfies
from tests.support.recipes import ranges, versions

RISING = [
    "4.9", "4.20.0-0", "4.20.0-0.nightly-2026-01-02-030405", "4.20.0-ec.2", "4.20.0-rc.2", "4.20.0-rc10", "4.20",
    "4.20.0-202602171205", "4.20.0-gke.900", "4.20.0-gke.1318000", "4.20.1", "4.100",
]  # fmt: skip


def test_the_order_of_spellings():
    parsed = list(map(Version.parse, RISING))
    assert all(low < high for low, high in itertools.pairwise(parsed))


@pytest.mark.parametrize(
    ("version", "wanted", "holds"),
    [
        (" V25.10.0\n", ">=v25.10", True),
        ("580.65.06", "== 580.65.6", True),
        ("v1.21.1+6438632", "1.21.1", True),
        ("1.34.3-gke.1317000", ">= 1.34.3-gke.1318000", False),
        ("1.34.3", ">= 1.34.3-gke.1318000", False),
        ("1.34.3-ec12345", ">= 1.34.3", True),
        ("1.35.0-gke.100", ">= 1.34.3-gke.1318000, < 1.35 || >= 1.35.0-gke.2745000", False),
        ("4.20.5", ">= 4.14, < 4.20 || >= 4.21.3", False),
        ("4.19.5", ">= 4.14 < 4.20 || >= 4.21.3", True),
        ("4.18.22", ">= 4.18, != 4.18.22", False),
        (580, "< 581", True),
    ],
)
def test_satisfies(version, wanted, holds):
    assert satisfies(version, wanted) is holds


@pytest.mark.parametrize("version", ["", "latest", "4..1", "4.x", "4.1-", "٤.1", 4.2, None, True, ["4"], "1" * 999])
def test_what_is_no_version_is_an_error(version):
    with pytest.raises(GpuFleetError):
        satisfies(version, ">= 1")


@pytest.mark.parametrize(
    "wanted", ["", ">=", "=> 4", "~4.1", ">= 1 ||", ">= 1,", ">= 1 || x", "4 5", ">= 4,20", ">= 1 | < 2", 4.2]
)
def test_what_is_no_range_is_an_error_even_after_a_match(wanted):
    with pytest.raises(GpuFleetError):
        satisfies("4", wanted)


@given(versions, versions, versions)
def test_the_order_is_total(a, b, c):
    assert [satisfies(a, f"{operator} {b}") for operator in ("<", "==", ">")].count(True) == 1
    assert satisfies(a, f"< {b}") == satisfies(b, f"> {a}") == (not satisfies(a, f">= {b}"))
    assert not (satisfies(a, f"<= {b}") and satisfies(b, f"<= {c}")) or satisfies(a, f"<= {c}")


@given(st.lists(st.integers(0, 30), min_size=3, max_size=3), st.lists(st.integers(0, 30), min_size=3, max_size=3))
def test_plain_versions_compare_as_numbers(a, b):
    assert satisfies(".".join(map(str, a)), f"< v{'.'.join(f'{n:02}' for n in b)}+x") == (a < b)


@given(ranges, ranges, versions)
def test_an_intersection_holds_what_both_hold_and_reads_back(a, b, version):
    both = Range.parse(a) & Range.parse(b)
    assert (bool(both) and satisfies(version, str(both))) == (satisfies(version, a) and satisfies(version, b))
