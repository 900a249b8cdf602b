"""JSON as every part of the SDK reads and writes it."""

import dataclasses
import json
from typing import Any

from ._failure import Permanent


def _fields(value: object) -> dict[str, Any]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


_decode = json.JSONDecoder().decode
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_fields
).encode


def read_text(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Permanent(f"{what} is not UTF-8: {error}") from None


def read(data: bytes, what: str) -> Any:
    try:
        return _decode(data.decode())
    except ValueError as error:
        raise Permanent(f"{what} is not the expected JSON: {error}") from None


def write(value: object) -> bytes:
    # Half of a surrogate pair has no UTF-8, and this writes it as the escape that it was read from.
    return _encode(value).encode("utf-8", "backslashreplace")
