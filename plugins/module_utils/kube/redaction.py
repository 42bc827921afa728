"""Takes secrets out of logs and objects that are about to be shown or stored."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

HIDDEN = "[removed]"
SHORTEST_SECRET = 6
_SECRET_NAME = (
    r"pass(?:word|wd|phrase)?(?![a-z])|pwd|secret|token|credential|auth(?:orization)?(?![a-z])"
    r"|(?:api|private|activation|access)[_-]?key|[_-]key(?:-data)?\b"
)
_VALUE = r"""(?:\\?"[^"\n]*"|'[^'\n]*'|(?:(?:bearer|basic|token) )?[^\s,;&]+)"""
_KEY_BLOCK = r"[A-Z ]{0,40}(?:KEY|ENTITLEMENT DATA)-----"
_PATTERNS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (rf"-----BEGIN {_KEY_BLOCK}[\s\S]*?(?:-----END [A-Z ]{{1,60}}-----|\Z)", HIDDEN),
        # The tail of a log can begin inside a key.
        (rf"\A[\s\S]*?-----END {_KEY_BLOCK}", HIDDEN),
        (r"(?<=://)[^\s/]{1,500}@", f"{HIDDEN}@"),
        (r"\b(bearer|basic)\s+[\w.~+/=-]{8,}", rf"\1 {HIDDEN}"),
        (r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|\bsha256~[\w-]{20,}", HIDDEN),
        (rf"""((?:{_SECRET_NAME})\w{{0,40}}\\?["']?[ \t]{{0,20}}[=:][ \t]{{0,20}}){_VALUE}""", rf"\1{HIDDEN}"),
        (rf"(--[a-z-]{{0,30}}(?:{_SECRET_NAME}) |\s(?:-u|--user) [^\s:]{{1,100}}:){_VALUE}", rf"\1{HIDDEN}"),
    )
]
is_secret_name = re.compile(_SECRET_NAME, re.IGNORECASE).search
# Any other variable's value could be a secret under an innocent name.
_HARMLESS_VARIABLES = (
    "NVIDIA_",
    "ACCEPT_NVIDIA_",
    "DEVICE_",
    "CDI_",
    "DRIVER",
    "MIG_",
    "RUNTIME",
    "WITH_",
    "OPENSHIFT_",
)
# The first two repeat the whole object.
_DROPPED = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "gpufleet.openshift/base",
    "managedFields",
    "alm-examples",
    "request",
    "certificate",
)


class Redactor:
    """Knows secrets by their shape, and by having been told of them."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: set[str] = set()
        for secret in secrets:
            self._learn(secret)

    def _learn(self, secret: str) -> None:
        if len(secret) >= SHORTEST_SECRET:
            self._known |= {secret, quote(secret, safe=""), base64.b64encode(secret.encode()).decode().rstrip("=")}

    def study(self, value: Any) -> None:
        """Learns the values of variables with a secret's name, which a log may repeat."""
        if isinstance(value, dict) and isinstance(value.get("value"), str) and is_secret_name(str(value.get("name"))):
            self._learn(value["value"])
        for entry in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self.study(entry)

    def text(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, HIDDEN)
        for pattern, replacement in _PATTERNS:
            text = pattern.sub(replacement, text)
        return text

    def data(self, value: Any) -> Any:
        if isinstance(value, list):
            after_flag = [
                isinstance(flag, str) and re.fullmatch(r"-[\w-]+", flag) and is_secret_name(flag) for flag in value
            ]
            return [HIDDEN if hidden else self.data(entry) for hidden, entry in zip([False, *after_flag], value)]
        if not isinstance(value, dict):
            return self.text(value) if isinstance(value, str) else value
        if value.keys() == {"name", "value"}:
            harmless = str(value["name"]).startswith(_HARMLESS_VARIABLES) and not is_secret_name(value["name"])
            is_switch = value["value"] in ("true", "false")
            return {"name": value["name"], "value": self.data(value["value"]) if harmless or is_switch else HIDDEN}
        return {
            key: HIDDEN if isinstance(entry, str) and is_secret_name(key) and key != "secretName" else self.data(entry)
            for key, entry in value.items()
            if key not in _DROPPED
        }
