"""The Ignition config that a caller gives for new VMs."""

from __future__ import annotations

import base64
import json
from typing import Any

from ..errors import GpuFleetError

# Raw, because no_log hides the value as it was given and would miss a converted one.
IGNITION_OPTION = {"type": "raw", "no_log": True}


def ignition_bytes(given: Any) -> bytes | None:
    # Before ansible-core 2.19, templating turns JSON text into a mapping.
    text = (json.dumps(given) if isinstance(given, dict) else str(given or "")).lstrip("\ufeff").strip()
    if not text:
        return None
    try:
        content = text.encode() if text.startswith("{") else base64.b64decode(text)
        if json.loads(content)["ignition"]["version"]:
            return content
    except (ValueError, KeyError, TypeError):
        pass
    raise GpuFleetError("The Ignition config is not JSON with `ignition.version`, neither as it is nor in base64.")
