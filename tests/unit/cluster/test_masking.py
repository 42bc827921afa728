"""Secrets in options that are not no_log, in a module's own process and in the controller's."""

import json
import sys

import pytest

from lab import paths
from plugins.modules import entitlement_info
from plugins.plugin_utils.direct_module import call_directly
from tests.support.running import run_module

# It has no context, so the module fails before it connects.
KUBECONFIG = {"current-context": "admin", "users": [{"name": "admin", "user": {"token": "secret-token"}}]}
PASTED = "-----BEGIN PRIVATE KEY----- secret-key"
ARGUMENTS = {"kubeconfig": KUBECONFIG, "key": PASTED, "proxy_headers": {"basic_auth": "secret-login"}}
RECORD_THE_LOG = """
import os, syslog
syslog.syslog = lambda _priority, line: print(line, file=open(os.environ["LOG"], "a"))
"""


@pytest.fixture(params=["own process", "direct"])
def call(request, tmp_path):
    def in_own_process(arguments):
        (tmp_path / "sitecustomize.py").write_text(RECORD_THE_LOG)
        log = tmp_path / "log"
        log.touch()
        env = {"PYTHONPATH": f"{tmp_path}:{paths.CHECKOUT}", "LOG": str(log)}
        result = run_module("entitlement_info", arguments, env=env, python=sys.executable)
        assert ("Invoked with" in log.read_text()) == ("warn_days" not in arguments)
        return result | {"log": log.read_text()}

    def directly(arguments):
        return call_directly(entitlement_info.main, "entitlement_info", arguments, False, False)

    return directly if request.param == "direct" else in_own_process


def test_secrets_are_masked_in_the_result_and_the_log(call):
    result = call(ARGUMENTS | {"context": "admin secret-token secret-login"})
    assert "Cannot use the kubeconfig" in result["msg"] and "secret-" not in json.dumps(result)


def test_an_argument_error_is_masked_too(call):
    result = call(ARGUMENTS | {"warn_days": f"admin secret-token secret-login {PASTED}"})
    assert "admin ********" in result["msg"] and "secret-" not in json.dumps(result)


def test_a_word_of_the_kubeconfig_that_is_also_the_password_stays_masked(call):
    assert "admin" not in json.dumps(call(ARGUMENTS | {"password": "admin", "warn_days": "admin"}))


def test_a_kubeconfigs_text_in_place_of_its_path_is_masked(call):
    result = call({"kubeconfig": "users:\n- user: {token: secret-token}\n"})
    assert "Cannot use the kubeconfig" in result["msg"] and "secret-" not in json.dumps(result)
