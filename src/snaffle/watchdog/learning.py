"""From unlabelled traffic to a profile: propose many rules, test each on handoffs it has not seen, keep the sound."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from snaffle.watchdog.consistency import propose_dependencies, propose_totals
from snaffle.watchdog.evidence import bad_samples, cross_validate, keep_sound
from snaffle.watchdog.fields import ID_KEY, Fields
from snaffle.watchdog.novelty import known_fields
from snaffle.watchdog.profile import AnyRule, Profile
from snaffle.watchdog.proposals import propose_conditions, propose_rules
from snaffle.watchdog.relations import Relation, propose_relations
from snaffle.watchdog.rules import TYPES
from snaffle.watchdog.selectors import PART, path_of
from snaffle.watchdog.static_checks import read_signs

FEWEST_HANDOFFS = 5
AMPLE_HANDOFFS = 100
MOST_HANDOFFS = 1000
MOST_PATHS = 800
MOST_CELLS = 100_000
"""Handoffs times their fields, which the time to learn grows with."""


def learn(traffic: Sequence[Fields], muted: tuple[str, ...] = ()) -> Profile:
    samples = list({repr((each.request, each.payload)): each for each in traffic}.values())[-MOST_HANDOFFS:]
    if len(samples) < FEWEST_HANDOFFS:
        return Profile(handoffs=len(samples), muted=muted)
    affordable = MOST_CELLS * len(samples) // sum(len(each.values) for each in samples)
    samples = samples[-max(affordable, 2 * AMPLE_HANDOFFS) :]
    random.Random(0).shuffle(samples)
    maps = _find_maps(samples)
    samples = [sample.with_maps(maps) for sample in samples]
    usual, fields = _usual_signs(samples), known_fields(samples, maps)
    untrained = Profile(handoffs=len(samples), muted=muted, maps=maps, usual=usual, fields=fields)
    samples = [sample for sample in samples if not any(sign.stops for sign in untrained.findings(sample))]
    counts = Counter(path for sample in samples for path in sample.values)
    paths = sorted(counts, key=lambda path: (path.startswith("payload"), -counts[path], path.count(".")))
    paths = [path for path in paths if counts[path] > 2][:MOST_PATHS]
    proposers = propose_rules, propose_conditions, propose_relations, propose_totals, propose_dependencies
    proposed = [rule for propose in proposers for rule in propose(samples, paths)]
    trials = [cross_validate(rule, samples) for rule in proposed]
    rules = _without_repeats(list(keep_sound(trials, samples)))
    return untrained.model_copy(update={"rules": tuple(sorted(rules, key=_order))})


def describe(profile: Profile) -> str:
    if profile.handoffs < FEWEST_HANDOFFS:
        return (
            f"too little traffic to learn from ({profile.handoffs} different handoffs, and it takes {FEWEST_HANDOFFS}),"
            " so only the other layers check it"
        )
    stopping = sum(rule.stops for rule in profile.rules)
    parts = [
        f"{stopping} rules that stop and {len(profile.rules) - stopping} that doubt, from {profile.handoffs} handoffs"
    ]
    if profile.handoffs < AMPLE_HANDOFFS:
        parts.append(f"That is thin, so learn again at {AMPLE_HANDOFFS} or more")
    if profile.usual:
        parts.append(f"Taken as normal here, for being frequent: {', '.join(profile.usual)}")
    return ". ".join(parts)


def _order(rule: AnyRule) -> tuple[bool, str, str]:
    """Relations go first: the first breach gives the reason, and a wrong record explains more than its details."""
    return not isinstance(rule, Relation), rule.field, rule.name


def _without_repeats(rules: Sequence[AnyRule]) -> list[AnyRule]:
    """The rules, less those on a list's first or last item that hold for every item."""
    pairs = [(rule.check, rule.field, rule.other) for rule in rules if isinstance(rule, Relation) and rule.stops]
    settled = {(one, other) for _, one, other in pairs} | {(b, a) for check, a, b in pairs if check == "equals"}

    def repeats(one: str, other: str) -> bool:
        return bool(PART.search(one)) and not settled.isdisjoint(
            {(path_of(one), other), (path_of(one), path_of(other))}
        )

    return [
        rule
        for rule in rules
        if not (isinstance(rule, Relation) and (repeats(rule.field, rule.other) or repeats(rule.other, rule.field)))
    ]


def _usual_signs(samples: Sequence[Fields]) -> tuple[str, ...]:
    signs = [sign for sample in samples for sign in read_signs(sample)]
    counts = Counter(sign.check for sign in signs if sign.check != "failure payload")

    def allowed(check: str) -> int:
        # A guess from a field's name goes at its first exception, since learned rules take its place.
        return 0 if check.startswith(("filter ", "order ")) else bad_samples(len(samples))

    return tuple(sorted(check for check, times in counts.items() if times > allowed(check)))


def _find_maps(samples: Sequence[Fields]) -> tuple[str, ...]:
    """Objects with many keys, none of them regular, and values of one type. Keys that look like ids need no help."""
    maps: tuple[str, ...] = ()
    while True:
        objects: dict[str, list[dict[str, object]]] = defaultdict(list)
        for sample in samples:
            for path, values in sample.with_maps(maps).values.items():
                objects[path] += [value for value in values if type(value) is dict and value]
        found = [path for path, seen in objects.items() if path not in maps and _is_map(seen)]
        if not found:
            return tuple(sorted(maps))
        maps += tuple(path for path in found if not path.startswith(tuple(f"{outer}." for outer in found)))


def _is_map(objects: Sequence[dict[str, object]]) -> bool:
    keys = Counter(key for each in objects for key in each if not ID_KEY.search(key))
    types = {TYPES.get(type(value)) for each in objects for value in each.values()} - {None}
    return len(keys) >= 8 and len(types) == 1 and max(keys.values()) < 0.8 * len(objects)
