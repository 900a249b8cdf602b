#!/usr/bin/env python3
"""Measures builtin:nlu on CLINC150 through wasmill. docs/nlu.md has the results."""

import argparse
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

OUT_OF_SCOPE = "oos"
FOLDS = 5
THRESHOLDS = [0.1, 0.15, 0.22, 0.3, 0.4]
TIMED_QUERIES = 300_000
TIMED_RUNS = 5

Rows = list[tuple[str, str]]
"""Texts, each with its intent."""
Results = list[tuple[str, str | None, float]]
"""For each text: its true intent, the answer, and the confidence."""


def by_intent(rows: Rows) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for text, intent in rows:
        texts[intent].append(text)
    return texts


def run_stage(stage: str, texts: list[str], intents: str = "") -> tuple[str, float]:
    """Returns what wasmill prints for `texts`, and the CPU seconds that it takes."""
    with tempfile.TemporaryDirectory() as folder:
        config, queries = Path(folder, "wasmill.toml"), Path(folder, "queries.jsonl")
        Path(folder, "intents.toml").write_text(intents, encoding="utf-8")
        config.write_text(
            '[[pipeline]]\nname = "nlu"\ninput = "in"\noutput = "out"\n'
            f'[[pipeline.stage]]\nname = "nlu"\n{stage}\n'
        )
        queries.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        before = os.times()
        command = [arguments.wasmill, "run", config, "--input", queries]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        after = os.times()
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    user = after.children_user - before.children_user
    return done.stdout, user + after.children_system - before.children_system


def to_toml(train: Rows) -> str:
    return "".join(
        f"[{intent}]\nexamples = {json.dumps(examples, ensure_ascii=False)}\n"
        for intent, examples in by_intent(train).items()
    )


def run_nlu(train: Rows, texts: list[str], settings: str = "") -> tuple[str, float]:
    stage = f'plugin = "{arguments.plugin}"\nsettings.intents = "${{file:intents.toml}}"\n'
    return run_stage(stage + settings, texts, to_toml(train))


def classify(train: Rows, test: Rows, settings: str = "") -> Results:
    printed, _ = run_nlu(train, [text for text, _ in test], settings)
    values = [json.loads(json.loads(line)["value"]) for line in printed.splitlines()]
    return [
        (intent, value["intent"], value["confidence"])
        for (_, intent), value in zip(test, values, strict=True)
    ]


def report(title: str, results: Results, threshold: float = 0) -> None:
    right, rejected = [], []
    for intent, answer, confidence in results:
        answer = answer if confidence >= threshold else None
        if intent == OUT_OF_SCOPE:
            rejected.append(answer is None)
        else:
            right.append(answer == intent)
    print(
        f"{title}: in scope {sum(right) / len(right):.1%} of {len(right)}, "
        f"out-of-scope recall {sum(rejected) / len(rejected):.1%} of {len(rejected)}"
    )


def report_thresholds(splits: Iterable[tuple[Rows, Rows]]) -> None:
    results = [r for train, test in splits for r in classify(train, test, "settings.threshold = 0")]
    for threshold in THRESHOLDS:
        report(f"threshold {threshold}", results, threshold)


def validate(train: Rows, validation: Rows) -> None:
    report("default settings", classify(train, validation))


def cross_validate(train: Rows, _: Rows) -> None:
    """A fold is a run of neighbours, which are often paraphrases and must not be split up."""
    folds: list[Rows] = [[] for _ in range(FOLDS)]
    for intent, texts in by_intent(train).items():
        for position, text in enumerate(texts):
            folds[position * FOLDS // len(texts)].append((text, intent))
    report_thresholds(
        ([row for other in folds if other is not fold for row in other], fold) for fold in folds
    )


def few_examples(train: Rows, _: Rows) -> None:
    """Thirty sets of five intents, with five examples each and none out of scope."""
    texts = by_intent(train)
    out_of_scope = [(text, OUT_OF_SCOPE) for text in texts.pop(OUT_OF_SCOPE)]
    splits = []
    for first in range(30):
        rows = [(text, intent) for intent in list(texts)[first::30] for text in texts[intent]]
        examples = rows[::20]
        splits.append((examples, [row for row in rows if row not in examples] + out_of_scope))
    report_thresholds(splits)


def speed(train: Rows, validation: Rows) -> None:
    """CPU time beyond that of a stage that only parses the JSON, as the least of several runs."""
    joined = " ".join(text for text, _ in validation)
    sentences = [joined[start : start + 90] for start in range(0, len(joined) - 90, 90)]
    texts = [sentences[n % len(sentences)] for n in range(TIMED_QUERIES)]

    def least(run: Callable[..., tuple[str, float]], *inputs: object) -> float:
        return min(run(*inputs)[1] for _ in range(TIMED_RUNS))

    baseline = 'plugin = "builtin:validate"'
    start_up = least(run_nlu, train, texts[:1])
    training = start_up - least(run_nlu, train[:1], texts[:1])
    overhead = least(run_stage, baseline, texts) - least(run_stage, baseline, texts[:1])
    query = (least(run_nlu, train, texts) - start_up - overhead) / TIMED_QUERIES
    print(f"training {training:.1f} s, a query of 90 characters {query * 1e6:.1f} µs")


def intents(train: Rows, _: Rows) -> None:
    """Prints the training split as an intents file, for `cargo xtask bench nlu --intents`."""
    print(to_toml(train), end="")


MEASURES: dict[str, Callable[[Rows, Rows], None]] = {
    "validate": validate,
    "cross-validate": cross_validate,
    "few-examples": few_examples,
    "speed": speed,
    "intents": intents,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("measure", choices=MEASURES)
parser.add_argument("data", type=Path, help="data_full.json, from github.com/clinc/oos-eval")
parser.add_argument("--wasmill", default="wasmill", help="the binary to run")
parser.add_argument("--plugin", default="builtin:nlu", help="or the absolute path of a Wasm file")
arguments = parser.parse_args()
data = json.loads(arguments.data.read_text(encoding="utf-8"))
MEASURES[arguments.measure](data["train"] + data["oos_train"], data["val"] + data["oos_val"])
