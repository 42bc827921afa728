"""Lists, mappings and names as a survey or `-e name=value` gives them."""

import pytest

from plugins.module_utils.consent import Consent
from plugins.module_utils.errors import GpuFleetError
from plugins.plugin_utils.inventory import typed_names
from plugins.plugin_utils.settings.typed_text import from_text, without_blanks
from plugins.plugin_utils.settings.variables import VARIABLES


@pytest.mark.parametrize(
    ("typed", "value"),
    [('[{"key": "a"}]', [{"key": "a"}]), ("key: a\r\n", {"key": "a"}), (" ", ""), (" 010 ", "010"), (None, None)],
)
def test_only_lists_and_mappings_are_parsed(typed, value):
    assert from_text(typed) == value


def test_json_may_be_indented_with_tabs():
    assert from_text('{\n\t"port": 443\n}') == {"port": 443}


@pytest.mark.parametrize("typed", ["2024-13-45", "[" * 2000, "&a [*a]"], ids=["no date", "deep", "endless"])
def test_text_that_yaml_cannot_safely_read_stays_text(typed):
    assert from_text(typed) == typed


@pytest.mark.parametrize("provider", ["kubevirt", "vsphere"])
def test_a_connection_that_is_no_mapping_is_refused_and_not_shown(provider):
    variable = VARIABLES[f"passthrough_vm_{provider}_connection"]
    assert variable.read('{"password": "hush"}') and variable.read(" ") == {}
    with pytest.raises(GpuFleetError, match="_connection has the wrong form") as refusal:
        variable.read('{"password": "hush"')
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "covered"),
    [("A", "a"), (" a, b", "ab"), ('["a", "c"]', "ac"), (" True", "abc"), ("false", ""), (" ", "")],
)
def test_consent_may_name_its_nodes_in_one_text(typed, covered):
    assert "".join(filter(Consent.parse_with_names(typed, "discard_data").covers, "abc")) == covered


@pytest.mark.parametrize("typed", ['["gpu-1", "GPU-2"]', "[gpu-1, gpu-2]", "- gpu-1\r\n- gpu-2\r\n", "gpu-1, gpu-2"])
def test_nodes_may_be_named_in_one_text(typed):
    assert typed_names(typed) == ["gpu-1", "gpu-2"]


def test_only_blank_timeouts_and_switches_are_left_out():
    kept = {"timeout": 0, "verify_ssl": False, "source": "", "task_timeout": "30"}
    assert without_blanks(kept | {"wait_timeout": " ", "health_timeout": None, "validate_certs": ""}) == kept
