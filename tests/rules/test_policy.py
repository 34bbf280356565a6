import marshal
import random
import subprocess
import sys

import pytest

from snaffle.errors import InputError
from snaffle.rules import Rule, arguments_named

cases = pytest.mark.parametrize


@cases(
    "text",
    [
        "",
        "Bash(ls",
        "Bash()",
        "(ls)",
        "Bash (ls)",
        "git push",
        "Bash(ls) x",
        "Bash(:*)",
        "Bash(a), Bash(b)",
        7,
        "WebFetch(domain:)",
        "WebFetch(domain:https://a.test/)",
        "Bash(a\0)",
        f"Bash({'a' * 10_000})",
    ],
    ids=lambda text: repr(text)[:30],
)
def test_a_malformed_rule_is_an_error_that_names_its_place(text):
    with pytest.raises(InputError, match=r"^team\.json:4: the rule "):
        Rule.parse("deny", text, "team.json:4")


@cases(("text", "tool"), [("Write(a)", "Edit"), ("Glob(a)", "Read"), ("bash(a)", "Bash"), ("Bash(a:* b)", "Bash")])
def test_a_rule_that_an_agent_would_ignore_loads_with_a_warning(text, tool):
    rule = Rule.parse("deny", text)
    assert rule.tool == tool
    assert rule.warning.startswith(text)


def test_a_rule_survives_a_cache():
    rule = Rule.parse("deny", "Bash(a *)", "a.json:1", ["Bash(a b)"])
    assert Rule(**marshal.loads(marshal.dumps(vars(rule)))) == rule


def test_the_engine_imports_only_the_standard_library():
    code = "import sys; a = {*sys.modules}; import snaffle.rules.policy; "
    code += "print(*{n.split('.')[0] for n in {*sys.modules} - a})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) - sys.stdlib_module_names == {"snaffle"}


def test_a_denial_names_the_rule_its_file_the_part_and_another_way(policy):
    rules = policy(allow=["Bash(git fetch *)"], deny=["Bash(git clean -f*)"])
    verdict = rules.decide("Bash", {"command": "ls && git clean -xf"})

    assert verdict.source == "Bash(git clean -f*) (rules.json:1)"
    assert verdict.reason.startswith("`git clean -xf` is denied")
    assert "without --force" in verdict.reason
    assert "Bash(git fetch *)" in verdict.reason


def test_runs_says_whether_a_line_holds_a_command_whatever_the_policy_forbids(policy):
    rules = policy(deny=["Bash(git *)", "Read(key)"], protected=("conf",), write=())
    yes = ["git commit", "a > conf && git -C lib commit -m b", "sudo sh -c 'git commit -a'"]
    no = ["git log", "echo git commit > ~/a", "cat key > conf", "$tool commit", "rm -r /", ""]

    assert [line for line in yes + no if rules.runs(line, "Bash(git commit *)")] == yes
    assert not rules.runs("cat key", "Read(key)")


def test_the_source_is_empty_exactly_when_nothing_decided(policy):
    rules = policy(allow=["Bash(ls *)"], ask=["Bash(wc *)"], protected=("conf",))
    lines = ["other", "ls; other", "ls", "other; wc", "ls > ~/a", "ls > conf"]
    assert [bool(rules.decide("Bash", {"command": line}).source) for line in lines] == [False] * 2 + [True] * 4
    assert not rules.decide("Read", {"file_path": "a"}).source


@cases(
    ("rule", "tool", "covered", "not_covered"),
    [
        ("WebFetch(domain:a.test)", "WebFetch", {"url": "http://me@A.test.:81/x"}, {"url": "http://a.test@b.test"}),
        ("WebFetch(domain:a.test)", "WebFetch", {"url": "http://a.test\\@b.test"}, {"url": "http://x.a.test"}),
        ("WebFetch(domain:*.a.test)", "WebFetch", {"url": "x.y.a.test/z"}, {"url": "http://a.test"}),
        ("WebFetch(domain:a.*)", "WebFetch", {"url": "http://a.test"}, {"url": "http://a.b.test"}),
        ("WebFetch(domain:bü.test)", "WebFetch", {"url": "http://xn--b-eha.test"}, {"url": "http://bu.test"}),
        ("WebFetch(domain:10.0.0.1)", "WebFetch", {"url": "http://10.1"}, {"url": "http://10.0.0.1.test"}),
        ("Skill(ship *)", "Skill", {"skill": "ship"}, {"skill": "shipping"}),
        ("Agent(scout)", "Task", {"subagent_type": "scout"}, {"subagent_type": "coder", "prompt": "scout"}),
        ("Task(scout)", "Agent", {"subagent_type": "scout"}, {}),
        ("Agent(model:big*)", "Agent", {"model": "biggest"}, {"model": "small"}),
        ("mcp__db__query(write:true)", "mcp__db__query", {"write": True}, {"write": False}),
    ],
)
def test_other_tools_match_on_their_own_subject(decide, rule, tool, covered, not_covered):
    for action in ("allow", "deny"):
        assert decide(tool, covered, **{action: [rule]}) == action
        assert decide(tool, not_covered, **{action: [rule]}) == "ask"


@cases(("rule", "action"), [("mcp__db", "deny"), ("mcp__*", "deny"), ("*", "deny"), ("mcp__d", "ask"), ("Bash", "ask")])
def test_a_rule_can_name_a_server_or_a_family_of_tools(decide, rule, action):
    assert decide("mcp__db__query", {}, deny=[rule]) == action


def test_a_bash_rule_can_name_a_parameter(decide):
    rules = {"allow": ["Bash"], "deny": ["Bash(run_in_background:true)"]}
    assert decide("Bash", {"command": "a", "run_in_background": True}, **rules) == "deny"
    assert decide("Bash", {"command": "a"}, **rules) == "allow"


@cases(("tool", "input"), [("Bash", {}), ("Read", {"file_path": 1}), ("Edit", {"file_path": "a\0"}), ("WebFetch", {})])
def test_a_malformed_call_is_denied(policy, tool, input):
    verdict = policy(allow=["*"]).decide(tool, input)
    assert (verdict.action, verdict.source) == ("deny", "malformed call")


def test_a_guard_that_breaks_denies_and_says_so(policy):
    class Broken(dict):
        def get(self, key):
            raise RuntimeError("out of order")

    verdict = policy(allow=["Bash"]).decide("Bash", Broken())

    assert (verdict.action, verdict.source) == ("deny", "guard failure")
    assert "out of order" in verdict.reason


@cases(
    "line",
    [
        "a" * 1_000_001,
        "a $(" * 999,
        "( " * 999,
        "a ${b:-" * 999,
        "f() " * 999,
        "sudo " * 999,
        "eval " * 999,
        "a " + "{b,c}" * 30,
        "a " + "{a..z}{a..z} " * 400,
        "a " + "$b" * 300_000,
        "git " + "-C a " * 30_000,
        f"for v in {{a..z}}{{a..z}}; do a $v {'b' * 99_999}; done",
    ],
    ids=lambda line: line[:12],
)
def test_a_command_past_a_limit_is_denied_unchecked(policy, line):
    verdict = policy(allow=["Bash"]).decide("Bash", {"command": line})
    assert (verdict.action, verdict.source) == ("deny", "limit")


def test_a_large_here_document_is_within_the_limits(bash):
    assert bash("cat > a <<'E'\n" + "some ( text\n" * 50_000 + "E", deny=["Bash(some *)"]) == "allow"


def test_no_text_breaks_the_guard(policy):
    pieces = [*"'\"`\\$(){}[]<>|&;#~*=-,\n\0\1\ud800 ", " ", " ", "a", "<<E", "\nE\n", "$(", "${", "((", "-c ", "-I"]
    words = "if then fi for in do done case esac [[ ]] cd cp sh env xargs find -exec git push tar eval -name -- x=a $x"
    pieces += [f"{word} " for word in words.split()]
    chance = random.Random(1)
    for _ in range(150):
        texts = ["".join(chance.choices(pieces, k=chance.randint(1, 10))) for _ in range(60)]
        pattern = f"a{texts[0]}".replace("\0", "").replace("\ud800", "")[chance.randint(0, 1) :].strip() or "a"
        rules = policy(allow=[f"Bash({pattern})"], deny=[f"Bash({pattern})", f"Read({pattern})", "Bash(git push -f)"])
        for text in texts:
            assert rules.decide("Bash", {"command": text}).source != "guard failure", (pattern, text)


@pytest.mark.parametrize(
    ("rule", "input", "stopped", "allowed"),
    [
        ("refund(amount:>100)", {"amount": 101}, True, True),
        ("refund(amount > 100)", {"amount": 100}, False, False),
        ("refund(amount>=100)", {"amount": " 1e2"}, True, True),
        ("refund(amount:5000)", {"amount": 5000.0}, True, True),
        ("refund(amount>100, currency:usd)", {"amount": 200, "currency": "eur"}, False, False),
        ("refund(currency!=usd)", {"currency": "eur"}, True, True),
        ("refund(order.total<5)", {"order": [{"total": 1}, {"total": 9}]}, True, False),
        ("refund(note:sorry, friend*)", {"note": "sorry, friends"}, True, True),
        ("refund(reason:*)", {}, False, False),
        *(("refund(amount>100)", {"amount": odd}, True, False) for odd in (None, True, "5,000", float("nan"), {})),
        ("refund(amount<100)", {}, True, False),
    ],
)
def test_a_comparison_that_cannot_be_made_never_loosens(decide, rule, input, stopped, allowed):
    assert (decide("refund", input, deny=[rule]) == "deny") == stopped
    assert (decide("refund", input, allow=[rule]) == "allow") == allowed


@pytest.mark.parametrize("text", ["refund(amount>lots)", "refund(100)", "refund(amount=>5)", "mcp__pay__send(n>$5)"])
def test_a_condition_that_could_never_match_is_refused(text):
    with pytest.raises(InputError, match="Write NAME:VALUE"):
        Rule.parse("deny", text)


def test_a_rule_names_the_arguments_that_it_tests():
    assert arguments_named(Rule.parse("deny", "pay(order.total>1, to:*@x.org)")) == ["order", "to"]
    assert arguments_named(Rule.parse("deny", "Bash(make:*)")) == []
    assert arguments_named(Rule.parse("deny", "PowerShell(7z:*)")) == []
