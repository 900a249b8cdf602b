"""What a stage receives."""

from typing import Any, NamedTuple

from wit_world.imports import message as host

from . import _json
from ._failure import Permanent


class Header(NamedTuple):
    """A Kafka header. Its name need not be unique, and a null value differs from an empty one."""

    name: str
    value: bytes | None


class Origin(NamedTuple):
    """A record's place in Kafka."""

    topic: str
    partition: int
    offset: int


class Message:
    """The message being handled. Every part but the value is fetched each time that it is read."""

    __slots__ = ("value",)

    def __init__(self, value: bytes | None) -> None:
        self.value = value
        """The value's bytes, or `None` for a null value (a tombstone)."""

    def json(self) -> Any:
        """The value, parsed. A null value reads as `None`; bad JSON is a permanent failure."""
        return None if self.value is None else _json.read(self.value, "the value")

    def text(self) -> str:
        """The value as text. A null value, or one that is not UTF-8, is a permanent failure."""
        if self.value is None:
            raise Permanent("the value is null")
        return _json.read_text(self.value, "the value")

    @property
    def id(self) -> str:
        """An idempotency key, the same on every attempt and replay."""
        return host.id()

    @property
    def session(self) -> bytes | None:
        return host.session()

    @property
    def key(self) -> bytes | None:
        return host.key()

    @property
    def headers(self) -> list[Header]:
        """All headers, in order."""
        return [Header(header.name, header.value) for header in host.headers()]

    def header(self, name: str) -> bytes | None:
        """The value of the last header called `name`, unless it is absent or null."""
        for header in reversed(host.headers()):
            if header.name == name:
                return header.value
        return None

    @property
    def timestamp_ms(self) -> int:
        """Milliseconds since the Unix epoch."""
        return host.timestamp_ms()

    @property
    def attempt(self) -> int:
        """Which attempt this is, from 1."""
        return host.attempt()

    @property
    def origin(self) -> Origin | None:
        """Where the record that began this chain was read, if a record began it."""
        at = host.origin()
        return None if at is None else Origin(at.topic, at.partition, at.offset)


class Timer(Message):
    """A timer that has fired. It has its own value, and the key of the message that set it."""

    __slots__ = ("name",)

    def __init__(self, name: str, value: bytes) -> None:
        super().__init__(value)
        self.name = name
