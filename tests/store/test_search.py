import random

import pytest
from postgres import database  # noqa: F401

from snaffle.oversight import retention
from snaffle.run import Run
from snaffle.store import Store, search
from snaffle.store.search import Search, values_of
from snaffle.trace import Prompt
from snaffle.workspace.tree import Change, Entry

pytestmark = pytest.mark.usefixtures("database")
WORDS = ["fix", "fixture", "test", "tests", "cache", *(f"ticket{n}" for n in range(30))]


def found(store, **wanted):
    return [row["id"] for row in search.search(store, Search(**wanted))]


def test_a_search_pages_through_exactly_what_a_scan_finds(project, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "COUNTED", 60)
    monkeypatch.setattr(search, "MOST_COMPLETIONS", 3)
    store, chance, made = Store(), random.Random(7), []
    for number in range(70):
        about = {"project": chance.choice([project, project, tmp_path]), "agent": chance.choice("ab")}
        about |= {"model": chance.choice("mn"), "started": 1000 + chance.randrange(40)}
        words = chance.sample(WORDS[:5], 2) + chance.sample(WORDS, 2)
        store.start(f"r{number:02}", job="j", role="run", task="", title=" ".join(words), **about)
        made.append(about | {"id": f"r{number:02}", "words": words})
    made.sort(key=lambda run: (run["started"], run["id"]), reverse=True)

    for _ in range(40):
        terms = chance.sample(
            ["fix", "fixt", "tes", "tests", "ticket", "ticket1", "cache", "nothing"], chance.randrange(3)
        )
        equal = dict(chance.sample([("project", project), ("agent", "a"), ("model", "n")], chance.randrange(4)))
        since, until = sorted(chance.sample(range(990, 1050), 2))
        wanted, pages = Search(text=" ".join(terms).upper(), since=since, until=until, **equal), []
        while page := search.search(store, wanted, before=pages[-1] if pages else "", limit=9):
            pages += [row["id"] for row in page]

        assert pages == [
            run["id"]
            for run in made
            if equal.items() <= run.items() and since <= run["started"] < until
            if all(any(word.startswith(term) for word in run["words"]) for term in terms)
        ]
    assert values_of(store, project, "model") == ["m", "n"]


def test_a_run_is_found_by_its_instruction_answer_files_and_id_until_it_is_erased(project):
    store, name, instruction = Store(), "3fa29c01be77aa00", f"Café 修复登录 {'word ' * 40}lastly"
    store.start(name, job=name, project=project, role="run", task="task", model="m", title=instruction)
    store.record(name, 0, Prompt(instruction))
    Run(name, "task", "", "done", "Renamed it.", changes=(Change("src/user_api.py", None, Entry(b"")),)).save(store)
    texts = ("cafe", "登录", "lastly", "RENAMED", "src/user_api.py")

    for text in (*texts, "3FA29"):
        assert found(store, text=text) == [name], text
    assert not any(found(store, text=text) for text in ("%", "' OR 1=1", "renamed elsewhere"))
    retention.erase_run(store, name)
    assert not any(found(store, text=text) for text in texts)
