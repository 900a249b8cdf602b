"""What a stage emits."""

from collections.abc import Iterable, Mapping
from typing import Self, TypedDict, Unpack

from wit_world.imports import message as host
from wit_world.imports import types as wit

from . import _json
from ._values import Bytes, to_bytes, to_name

_KEEP = wit.Field_Keep()
_NULL = wit.Field_Null()

Headers = Mapping[str, Bytes | None] | Iterable[tuple[str, Bytes | None]]


class Changes(TypedDict, total=False):
    """How an output differs from the message, apart from its value."""

    route: str
    """One of the stage's configured routes, past the rest of the chain."""
    key: Bytes | None
    headers: Headers
    """Replaces all headers."""
    set_headers: Headers
    """Each replaces any header of its name. The others stay."""
    timestamp_ms: int


class Output:
    """A message for the next stage, or for a topic. Make one with a class method."""

    __slots__ = ("_record", "_set_headers")

    def __init__(self, value: wit.Field, changes: Changes) -> None:
        self._record = wit.Output(value, _KEEP, None, None, None)
        self._set_headers: list[wit.Header] | None = None
        if changes:
            self._apply(**changes)

    @classmethod
    def json(cls, value: object, **changes: Unpack[Changes]) -> Self:
        """`value` as JSON; dataclasses become objects. A list is an array, never a fan-out."""
        return cls(wit.Field_Bytes(_json.write(value)), changes)

    @classmethod
    def bytes(cls, value: Bytes, **changes: Unpack[Changes]) -> Self:
        """Exactly these bytes, or this text as UTF-8."""
        return cls(wit.Field_Bytes(to_bytes(value)), changes)

    @classmethod
    def keep(cls, **changes: Unpack[Changes]) -> Self:
        """The message's own value, which is not copied."""
        return cls(_KEEP, changes)

    @classmethod
    def null(cls, **changes: Unpack[Changes]) -> Self:
        """A null value: a tombstone."""
        return cls(_NULL, changes)

    def _apply(self, **changes: Unpack[Changes]) -> None:
        if unknown := changes.keys() - Changes.__optional_keys__:
            known = ", ".join(sorted(Changes.__optional_keys__))
            raise TypeError(f"an output has no {unknown.pop()!r}; it has {known}")
        record = self._record
        if "key" in changes:
            key = changes["key"]
            record.key = _NULL if key is None else wit.Field_Bytes(to_bytes(key))
        if (route := changes.get("route")) is not None:
            record.route = to_name(route)
        if (headers := changes.get("headers")) is not None:
            record.headers = _lower(headers)
        if (headers := changes.get("set_headers")) is not None:
            self._set_headers = _lower(headers)
        if (ms := changes.get("timestamp_ms")) is not None:
            if not isinstance(ms, int) or ms.bit_length() > 63:
                raise TypeError(f"timestamp_ms must be a 64-bit int, not {ms!r}")
            record.timestamp_ms = ms

    def _finish(self) -> wit.Output:
        """Leaves `self` as it is, since a constant may be returned for many messages."""
        record, added = self._record, self._set_headers
        if added is None:
            return record
        names = {header.name for header in added}
        base = host.headers() if record.headers is None else record.headers
        headers = [header for header in base if header.name not in names] + added
        return wit.Output(record.value, record.key, headers, record.timestamp_ms, record.route)


def _lower(headers: Headers) -> list[wit.Header]:
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    return [
        wit.Header(to_name(name), None if value is None else to_bytes(value))
        for name, value in pairs
    ]
