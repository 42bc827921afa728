"""The one error that modules turn into a failed task."""

from __future__ import annotations

from typing import Any


class GpuFleetError(Exception):
    """Its text names the object, the evidence and the next step. `result` joins the failed task's return values."""

    def __init__(self, message: str, **result: Any) -> None:
        super().__init__(message)
        self.result = result
