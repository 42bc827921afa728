"""A real Prometheus, set up from a cluster's ServiceMonitors and PrometheusRules as the platform's would be."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import urllib3

from lab.api import Api, Object
from lab.errors import LabError
from lab.exporters import Sample
from lab.monitoring import PLATFORM_LABEL
from lab.sandbox import Sandbox

SERVICE, PORT, EXPORTERS_PORT = "prometheus", 9090, 9400


@dataclass(frozen=True)
class Endpoint:
    """An exporter's pod, behind a Service with these labels and this port."""

    namespace: str
    service: str
    labels: dict[str, str]
    port: str
    samples: Sequence[Sample]


def _selects(monitor: Object, endpoint: Endpoint) -> bool:
    selector = monitor["spec"]["selector"]
    wanted = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    wanted |= {each["key"]: each["values"] for each in selector.get("matchExpressions", ())}
    is_near = monitor["metadata"]["namespace"] == endpoint.namespace
    return is_near and all(endpoint.labels.get(key) in values for key, values in wanted.items())


class Prometheus:
    def __init__(self, sandbox: Sandbox, api: Api) -> None:
        self._sandbox, self._api, self._folder, self._port = sandbox, api, sandbox.folder / SERVICE, 0

    def _watched(self, kind: str) -> list[Object]:
        namespaces = self._api.list("Namespace", labelSelector=f"{PLATFORM_LABEL}=true")
        return [item for namespace in namespaces for item in self._api.list(kind, namespace["metadata"]["name"])]

    def _jobs(self, endpoints: Sequence[Endpoint]) -> Iterator[Object]:
        monitors = self._watched("ServiceMonitor")
        for number, endpoint in enumerate(endpoints):
            pod = f"{endpoint.service}-{number}"
            (self._folder / pod).mkdir()
            (self._folder / pod / "metrics").write_text("".join(f"{s.series} {s.value}\n" for s in endpoint.samples))
            labels = {"namespace": endpoint.namespace, "service": endpoint.service, "pod": pod, "instance": pod}
            for monitor in (monitor for monitor in monitors if _selects(monitor, endpoint)):
                for port in (port for port in monitor["spec"]["endpoints"] if port["port"] == endpoint.port):
                    yield {
                        "job_name": f"{monitor['metadata']['name']}/{pod}",
                        "honor_labels": port.get("honorLabels", False),
                        "metrics_path": f"/{pod}{port.get('path', '/metrics')}",
                        "static_configs": [{"targets": [f"127.0.0.1:{EXPORTERS_PORT}"], "labels": labels}],
                    }

    def start(self, endpoints: Sequence[Endpoint]) -> None:
        self._folder.mkdir()
        groups = [group for rule in self._watched("PrometheusRule") for group in rule["spec"]["groups"]]
        (self._folder / "rules.json").write_text(json.dumps({"groups": groups}))
        config = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["rules.json"],
            "scrape_configs": list(self._jobs(endpoints)),
        }
        (self._folder / "config.json").write_text(json.dumps(config))
        serve = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", str(self._folder), str(EXPORTERS_PORT)]
        self._sandbox.start("exporters", serve)
        flags = [f"--config.file={self._folder}/config.json", f"--storage.tsdb.path={self._folder}/data"]
        self._sandbox.start(SERVICE, ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{PORT}"])
        self._sandbox.wait_until(SERVICE, lambda: "Server is ready" in self._sandbox.log(SERVICE))
        self._port = self._sandbox.publish(SERVICE, "127.0.0.1", PORT)

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        url = f"http://127.0.0.1:{self._port}/api/v1/query"
        answer = json.loads(urllib3.PoolManager(timeout=60).request("GET", url, fields={"query": expression}).data)
        if answer["status"] != "success":
            raise LabError(f"Prometheus refuses {expression}: {answer['error']}")
        return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]
