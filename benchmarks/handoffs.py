"""How many faults the watchdog catches, how many good handoffs it stops, and how long it takes, beside three baselines.

    python benchmarks/handoffs.py airline.jsonl [--model local:HuggingFaceTB/SmolLM2-1.7B-Instruct --sample 40]
    python benchmarks/handoffs.py dpkg npm pypi git chinook=TASKS penguins=TASKS vega=DATA geonames=DATA
    python benchmarks/handoffs.py stripe=CLONE webhooks=CLONE

A source is a JSON Lines file of labelled handoffs, or a function of handoff_traffic.py with its path, if it takes one.
"""

import argparse
import asyncio
import functools
import json
import operator
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import handoff_faults
import handoff_traffic
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from snaffle import HandoffVerdict, Watchdog
from snaffle.watchdog.fields import Fields, is_empty


def default(traffic):
    with tempfile.TemporaryDirectory() as no_profiles:
        dog = Watchdog("benchmark", project=no_profiles)
    dog.learn(traffic)
    return lambda request, payload: dog.check(request, payload).is_plausible


def schema_only(traffic):
    schema = TypeAdapter(type_of([payload for _, payload in traffic]))

    def fits(request, payload):
        try:
            schema.validate_python(payload)
        except ValidationError:
            return False
        return True

    return fits


def type_of(values):
    """The types that were seen, with every field optional."""
    types = {type(value) for value in values} - {dict, list}
    if lists := [value for value in values if isinstance(value, list)]:
        types.add(list[type_of([item for each in lists for item in each])])
    if objects := [value for value in values if isinstance(value, dict)]:
        keys = {key for each in objects for key in each}
        fields = {key: type_of([each[key] for each in objects if key in each]) for key in keys}
        types.add(TypedDict("Record", fields, total=False))
    return functools.reduce(operator.or_, types) if types else Any


def flag_empty(traffic):
    return lambda request, payload: (
        not any(map(is_empty, [payload, *(payload.values() if isinstance(payload, dict) else ())]))
    )


CHECKERS = {"default": default, "schema only": schema_only, "flag every empty result": flag_empty}


class Score:
    def __init__(self):
        self.stops, self.seconds = defaultdict(list), []

    def judge(self, row, check, dirty=False):
        started = time.perf_counter()
        stopped = not check(row["request"], row["payload"])
        self.seconds.append(time.perf_counter() - started)
        self.stops[row["drift"] or ("good" if row["label"] == "good" else "fault"), dirty].append(stopped)

    def line(self, name):
        def cell(stops):
            return f"{statistics.fmean(stops):.1%} ({sum(stops)}/{len(stops)})" if stops else "-"

        drifts = [stops for (kind, _), stops in self.stops.items() if kind not in ("good", "fault")]
        clean, dirty = ([self.stops.get((kind, dirty)) for kind in ("fault", "good")] for dirty in (False, True))
        worst = max(drifts, key=statistics.fmean, default=None)
        cells = map(cell, [*clean, self.stops.get(("new_field", False)), worst, *dirty])
        return f"| {name} | {' | '.join(cells)} | {statistics.median(self.seconds) * 1000:,.3f} |"


def training(rows, dirty):
    """A faulty copy takes the place of its original."""
    train = sorted((row for row in rows if row["split"] == "train"), key=lambda row: row["label"] != "good")
    return list(
        {row["id"]: (row["request"], row["payload"]) for row in train if dirty or row["label"] == "good"}.values()
    )


def compare(rows, model, sample, seed):
    groups, scores, learned = defaultdict(list), defaultdict(Score), {}
    for row in rows:
        groups[row["boundary"], row["fold"]].append(row)
    for key, group in groups.items():
        for dirty in (True, False):
            checks = {name: make(training(group, dirty)) for name, make in CHECKERS.items()}
            for row in group:
                for name, check in checks.items() if row["split"] == "test" and not (dirty and row["drift"]) else ():
                    scores[name].judge(row, check, dirty)
        learned[key] = checks["default"]
    if model:
        scores |= against_a_model(rows, learned, model, sample, seed)
    print(
        "| Checker | Caught | False stops | New field | Worst drift | Caught, dirty | False stops, dirty | Median ms |"
    )
    print("| --- " * 8 + "|")
    print(*(score.line(name) for name, score in scores.items()), sep="\n")
    if model:
        quick, slow = (statistics.median(score.seconds) for score in list(scores.values())[-2:])
        print(f"\nOn that sample the default is {slow / quick:,.0f} times as fast as the model.")


def against_a_model(rows, learned, model, sample, seed):
    """The model layer with no other, on as many good handoffs as faulty ones, in turn with the default."""
    from snaffle.watchdog.judge import HandoffJudge

    tests, chance = [row for row in rows if row["split"] == "test" and not row["drift"]], random.Random(seed)
    halves = [[row for row in tests if (row["label"] == "good") == good] for good in (True, False)]
    drawn = [row for half in halves for row in chance.sample(half, min(len(half), sample // 2))]
    chance.shuffle(drawn)
    judge, same, alone = HandoffJudge(model, floor=0.35, timeout=600), Score(), Score()
    with asyncio.Runner() as loop:

        def ask(boundary, request, payload):
            verdict = loop.run(judge.review(boundary, Fields(request, payload), HandoffVerdict("allow", "")))
            if not verdict.tokens:
                raise SystemExit(verdict.reason)
            return verdict.is_plausible

        ask("warm-up", {"id": 1}, {"id": 1})
        for row in drawn:
            same.judge(row, learned[row["boundary"], row["fold"]])
            alone.judge(row, functools.partial(ask, row["boundary"]))
    return {"default, on the model's sample": same, f"{model} alone": alone}


def in_order(rows):
    """Learn from the older half of each boundary's traffic, and count the stops in the newer half."""
    stops = []
    for pairs in good_traffic(rows).values():
        check = default(pairs[: len(pairs) // 2])
        stops += [not check(*pair) for pair in pairs[len(pairs) // 2 :]]
    print(f"\nLearnt from the first half in the source's order, it stops {sum(stops)} of the {len(stops)} others.")


def slips(rows, seed):
    """With no training: an id that a person's message names, and that has slipped in both request and payload."""
    chance, stops = random.Random(seed), {True: [], False: []}
    with tempfile.TemporaryDirectory() as no_profiles:
        dog = Watchdog("benchmark", project=no_profiles)
    for request, payload in (pair for pairs in good_traffic(rows).values() for pair in pairs):
        if wanted := handoff_faults.id_in(request):
            text, original = json.dumps([request, payload]), f"Could you look into {wanted} for me?"
            for slipped, sides in ((False, text), (True, text.replace(wanted, handoff_faults.slip(wanted, chance)))):
                stops[slipped].append(not dog.check(*json.loads(sides), original=original).is_plausible)
    if stops[True]:
        print(
            f"Untrained, of {len(stops[True])} ids it stops {sum(stops[True])} slipped and {sum(stops[False])} right."
        )


def topics(embeddings):
    """Debian's one-line summaries as requests, each with its own description and with another's."""
    pairs = dict(text.partition("\n")[::2] for _, text in handoff_traffic.dpkg()["describe"])
    with tempfile.TemporaryDirectory() as no_profiles:
        dog = Watchdog("benchmark", embeddings=embeddings, project=no_profiles)
    asked = random.Random(0).sample(sorted(each for each in pairs if len(each.split()) > 2), 100)
    for name, answers in (("own", asked), ("another's", asked[1:] + asked[:1])):
        doubts = [dog.check(one, pairs[other]).findings for one, other in zip(asked, answers, strict=True)]
        print(f"Of {len(asked)} requests with {name} description, it doubts {sum(map(bool, doubts))}.")


def good_traffic(rows):
    traffic = defaultdict(dict)
    for row in sorted(rows, key=lambda row: row["id"]):
        if row["label"] == "good" and not row["drift"]:
            traffic[row["boundary"]][row["id"]] = row["request"], row["payload"]
    return {boundary: list(pairs.values()) for boundary, pairs in traffic.items()}


def load(source, learn_from, seed):
    if source.endswith(".jsonl"):
        return [json.loads(line) for line in Path(source).read_text().splitlines()]
    name, _, path = source.partition("=")
    boundaries = getattr(handoff_traffic, name)(*([Path(path)] if path else []))
    return [row for each in boundaries.items() for row in handoff_faults.label(*each, learn_from, seed)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*")
    parser.add_argument("--embeddings", metavar="MODEL", help="also count the doubts about prose")
    parser.add_argument("--learn-from", type=int, default=60, help="handoffs for each profile, where there are as many")
    parser.add_argument("--model", metavar="PROVIDER:NAME")
    parser.add_argument("--sample", type=int, default=40, help="handoffs for the model")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.embeddings:
        topics(options.embeddings)
    for source in options.sources:
        print(f"\n{Path(source.partition('=')[0]).stem}\n")
        rows = load(source, options.learn_from, options.seed)
        compare(rows, options.model, options.sample, options.seed)
        in_order(rows)
        slips(rows, options.seed)


if __name__ == "__main__":
    main()
