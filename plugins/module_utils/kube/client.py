"""All requests to the cluster: raw JSON, lists in pages, and retries after transient faults."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, TypeVar
from urllib.parse import urlencode

from ..errors import GpuFleetError
from .connection import Connection
from .kinds import Kind, Object
from .objects import dig, name_of

T = TypeVar("T")

FIELD_MANAGER = "gpufleet"
PAGE_SIZE = 500
TRANSIENT_STATUSES = {429, 500, 502, 503, 504}
# An address that has never answered is more likely wrong than restarting.
RETRY_SECONDS, FIRST_CONNECT_RETRY_SECONDS = 60.0, 12.0
# A write of one version that conflicts has most likely lost a race, which a retry cannot mend.
CONFLICT_RETRIES = 2
WATCH_SECONDS = 60
UPDATE_ATTEMPTS = 10
# A built-in kind's list gives the token for its next page before its items.
_LIST_HEAD = re.compile(rb'{"kind":"\w+","apiVersion":"[^"]+","metadata":{[^{}]*"continue":"([\w=-]+)"')


class ApiError(GpuFleetError):
    """A request failed. `status` is the HTTP status, or 0 when no answer came."""

    def __init__(self, message: str, status: int = 0, transient: bool = False, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.status = status
        self.transient = transient
        # An earlier attempt at this request failed in a way that leaves open whether it was carried out.
        self.may_be_done = False


class Cluster:
    # A draft takes the writes of check mode too, since they reach no server. See draft.py.
    is_draft = False

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._has_answered = False
        self.last_error = ""

    def takes_writes(self, check_mode: bool) -> bool:
        return self.is_draft or not check_mode

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        """The object, or None if it or its kind does not exist."""
        return _unless_absent(lambda: self.request("GET", kind.path(name, namespace)))

    def serves(self, kind: Kind) -> bool:
        return _unless_absent(lambda: self.request("GET", kind.path(), query={"limit": 1})) is not None

    def pages(
        self, kind: Kind, namespace: str | None = None, whole: bool = False, **selectors: str | None
    ) -> Iterator[Object]:
        """The pages of a list, none if the kind does not exist. Selectors: `labelSelector`, `fieldSelector`."""
        path, query = kind.path(None, namespace), {**selectors, "limit": None if whole else PAGE_SIZE}

        def fetch(token: str | None) -> bytes | None:
            return _unless_absent(lambda: self._data("GET", path, None, {**query, "continue": token}, True))

        with ThreadPoolExecutor(1) as reader:
            data = fetch(None)
            while data is not None:
                # The server prepares the next page while this one is decoded and used.
                if next_page := (head := _LIST_HEAD.match(data)) and reader.submit(fetch, head[1].decode()):
                    time.sleep(0.002)  # lets the request leave before the decoder takes the interpreter's lock
                page = self._decode(data, path)
                yield page
                if not (token := dig(page, "metadata", "continue")):
                    return
                data = next_page.result() if next_page else fetch(token)

    def items(self, kind: Kind, namespace: str | None = None, **selectors: str | None) -> Iterator[Object]:
        """Each object once, a page in memory at a time. If the list expires it starts over, at last unpaged."""
        seen: set[str] = set()
        for attempts_left in (2, 1, 0):
            try:
                for page in self.pages(kind, namespace, not attempts_left, **selectors):
                    for item in page.get("items") or ():
                        uid = item["metadata"].get("uid")
                        if not uid or uid not in seen:
                            seen.add(uid)
                            yield item
                return
            except ApiError as error:
                if error.status != 410 or not attempts_left:
                    raise

    def create(self, kind: Kind, item: Object, dry_run: bool = False) -> Object:
        path = kind.path(None, item["metadata"].get("namespace"))
        return self._write_once(kind, item, lambda: self.request("POST", path, item, _write_query(dry_run)))

    def replace(self, kind: Kind, item: Object) -> Object:
        """Fails if the object is no longer at the item's resource version."""
        query = {"fieldManager": FIELD_MANAGER}
        return self._write_once(kind, item, lambda: self.request("PUT", _path_of(kind, item), item, query))

    def _write_once(self, kind: Kind, item: Object, write: Callable[[], Object]) -> Object:
        """A write whose answer was lost conflicts with itself when it is sent again."""
        try:
            return write()
        except ApiError as error:
            if error.status == 409 and error.may_be_done and "name" in item["metadata"]:
                live = self.get(kind, name_of(item), item["metadata"].get("namespace"))
                if live and all(contains(live.get(part), item.get(part)) for part in ("spec", "data")):
                    return live
            raise

    def create_if_absent(self, kind: Kind, item: Object) -> bool:
        """Whether this call made it; another run may have been quicker."""
        try:
            self.create(kind, item)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            return False
        return True

    def patch(self, kind: Kind, item: Object, changes: Object, subresource: str = "", dry_run: bool = False) -> Object:
        """A JSON merge patch. With `metadata.resourceVersion` in it, a lost race is an ApiError with status 409."""
        path = _path_of(kind, item) + (f"/{subresource}" if subresource else "")
        return self.request("PATCH", path, changes, _write_query(dry_run))

    def update(self, kind: Kind, name: str, namespace: str | None, patch_for: Callable[[Object], Object]) -> bool:
        """Reads the object and patches that very version, again if it changes meanwhile.

        Returns whether a patch was called for: not if `patch_for` gives an empty one, or the object is gone.
        """
        has_tried = False
        for attempts_left in reversed(range(UPDATE_ATTEMPTS)):
            live = self.get(kind, name, namespace)
            if live is None or not (changes := patch_for(live)):
                break
            has_tried = True
            metadata = {**changes.get("metadata", {}), "resourceVersion": live["metadata"]["resourceVersion"]}
            try:
                self.patch(kind, live, {**changes, "metadata": metadata})
                break
            except ApiError as error:
                if error.status not in (404, 409) or not attempts_left:
                    raise
        return has_tried

    def delete(self, kind: Kind, item: Object) -> None:
        """Deletes this very object, never a later one of the same name."""
        uid = item["metadata"].get("uid")
        options = {"preconditions": {"uid": uid}} if uid else None
        _unless_absent(lambda: self.request("DELETE", _path_of(kind, item), options))

    def keep(self, kind: Kind, item: Object, settings: Object | None = None) -> None:
        """Tells a draft of an object that is wanted, with these fields, even if nothing is written to it."""

    def leave(self, step: str) -> None:
        """Tells a draft of a step that no manifest can take."""

    def watch(self, kind: Kind, namespace: str | None, since: str, **selectors: str | None) -> Iterator[Object]:
        """Watch events after a resource version, until the server ends the watch."""
        query = {**selectors, "watch": 1, "resourceVersion": since, "timeoutSeconds": WATCH_SECONDS}
        answer = self._send("GET", kind.path(None, namespace), None, query, stream=True)
        with self._network_errors(), contextlib.closing(answer):
            for line in answer:
                if not line.endswith(b"\n"):
                    raise ApiError(f"The watch of {kind.plural} was cut off.", transient=True)
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("message", ""), event["object"].get("code", 0), transient=True)
                yield event

    def text(self, path: str, query: dict[str, Any] | None = None, retry: bool = True) -> str:
        return self._data("GET", path, None, query, retry).decode("utf-8", "replace")

    def request(
        self, method: str, path: str, body: Object | None = None, query: Object | None = None, retry: bool = True
    ) -> Object:
        return self._decode(self._data(method, path, body, query, retry), path)

    def _decode(self, data: bytes, path: str) -> Object:
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError):
            raise ApiError(
                f"{self.connection.host} did not answer {path} like a Kubernetes API. "
                "Compare the address with `oc whoami --show-server`."
            ) from None

    def _data(self, method: str, path: str, body: Object | None, query: Object | None, retry: bool) -> bytes:
        started, pause, may_be_done, conflicts_met = time.monotonic(), 0.2, False, 0
        while True:
            try:
                return bytes(self._send(method, path, body, query).data)
            except ApiError as error:
                self.last_error, error.may_be_done = str(error), may_be_done
                may_be_done |= error.transient and error.status != 429
                limit = RETRY_SECONDS if self._has_answered else FIRST_CONNECT_RETRY_SECONDS
                conflicts = error.status == 409 and error.reason != "AlreadyExists"
                if conflicts and (dig(body, "metadata", "resourceVersion") or dig(body, "preconditions")):
                    conflicts_met += 1
                    conflicts = conflicts_met <= CONFLICT_RETRIES
                if not (retry and (error.transient or conflicts)) or time.monotonic() + pause - started > limit:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 5)

    def _send(self, method: str, path: str, body: Object | None, query: Object | None, stream: bool = False) -> Any:
        import urllib3

        headers = self.connection.headers()
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        parameters = urlencode({key: value for key, value in (query or {}).items() if value is not None})
        with self._network_errors():
            answer = self.connection.pool.urlopen(
                method,
                f"{self.connection.host}{path}?{parameters}",
                body=None if body is None else json.dumps(body),
                headers=headers,
                preload_content=not stream,
                retries=False,
                redirect=False,
                timeout=urllib3.Timeout(connect=10, read=WATCH_SECONDS + 15),
            )
            self._has_answered = True
            if answer.status >= 300:
                raise self._refusal(method, path, answer.status, answer.data)
        return answer

    def _refusal(self, method: str, path: str, status: int, data: bytes) -> ApiError:
        try:
            refusal = json.loads(data)
            said, reason = refusal["message"], refusal.get("reason", "")
        except (ValueError, KeyError, TypeError):
            said, reason = data[:200].decode("utf-8", "replace").strip(), ""
        if status == 401:
            message = (
                f"{self.connection.host} rejected the credentials (401): the token has expired, was revoked or "
                "belongs to another cluster. Log in again with `oc login`, or give a new token."
            )
        elif status == 403:
            message = f"The cluster refused {method} {path} (403): {said}. Check with `oc auth can-i --list`."
        else:
            message = f"The cluster answered {method} {path} with {status}: {said}"
        return ApiError(message, status, status in TRANSIENT_STATUSES, reason)

    @contextlib.contextmanager
    def _network_errors(self) -> Iterator[None]:
        import urllib3

        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            host = self.connection.host
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                options = "ca_cert or K8S_AUTH_SSL_CA_CERT" if self.connection.reads_environment else "ca_cert"
                raise ApiError(
                    f"The certificate of {host} is not trusted: {error}. Check that this is the intended cluster, "
                    f"and give its CA with {options}."
                ) from None
            advice = "Compare the address with `oc whoami --show-server`."
            raise ApiError(f"Cannot reach the cluster's API at {host}: {error}. {advice}", transient=True) from None


def _unless_absent(request: Callable[[], T]) -> T | None:
    try:
        return request()
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def contains(live: Any, written: Any) -> bool:
    """Whether the live value is what was written, apart from defaults that the server adds."""
    if isinstance(written, dict):
        return all(contains(dig(live, key), value) for key, value in written.items())
    if isinstance(written, list):
        return len(live or ()) == len(written) and all(map(contains, live or (), written))
    return bool(written is None or live == written)


def _path_of(kind: Kind, item: Object) -> str:
    return kind.path(item["metadata"]["name"], item["metadata"].get("namespace"))


def _write_query(dry_run: bool) -> Object:
    return {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
