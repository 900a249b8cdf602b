"""Reads a stage's settings into its class, with errors worded for the author of a config file."""

import dataclasses
import types
import typing
from typing import Any

from ._failure import Permanent


@dataclasses.dataclass
class NoSettings:
    """The settings of a stage whose handlers take none."""


def read(kind: Any, table: dict[str, Any]) -> Any:
    is_own_class = isinstance(kind, type) and kind not in (dict, object, Any)
    if is_own_class and not dataclasses.is_dataclass(kind):
        return kind(**table)
    return _convert(kind, table, "")


def _convert(kind: Any, value: Any, path: str) -> Any:
    """Checks the types that JSON has, and passes any other as it is."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _first_that_fits(arguments, value, path)
    if origin is typing.Literal and value not in arguments:
        raise _refusal(path, f"expected one of {list(arguments)}")
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _dataclass(kind, _convert(dict, value, path), path)
    if origin is float and type(value) is int:
        return float(value)
    if origin in (str, int, float, bool, list, dict, types.NoneType) and type(value) is not origin:
        raise _refusal(path, f"expected {origin.__name__}, not {type(value).__name__}")
    if origin is list and arguments:
        return [_convert(arguments[0], item, f"{path}[{at}]") for at, item in enumerate(value)]
    if origin is dict and arguments:
        return {key: _convert(arguments[1], item, _join(path, key)) for key, item in value.items()}
    return value


def _first_that_fits(kinds: tuple[Any, ...], value: Any, path: str) -> Any:
    refusals = []
    for kind in kinds:
        try:
            return _convert(kind, value, path)
        except Permanent as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _dataclass(kind: type, table: dict[str, Any], path: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for name in table:
        if name not in fields:
            raise _refusal(_join(path, name), f"unknown; expected one of {list(fields)}")
    for name, field in fields.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and name not in table:
            raise _refusal(_join(path, name), "missing")
    hints = typing.get_type_hints(kind)
    return kind(
        **{key: _convert(hints[key], item, _join(path, key)) for key, item in table.items()}
    )


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _refusal(path: str, problem: str) -> Permanent:
    return Permanent(f"setting `{path}`: {problem}")
