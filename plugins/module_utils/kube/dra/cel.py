"""Whether a device matches CEL selectors, for the part of the language that selectors commonly use.

Whatever else they use is unknown, as is an error: the scheduler then gives up on the pod, whatever other devices match.
Python's parser reads the expression, since the two languages share this part's grammar. Nothing is executed.
"""

from __future__ import annotations

import ast
import functools
import operator
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Callable, NamedTuple

from ...errors import GpuFleetError
from ..quantities import parse_quantity
from .devices import Device

# Python's ~ binds as tightly as CEL's !, and its `not` does not.
_OPERATORS = {"&&": " and ", "||": " or ", "!": "~"}
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|!=|&&|\|\||!""")
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
MAX_REPEATS, MAX_TEXT = 3, 64


class _UnknownError(Exception):
    pass


class _Version(NamedTuple):
    major: int
    minor: int
    patch: int


class _Domains(NamedTuple):
    """`device.attributes` or `device.capacity`, by full name."""

    values: dict[str, Any]


def _require(holds: object) -> None:
    if not holds:
        raise _UnknownError


def _version(text: str) -> _Version:
    _require(re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", text))
    return _Version(*map(int, text.split(".")))


@functools.lru_cache(maxsize=1024)
def _matches(text: str, pattern: str) -> bool:
    """Only patterns that mean the same to Go, and that cannot take Python long."""
    _require(not re.search(r"\)[*+{]|\[:|\{", pattern) and len(re.findall(r"[*+?|]", pattern)) <= 2 * MAX_REPEATS)
    _require(len(re.findall(r"[*+]", pattern)) <= MAX_REPEATS and len(text) <= MAX_TEXT)
    return re.search(pattern, text) is not None


# By name and the types of the arguments, of which a method's first is its object.
_FUNCTIONS: dict[tuple[Any, ...], Callable[..., Any]] = {
    ("quantity", str): parse_quantity,
    ("semver", str): _version,
    ("lowerAscii", str): str.lower,
    ("upperAscii", str): str.upper,
    ("startsWith", str, str): str.startswith,
    ("endsWith", str, str): str.endswith,
    ("contains", str, str): operator.contains,
    ("matches", str, str): _matches,
    **{(part, _Version): operator.attrgetter(part) for part in _Version._fields},
    **{("isGreaterThan", kind, kind): operator.gt for kind in (Decimal, _Version)},
    **{("isLessThan", kind, kind): operator.lt for kind in (Decimal, _Version)},
    **{("compareTo", kind, kind): lambda one, other: (one > other) - (one < other) for kind in (Decimal, _Version)},
}


def _member(holder: Any, name: Any) -> Any:
    _require(isinstance(name, str))
    if isinstance(holder, Device):
        _require(name in ("driver", "attributes", "capacity"))
        return holder.id.driver if name == "driver" else _Domains(getattr(holder, name))
    if isinstance(holder, _Domains):
        prefix = f"{name}/"
        return {key.removeprefix(prefix): value for key, value in holder.values.items() if key.startswith(prefix)}
    _require(isinstance(holder, dict) and name in holder)
    if isinstance(value := holder[name], Decimal):
        return value
    return _version(value["version"]) if "version" in value else next(iter(value.values()), None)


def _compare(how: ast.cmpop, left: Any, right: Any) -> bool:
    if isinstance(how, ast.In):
        _require(isinstance(left, (str, int)) and isinstance(right, (list, dict)))
        _require(all(type(each) is type(left) for each in right))
        return left in right
    _require(type(left) is type(right) and isinstance(left, (str, int, Decimal, _Version)))
    if isinstance(how, (ast.Eq, ast.NotEq)):
        return bool(left == right) == isinstance(how, ast.Eq)
    _require(type(how) in _ORDERS)
    return bool(_ORDERS[type(how)](left, right))


def _call(node: ast.Call, device: Device) -> Any:
    if isinstance(node.func, ast.Attribute):
        name, arguments = node.func.attr, [node.func.value, *node.args]
    else:
        name, arguments = getattr(node.func, "id", ""), node.args
    if name == "has" and len(arguments) == 1 and isinstance(arguments[0], ast.Attribute):
        return _compare(ast.In(), arguments[0].attr, _value(arguments[0].value, device))
    values = [_value(argument, device) for argument in arguments]
    _require((key := (name, *map(type, values))) in _FUNCTIONS)
    return _FUNCTIONS[key](*values)


def _combine(truths: Iterable[bool | None], decisive: bool) -> bool | None:
    """In CEL a decisive operand settles `&&` and `||`, even beside an error."""
    is_known = True
    for truth in truths:
        if truth is decisive:
            return decisive
        is_known &= truth is not None
    return not decisive if is_known else None


def _value(node: ast.expr | None, device: Device) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return {"device": device, "true": True, "false": False}.get(node.id)
    if isinstance(node, ast.List):
        return [_value(each, device) for each in node.elts]
    if isinstance(node, ast.Attribute):
        return _member(_value(node.value, device), node.attr)
    if isinstance(node, ast.Subscript):
        return _member(_value(node.value, device), _value(node.slice, device))
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        return _compare(node.ops[0], _value(node.left, device), _value(node.comparators[0], device))
    if isinstance(node, ast.BoolOp):
        return _combine((_truth(each, device) for each in node.values), decisive=isinstance(node.op, ast.Or))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        return {True: False, False: True, None: None}[_truth(node.operand, device)]
    return _call(node, device) if isinstance(node, ast.Call) else None


def _truth(node: ast.expr | None, device: Device) -> bool | None:
    try:
        value = _value(node, device)
    except (_UnknownError, GpuFleetError, re.error, RecursionError):
        return None
    return value if isinstance(value, bool) else None


@functools.lru_cache(maxsize=1024)
def _parse(expression: str) -> ast.expr | None:
    # The two languages differ in their escapes and comments, and `_TOKENS` knows no triple quotes.
    if any(mark in expression for mark in ("\\", "//", "'''", '"""')):
        return None
    try:
        return ast.parse(f"({_TOKENS.sub(lambda t: _OPERATORS.get(t[0], t[0]), expression)}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def selects(expressions: Iterable[str], device: Device) -> bool | None:
    """Whether all of them hold for the device. None is unknown."""
    return _combine((_truth(_parse(expression), device) for expression in expressions), decisive=False)
