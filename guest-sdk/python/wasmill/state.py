"""Durable values that belong to this stage and the message's session.

A call sees its own writes at once, and they stand only if it succeeds.
"""

from collections.abc import Callable
from typing import Any

from wit_world.imports import state as host

from . import _json
from ._values import Bytes, to_bytes, to_name

__all__ = ["delete", "get", "get_bytes", "names", "set", "set_bytes", "take", "update"]


def get(name: str, default: Any = None) -> Any:
    """The value called `name`, read as JSON. Changing the result stores nothing."""
    value = get_bytes(name)
    return default if value is None else _json.read(value, f'the state "{name}"')


def set(name: str, value: object) -> None:
    """Stores `value` as JSON."""
    host.set(to_name(name), _json.write(value))


def update[T](name: str, change: Callable[[T], T], default: T) -> T:
    """Stores and returns `change(value)`, where an absent value is `default`."""
    value = change(get(name, default))
    set(name, value)
    return value


def take(name: str, default: Any = None) -> Any:
    """Like `get`, and deletes the value."""
    value = get(name, default)
    delete(name)
    return value


def delete(name: str) -> None:
    host.delete(to_name(name))


def names() -> list[str]:
    """The names of all this session's values."""
    return host.names()


def get_bytes(name: str) -> bytes | None:
    """The value called `name`, as it is stored."""
    return host.get(to_name(name))


def set_bytes(name: str, value: Bytes) -> None:
    host.set(to_name(name), to_bytes(value))
