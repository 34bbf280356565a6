import json

import pytest
from receivers import attributes, until
from scripted import Raw, bash, call

from snaffle.harness import Harness
from snaffle.harness.settings import TelemetrySettings
from snaffle.store import Store
from snaffle.telemetry import export, exporting
from snaffle.telemetry.outbox import Outbox
from snaffle.telemetry.sender import deliver_now
from snaffle.trace import Note, Reply, Usage

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
SUBAGENT = "---\nname: reader\ndescription: Reads.\n---\nRead things."
ERROR = 2


@pytest.fixture
def otlp(receiver, monkeypatch):
    monkeypatch.setenv(ENDPOINT, receiver.url)
    return receiver


@pytest.fixture
def by_hand(monkeypatch):
    """In place of a sender process, which takes a second to start, the test's own process delivers."""
    monkeypatch.setattr(Outbox, "start_sender", deliver_now)


def tree(spans, parent=b""):
    children = sorted(
        (each for each in spans if each.parent_span_id == parent), key=lambda each: each.end_time_unix_nano
    )
    return [(each.name, below) if (below := tree(spans, each.span_id)) else each.name for each in children]


def test_a_receiver_gets_nested_spans_metrics_and_logs(otlp, run, model, write, delivered, monkeypatch):
    monkeypatch.setenv(ENDPOINT, f"{otlp.url}/api/default")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20bWFkZTp1cC1sb2dpbg==")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "billing-agent")
    settings = '[permissions]\ndeny = ["Bash(rm *)"]\n[watch]\nhandoffs = false\ntests = false\ndeliverable = false\n'
    settings += '[[sensors]]\nname = "lint"\nwhen = "write"\nrun = "true"\n'
    write({"snaffle.toml": settings, ".claude/agents/reader.md": SUBAGENT})
    delegate = call("Agent", subagent_type="reader", prompt="Look.")
    model.says(bash("rm PRIVATE"), delegate, bash("echo PRIVATE"), "Seen.", bash("echo PRIVATE > a.txt"), "PRIVATE")

    result = run("A PRIVATE task.")
    delivered()

    spans, chat, allowed = otlp.spans, "chat scripted", "verdict allow"
    inner = [allowed, chat, ("execute_tool Bash", [allowed]), chat]
    steps = [chat, ("execute_tool Bash", ["verdict deny"]), chat, ("execute_tool Agent", inner), chat]
    steps += [("execute_tool Bash", [allowed, allowed]), chat]
    assert tree(spans) == [("invoke_agent native", [*steps, allowed, allowed])]  # The sensor's, and the conclusion.
    by_id = {span.span_id: span for span in spans}
    assert len(by_id) == len(spans) and len({span.trace_id for span in spans}) == 1
    for span in filter(lambda span: span.parent_span_id, spans):
        parent = by_id[span.parent_span_id]
        assert parent.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= parent.end_time_unix_nano
    first = attributes(next(span for span in spans if span.name == chat))
    expected = {"provider.name": "openai", "request.model": "scripted", "usage.input_tokens": 100}
    assert {name: first[f"gen_ai.{name}"] for name in expected} == expected and first["snaffle.run.id"] == result["id"]
    denied = next(span for span in spans if span.status.code == ERROR)
    assert attributes(denied)["error.type"] == "denied" and denied.span_id in {log.span_id for log in otlp.logs}

    metrics = {metric.name: metric for metric in otlp.metrics}
    tokens = metrics["gen_ai.client.token.usage"].histogram.data_points
    assert {attributes(each)["gen_ai.token.type"]: each.sum for each in tokens} == {"input": 600, "output": 60}
    assert metrics["gen_ai.client.operation.duration"].histogram.data_points[0].count == 6
    assert attributes(metrics["snaffle.sandbox.memory.usage"].gauge.data_points[0]) == {"snaffle.run.id": result["id"]}
    assert otlp.resource["service.name"] == "billing-agent"
    sent = {(post.path, post.headers["authorization"], post.headers["content-encoding"]) for post in otlp.posts}
    assert sent == {(f"/api/default/v1/{each}", "Basic bWFkZTp1cC1sb2dpbg==", "gzip") for each in exporting.SIGNALS}
    assert not any(b"PRIVATE" in post.body for post in otlp.posts)


def test_content_is_exported_on_request_and_secrets_never(otlp, run, model, write, delivered, monkeypatch):
    monkeypatch.setenv("BILLING_TOKEN", "tok-4f9a8b7c6d")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=key-0a1b2c3d4e")
    write({"snaffle.toml": "[telemetry]\ncontent = true"})
    model.says(
        bash(r"printf 'tok-4f9a8b7c6d key-0a1b2c3d4e seen \xff'"), Raw(400, {"error": {"message": "tok-4f9a8b7c6d"}})
    )

    assert run("Use tok-4f9a8b7c6d.")["status"] == "failed"
    delivered()

    root, asked, _, tool, failed = map(attributes, otlp.spans)
    assert json.loads(asked["gen_ai.input.messages"])[-1]["parts"][0]["content"].endswith("Use [redacted].")
    assert tool["gen_ai.tool.call.result"].startswith("[redacted] [redacted] seen")
    assert (failed["error.type"], root["error.type"], root["snaffle.cause.blame"]) == ("model_error", "failed", "model")
    assert not any(secret in post.body for post in otlp.posts for secret in (b"4f9a8b7c6d", b"0a1b2c3d4e"))


def test_a_run_ends_while_the_receiver_hangs_and_its_export_arrives_later(otlp, run, model, snaffle, delivered):
    otlp.answering.clear()
    model.says(bash("echo kept > a.txt"))

    result = run()

    assert result["status"] == "done" and not otlp.posts
    assert "echo kept" in snaffle("runs", "show", result["id"]).stdout
    until(lambda: otlp.attempts)
    otlp.answering.set()
    delivered()
    assert {span.name for span in otlp.spans} >= {"invoke_agent native", "execute_tool Bash"}


def test_exports_wait_while_the_receiver_is_down(closed, ended, snaffle, monkeypatch):
    monkeypatch.setenv(ENDPOINT, closed.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    runs = {ended(), ended("failed")}

    down = snaffle("runs", "export", "--json")
    closed.open()
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_TIMEOUT")
    up = snaffle("runs", "export", "--json")

    assert (down.status, down.json["waiting"], up.status, up.json["waiting"]) == (1, 6, 0, 0)
    roots = [attributes(span)["snaffle.run.id"] for span in closed.spans if not span.parent_span_id]
    assert sorted(roots) == sorted(runs)


@pytest.mark.parametrize("by", ["settings", "variables"])
def test_sampling_keeps_every_failed_run_and_counts_them_all(otlp, by_hand, ended, write, project, by, monkeypatch):
    if by == "settings":
        write({"snaffle.toml": "[telemetry]\nsample = 0.1"})
    else:
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.1")
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "none")
    store, settings = Store(), Harness.load(project).settings.telemetry

    for status in ["done"] * 60 + ["failed", "over_budget", "needs_human", "degraded"]:
        export(store, ended(status, after=False), settings)

    kept = [attributes(span)["snaffle.run.status"] for span in otlp.spans if not span.parent_span_id]
    assert 2 <= kept.count("done") <= 12 and len(kept) - kept.count("done") == 4 and not otlp.logs
    assert sum(each.sum.data_points[0].as_int for each in otlp.metrics if each.name == "snaffle.runs") == 64


def test_a_session_that_goes_on_exports_each_step_once_in_one_trace(otlp, by_hand, ended):
    store, run = Store(), ended()
    export(store, run, TelemetrySettings())
    store.record(run, 2, Note("end of turn"))
    store.record(run, 3, Reply("More.", usage=Usage(1, 5, 5)))
    store.finish(run, "done", "{}")

    export(store, run, TelemetrySettings())

    assert tree(otlp.spans) == [
        ("invoke_agent native", ["chat scripted", "execute_tool Bash"]),
        ("invoke_agent native", ["chat scripted"]),
    ]
    assert len({span.trace_id for span in otlp.spans}) == 1


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({ENDPOINT: " "}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "http/protobuf"),
        ({ENDPOINT: "localhost:4318"}, "must start with http://"),
    ],
)
def test_settings_that_export_nothing_never_fail_a_run(otlp, run, snaffle, model, monkeypatch, variables, warning):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    done = snaffle("run", "Go.", "--model", "openai:scripted")

    assert done.status == 0 and done.stderr.count("telemetry:") == bool(warning) and warning in done.stderr
    assert not (Store().folder / "couriers").exists()
