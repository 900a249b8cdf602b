"""Turns Python's values into the host's."""

import math
from datetime import timedelta

Bytes = bytes | bytearray | memoryview | str
"""A `str` is written as UTF-8."""

Delay = timedelta | float
"""A number is in seconds."""

_LONGEST_MS = 2**64 - 1


def to_bytes(value: Bytes) -> bytes:
    if isinstance(value, str):
        return value.encode()
    # `bytes(3)` would be three zeros.
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    raise TypeError(f"expected bytes or str, not {type(value).__name__}")


def to_name(name: str) -> str:
    """The bindings trap on anything but valid text, which would lose the stack trace."""
    if not isinstance(name, str):
        raise TypeError(f"expected str, not {type(name).__name__}")
    name.encode()
    return name


def printable(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def whole_ms(delay: Delay) -> int:
    """Rounded up, since a delay is the shortest wait allowed. One in the past is no wait."""
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    return math.ceil(min(max(round(seconds * 1000, 6), 0), _LONGEST_MS))
