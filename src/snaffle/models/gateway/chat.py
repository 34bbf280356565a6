"""Chat completions, which OpenAI began and most other servers speak."""

import json
from collections.abc import Iterator, Sequence

from snaffle.models.endpoint import CHAT_PATH
from snaffle.models.failures import read_stream_failure
from snaffle.models.gateway.dialect import DONE, Answer, Json, choice_of, fresh_id, only, schema_of, stream_of, text_of
from snaffle.models.model import Request, ToolSpec, arguments_in
from snaffle.trace import Call, Message, Prompt, Reply, StopReason, ToolResult, Usage

KEYS = """messages max_tokens max_completion_tokens stop stream temperature top_p seed frequency_penalty logit_bias
    logprobs top_logprobs presence_penalty tool_choice parallel_tool_calls response_format reasoning_effort verbosity
    prompt_cache_key"""
REASONING = ("reasoning_content", "reasoning")
FINISHED = ("stop", "length", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence")
BROKEN = ("error", "abort", "insufficient_system_resource")
STOPS: dict[str, StopReason] = {"content_filter": "filtered", "sensitive": "filtered", "refusal": "refused"}


class Chat:
    path = CHAT_PATH
    length_keys: Sequence[str] = ("max_completion_tokens", "max_tokens")

    def read(self, body: Json) -> Request:
        messages: list[Message] = []
        calls: dict[str, Call] = {}
        for message in body["messages"]:
            text = text_of(message.get("content"))
            if message["role"] == "assistant":
                made = [_call(each) for each in message.get("tool_calls") or ()]
                calls |= {call.id: call for call in made}
                messages.append(Reply(text, tuple(made)))
            elif call := calls.get(message.get("tool_call_id", "")):
                messages.append(ToolResult(call, text))
            else:
                messages.append(Prompt(text, "system" if message["role"] in ("system", "developer") else "user"))
        functions, stop = (tool["function"] for tool in _own(body)), body.get("stop") or ()
        return Request(
            messages,
            [ToolSpec(f["name"], f.get("description", ""), f.get("parameters", {})) for f in functions],
            schema=schema_of(body.get("response_format")),
            stop=[stop] if isinstance(stop, str) else stop,
            temperature=body.get("temperature"),
            max_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
            tool_choice=choice_of(body.get("tool_choice")),
        )

    def confine(self, body: Json) -> Json:
        counted = {"stream_options": {"include_usage": True}} if body.get("stream") else {}
        return only(body, KEYS) | counted | ({"tools": tools} if (tools := _own(body)) else {})

    def message(self, reply: Reply) -> Json:
        """A reply as it stands in a conversation, with the reasoning that its server wants back."""
        if reply.signed.startswith('{"role"'):
            return dict(json.loads(reply.signed))
        calls = [
            _tool_call(call.id or fresh_id("call"), call.tool, json.dumps(call.input, ensure_ascii=False))
            for call in reply.calls
        ]
        return _message(reply.text, calls)

    def whole(self, reply: Reply, body: Json) -> Json:
        reason = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
        if reply.stopped in ("refused", "filtered"):
            reason = "content_filter"
        spent = reply.usage
        return {
            **{"id": fresh_id("chatcmpl"), "object": "chat.completion", "created": 1, "model": body.get("model")},
            "choices": [{"index": 0, "message": self.message(reply), "finish_reason": reason}],
            "usage": {
                "prompt_tokens": spent.input_tokens,
                "completion_tokens": spent.output_tokens,
                "total_tokens": spent.tokens,
                "prompt_tokens_details": {"cached_tokens": spent.cache_read_tokens},
            },
        }

    def encode(self, reply: Reply, body: Json) -> bytes:
        return stream_of(self.events(self.whole(reply, body))) + b"data: [DONE]\n\n"

    def events(self, whole: Json) -> Iterator[Json]:
        about = only(whole, "id created model error") | {"object": "chat.completion.chunk"}
        for choice in [] if "error" in whole else whole["choices"][:1]:
            delta = dict(choice["message"])
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
            reason = choice.get("finish_reason") or "stop"
            yield about | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
            yield about | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
        yield about | {"choices": [], "usage": whole.get("usage")}

    def decode(self, events: Sequence[Json]) -> Answer:
        choices = [choice for event in events for choice in event.get("choices") or ()]
        deltas = [choice.get("delta") or {} for choice in choices]
        reason = next((each["finish_reason"].lower() for each in reversed(choices) if each.get("finish_reason")), "")
        error = next(filter(None, (each.get("error") for each in (*events, *choices))), reason in BROKEN and reason)

        def joined(key: str) -> str:
            return "".join(text_of(delta.get(key)) for delta in deltas)

        text, calls, refusal = joined("content"), _assembled(deltas), joined("refusal")
        reasoning = {key: thought for key in REASONING if (thought := joined(key))}
        signed = calls and (reasoning or any("extra_content" in call for call in calls))
        reply = Reply(
            text or refusal,
            tuple(map(_call, calls)),
            _usage(next((event["usage"] for event in reversed(events) if event.get("usage")), {})),
            cut_off=reason == "length",
            signed=json.dumps(_message(text, list(map(_readable, calls))) | reasoning) if signed else "",
            stopped="refused" if refusal else _stopped(reason, bool(calls)),
        )
        return Answer(
            reply, bool(reason or DONE in events) and not error, read_stream_failure(error) if error else None
        )


def _stopped(reason: str, called: bool) -> StopReason:
    if "malformed" in reason or (reason == "tool_calls" and not called):
        return "malformed"
    return STOPS.get(reason, "" if not reason or reason in FINISHED else "paused")


def _usage(counts: Json) -> Usage:
    """A reply's tokens. DeepSeek, OpenRouter and LiteLLM each have their own name for a part of the cache."""
    cache = counts.get("prompt_tokens_details") or {}
    return Usage(
        1,
        counts.get("prompt_tokens") or 0,
        counts.get("completion_tokens") or 0,
        cache_read_tokens=cache.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or 0,
        cache_write_tokens=cache.get("cache_write_tokens") or counts.get("cache_creation_input_tokens") or 0,
    )


def _assembled(deltas: Sequence[Json]) -> list[Json]:
    """The tool calls that came in pieces. Some servers give them all the same index, and only ids tell them apart."""
    calls: list[Json] = []
    latest: dict[int, Json] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
        index, function = piece.get("index", 0), piece.get("function") or {}
        if index not in latest or (function.get("name") and piece.get("id") not in (None, "", latest[index]["id"])):
            calls.append(_tool_call(piece.get("id") or fresh_id("call"), "", ""))
            latest[index] = calls[-1]
        call, arguments = latest[index], function.get("arguments") or ""
        call.update(only(piece, "extra_content"))  # Gemini's signature
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
    return calls


def _readable(call: Json) -> Json:
    """A call's arguments as valid JSON. Servers refuse a conversation in which earlier ones are broken."""
    return call | {"function": call["function"] | {"arguments": json.dumps(_call(call).input)}}


def _message(text: str, calls: list[Json]) -> Json:
    return {"role": "assistant", "content": text} | ({"content": text or None, "tool_calls": calls} if calls else {})


def _tool_call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _own(body: Json) -> list[Json]:
    return [tool for tool in body.get("tools") or () if tool.get("type") == "function"]


def _call(entry: Json) -> Call:
    return Call(entry["function"]["name"], arguments_in(entry["function"]["arguments"]), entry["id"])
