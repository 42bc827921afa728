"""Reads tags, which only vCenter's REST API has. These are the calls that the cloud controller makes."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
from collections.abc import Iterator
from typing import Any

from ...errors import GpuFleetError
from .connection import NETWORK_ERRORS, REQUEST_SECONDS, Endpoint

API = "/rest/com/vmware/cis"


class Tags:
    def __init__(self, endpoint: Endpoint) -> None:
        address = (
            (endpoint.proxy_host, endpoint.proxy_port) if endpoint.proxy_host else (endpoint.hostname, endpoint.port)
        )
        self._connection = http.client.HTTPSConnection(*address, timeout=REQUEST_SECONDS, context=endpoint.context)
        if endpoint.proxy_host:
            self._connection.set_tunnel(endpoint.hostname, endpoint.port)
        login = base64.b64encode(f"{endpoint.username}:{endpoint.password}".encode()).decode()
        self._headers = {"Authorization": f"Basic {login}", "vmware-use-header-authn": "true"}
        self._headers = {"vmware-api-session-id": self._call("POST", "session")}

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        headers = {**self._headers, "Content-Type": "application/json"}
        self._connection.request(method, f"{API}/{path}", body and json.dumps(body), headers)
        answer = self._connection.getresponse()
        text = answer.read()
        with contextlib.suppress(ValueError):
            if answer.status == 200:
                return json.loads(text or "{}").get("value")
        raise GpuFleetError(
            f"The zones' tags cannot be read: vCenter answered {method} {API}/{path} with {answer.status}."
        )

    def categories_on(self, ref: Any) -> Iterator[str]:
        body = {"object_id": {"type": ref._wsdlName, "id": ref._moId}}
        for tag in self._call("POST", "tagging/tag-association?~action=list-attached-tags", body) or ():
            category = self._call("GET", f"tagging/tag/id:{tag}")["category_id"]
            yield self._call("GET", f"tagging/category/id:{category}")["name"]

    def close(self) -> None:
        with contextlib.suppress(GpuFleetError, *NETWORK_ERRORS):
            self._call("DELETE", "session")
        self._connection.close()


def tags_session(endpoint: Endpoint) -> contextlib.closing[Tags]:
    return contextlib.closing(Tags(endpoint))
