"""What every module's main() shares."""

from __future__ import annotations

from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from .errors import GpuFleetError


def wants_diff(module: AnsibleModule) -> bool:
    """ansible-core documents only this attribute for --diff. Should it go, modules show no diff."""
    return bool(getattr(module, "_diff", False))


def _valid_text(value: Any) -> Any:
    """Bytes of a file that are not UTF-8 become question marks, since JSON cannot carry them."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-8", "replace").decode()
    if isinstance(value, dict):
        return {key: _valid_text(item) for key, item in value.items()}
    return list(map(_valid_text, value)) if isinstance(value, (list, tuple)) else value


def run(module: AnsibleModule, work: Callable[[], dict[str, Any]]) -> None:
    """Ends the module with what `work` returns, or with the error that it raises.

    A `warnings` key, a list of texts, becomes Ansible's warnings. `predicted` marks a result of check mode.
    """
    try:
        result = {"changed": False, **work()}
    except GpuFleetError as error:
        result = {**error.result, "failed": True, "msg": str(error)}
    result = _valid_text(result)
    if module.check_mode:
        result["predicted"] = True
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
