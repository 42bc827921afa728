import tarfile
from types import SimpleNamespace

import pytest

from plugins.module_utils.insight.diagnosis.bundle import write_bundle
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from plugins.module_utils.kube.kinds import DAEMON_SET, NODE, POD
from tests.unit.operators.fake_cluster import FakeCluster

NAMESPACE = "nvidia-gpu-operator"
SECRET = "front;the-rest"


@pytest.mark.parametrize("holder", [POD, DAEMON_SET])
def test_a_known_secret_goes_whole_where_a_pattern_would_take_only_its_start(tmp_path, holder):
    def spec(kind):
        env = [{"name": "REPO_PASSWORD", "value": SECRET}] if kind == holder else []
        return {"nodeName": "gpu", "containers": [{"name": "main", "env": env}]}

    status = {"phase": "Running", "reason": "Failing", "message": f"password={SECRET}"}
    cluster = FakeCluster(
        NODE.new("gpu", status={"conditions": [{"type": "Ready", "status": "True"}]}),
        POD.new("nvidia-driver", NAMESPACE, spec=spec(POD), status=status),
        DAEMON_SET.new("nvidia-driver", NAMESPACE, spec={"template": {"spec": spec(DAEMON_SET)}}),
    )
    cluster.connection = SimpleNamespace(authorization=lambda: None)
    cluster.text = lambda *_, **__: f"Status code: 403 with password={SECRET}"
    result = write_bundle(Snapshot(cluster, ["gpu"]), str(tmp_path / "bundle.tar.gz"), check_mode=False)
    with tarfile.open(result["path"]) as tar:
        text = "".join(tar.extractfile(member).read().decode() for member in tar) + str(result)
    assert "Status code: 403 with password=[removed]" in text and "the-rest" not in text
