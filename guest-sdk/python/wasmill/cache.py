"""Shares the result of costly start-up work among a stage's instances."""

from collections.abc import Callable

from wit_world.imports import cache as host

from ._values import Bytes, to_bytes, to_name

__all__ = ["get_or_build"]


def get_or_build(name: str, build: Callable[[], Bytes]) -> bytes:
    """The bytes called `name`, which `build` makes only if no instance in this process has yet.

    Call it while the settings are read, as in `__post_init__`; a handler may not add to the cache.
    """
    value = host.get(to_name(name))
    if value is None:
        value = to_bytes(build())
        host.set(name, value)
    return value
