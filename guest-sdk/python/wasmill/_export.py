"""Calls from the host to the plugin."""

import importlib
import json
import linecache
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import types as wit

from . import _settings, log
from ._failure import Failure, Permanent, Transient
from ._handlers import Outputs, registered
from ._message import Message, Timer
from ._output import Output
from ._values import printable

# The innermost frames, which is about as many as a dead letter has room for.
_FRAMES = 20

# A plugin has no files, so what the standard library imports on first use must be loaded by now.
_IMPORTED_LATE = (
    "_strptime",
    "ast",
    "copy",
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_8_sig",
    "heapq",
    "unicodedata",
    "warnings",
)

_settings_type: Any = _settings.NoSettings


def prepare(plugin: str) -> None:
    """Runs in the build, once the module `plugin` is imported and while there are still files."""
    global _settings_type
    if "stage" not in registered:
        raise TypeError(f"{plugin} has no handler: mark one function with @wasmill.stage")
    for role in ("on_timer", "stage"):
        if role in registered and registered[role].takes_settings:
            _settings_type = registered[role].settings_type()
    for name in _IMPORTED_LATE:
        importlib.import_module(name)
    _remember_source(Path(sys.modules[plugin].__file__ or "").parent)


def _remember_source(project: Path) -> None:
    """So that a stack trace can quote the project's lines."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if isinstance(path, str) and Path(path).is_relative_to(project):
            lines = linecache.getlines(path)
            # An entry with no time is never checked against its file.
            linecache.cache[path] = (0, None, lines, path)


class Handler(exports.Handler):
    def init(self, settings: str) -> None:
        # Every instance starts from one snapshot, which holds the generator's state.
        if random := sys.modules.get("random"):
            random.seed()
        if "logging" in sys.modules:
            log._take_over_logging()
        try:
            values = _settings.read(_settings_type, json.loads(settings))
        except BaseException as error:
            raise Err(_reason(error)) from None
        global _on_message, _on_timer
        _on_message, _on_timer = _bind("stage", values), _bind("on_timer", values)

    def handle(self, value: bytes | None) -> list[wit.Output]:
        try:
            return _finish(_on_message(Message(value)))
        except BaseException as error:
            raise Err(_failure(error)) from None

    def on_timer(self, name: str, value: bytes) -> list[wit.Output]:
        try:
            return _finish(_on_timer(Timer(name, value)))
        except BaseException as error:
            raise Err(_failure(error)) from None


def _refuse_timer(timer: Timer) -> Outputs:
    raise Permanent(f'the timer "{timer.name}" fired, but this plugin has no timer handler')


_on_message: Callable[[Message], Outputs]
_on_timer: Callable[[Timer], Outputs]


def _bind(role: str, settings: object) -> Callable[..., Outputs]:
    if role not in registered:
        return _refuse_timer
    function = registered[role].function
    if registered[role].takes_settings:
        return lambda message: function(message, settings)
    return function


def _finish(outputs: Outputs) -> list[wit.Output]:
    if isinstance(outputs, Output):
        return [outputs._finish()]
    if outputs is None:
        return []
    if isinstance(outputs, (dict, str, bytes)) or not isinstance(outputs, Iterable):
        raise _not_an_output(outputs)
    records = []
    for output in outputs:
        if not isinstance(output, Output):
            raise _not_an_output(output)
        records.append(output._finish())
    return records


def _not_an_output(value: object) -> Permanent:
    return Permanent(
        f"the handler returned a {type(value).__name__}; "
        "wrap it in Output.json(value) or Output.bytes(value)"
    )


def _failure(error: BaseException) -> wit.Failure:
    if isinstance(error, Transient):
        return wit.Failure_Transient(wit.Retry(_reason(error), error.after_ms))
    return wit.Failure_Permanent(_reason(error))


def _reason(error: BaseException) -> str:
    if isinstance(error, Failure):
        return printable(error)
    report = traceback.TracebackException.from_exception(error, limit=-_FRAMES)
    report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
    # A long reason loses its end, so the exception comes first as well.
    return printable("".join([*report.format_exception_only(), *report.format()]).rstrip())
