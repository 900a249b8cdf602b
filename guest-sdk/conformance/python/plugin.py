"""The conformance guest. ../suite.toml says what each case must do."""

import itertools
import logging
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import inflection

from wasmill import (
    Message,
    Output,
    Outputs,
    Permanent,
    Timer,
    Transient,
    cache,
    http,
    log,
    on_timer,
    stage,
    state,
    timers,
)


@dataclass
class Settings:
    greeting: str
    always: str | None = None
    model: str = field(init=False, default="cached")

    def __post_init__(self) -> None:
        def build() -> str:
            self.model = "built"
            return self.greeting

        shared = cache.get_or_build("model", build)
        self.model += f" {shared.decode()}"


@stage
def dispatch(message: Message, settings: Settings) -> Outputs:
    name = settings.always or decoded(message.header("do"))
    if name == "greet":
        chat = message.json()
        chat["text"] = f"{settings.greeting}, {chat['session']}!"
        return Output.json(chat)
    if name == "model":
        return Output.bytes(settings.model)
    return CASES[name or ""](message)


def count(message: Message) -> None:
    clicks = state.update("clicks", lambda clicks: clicks + 1, default=0)
    timers.set("idle", timedelta(minutes=10), clicks)
    if message.value == b"spam":
        raise Permanent("spam does not count")


@on_timer
def summarize(timer: Timer) -> Output:
    return Output.json({timer.name: timer.json(), "clicks": state.take("clicks")})


def post(message: Message) -> Output:
    response = http.post(
        "http://api/orders", json=message.json(), headers={"idempotency-key": message.id}
    )
    return Output.json(response.json())


def decoded(value: bytes | None) -> str | None:
    return None if value is None else value.decode()


def copy(message: Message) -> Output:
    return Output.null() if message.value is None else Output.bytes(message.value)


def describe(message: Message) -> Output:
    origin = message.origin
    return Output.json(
        {
            "id": message.id,
            "session": decoded(message.session),
            "key": decoded(message.key),
            "headers": [header.name for header in message.headers],
            "trace": decoded(message.header("trace")),
            "timestamp_ms": message.timestamp_ms,
            "attempt": message.attempt,
            "origin": origin and f"{origin.topic}/{origin.partition}/{origin.offset}",
        }
    )


def shape(_: Message) -> list[Output]:
    return [
        Output.bytes("a", key="other"),
        Output.null(key=None),
        Output.keep(set_headers={"trace": "new"}),
        Output.keep(headers=[("twice", "1"), ("twice", None)]),
        Output.keep(timestamp_ms=1893456000123),
        Output.keep(route="side"),
    ]


def split(message: Message) -> Iterator[Output]:
    for item in message.json():
        yield Output.bytes(item)


def flaky(message: Message) -> Output:
    if message.attempt < int(message.text()):
        raise Transient("not yet")
    return Output.json(message.attempt)


def minutes_waited(message: Message) -> Output:
    return Output.json(int(time.time() * 1000 - message.timestamp_ms) // 60_000)


def later(message: Message) -> Output:
    if message.attempt == 1:
        raise Transient("come back later", after=timedelta(hours=1))
    return minutes_waited(message)


def explode(_: Message) -> None:
    raise ValueError("boom")


def store(message: Message) -> Output:
    state.set_bytes("blob", message.value or b"")
    blob = state.get_bytes("blob")
    return Output.null() if blob is None else Output.bytes(blob)


def forget(_: Message) -> Output:
    state.delete("clicks")
    timers.cancel("idle")
    return Output.json(state.names())


def put(message: Message) -> Output:
    response = http.request("PUT", "http://api/blob", body=message.value or b"")
    return Output.bytes(response.body, set_headers={"kind": response.header("X-Kind")})


def get(message: Message) -> Output:
    http.get(message.text())
    return minutes_waited(message)


def unchecked(message: Message) -> Output:
    response = http.get(message.text(), check=False)
    return Output.json(404 if response.status == 404 else response.check(retrying=[409]).status)


def speak(message: Message) -> None:
    for write in (log.debug, log.info, log.warn, log.error):
        write(message.text())
    print("printed")


def sleep(message: Message) -> Output:
    time.sleep(int(message.text()) / 1000)
    return Output.keep()


CALLS = itertools.count(1)


def churn(message: Message) -> Output:
    state.set_bytes("blob", message.value or b"")
    return Output.bytes(state.get_bytes("blob") or b"", set_headers={"trace": str(next(CALLS))})


def library(message: Message) -> Output:
    logging.getLogger(__name__).warning("from logging")
    year = datetime.strptime("2030", "%Y").year
    return Output.bytes(f"{inflection.pluralize(message.text())} {year}")


CASES: dict[str, Callable[[Message], Outputs]] = {
    "keep": lambda _: Output.keep(),
    "drop": lambda _: None,
    "text": lambda message: Output.bytes(message.text()),
    "random": lambda _: Output.json(random.getrandbits(52)),
    "unwrapped": lambda message: message.json(),
    **{
        case.__name__: case
        for case in (
            *(copy, describe, shape, split, flaky, later, explode, count, store, forget),
            *(post, put, get, unchecked, speak, sleep, churn, library),
        )
    },
}
