"""Durable timers that belong to this stage and the message's session.

Changes stand only if the call succeeds. A timer fires once, at the function marked `@on_timer`.
"""

from wit_world.imports import timers as host

from . import _json
from ._values import Bytes, Delay, to_bytes, to_name, whole_ms

__all__ = ["cancel", "set", "set_bytes"]


def set(name: str, delay: Delay, value: object = None) -> None:
    """Sets a timer that carries `value` as JSON, in place of a pending one of that name."""
    set_bytes(name, delay, _json.write(value))


def set_bytes(name: str, delay: Delay, value: Bytes) -> None:
    host.set(to_name(name), whole_ms(delay), to_bytes(value))


def cancel(name: str) -> None:
    """Cancels the timer called `name`, if one is pending."""
    host.cancel(to_name(name))
