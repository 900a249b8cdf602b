"""Calls to the upstreams that the stage is granted.

`http://NAME/path` addresses the one called NAME; the host supplies its real address and secrets.
"""

import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, TypedDict, Unpack

from componentize_py_types import Err
from wit_world.imports import http as host
from wit_world.imports import types as wit

from . import _json
from ._failure import Failure, Permanent, Transient
from ._values import Bytes, to_bytes, to_name

__all__ = ["Response", "get", "post", "request"]

# Enough for an API's error message, and not a whole error page.
_EXCERPT_BYTES = 400
_WORD = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]+")
_SECONDS = re.compile(r"[0-9]{1,15}(\.[0-9]*)?")


class Options(TypedDict, total=False):
    headers: Mapping[str, str]
    """The upstream's configured headers win over these."""
    body: Bytes
    json: object
    """The body, written as JSON, with its content type."""
    check: bool
    """`False` returns a response of any status."""


@dataclass
class Response:
    """A response with its whole body."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @property
    def ok(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300

    def header(self, name: str) -> str | None:
        """The value of the first header called `name`, in any case."""
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)

    def text(self) -> str:
        return _json.read_text(self.body, "the response")

    def json(self) -> Any:
        return _json.read(self.body, "the response")

    def check(self, retrying: Collection[int] = ()) -> Self:
        """Raises the failure that a status other than 2xx stands for.

        408, 425, 429 and 5xx are transient, and wait for `Retry-After`. So is 401, since keys get
        rotated, a 409 that has `Retry-After`, and any status in `retrying`. The rest are permanent.
        """
        if self.ok:
            return self
        status, after = self.status, self.retry_after()
        if (
            status in (401, 408, 425, 429, *retrying)
            or 500 <= status < 600
            or (status == 409 and after is not None)
        ):
            raise Transient(self._summary(), after=after)
        raise Permanent(self._summary())

    def retry_after(self) -> float | None:
        """The seconds that `Retry-After` asks for, as a number or as a date."""
        value = (self.header("retry-after") or "").strip()
        if _SECONDS.fullmatch(value):
            return float(value)
        until = _date(value)
        # By the server's own clock if it says, so that a difference between clocks does not count.
        sent = _date(self.header("date") or "") or time.time()
        return None if until is None else max(until - sent, 0)

    def _summary(self) -> str:
        excerpt = " ".join(_WORD.findall(self.body[:_EXCERPT_BYTES].decode(errors="replace")))
        more = "…" if len(self.body) > _EXCERPT_BYTES else ""
        return f"HTTP {self.status}{': ' if excerpt else ''}{excerpt}{more}"


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    """Sends a request. A network fault is transient, and a URL that is not granted permanent."""
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(sorted(Options.__optional_keys__))
        raise TypeError(f"a request has no {unknown.pop()!r}; it has {known}")
    given = options.get("headers", {})
    headers = {to_name(name).lower(): to_name(value) for name, value in given.items()}
    if "json" in options:
        headers.setdefault("content-type", "application/json")
        body = _json.write(options["json"])
    else:
        body = to_bytes(options.get("body", b""))
    try:
        sent = host.send(host.Request(to_name(method), to_name(url), list(headers.items()), body))
    except Err as error:
        raise _lift(error.value) from None
    response = Response(sent.status, sent.headers, sent.body)
    return response.check() if options.get("check", True) else response


def get(url: str, **options: Unpack[Options]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    return request("POST", url, **options)


def _lift(failure: wit.Failure) -> Failure:
    if isinstance(failure, wit.Failure_Permanent):
        return Permanent(failure.value)
    after_ms = failure.value.after_ms
    return Transient(failure.value.reason, after=None if after_ms is None else after_ms / 1000)


def _date(text: str) -> float | None:
    try:
        return datetime.strptime(text, "%a, %d %b %Y %H:%M:%S GMT").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
