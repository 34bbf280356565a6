"""The checks that need no training."""

import json
import re
from collections.abc import Iterator
from typing import Any

from snaffle.watchdog.fields import PROSE, Fields, is_blank, is_empty, is_named, name_of, names_an_id, shown
from snaffle.watchdog.filters import backward_ranges, ignored_filters
from snaffle.watchdog.ids import wrong_ids
from snaffle.watchdog.verdict import HandoffFinding

FAILURE = re.compile(
    r"""(?:(?:fatal\ |internal\ )?error|exception|(?-i:[A-Z][\w.]{1,60}(?:Error|Exception)))\s*:\s*\S
    | traceback\ \(most\ recent\ call\ last\)
    | (?:http\S{0,4}\ )?(?:error\ )?[45]\d\d\W{1,3}(?:bad\ (?:request|gateway)|unauthori[sz]ed|forbidden|not\ found
        |too\ many\ requests|internal\ server|service\ (?:temporarily\ )?unavailable|(?:gateway|request)\ time)
    | (?:internal\ server\ error|service\ unavailable|bad\ gateway|gateway\ time-?out|too\ many\ requests
        |rate\ limit\ exceeded|(?:request|connection|operation|upstream)\ (?:timed\ out|refused|reset)
        |(?:access|permission)\ denied|something\ went\ wrong|an\ (?:unexpected\ )?error\ (?:has\ )?occurred)\W*$
    | (?:i'm\ sorry|sorry|i\ apologi[sz]e),?\ (?:but\ )?i\ (?:can't|cannot|am\ unable\ to)\ (?:help|assist|comply)
    | as\ an\ ai\ (?:language\ )?model""",
    re.IGNORECASE | re.VERBOSE,
)
TEMPLATE = re.compile(
    r"""lorem\ ipsum | \[object\ \w+\]$ | <[\w.]+\ object\ at\ 0x | <[a-z_\ ]{2,30}>$ | \{\{\s*[\w.]+\s*\}\}$
    | \$?\{[a-z_][\w.]*\}$ | \[(?:insert|your)\ [\w\ ]+\]$ | (?:placeholder|changeme|your[_\ ]\w+[_\ ]here)$""",
    re.IGNORECASE | re.VERBOSE,
)
# Each of these is real data somewhere, so inside a record it takes a profile to tell.
STAND_IN = re.compile(
    r"""(?:n/a|null|nil|(?-i:None)|nan|undefined|unknown|todo|tbd|fixme|xxx+|\?\?+|\.\.\.|…|no\ data|not\ found
    | redacted|\[redacted\ \w+\]|dummy|(?:sample|dummy|example|test)\ (?:text|data|value|string)|tba|no\ value|\*{3,}
    | (?:data\ )?not\ available|no\ data\ available|.{0,60}\btry\ again(?:\ later)?\.?
    | (?:could\ not|failed\ to|unable\ to)\ (?:load|fetch|retrieve|connect|parse)\b.{0,80})$""",
    re.IGNORECASE | re.VERBOSE,
)
CUT_MARK = re.compile(r"[\[(<][^\[(<]{0,30}\btruncated\b[^\])>]{0,30}[\])>]\W{0,3}$|(?:\.\.\.|…) ?truncated$", re.I)
OPENS_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*"|\[\s*")')
ABOUT_ERRORS = {"error", "errors", "exception", "log", "logs", "stderr", "traceback", "failure", "warning", "warnings"}
STRUCTURED = {"id", "name", "email", "phone", "date", "url", "city", "country", "amount", "price", "balance", "total"}


def read_signs(fields: Fields) -> Iterator[HandoffFinding]:
    yield from wrong_ids(fields)
    yield from _reported_failure(fields.payload)
    for path, values in fields.values.items():
        if path.startswith("payload") and not path.endswith("{key}"):
            for value in values:
                if finding := _sign(fields, path, value):
                    yield finding
                    break
    yield from ignored_filters(fields)
    yield from backward_ranges(fields)


def _sign(fields: Fields, path: str, value: Any) -> HandoffFinding | None:
    if type(value) is str and (text := value.strip()):
        return _sign_in_text(fields, path, text)
    if type(value) is dict and len(value) > 1 and is_blank(value) and "" in value.values():
        return HandoffFinding(f"blank {path}", f"every field of {path} is blank")
    if value == [] or (path == "payload" and is_empty(value)):
        return HandoffFinding(f"empty {path}", f"{path} is empty", stops=False)
    return None


def _sign_in_text(fields: Fields, path: str, text: str) -> HandoffFinding | None:
    if FAILURE.match(text):
        return HandoffFinding(
            f"failure {path}", f"{path} holds an error, not data: {shown(text)}", not _may_quote(fields, path)
        )
    if TEMPLATE.match(text):
        return HandoffFinding(f"placeholder {path}", f"{path} holds a placeholder: {shown(text)}")
    if STAND_IN.match(text):
        certain = path == "payload" or names_an_id(path)
        return HandoffFinding(f"stand-in {path}", f"{path} holds a placeholder: {shown(text)}", certain)
    if len(text) > 9 and (CUT_MARK.search(text[-80:]) or _is_unfinished_json(text)):
        return HandoffFinding(f"cut {path}", f"{path} is cut off: {shown(text)}")
    return None


def _may_quote(fields: Fields, path: str) -> bool:
    """Whether an error may be this field's data, as in a log, or in a ticket that is sound otherwise."""
    if ABOUT_ERRORS.intersection(name_of(path)):
        return True

    def sound_fields() -> dict[str, bool]:
        """The paths that hold something other than an error, each with whether that is prose."""
        leaves = ((each, fields.at(each)[0]) for each in fields.values if each.startswith("payload"))
        return {
            each: is_named(each, PROSE) or str(value).count(" ") >= 3
            for each, value in leaves
            if type(value) in (str, int, float) and value and not FAILURE.match(str(value))
        }

    sound = fields.remember("sound fields", sound_fields)
    if is_named(path, PROSE):  # With only a status beside it, a message is the tool's own.
        return "[]" in path or any(not is_named(each, {"status", "code", "type", "role"}) for each in sound)
    return not is_named(path, STRUCTURED) and any(sound.values())


def _is_unfinished_json(text: str) -> bool:
    if not OPENS_JSON.match(text[:200]):
        return False
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or (error.pos >= len(text) - 5 and error.msg != "Extra data")
    except (ValueError, RecursionError):
        pass
    return False


def _reported_failure(payload: Any) -> Iterator[HandoffFinding]:
    if type(payload) is not dict:
        return
    failed = payload.get("ok") is False or payload.get("success") is False or payload.get("isError") is True
    # Beside other fields, a list of errors may be the very result, as a linter's is.
    alone = not any(value for key, value in payload.items() if key != "errors") and payload.keys() <= {"errors", "data"}
    error = payload.get("error") or (alone and payload.get("errors"))
    if failed or (error and type(error) not in (int, float)):
        said = (error if type(error) is dict else payload).get("message") or error or "it gives no cause"
        yield HandoffFinding("failure payload", f"the payload reports a failure: {shown(said)}")
