"""Turns kubernetes.core's connection options into a connection pool and request headers."""

from __future__ import annotations

import contextlib
import copy
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import missing_required_lib
from ansible.module_utils.parsing.convert_bool import boolean

from ..errors import GpuFleetError

CONNECTION_OPTIONS: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}
# option: attribute of the client library's Configuration
_ATTRIBUTES = {
    "validate_certs": "verify_ssl",
    "ca_cert": "ssl_ca_cert",
    "client_cert": "cert_file",
    "client_key": "key_file",
    "proxy": "proxy",
    "no_proxy": "no_proxy",
}
_KUBECONFIG_SECRETS = {"token", "password", "client-key-data", "client-secret", "id-token", "refresh-token", "value"}


def kubeconfig_secrets(part: Any) -> set[str]:
    """The secrets in an inline kubeconfig. Hiding all of it would blank words like `admin` in every message."""
    if isinstance(part, list):
        return set().union(*map(kubeconfig_secrets, part))
    if not isinstance(part, dict):
        return set()
    own = {str(value) for key, value in part.items() if key in _KUBECONFIG_SECRETS and value}
    return own | kubeconfig_secrets(list(part.values()))


def _with_environment(params: Mapping[str, Any], environment: Mapping[str, str]) -> dict[str, Any]:
    """The options that are set. An empty one, as a survey leaves it, is not."""
    options = {}
    for name, spec in CONNECTION_OPTIONS.items():
        variables = [f"K8S_AUTH_{spelling.upper()}" for spelling in (name, *spec.get("aliases", ()))]
        value: Any = next(
            (v for v in (params.get(name), *map(environment.get, variables)) if v not in (None, "")), None
        )
        if isinstance(value, str) and spec["type"] == "bool":
            try:
                value = boolean(value.strip())
            except TypeError:
                raise GpuFleetError(f"{' or '.join(variables)} must be true or false, not {value!r}.") from None
        elif isinstance(value, str):
            value = value.strip().split(",") if spec["type"] == "list" else value.strip()
        if value is not None:
            options[name] = value
    given = options.get("proxy_headers", {})
    headers = {
        name: given.get(name) or environment.get(f"K8S_AUTH_PROXY_HEADERS_{name.upper()}")
        for name in CONNECTION_OPTIONS["proxy_headers"]["options"]
    }
    options["proxy_headers"] = {name: value for name, value in headers.items() if value}
    return options


def _load_kubeconfig(options: Mapping[str, Any], configuration: Any, reads_environment: bool) -> None:
    from kubernetes import config

    source = options.get("kubeconfig")
    arguments = {
        "context": options.get("context"),
        "client_configuration": configuration,
        "persist_config": options.get("persist_config", False),
    }
    named = source or options.get("context") or os.getenv("KUBECONFIG")
    try:
        if isinstance(source, dict):
            config.load_kube_config_from_dict(source, **arguments)
        elif not named and os.getenv("KUBERNETES_SERVICE_HOST"):
            config.load_incluster_config(client_configuration=configuration)
        else:
            config.load_kube_config(source, **arguments)
    except Exception as error:
        # A parser's own text would quote the file, and with it perhaps a token.
        cause = error if isinstance(error, (config.ConfigException, OSError)) else "it is not a valid kubeconfig"
        where = "given inline" if isinstance(source, dict) else source or os.getenv("KUBECONFIG", "~/.kube/config")
        advice = " Log in with `oc login`, set K8S_AUTH_KUBECONFIG, or set K8S_AUTH_HOST and K8S_AUTH_API_KEY."
        raise GpuFleetError(f"Cannot use the kubeconfig {where}: {cause}.{advice * reads_environment}") from None


@contextlib.contextmanager
def connect(params: Mapping[str, Any], environment: Mapping[str, str] = os.environ) -> Iterator[Connection]:
    """Afterwards deletes the files to which the library wrote a kubeconfig's embedded key and certificates.

    The library leaves that to `atexit`, which Ansible's forked workers never run.
    `environment` holds the K8S_AUTH_* variables that fill in for missing options.
    """

    def files() -> dict[str, str]:
        return getattr(sys.modules.get("kubernetes.config.kube_config"), "_temp_files", {})

    inherited = set(files())
    try:
        yield Connection(params, environment)
    finally:
        for content in files().keys() - inherited:
            Path(files().pop(content)).unlink(missing_ok=True)


class Connection:
    def __init__(self, params: Mapping[str, Any], environment: Mapping[str, str] = os.environ) -> None:
        try:
            import urllib3
            from kubernetes.client import Configuration, rest
        except ImportError:
            raise GpuFleetError(missing_required_lib("kubernetes")) from None

        # If not, no error may advise a K8S_AUTH_* variable.
        self.reads_environment = environment is os.environ
        options = self._options = _with_environment(params, environment)
        configuration = self._configuration = Configuration()
        if not ("host" in options and options.keys() & {"api_key", "password", "client_cert"}):
            _load_kubeconfig(options, configuration, self.reads_environment)
        host = options.get("host", configuration.host).rstrip("/")
        self.host = configuration.host = host if "://" in host else f"https://{host}"
        for option, attribute in _ATTRIBUTES.items():
            if option in options:
                setattr(configuration, attribute, options[option])
        if options["proxy_headers"]:
            configuration.proxy_headers = urllib3.util.make_headers(**options["proxy_headers"])
        if not configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        configuration.connection_pool_maxsize = 16
        self.pool = rest.RESTClientObject(configuration).pool_manager

    def acting_as(self, user: str) -> Connection | None:
        """The same connection, impersonating that user. None if it impersonates someone already."""
        if "impersonate_user" in self._options:
            return None
        other = copy.copy(self)
        other._options = {**self._options, "impersonate_user": user}
        return other

    def authorization(self) -> str | None:
        """Asked anew for each request, so that a kubeconfig's credential plugin can renew its token."""
        if "api_key" in self._options:
            return f"Bearer {self._options['api_key']}"
        if "password" in self._options:
            self._configuration.username = self._options.get("username")
            self._configuration.password = self._options["password"]
            return str(self._configuration.get_basic_auth_token())
        value = self._configuration.auth_settings().get("BearerToken", {}).get("value")
        return str(value) if value else None

    def headers(self) -> Any:
        from urllib3._collections import HTTPHeaderDict

        headers = HTTPHeaderDict({"Accept": "application/json, */*", "User-Agent": "gpufleet.openshift"})
        if authorization := self.authorization():
            headers["Authorization"] = authorization
        if "impersonate_user" in self._options:
            headers["Impersonate-User"] = self._options["impersonate_user"]
        for group in self._options.get("impersonate_groups", ()):
            headers.add("Impersonate-Group", group)
        return headers
