"""Our additions to the DCGM exporter's list, as its stand-in reads them."""

import pytest

from lab.errors import LabError
from lab.exporters import Card, dcgm_samples
from plugins.module_utils.stack.monitoring import counters


def names(text, dcgm):
    return [sample.name for sample in dcgm_samples(text, dcgm, "gpu-1", [Card()])]


@pytest.mark.parametrize(
    ("operator", "tag", "dcgm"),
    [
        ((1, 9, 1), "", (2, 3, 1)),
        ((22, 9, 0), "", (3, 0, 4)),
        ((23, 9, 2), "", (3, 3, 0)),
        ((24, 3, 0), "", (3, 3, 5)),
        ((24, 9, 2), "", (3, 3, 9)),
        ((25, 3, 0), "", (4, 1, 1)),
        ((26, 7, 0), "3.3.0-3.2.0-ubi9", (3, 3, 0)),
    ],
)
def test_each_exporter_starts_with_a_new_list_and_loses_no_counter(operator, tag, dcgm):
    text = counters.new_list(counters.dcgm_version(operator, tag))
    assert set(names(text, dcgm)) > set(names(None, dcgm))


def test_a_digest_gets_only_what_the_oldest_exporter_knows():
    assert names(counters.new_list(counters.dcgm_version((26, 7, 0), "sha256:41a0")), (2, 3, 1))
    with pytest.raises(LabError, match="could not find DCGM field"):
        names(counters.new_list((4, 1)), (2, 3, 1))


@pytest.mark.parametrize(
    "theirs",
    [
        "",
        "DCGM_FI_DEV_FB_TOTAL, gauge, no line end",
        "# DCGM_FI_DEV_ECC_DBE_VOL_TOTAL, counter, off\r\n\r\n  DCGM_FI_DEV_GPU_TEMP , gauge, Température\r\n",
        '"DCGM_FI_DEV_CLOCKS_EVENT_REASONS",gauge,"the newer name, quoted"\n',
    ],
)
def test_a_sites_list_is_added_to_once_and_comes_back_whole(theirs):
    text = counters.with_counters(theirs, (4, 1))
    found = [name.replace("CLOCKS_EVENT", "CLOCK_THROTTLE") for name in names(text, (4, 1))]
    assert len(found) == len(set(found)) and set(found) >= {counter.field for counter in counters.NEEDED}
    assert counters.with_counters(text, (4, 1)) == text and counters.without_counters(text) == theirs


def test_our_line_gives_way_to_the_sites_own_and_only_that_is_a_new_revision():
    text = counters.with_counters("", (4, 1))
    unrelated = text + "DCGM_FI_DEV_FB_TOTAL, gauge, theirs\n"
    assert counters.with_counters(unrelated, (4, 1)) == unrelated
    merged = counters.with_counters(text + "DCGM_FI_DEV_GPU_TEMP, gauge, theirs\n", (4, 1))
    assert merged.count("GPU_TEMP") == 1 and counters.revision_of(merged) not in ("", counters.revision_of(text))
