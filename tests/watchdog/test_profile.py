import codecs
import json
import random

import pytest

from snaffle import InputError, Watchdog


def first_item(change):
    def fault(order):
        sku, item = next(iter(order["items"].items()))
        return {"items": order["items"] | {sku: item | change}}

    return fault


FAULTS = {
    "equals payload.reference request.order": lambda order: {"reference": "R99999"},
    "equals payload.items{key} payload.items{}.sku": first_item({"sku": "11112222"}),
    "equals payload.total sum(payload.items{}.price)": lambda order: {"total": order["total"] + 3},
    "inside payload.buyer.last payload.buyer.email": lambda order: {"buyer": order["buyer"] | {"last": "Rahman"}},
    "precedes payload.placed payload.due": lambda order: {"placed": "2026-03-28"},
    "filled payload.events": lambda order: {"events": []},
    "filled payload.parcels when payload.status is shipped": lambda order: {"status": "shipped", "parcels": []},
    "distinct payload.events": lambda order: {"events": order["events"] * 2},
    "range payload.weight": lambda order: {"weight": order["weight"] * 100},
    "present payload.weight": lambda order: {"weight": "heavy"},
    "real payload.status": lambda order: {"status": "unknown"},
    "coded payload.due": lambda order: {"due": "some day"},
    "whole payload.due by pattern": lambda order: {"due": order["due"][:-1]},
    "whole payload.status by text": lambda order: {"status": order["status"][:4]},
}


@pytest.fixture(scope="module")
def learned(order, tmp_path_factory):
    return Watchdog("orders", project=tmp_path_factory.mktemp("empty")).learn(map(order, range(100)))


@pytest.fixture
def dog(learned):
    dog = Watchdog("orders")
    dog.profile = learned
    return dog


def spoilt(pair, check):
    return pair[0], pair[1] | FAULTS[check](pair[1])


def stops(verdict):
    return [finding.check for finding in verdict.findings if finding.stops]


@pytest.mark.parametrize("check", FAULTS)
def test_what_always_held_is_enforced(dog, order, check):
    faulty = spoilt(order(500), check)

    assert Watchdog("untrained").check(*faulty).is_plausible
    assert check in stops(dog.check(*faulty))


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"gift": {"wrapped": True, "cards": []}},
        {"placed": "2031-11-02", "due": "2031-12-24"},
        {"status": "on hold"},
        {"status": "pending", "parcels": []},
        {"weight": 1500},
    ],
)
def test_new_ids_and_harmless_change_pass(dog, order, change):
    verdicts = [dog.check(request, payload | change) for request, payload in map(order, range(70_000, 70_050))]

    assert [verdict.reason for verdict in verdicts if not verdict.is_plausible] == []


@pytest.mark.parametrize(
    "check", ["equals payload.reference request.order", "filled payload.events", "range payload.weight"]
)
def test_a_few_bad_samples_do_not_erase_the_rule_that_they_break(order, check):
    dog = Watchdog("orders")
    dog.learn(spoilt(order(number), check) if number < 3 else order(number) for number in range(60))

    assert check in stops(dog.check(*spoilt(order(500), check)))


def test_a_rule_that_misfires_on_held_out_traffic_only_doubts(order):
    dog, check = Watchdog("orders"), "filled payload.events"
    dog.learn(spoilt(order(number), check) if number < 5 else order(number) for number in range(60))

    verdict = dog.check(*spoilt(order(500), check))

    assert verdict.is_plausible
    assert verdict.reason.startswith("only a doubt: payload.events is empty")


def test_unrelated_fields_teach_no_relation():
    chance = random.Random(1)

    def noise():
        return {f"f{number}": int(chance.random() < 0.97) + 1 for number in range(12)}

    dog = Watchdog("noise")
    dog.learn(({"n": number}, noise()) for number in range(30))

    assert all(dog.check({"n": 0}, noise()).is_plausible for _ in range(200))


def test_a_new_field_beside_records_keyed_by_id_is_not_taken_for_one(dog, order):
    request, payload = order(500)

    assert dog.check(request, payload | {"items": payload["items"] | {"page": {"next": 2}}}).is_plausible


def test_an_untrained_check_that_is_wrong_for_this_boundary_is_silenced():
    def ticket(number):
        return {"ticket": number}, {"title": f"TypeError: no attribute {number}"}

    dog = Watchdog("bug-reports")
    assert not dog.check(*ticket(99)).is_plausible

    dog.learn(map(ticket, range(20)))

    assert dog.check(*ticket(99)).is_plausible


def test_with_too_little_traffic_it_says_so_and_uses_the_other_layers(order, caplog):
    dog = Watchdog("orders")
    dog.learn([order(1)] * 50 + [order(2)])

    assert "too little traffic to learn from (2 different handoffs" in caplog.text
    assert "no profile" in dog.check({}, "Fine.").reason
    assert not dog.check({}, "Error: timed out").is_plausible


def test_a_wrong_stop_widens_or_mutes_only_its_own_rule(dog, order):
    heavy, quiet = spoilt(order(500), "range payload.weight"), spoilt(order(500), "filled payload.events")

    dog.mark_wrong(*heavy)
    dog.mark_wrong(*quiet)

    assert dog.check(*heavy).is_plausible and dog.check(*quiet).is_plausible
    assert dog.profile.muted == ("filled payload.events",)
    assert not dog.check(*spoilt(heavy, "range payload.weight")).is_plausible


def test_a_saved_profile_is_found_from_a_subfolder_and_can_be_edited(dog, order, project, monkeypatch):
    faulty, path = spoilt(order(500), "filled payload.events"), dog.save()
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    assert path == project / ".snaffle/watchdog/orders.json"
    assert not Watchdog("orders").check(*faulty).is_plausible

    kept = [line for line in path.read_text().splitlines() if '"filled", "field": "payload.events"' not in line]
    path.write_bytes(codecs.BOM_UTF8 + "\r\n".join(kept).encode())

    assert Watchdog("orders").check(*faulty).is_plausible


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{,", "line 1"),
        (json.dumps({"rules": [{"check": "filled", "field": "paylod.a"}]}), "rules.0.filled.field"),
        ('{"version": 3}', "newer snaffle"),
        (json.dumps({"rules": [{"check": "range", "field": "payload.a", "mots": 3}]}), "rules.0.range.mots"),
    ],
)
def test_a_broken_profile_is_refused_by_name(write, content, cause):
    write({".snaffle/watchdog/orders.json": content})

    with pytest.raises(InputError, match=rf"orders\.json.*{cause}"):
        Watchdog("orders")


def test_a_name_can_not_lead_out_of_the_profile_folder(project):
    assert Watchdog("../../up").path.parent == project / ".snaffle/watchdog"


def typed(write, **profile):
    write({".snaffle/watchdog/typed.json": json.dumps(profile)})
    return Watchdog("typed")


def test_stray_spaces_in_a_typed_profile_do_no_harm(write):
    present = {"check": "present", "field": " payload.total ", "type": "number"}

    dog = typed(write, rules=[present], muted=[" placeholder\u00a0payload.name "])

    assert dog.check({}, {"total": 5, "name": "{{name}}"}).is_plausible
    assert not dog.check({}, {"name": "Ada"}).is_plausible


@pytest.mark.parametrize("least", [float("nan"), float("inf"), 10])
def test_a_typed_range_that_nothing_could_pass_is_refused(write, least):
    with pytest.raises(InputError, match='"least" must be'):
        typed(write, rules=[{"check": "range", "field": "payload.total", "least": least, "most": 5}])
