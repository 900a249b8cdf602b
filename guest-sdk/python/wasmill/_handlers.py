"""The decorators that make functions a stage's handlers."""

import inspect
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ._output import Output

Outputs = Output | Iterable[Output] | None
"""One output, several for a fan-out, or `None` to filter the message out."""


@dataclass
class Registered:
    function: Callable[..., Outputs]
    takes_settings: bool

    def settings_type(self) -> Any:
        """The annotation of its second parameter. Asked late, as it may name a later class."""
        name = list(inspect.signature(self.function).parameters)[1]
        return typing.get_type_hints(self.function).get(name, Any)


registered: dict[str, Registered] = {}


def stage[F: Callable[..., Outputs]](function: F) -> F:
    """Marks the handler of messages: `f(message)`, or `f(message, settings)`.

    The settings are read once per instance, into the class that `settings` is annotated with, or
    else a `dict`. If no handler takes settings, any are refused.
    """
    return _register("stage", function)


def on_timer[F: Callable[..., Outputs]](function: F) -> F:
    """Marks the handler of timers: `f(timer)`, or `f(timer, settings)`."""
    return _register("on_timer", function)


def _register[F: Callable[..., Outputs]](role: str, function: F) -> F:
    if role in registered:
        raise TypeError(f"a plugin has one @{role}, and {registered[role].function} is the first")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"@{role} takes a plain def, not an async one: a call that waits blocks no other"
        )
    registered[role] = Registered(function, len(inspect.signature(function).parameters) > 1)
    return function
