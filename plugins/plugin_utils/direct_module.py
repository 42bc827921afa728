"""Stands in for AnsibleModule when a cluster module's main() is called in the controller's process."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Callable, NoReturn

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.parameters import remove_values

from ..module_utils.kube.module import ClusterModule, SecretFinders, secrets_in, with_connection


class _Ended(BaseException):
    def __init__(self, result: dict[str, Any]) -> None:
        self.result = result


def _plain(value: Any) -> Any:
    """As it would be after the trip to a module or back: plain types, none shared with the caller."""

    def convert(other: Any) -> Any:
        if isinstance(other, (set, frozenset)):
            return list(other)
        return dict(other) if isinstance(other, Mapping) else other.decode() if isinstance(other, bytes) else str(other)

    return json.loads(json.dumps(value, default=convert))


def call_directly(
    main: Callable[[type[ClusterModule]], None], name: str, arguments: Mapping[str, Any], check_mode: bool, diff: bool
) -> dict[str, Any]:
    class DirectModule(ClusterModule):
        def __init__(self, argument_spec: dict[str, Any], more_secrets: SecretFinders | None = None) -> None:
            spec, finders = with_connection(argument_spec, more_secrets)
            given = _plain(arguments)
            checked = ArgumentSpecValidator(spec).validate(given)
            self.params, self.check_mode, self.diff_mode = checked.validated_parameters, bool(check_mode), bool(diff)
            self.no_log_values = secrets_in([given, self.params], spec, finders)
            self._said: list[str] = []
            if checked.error_messages:
                self.fail_json(msg=f"The arguments of {name} are invalid: {'; '.join(checked.error_messages)}")

        def warn(self, warning: str) -> None:
            self._said.append(warning)

        def exit_json(self, **result: Any) -> NoReturn:
            result = {**result, **({"warnings": self._said} if self._said else {})}
            raise _Ended(remove_values(_plain(result), self.no_log_values) if self.no_log_values else _plain(result))

        def fail_json(self, msg: str, **result: Any) -> NoReturn:
            self.exit_json(**result, msg=msg, failed=True)

    try:
        main(DirectModule)
    except _Ended as ended:
        return ended.result
    raise AssertionError(f"{name} ended without a result")
