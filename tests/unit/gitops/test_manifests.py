"""A manifest's spec against its CRD."""

from plugins.module_utils.stack.gitops.manifests import fitted_spec


def test_a_spec_loses_unknown_fields_and_gains_only_the_required_defaults():
    properties = {"default": {"default": False}, "type": {"default": "gpu"}, "image": {}, "port": {"default": 1}}
    schema = {"required": ["default", "type", "image"], "properties": properties}
    assert fitted_spec({"type": "vgpu", "gone": 1}, schema) == {"default": False, "type": "vgpu"}
