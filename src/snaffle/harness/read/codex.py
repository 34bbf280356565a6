"""Codex's files: config, hooks, sub-agents and prefix rules."""

import ast
import shlex
import warnings
from collections.abc import Iterable
from itertools import product
from math import prod
from pathlib import PurePosixPath
from typing import Any

from snaffle.errors import InputError
from snaffle.harness import layout
from snaffle.harness.components import Subagent
from snaffle.harness.formats.documents import Document, decode, extras, read_toml, string, strings
from snaffle.harness.read.hooks import read_hooks
from snaffle.harness.read.reading import Reading
from snaffle.harness.read.servers import read_servers

DECISIONS = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
DOC_BYTES = 32 * 1024
RULE_KEYS = {"pattern", "decision", "justification", "match", "not_match"}
MAX_SPELLINGS = 1000
USED = ("mcp_servers", "hooks", "agents", "project_doc_max_bytes", "project_doc_fallback_filenames")
HARMLESS = frozenset({
    "analytics", "features", "file_opener", "history", "model", "model_provider", "model_providers", "notice", "notify",
    "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "personality", "projects", "tui",
})  # fmt: skip


def read_codex(reading: Reading) -> None:
    configs = list(reading.documents(layout.CODEX_CONFIGS))
    for config in configs:
        read_hooks(reading, config)
        read_servers(reading, config, config.table("mcp_servers"))
        _read_roles(reading, config)
        reading.added_folders += strings(config.table("sandbox_workspace_write").get("writable_roots"))
        reading.report_unused(config, config.data, USED, HARMLESS)
    for document in reading.documents(layout.CODEX_HOOKS):
        if document.commented or not reading.files[document.path].startswith(document.text[:1].encode()):
            reading.warn(document.path, "Codex drops this file for its comment, trailing comma or byte order mark.")
        read_hooks(reading, document)
        reading.report_unused(document, document.data, ("hooks",), ("description",))
    for path, _ in reading.under(layout.CODEX_AGENTS, ".toml"):
        if not any(agent.path == path for agent in reading.subagents):
            _read_subagent(reading, path)
    for path, _ in reading.under(layout.CODEX_RULES, ".rules"):
        _read_rules(reading, path)
    # As written, since the limit that sync sets counts too.
    written = (read_toml(config.path, reading.files[config.path]).data for config in reversed(configs))
    _read_project_doc(reading, {key: value for data in written for key, value in data.items()})


def _read_project_doc(reading: Reading, config: dict[str, Any]) -> None:
    names = ("AGENTS.override.md", "AGENTS.md", *strings(config.get("project_doc_fallback_filenames")))
    if path := next((name for name in names if reading.want(name)), None):
        reading.named_instructions.append(path)
        limit, size = config.get("project_doc_max_bytes", DOC_BYTES), len(reading.files[path])
        if isinstance(limit, int) and size > limit:
            fix = "Shorten it, or raise project_doc_max_bytes in .codex/config.toml."
            reading.warn(path, f"Codex reads only the first {limit:,} of its {size:,} bytes. {fix}")


def _read_roles(reading: Reading, config: Document) -> None:
    for name, role in config.table("agents").items():
        if isinstance(role, dict):
            path = layout.beside(config.path, string(role.get("config_file")))
            description = string(role.get("description"))
            if reading.want(path):
                _read_subagent(reading, path, name, description)
            else:
                reading.subagents.append(Subagent(name, description, config.path, ""))


def _read_subagent(reading: Reading, path: str, name: str = "", description: str = "") -> None:
    try:
        fields = read_toml(path, reading.files[path]).data
    except InputError as error:
        reading.warnings.append(f"{error} The sub-agent is skipped.")
        return
    name = string(fields.get("name")) or name or PurePosixPath(path).stem
    description = string(fields.get("description")) or description
    tools = ("Read", "Grep", "Glob", "Skill") if fields.get("sandbox_mode") == "read-only" else None
    others = extras(fields, "name", "description", "developer_instructions", "sandbox_mode" if tools else "")
    prompt = string(fields.get("developer_instructions"))
    reading.subagents.append(Subagent(name, description, path, prompt, tools, others))


def _read_rules(reading: Reading, path: str) -> None:
    """Read a file of prefix rules. It is Starlark, a subset of Python's syntax, and is parsed but never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            program = ast.parse(decode(path, reading.files[path]))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise InputError(f"{path}:{line}: this is not a valid rules file ({cause}). Correct that line.") from None
    _follow(reading, path, program.body, {})


def _follow(reading: Reading, path: str, statements: Iterable[ast.stmt], names: dict[str, Any]) -> None:
    for statement in statements:
        where = f"{path}:{statement.lineno}"
        try:
            match statement:
                case ast.Expr(ast.Call(ast.Name("prefix_rule"), arguments, keywords)):
                    given = dict(zip(("pattern", "decision"), arguments, strict=False))
                    given |= {str(keyword.arg): keyword.value for keyword in keywords}
                    if not given.keys() <= RULE_KEYS:  # a misspelt "decision" must not become an allow
                        raise ValueError
                    values = {key: _value(given[key], names) for key in ("pattern", "decision") if key in given}
                    _add_prefix_rule(reading, where, **values)
                case ast.Assign([ast.Name(name)], value):
                    names[name] = _value(value, names)
                case ast.FunctionDef(name):
                    names[name] = statement
                case ast.Expr(ast.Call(ast.Name(name)) as call) if isinstance(names.get(name), ast.FunctionDef):
                    _follow(reading, path, names[name].body, names | {name: None} | _bind(names[name], call, names))
                case ast.For(target, items, body):
                    for item in _value(items, names):
                        _follow(reading, path, body, names | _unpacked(target, item))
                case ast.Expr(ast.ListComp(call, [ast.comprehension(target, items, [])])):
                    for item in _value(items, names):
                        body = [ast.copy_location(ast.Expr(call), statement)]
                        _follow(reading, path, body, names | _unpacked(target, item))
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise ValueError
        except (ValueError, TypeError):
            functions = (name for name, value in names.items() if isinstance(value, ast.FunctionDef))
            if any(name in ast.unparse(statement) for name in ("prefix_rule", *functions)):
                fix = 'Write it as prefix_rule(pattern = ["git", "push"], decision = "forbidden").'
                raise InputError(f"{where}: snaffle can't work out this rule. {fix}") from None
            message = "snaffle reads only prefix_rule, variables, loops and functions, so this line has no effect."
            reading.warn(where, message)


def _bind(function: ast.FunctionDef, call: ast.Call, names: dict[str, Any]) -> dict[str, Any]:
    parameters = [parameter.arg for parameter in function.args.args]
    given = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
    given |= dict(zip(parameters, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    return {name: _value(node, names) for name, node in given.items()}


def _unpacked(target: ast.expr, item: Any) -> dict[str, Any]:
    match target:
        case ast.Name(name):
            return {name: item}
        case ast.Tuple(targets):
            return {k: v for pair in zip(targets, item, strict=True) for k, v in _unpacked(*pair).items()}
    raise ValueError


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, names) for item in items]
        case ast.Name(name) if name in names:
            return names[name]
        case ast.BinOp(left, ast.Add(), right):
            return _value(left, names) + _value(right, names)
    raise ValueError


def _add_prefix_rule(reading: Reading, where: str, pattern: Any, decision: Any = "allow") -> None:
    if decision not in DECISIONS:
        raise InputError(f"{where}: the decision {decision!r} is unknown. Use allow, prompt or forbidden.")
    choices = [word if isinstance(word, list) else [word] for word in pattern]
    if not isinstance(pattern, list) or not pattern or not 0 < prod(map(len, choices)) <= MAX_SPELLINGS:
        raise ValueError
    for words in product(*choices):
        prefix = shlex.join(words)
        if decision == "allow" and ("*" in prefix or len(prefix) > 2000):
            # A star is literal to Codex, and would be a wildcard here.
            reading.warn(where, "this allow rule can't be expressed without widening it, so it is skipped.")
        else:
            reading.add_rule(DECISIONS[decision], f"Bash({prefix} *)", where)
