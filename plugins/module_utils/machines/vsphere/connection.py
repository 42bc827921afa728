"""A session with vCenter through pyvmomi: its options, its errors, bulk reads and tasks."""

from __future__ import annotations

import contextlib
import http.client
import importlib
import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit
from xml.parsers.expat import ExpatError

from ansible.module_utils.basic import env_fallback, missing_required_lib
from ansible.module_utils.parsing.convert_bool import boolean

from ... import progress
from ...errors import GpuFleetError

try:
    _sdk: Any = importlib.import_module("pyVmomi")
    vim, vmodl = _sdk.vim, _sdk.vmodl
except ImportError:
    vim = vmodl = None

# The names and variables of vmware.vmware's modules, which have no ca_file.
_VARIABLES = {
    "hostname": "VMWARE_HOST",
    "username": "VMWARE_USER",
    "password": "VMWARE_PASSWORD",
    "port": "VMWARE_PORT",
    "validate_certs": "VMWARE_VALIDATE_CERTS",
    "proxy_host": "VMWARE_PROXY_HOST",
    "proxy_port": "VMWARE_PROXY_PORT",
    "ca_file": "VMWARE_CA_FILE",
}
CONNECTION_OPTION = {
    "type": "dict",
    "apply_defaults": True,
    "options": {
        name: {"type": "raw", "no_log": name == "password", "fallback": (env_fallback, [variable])}
        for name, variable in _VARIABLES.items()
    },
}
SETTINGS = "passthrough_vm_vsphere_connection"
REQUEST_SECONDS, SECONDS_BETWEEN_REPORTS = 120, 30
NETWORK_ERRORS = (OSError, http.client.HTTPException, ExpatError)


@dataclass(frozen=True)
class Endpoint:
    hostname: str
    port: int
    username: str
    password: str = field(repr=False)
    context: ssl.SSLContext
    proxy_host: str | None
    proxy_port: int


def _port(given: Mapping[str, str], option: str, default: int) -> int:
    typed = given[option] or str(default)
    if not (typed.isdecimal() and 0 < int(typed) < 2**16):
        raise GpuFleetError(f"The {option} in {SETTINGS} is {typed!r}, not a port number.")
    return int(typed)


def _tls_context(given: Mapping[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=os.path.expanduser(given["ca_file"]) or None)
        if not boolean(given["validate_certs"] or True):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    except TypeError:
        raise GpuFleetError(
            f"validate_certs in {SETTINGS} is {given['validate_certs']!r}, not true or false."
        ) from None
    except OSError as error:
        raise GpuFleetError(f"The ca_file {given['ca_file']} in {SETTINGS} cannot be used: {error}.") from None
    return context


def endpoint_of(options: Mapping[str, Any]) -> Endpoint:
    """An empty option is unset. The password is taken as it is, spaces too."""
    typed = {
        name: os.getenv(variable, "") if options.get(name) in (None, "") else str(options[name])
        for name, variable in _VARIABLES.items()
    }
    given = {name: value.strip() for name, value in typed.items()}
    if missing := [name for name in ("hostname", "username", "password") if not given[name]]:
        variables = ", ".join(_VARIABLES[name] for name in missing)
        raise GpuFleetError(f"vCenter's {', '.join(missing)} is not known. Give it in {SETTINGS}, or set {variables}.")
    try:
        url = urlsplit(given["hostname"] if "//" in given["hostname"] else f"//{given['hostname']}")
        hostname, port = url.hostname or "", url.port or _port(given, "port", 443)
    except ValueError:
        raise GpuFleetError(f"The hostname in {SETTINGS} is not a name such as vcenter.example.com.") from None
    proxy = given["proxy_host"] or None, _port(given, "proxy_port", 80)
    return Endpoint(hostname, port, given["username"], typed["password"], _tls_context(given), *proxy)


def explained(fault: Any) -> str:
    """Only vCenter's own words. The fault's other fields may hold what was sent."""
    if isinstance(fault, vim.fault.NoPermission) and not isinstance(fault, vim.fault.NotAuthenticated):
        return f"the account lacks the privilege {fault.privilegeId} on {fault.object}"
    texts = [fault.msg, *(detail.message for detail in fault.faultMessage or ())]
    return "; ".join(dict.fromkeys(text.strip().rstrip(".") for text in texts if text)) or str(fault._wsdlName)


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except vmodl.MethodFault as fault:
        raise GpuFleetError(f"vCenter refused: {explained(fault)}.") from None
    except NETWORK_ERRORS as error:
        raise GpuFleetError(f"The connection to vCenter failed: {error}. Run this again.") from None


class Session:
    def __init__(self, endpoint: Endpoint, content: Any, task_timeout: float) -> None:
        self.endpoint, self.content, self._task_timeout = endpoint, content, task_timeout

    def _collect(self, objects: Sequence[Any], kind: Any, paths: Sequence[str]) -> dict[Any, dict[str, Any]]:
        collector, query = self.content.propertyCollector, vmodl.query.PropertyCollector
        spec = query.FilterSpec(objectSet=objects, propSet=[query.PropertySpec(type=kind, pathSet=list(paths))])
        found, page = {}, collector.RetrievePropertiesEx([spec], query.RetrieveOptions())
        while page:
            for item in page.objects:
                for missing in item.missingSet or ():
                    if isinstance(missing.fault, vim.fault.NoPermission):
                        raise missing.fault
                found[item.obj] = {**dict.fromkeys(paths), **{each.name: each.val for each in item.propSet or ()}}
            page = page.token and collector.ContinueRetrievePropertiesEx(page.token)
        return found

    def read(self, objects: Sequence[Any], *paths: str) -> dict[Any, dict[str, Any]]:
        """The properties of objects of one kind, in one request. One that is unset is None."""
        specs = [vmodl.query.PropertyCollector.ObjectSpec(obj=each) for each in objects]
        return self._collect(specs, type(objects[0]), paths) if objects else {}

    def read_all(self, kind: Any, *paths: str) -> dict[Any, dict[str, Any]]:
        view = self.content.viewManager.CreateContainerView(self.content.rootFolder, [kind], True)
        query = vmodl.query.PropertyCollector
        members = query.TraversalSpec(type=vim.view.ContainerView, path="view", skip=False)
        found = self._collect([query.ObjectSpec(obj=view, skip=True, selectSet=[members])], kind, paths)
        view.DestroyView()
        return found

    def end_of(self, task: Any, what: str) -> Any:
        """The task's info, whether it has succeeded or failed."""
        started = reported = time.monotonic()
        while (info := task.info).state in ("queued", "running"):
            now = time.monotonic()
            if now - started > self._task_timeout:
                raise GpuFleetError(
                    f"vCenter's task {info.key} ({what}) is still {info.state} after {self._task_timeout:g} s. "
                    "It goes on: look at it in vCenter, and run this again."
                )
            if now - reported > SECONDS_BETWEEN_REPORTS:
                progress.report(f"{what}: {info.progress or 0}%")
                reported = now
            time.sleep(min(0.1 + (now - started) / 4, 3))
        return info

    def finish(self, task: Any, what: str) -> Any:
        """The task's result."""
        info = self.end_of(task, what)
        if info.state != "success":
            raise GpuFleetError(f"{what[0].upper()}{what[1:]} failed: {explained(info.error)}.")
        return info.result


def _log_in(endpoint: Endpoint) -> Any:
    where = f"vCenter at {endpoint.hostname}:{endpoint.port}"
    try:
        stub = importlib.import_module("pyVim.connect").SmartStubAdapter(
            host=endpoint.hostname,
            port=endpoint.port,
            sslContext=endpoint.context,
            httpProxyHost=endpoint.proxy_host,
            httpProxyPort=endpoint.proxy_port,
            httpConnectionTimeout=REQUEST_SECONDS,
        )
        content = vim.ServiceInstance("ServiceInstance", stub).RetrieveContent()
        if content.about.apiType != "VirtualCenter":
            raise GpuFleetError("it is an ESXi host, which cannot clone a VM")
        content.sessionManager.Login(endpoint.username, endpoint.password)
    except ssl.SSLCertVerificationError as error:
        raise GpuFleetError(
            f"The certificate of {where} is not trusted: {error.verify_message}. "
            f"Name its authority's certificate as ca_file in {SETTINGS}."
        ) from None
    except vmodl.MethodFault as fault:
        raise GpuFleetError(f"{where} refused the login of {endpoint.username}: {explained(fault)}.") from None
    except Exception as error:  # pyvmomi raises the base class for a server that is no vCenter
        raise GpuFleetError(f"{where} cannot be used: {error}. Check {SETTINGS}.") from None
    return content


@contextlib.contextmanager
def connected(options: Mapping[str, Any], task_timeout: float) -> Iterator[Session]:
    if vim is None:
        raise GpuFleetError(missing_required_lib("pyvmomi"))
    endpoint = endpoint_of(options)
    # pyvmomi asks for the server's versions with no limit of its own.
    socket.setdefaulttimeout(REQUEST_SECONDS)
    content = _log_in(endpoint)
    try:
        with explaining():
            yield Session(endpoint, content, task_timeout)
    finally:
        with contextlib.suppress(vmodl.MethodFault, *NETWORK_ERRORS):
            content.sessionManager.Logout()
