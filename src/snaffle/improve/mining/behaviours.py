"""What a commit's tests check, in their own words and with the values that they expect."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from snaffle.improve.mining import source
from snaffle.improve.mining.commits import text_of
from snaffle.improve.mining.failures import TestId
from snaffle.improve.mining.needs import Needs
from snaffle.improve.mining.suites import inline_tests

MOST_BEHAVIOURS = 25
MOST_CASES = 20
MOST_EXAMPLES = 4
LONGEST_EXAMPLE = 240
# pytest numbers the arguments that it can't spell, which tells nothing.
NUMBERED = re.compile(r"(?<![^-])[a-z_]{3,}\d+(-|$)")


def behaviours(needs: Needs, failed: Sequence[TestId]) -> list[str]:
    """One entry for each test that fails without the fix. Where the runner does not name them, for each new test."""
    found: dict[str, list[str]] = {}
    for title, examples in _tests(needs, failed):
        if " " in title or examples:
            # A suite that runs on several platforms repeats each title with the platform's name.
            found.setdefault(re.sub(r" \(\w+\)$", "", title), []).extend(examples)
    return [
        "\n  - ".join([title, *(each[:LONGEST_EXAMPLE] for each in dict.fromkeys(examples))])
        for title, examples in found.items()
    ]


def _tests(needs: Needs, failed: Sequence[TestId]) -> Iterator[tuple[str, list[str]]]:
    for change in needs.commit.tests:
        here = [test for test in failed if not test.file or f"/{change.path}".endswith(f"/{test.file}")]
        if (failed and not here) or change.path in needs.private_files:
            continue
        named = here if all(test.names for test in here) else []
        old, new = text_of(change.before), text_of(change.after)
        if change.path.endswith(".py"):
            left_out = {test.names[0] for test in needs.private_tests if test.file == change.path}
            yield from _python(old, new, named, left_out)
        elif named:
            for test in named:
                yield test.names[-1] if test.runner == "node" else _sentence(test.names[0]), _today([test])
        else:
            yield from _titles(source.added(old, new))
    for _, module in inline_tests(needs.commit):
        yield from _titles(module.decode())


def _python(old: str, new: str, failed: Sequence[TestId], left_out: set[str]) -> Iterator[tuple[str, list[str]]]:
    before = source.python_tests(old)
    for name, test in source.python_tests(new).items():
        cases = [each for each in failed if each.names[0].partition("[")[0] == name]
        changed = name not in before or ast.dump(before[name]) != ast.dump(test)
        if name in left_out or not (cases if failed else changed):
            continue
        summary = " ".join((ast.get_docstring(test) or "").partition("\n\n")[0].split())
        ids = (NUMBERED.sub("", case.names[0].removeprefix(name)[1:-1]).strip("-") for case in cases)
        spelt = list(dict.fromkeys(each[:LONGEST_EXAMPLE] for each in ids if each))[:MOST_CASES]
        title = (summary or _sentence(test.name)) + (f" (cases: {', '.join(spelt)})" if spelt else "")
        known = set(_exact_assertions(before[name])) if name in before else set()
        wanted = [f"wants: {each}" for each in _exact_assertions(test) if each not in known]
        yield title, [*_today(cases), *list(dict.fromkeys(wanted))[:MOST_EXAMPLES]]


def _today(failed: Iterable[TestId]) -> list[str]:
    """How the tests fail before the fix. A complaint with no text or number, as in `assert not True`, is left out."""
    complaints = dict.fromkeys(test.complaint for test in failed if re.search(r"[\d'\"]", test.complaint))
    return [f"fails today: {each}" for each in complaints if " at 0x" not in each][:MOST_EXAMPLES]


def _exact_assertions(test: source.PythonTest) -> Iterator[str]:
    """The assertions that hold a text which the test did not put in itself."""
    assertions = [node.test for node in ast.walk(test) if isinstance(node, ast.Assert)]
    expected = {id(text) for assertion in assertions for text in _texts(assertion)}
    given = [str(text.value) for text in _texts(test) if id(text) not in expected]
    for assertion in assertions:
        if any(not any(str(text.value).strip() in each for each in given) for text in _texts(assertion)):
            yield ast.unparse(assertion)


def _texts(node: ast.AST) -> Iterator[ast.Constant]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str))


def _titles(code: str) -> Iterator[tuple[str, list[str]]]:
    for title, go, rust in source.TITLE.findall(code):
        yield title[1:-1] if title else _sentence(go or rust), []


def _sentence(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("_", " ")
    return re.sub(r"(?i)^test ?", "", spaced).strip()
