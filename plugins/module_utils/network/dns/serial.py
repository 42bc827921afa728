"""Moves a zone's serial forward in the style that it has."""

from __future__ import annotations

from datetime import datetime

SERIAL_MODULUS = 2**32
_FIRST_TEN_DIGIT_EPOCH = 10**9


def _is_date(digits: str) -> bool:
    try:
        return 1985 <= datetime.strptime(digits, "%Y%m%d").year <= 2200
    except ValueError:
        return False


def is_later(serial: int, other: int) -> bool:
    """Serials wrap around (RFC 1982)."""
    return 0 < (serial - other) % SERIAL_MODULUS < SERIAL_MODULUS // 2


def next_serial(serial: int, now: datetime) -> int:
    digits, today = str(serial), int(now.strftime("%Y%m%d"))
    floor = 0
    if len(digits) in (8, 9, 10) and _is_date(digits[:8]):
        floor = today * 10 ** (len(digits) - 8)
    elif serial >= _FIRST_TEN_DIGIT_EPOCH:
        floor = int(now.timestamp())
    # Some secondaries take 0 for "no serial".
    return max(serial + 1, floor) % SERIAL_MODULUS or 1
