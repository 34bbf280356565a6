"""What must hold in traffic that the watchdog has never met."""

import os
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snaffle import HandoffRejectedError, Watchdog, original_request

HUB = os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME") or Path.home() / ".cache/huggingface") / "hub"
OPTIONS = ("colour", "size", "cut", "fabric", "fit", "style", "sleeve", "collar")


def trained(make, handoffs=60):
    dog = Watchdog("trained")
    dog.learn(make(random.Random(number)) for number in range(handoffs))
    return dog


def stops(verdict):
    return [finding.check.split()[0] for finding in verdict.findings if finding.stops]


@pytest.mark.parametrize(
    ("original", "asked", "payload"),
    [
        ("Why was A-1042 charged twice?", {"q": "charges"}, {"account": {"id": "A-1024"}}),
        ({"ticket": {"customer": {"ref": "cus_8Hq2Lm9X"}}}, {}, {"charges": [{"owner": "cus_8Hq2Lm9Y"}]}),
        ("Where is order #W2378156?", {}, "Order #W2378165 has shipped."),
        ("Cancel order 48213, please.", {}, {"data": {"order": {"number": 48231}}}),
        ({"order_id": 48213}, {}, {"orders": {"48218": {"state": "open"}}}),
        ("My booking is ZFA04Y.", {}, {"pnr": "ZFA05Y"}),
        ("I am jon.park@example.com", {}, {"user": {"contact": "john.park@example.com"}}),
        ("Look at INV-20931.", {"invoice": "INV-2093"}, {"lines": [], "paid": True}),
        (None, {"question": "Has ORD-123 left?"}, {"shipment": {"for": "ORD-132"}}),
        ("Refund A-1042.", {}, {"query": "A-1042", "match": {"ref": "A-1043"}}),
    ],
)
def test_an_id_that_slipped_is_stopped_wherever_it_lies(original, asked, payload):
    assert "near" in stops(Watchdog("lookup").check(asked, payload, original=original))


@pytest.mark.parametrize(
    ("original", "asked", "payload"),
    [
        ("Why was A-1042 charged twice?", {}, {"id": "a-1042", "linked": "A-1024"}),
        ("Compare A-1042 with A-1024.", {"ref": "A-1024"}, {"ref": "A-1024"}),
        ("Why was A-1042 charged twice?", {}, {"invoice": "B-1042", "parent": {"ref": "A-1041"}}),
        ("Is there anything but XY1069?", {}, [{"flight": "XY1089"}, {"flight": "XY1270"}]),
        ("Cancel order 48213.", {}, {"invoice_id": 48214, "amount": 48218, "zip": "48217"}),
        ("I paid 12500 on 2026-03-14 for 1000mb, v1.2.3.", {}, {"id": 12600, "on": "2026-03-15", "plan": "2000mb"}),
        ("Fix #1234.", {"title": "Close the file"}, {"number": 1239, "state": "open"}),
        (None, {"starting_after": "ch_100231"}, {"data": [{"id": "ch_100232"}]}),
    ],
)
def test_an_id_that_is_merely_close_passes(original, asked, payload):
    assert Watchdog("lookup").check(asked, payload, original=original).is_plausible


def test_an_id_that_an_earlier_result_gave_is_no_slip():
    dog, other = Watchdog("flights", record=False), {"flight": "XY1089"}

    with original_request("Move me from XY1069."):
        with pytest.raises(HandoffRejectedError):
            dog.guard(other, other)
        dog.guard({}, [other, {"flight": "XY1270"}])
        assert dog.guard(other, other) == other


@pytest.mark.parametrize(
    ("payload", "passes"),
    [
        ({"id": 7, "subject": "Error: card declined"}, True),
        ({"id": 7, "betreff": "Access denied", "inhalt": "Seit Montag geht gar nichts mehr."}, True),
        ({"comments": [{"body": "Traceback (most recent call last):"}]}, True),
        ({"id": 7, "subject": "Help", "email": "Error: upstream timed out"}, False),
        ({"status": "ok", "message": "Error: upstream timed out"}, False),
        ({"id": 7, "plan": "503 Service Unavailable"}, False),
    ],
)
def test_a_record_may_quote_an_error_but_not_be_one(payload, passes):
    assert Watchdog("helpdesk").check({}, payload).is_plausible == passes


def test_a_profile_of_calm_tickets_lets_one_about_an_error_pass():
    dog = trained(lambda chance: ({}, {"subject": f"Question {chance.random()}", "queue": "Billing"}))

    assert dog.check({}, {"subject": "Access denied", "queue": "Billing"}).is_plausible
    assert not dog.check({}, {"subject": "Help", "queue": "Access denied"}).is_plausible


@pytest.mark.parametrize(
    ("asked", "payload", "passes"),
    [
        ({"status": "open"}, [{"status": "open"}, {"status": "closed"}], False),
        ({"max_price": 50}, {"items": [{"price": 20}, {"price": 80}]}, False),
        ({"created_after": "2026-03-01"}, [{"created_at": "2026-02-11T10:00"}], False),
        ({}, {"start_date": "2026-03-09", "end_date": "2026-03-02"}, False),
        ({"status": "all", "max_price": 0, "name": "lamp"}, [{"status": "closed", "price": 9, "name": "Light"}], True),
        ({"status": "in progress", "country": "DE"}, [{"status": "IN_PROGRESS", "country": "Germany"}], True),
        ({}, {"min_age": 18, "max_age": 0, "from": "2026-03-09", "to": "1970-01-01"}, True),
    ],
)
def test_results_keep_to_their_filter_with_no_training(asked, payload, passes):
    assert Watchdog("search").check(asked, payload).is_plausible == passes


def invoice(chance):
    country, currency = chance.choice([("France", "euro"), ("Japan", "yen"), ("Peru", "sol"), ("Italy", "euro")])
    lines = [{"price": chance.randint(3, 97), "quantity": chance.randint(1, 5)} for _ in range(chance.randint(1, 3))]
    net, tax = sum(line["price"] * line["quantity"] for line in lines), chance.randint(2, 40)
    budget = max(line["price"] for line in lines) + chance.randint(0, 5)
    about = {"country": country, "currency": currency, "discount": 0, "link": f"https://example.com/{chance.random()}"}
    options = dict.fromkeys(chance.sample(OPTIONS, 2), "plain")
    sums = {"lines": lines, "net": net, "tax": tax, "gross": net + tax}
    return {"budget": budget}, about | sums | {"options": options, "card": {"brand": None, "last": None}}


@pytest.fixture(scope="module")
def invoices():
    return trained(invoice)


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda it: {"tax": it["tax"] + 1}, "sum"),
        (lambda it: {"lines": [line | {"quantity": line["quantity"] + 1} for line in it["lines"]]}, "product"),
        (lambda it: {"country": "Japan", "currency": "sol"}, "follows"),
        (lambda it: {"lines": [line | {"price": 150} for line in it["lines"]]}, "at_most"),
        (lambda it: {"link": "Not Ready Yet"}, "formatted"),
        (lambda it: {"country": "Fran…"}, "unabridged"),
        (lambda it: {"tax": 200}, "range"),
        (lambda it: {"discount": 7, "gross": it["gross"] - 7}, None),
        (lambda it: {"country": "New Zealand", "currency": "dollar"}, None),
        (lambda it: {"link": None}, None),
    ],
)
def test_fields_must_agree_but_may_be_new(invoices, change, check):
    request, payload = invoice(random.Random(500))

    found = stops(invoices.check(request, payload | change(payload)))

    assert check in found if check else not found


ODD = st.sampled_from([None, "", "N/A", "Error: down", "{{x}}", 0, 10**9, [], {}, {"a": "", "b": ""}, False, "A-1024"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 59), st.integers(0, 4), st.sampled_from(["extra", "error", "ok", "id", "2031", "max_price"]), ODD)
def test_a_new_field_never_causes_a_stop(invoices, number, place, name, value):
    request, payload = invoice(random.Random(number))

    [request, payload, payload["options"], payload["card"], payload["lines"][0]][place][name] = value

    assert invoices.check(request, payload).is_plausible


def test_an_error_in_place_of_the_record_is_no_new_field(invoices):
    assert not invoices.check({}, {"error": "down"}).is_plausible
    assert not invoices.check({}, {"country": "Peru", "ok": False}).is_plausible


def test_a_hash_goes_with_its_short_form_wherever_that_is_cut():
    def commit(digest):
        return {"revision": digest[:8]}, {"hash": digest}

    dog = trained(lambda chance: commit(f"1ab2{chance.getrandbits(140):035x}"))

    assert dog.check(*commit("757d94ebb28e31a0a9298cca548e4e0bbd5450d")).is_plausible


def test_a_rule_needs_traffic_that_could_have_broken_it():
    dog = trained(lambda chance: ({}, {"fee": 100, "lines": [{"sku": "X", "price": chance.randint(1, 99)}]}))

    assert dog.check({}, {"fee": 1099, "lines": [{"sku": "X", "price": 5}] * 2}).is_plausible


def repository(chance):
    name = f"{chance.choice(OPTIONS)}/{chance.choice(['api', 'web', 'docs', 'tools'])}"
    issues, site = chance.randint(0, 6), f"https://example.com/{name}"
    counts = {"open_issues": issues, "open_issues_count": issues, "forks": chance.choice([0, 0, 1, 2, 3])}
    lists = {"keywords": chance.sample(OPTIONS, 3), "hooks": [], "plan": chance.choice(["Free", "Pro Plus"])}
    optional = {"mirrors": ["eu"]} if chance.random() < 0.7 else {}
    links = {"stars_url": f"{site}/stargazers", "source": f"https://example.com/git/{name}"}
    return {}, {"sdk": f"^{chance.randint(100, 2000)}.0"} | counts | lists | optional | links


@pytest.fixture(scope="module")
def repositories():
    return trained(repository)


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda it: {"open_issues": (it["open_issues"] + 1) % 7}, "equals"),
        (
            lambda it: {"stars_url": "https://example.com/cut/api/st", "source": "https://example.com/git/cut/api"},
            "whole",
        ),
        (lambda it: {"keywords": it["keywords"] * 2}, "distinct"),
        (lambda it: {"forks": 300}, "range"),
        (lambda it: {"forks": 11745}, None),
        (lambda it: {"keywords": [*it["keywords"], it["keywords"][0]]}, None),
        (lambda it: {"mirrors": []}, None),
        (lambda it: {"plan": "Pro"}, None),
        (lambda it: {"sdk": "*"}, None),
    ],
)
def test_a_rare_sound_value_is_told_from_a_fault(repositories, change, check):
    request, payload = repository(random.Random(500))

    found = stops(repositories.check(request, payload | change(payload)))

    assert check in found if check else not found


def test_an_address_of_another_scheme_is_not_cut_off():
    dog = trained(lambda chance: ({}, {"url": f"https://example.com/{chance.random()}/{chance.random()}"}))

    assert dog.check({}, {"url": "git@example.com:0.5/0.25"}).is_plausible
    assert not dog.check({}, {"url": "https://example.com/0.5"}).is_plausible


def test_prose_on_another_topic_goes_to_the_model(model):
    from huggingface_hub import snapshot_download

    folder = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"], cache_dir=HUB)
    model.says('{"is_plausible": false, "reason": "It is a recipe.", "confidence": 0.9}')
    dog = Watchdog("articles", embeddings=folder, model=f"openai:scripted-{model.server_port}")
    asked = {"question": "How do I get my money back?"}

    assert dog.check(asked, "Refunds go to the card that you paid with, within five working days.").is_plausible
    assert not model.requests
    assert dog.check(asked, "Whisk the eggs with the sugar, then fold in the flour and bake.").layer == "model"
    assert "another topic" in model.requests[0].last


def test_lists_of_one_do_not_show_that_a_list_holds_nothing_but_what_was_asked():
    def lookup(chance):
        alias = "".join(chance.choices("bcdfghklmnprst", k=7))
        return {"alias": alias}, {"aliases": [alias], "alias": [alias], "visits": chance.randrange(50, 99)}

    dog, names = trained(lookup), ["kestrel", "windhover"]

    assert not stops(dog.check({"alias": "kestrel"}, {"aliases": names, "alias": names, "visits": 60}))
    assert stops(dog.check({"alias": "merlin"}, {"aliases": names, "alias": names, "visits": 60}))
