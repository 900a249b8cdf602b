"""How a call fails, which decides between a retry and a dead letter."""

from ._values import Delay, whole_ms


class Failure(Exception):
    """A failure that the handler expected. Its reason carries no stack trace."""

    @property
    def reason(self) -> str:
        return str(self)


class Permanent(Failure):
    """Dead-lettered at once."""


class Transient(Failure):
    """Retried in place, no sooner than `after`, while the session's later messages wait."""

    def __init__(self, reason: object, *, after: Delay | None = None) -> None:
        super().__init__(reason)
        self.after_ms = None if after is None else whole_ms(after)
