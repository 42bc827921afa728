from plugins.module_utils.kube.kinds import DEVICE_CONFIG
from plugins.module_utils.stack.tenancy.taints import lists_in


def test_no_toleration_adds_a_section_that_its_defaults_would_switch_on():
    def sections(spec):
        return {each.section for each in lists_in(DEVICE_CONFIG, {"spec": spec}, {})} & {"driver", "devicePlugin"}

    assert sections({"selector": {}}) == set()
    assert sections({"driver": {"enable": False}, "devicePlugin": {}}) == {"driver", "devicePlugin"}
