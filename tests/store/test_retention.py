import json
import time

import pytest
from alembic import command, config
from postgres import database  # noqa: F401
from sqlalchemy import func, select, text

from snaffle.improve.lessons import Lesson, Lessons
from snaffle.memory import MemoryEntry, Repository, Scope
from snaffle.memory.forgetting import forget
from snaffle.oversight.retention import DAY, tidy
from snaffle.store import Sample, Store
from snaffle.store.search import Search, search
from snaffle.store.tables import archives, steps
from snaffle.trace import Call, Note, Reply, ToolResult, Usage

LISTING = ToolResult(Call("Bash", {"command": "ls"}), "".join(f"src/module_{n}.py\n" for n in range(500)) + "\0\ud800")
both = pytest.mark.usefixtures("database")


@pytest.fixture
def old(project):
    def record(store, run, days, *, job=None, status="done", where=project, event=LISTING):
        then = time.time() - days * DAY
        store.start(run, job=job or run, project=where, role="run", task="task", model="m", title="Go.", started=then)
        store.record(run, 0, Reply("", usage=Usage(1, 100, 10, 0.5)), started=then, ended=then + 1)
        store.record(run, 1, event, ended=then + 2)
        store.sample(run, Sample(then + 1, 0.5, 2**33, 2**34, 0, 2**40, 0.5, 2**35))
        store.finish(run, status, "{}" if status == "done" else None, then + 2)

    return record


@both
def test_an_old_trace_is_compressed_and_reads_as_before(old, project):
    store = Store()
    old(store, "old", 2), old(store, "new", 0.5)
    before = store.steps("old"), store.samples("old")

    assert tidy(store, project, 30).compressed == 1

    assert (store.steps("old"), store.samples("old")) == before and store.steps("old", 1) == before[0][1:]
    with store.transaction() as connection:
        assert set(connection.scalars(select(steps.c.run))) == {"new"}
        assert connection.scalar(select(func.length(archives.c.content))) < len(LISTING.output) / 4
    store.record("old", 2, Note("the session goes on"))
    assert len(store.trace("old")) == 3 and tidy(store, project, 30).compressed == 1 and len(store.trace("old")) == 3


@both
def test_traces_expire_unless_a_lesson_cites_them_or_they_can_still_be_needed(old, project, tmp_path):
    store = Store()
    for run in ("stale", "helped", "hurt"):
        old(store, run, 31)
    old(store, "young", 29), old(store, "paused", 40, status="needs_human"), old(store, "theirs", 40, where=tmp_path)
    old(store, "early", 40, job="long"), old(store, "late", 3, job="long")
    Lessons(store, project).add(Lesson("A cue.", "Advice.", "tables", (), runs=("helped",), against=("hurt",)))

    done = tidy(store, project, 30)

    assert (done.expired, done.cited) == (1, 2)
    assert [run["id"] for run in store.runs() if not store.trace(run["id"])] == ["stale"]
    row = store.get("stale")
    assert (row["expired"], row["status"], row["title"], store.result("stale")) == (True, "done", "", None)
    assert not store.samples("stale") and store.usage("stale") == Usage(1, 100, 10, 0.5)


def test_runs_do_the_tidying_and_an_expired_run_says_so(old, run, snaffle, write, project):
    write({"snaffle.toml": "[telemetry]\ndays = 7"})
    old(Store(), "stale", 8)

    run()

    assert "Its trace has expired" in snaffle("runs", "show", "stale").stdout
    old(Store(), "another", 2)
    assert snaffle("runs", "tidy", "--json").json["compressed"] == 1


@both
def test_a_forgotten_memory_leaves_compressed_traces_too(old, project):
    repository = Repository(store := Store(), Scope(project))
    repository.put(MemoryEntry("facts/door.md", "The door code is 4711."))
    old(store, "old", 2, event=Note("recalled", "facts/door.md: The door code is 4711."))
    assert tidy(store, project, 30).compressed == 1

    forget(repository, ["facts/door.md"])

    assert store.trace("old")[1].text == "facts/door.md: [forgotten]" and len(store.samples("old")) == 1


@both
def test_pages_hold_each_run_of_the_project_once(project, tmp_path):
    store = Store()
    for number in range(9):
        where = tmp_path if number == 4 else project
        store.start(f"r{number}", job="j", project=where, role="run", task="", model="", started=1 + number // 3)
    store.finish("r2", "failed", None)

    pages = [search(store, Search(project), limit=3)]
    while pages[-1]:
        pages.append(search(store, Search(project), before=pages[-1][-1]["id"], limit=3))

    assert [" ".join(run["id"] for run in page) for page in pages] == ["r8 r7 r6", "r5 r3 r2", "r1 r0", ""]
    assert [run["id"] for run in search(store, Search(project, status="failed"))] == ["r2"]


@both
def test_runs_from_before_the_totals_get_them_in_the_migration(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Store, "_migrate", lambda _: None)
        with Store().transaction() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "snaffle.store:migrations")
            command.upgrade(settings, "4")
            connection.execute(text("INSERT INTO runs VALUES ('r', 'j', '/p', 'run', 't', 'm', 'done', 10, '{}')"))
            reply = {"kind": "reply", "text": "", "usage": vars(Usage(1, 100, 10, 0.5))}
            failure = {"kind": "tool", "call": {"tool": "Bash", "input": {}}, "failed": True}
            for number, event in enumerate((reply, failure, reply)):
                row = {"number": number, "kind": event["kind"], "time": 11 + number, "event": json.dumps(event)}
                connection.execute(text("INSERT INTO steps VALUES ('r', :number, :kind, :time, :event)"), row)

    store = Store()

    assert store.usage("j") == Usage(2, 200, 20, 1.0) and len(store.trace("r")) == 3
    assert [store.get("r")[name] for name in ("ended", "tool_calls", "tool_errors")] == [13, 1, 1]
