"""A manifest's spec against its CRD, and against what was applied."""

import json

import pytest

from plugins.module_utils.kube.declared import LAST_APPLIED
from plugins.module_utils.kube.kinds import NVIDIA_DRIVER
from plugins.module_utils.kube.merging import patched
from plugins.module_utils.kube.overlays import with_base, without_overlay
from plugins.module_utils.kube.ownership import RENDERED
from plugins.module_utils.stack.gitops.manifests import fitted_spec


def test_a_spec_loses_unknown_fields_and_gains_only_the_required_defaults():
    properties = {"default": {"default": False}, "type": {"default": "gpu"}, "image": {}, "port": {"default": 1}}
    schema = {"required": ["default", "type", "image"], "properties": properties}
    assert fitted_spec({"type": "vgpu", "gone": 1}, schema) == {"default": False, "type": "vgpu"}


@pytest.mark.parametrize(("name", "version"), [("a", "580"), ("copy", "570")])
def test_a_patch_is_undone_and_a_copy_under_another_name_keeps_its_settings(name, version):
    marks = {"annotations": {RENDERED: "nvidiadriver_a.yaml"}}
    rendered = with_base(NVIDIA_DRIVER.new("a", metadata=marks, spec={"version": "580"}))
    applied = patched(rendered, {"metadata": {"name": name}, "spec": {"version": "570"}})
    live = patched(applied, {"metadata": {"annotations": {LAST_APPLIED: json.dumps(applied)}}})
    seen = without_overlay(NVIDIA_DRIVER, live)
    assert (seen["metadata"]["name"], seen["spec"]) == (name, {"version": version})
