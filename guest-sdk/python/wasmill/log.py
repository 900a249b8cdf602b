"""Writes to wasmill's log. So do `print` and the standard `logging` module."""

from wit_world.imports import log as host

from ._values import printable

__all__ = ["debug", "error", "info", "warn"]


def debug(text: object) -> None:
    host.write(host.Level.DEBUG, printable(text))


def info(text: object) -> None:
    host.write(host.Level.INFO, printable(text))


def warn(text: object) -> None:
    host.write(host.Level.WARN, printable(text))


def error(text: object) -> None:
    """This does not fail the call."""
    host.write(host.Level.ERROR, printable(text))


def _take_over_logging() -> None:
    """Gives the root logger a handler that keeps levels, unless the plugin gave it its own."""
    import logging

    writers = {logging.ERROR: error, logging.WARNING: warn, logging.INFO: info}

    class ToHost(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            fitting = (write for level, write in writers.items() if record.levelno >= level)
            next(fitting, debug)(self.format(record))

    if not logging.root.handlers:
        logging.root.addHandler(ToHost())
