import json

import pytest

from plugins.module_utils.kube.kinds import CONFIG_MAP, MACHINE_CONFIG_POOL
from plugins.module_utils.machines.boot_source import IMAGES_NAME, IMAGES_NAMESPACE, read_images
from tests.unit.operators.fake_cluster import FakeCluster


def stream(name):
    return {
        "architectures": {"x86_64": {"artifacts": {"qemu": {"formats": {"qcow2.gz": {"disk": {"location": name}}}}}}}
    }


BOTH = {"stream": stream("nine"), "streams": {"rhel-9": stream("nine"), "rhel-10": stream("ten")}}


@pytest.mark.parametrize(
    ("data", "pool", "location"),
    [
        (BOTH, {}, "nine"),
        (BOTH, {"spec": {"osImageStream": {"name": "rhel-10"}}}, "ten"),
        (BOTH, {"status": {"osImageStream": {"name": "rhel-10"}}}, "ten"),
        ({"stream": stream("nine")}, {"spec": {"osImageStream": {"name": "rhel-10"}}}, "nine"),
        ({"streams": {"rhel-10": stream("ten")}}, {}, "ten"),
    ],
)
def test_the_boot_image_is_of_the_workers_os_stream(data, pool, location):
    config_map = CONFIG_MAP.new(IMAGES_NAME, IMAGES_NAMESPACE, data={k: json.dumps(v) for k, v in data.items()})
    cluster = FakeCluster(config_map, MACHINE_CONFIG_POOL.new("worker", **pool))
    assert [image["location"] for image in read_images(cluster)["images"]] == [location]
