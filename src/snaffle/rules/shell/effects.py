"""Works out what a command line would do, without running it: the programs started and the files touched."""

from itertools import chain

from snaffle.fast_imports import Iterable, Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules.limits import MAX_DEPTH, MAX_GUESSES, PIECE, STEP, LimitError
from snaffle.rules.shell.arguments import Arguments, program_name
from snaffle.rules.shell.find_xargs import added_by, found_by, input_of
from snaffle.rules.shell.invocation import Access, Invocation
from snaffle.rules.shell.programs import (
    DECLARERS,
    FIND_ACTIONS,
    GIT_RUNS,
    HARMLESS_VARIABLES,
    INPUT_READERS,
    INTERPRETERS,
    STEERING_PREFIXES,
    STEERING_VARIABLES,
)
from snaffle.rules.shell.state import UNKNOWN, State
from snaffle.rules.shell.syntax import Script, SimpleCommand, parse
from snaffle.rules.shell.unknowns import as_program
from snaffle.rules.shell.words import HOLE, HOLES, QUOTED, UNQUOTED, shown

__all__ = ["Effects", "Invocation"]

_UNKNOWABLE = regex(r"[\0*?]|\[[^[]*\]|\{\}")
_SETTING = regex(r"[A-Za-z_]\w*=(?!=\d)")
_STREAMS = ("-", "/dev/stdin", "/dev/fd/0")
_BUILTINS = {"cd", "pushd", "popd", "eval", "alias", "hash", "source", ".", "printf", *DECLARERS, *INPUT_READERS}
_TOUCHES = {"r": "r", "f": "r", "w": "w", "x": "x", "m": "x", "i": "i", "u": "u", "k": "k"}
_HINTS = ("system", "exec", "popen", "subprocess", "spawn", "rm", "remove", "unlink", "`")


class Effects:
    """The programs that one command line starts, and the files that it touches."""

    def __init__(self, line: str, state: State) -> None:
        self.calls: list[Invocation] = []
        self.accesses: list[Access] = []
        self.unknown: list[str] = []
        """Why some program can't be known."""
        self.variables: set[str] = set()
        """The variables and git settings that the line sets."""
        self.parsed = True
        self._depth = 0
        self._running: Invocation | None = None
        self._open: list[Invocation] = []
        self._guessed: list[tuple[list[Invocation], Iterable[str]]] = []
        """Calls as written that were also tried with each value of these variables."""
        self._unsettled = state.unsettled
        self._resolved: list[tuple[list[str], Iterable[str]]] = []
        """Doubts about a program that the values of these variables settle, unless one is set again."""
        self._code(line, state, True)
        for doubts, variables in self._resolved:
            if not (state.reassigned | state.unsettled).isdisjoint(variables):
                self.unknown += doubts

    def open_calls(self) -> list[Invocation]:
        """The calls with a word that is only known when they run."""
        if not self._unsettled:
            return self._open
        again = [calls for calls, variables in self._guessed if not self._unsettled.isdisjoint(variables)]
        return list(chain(self._open, *again))

    def settled_calls(self) -> list[Invocation]:
        """The calls, each with the values of its variables in place of their names, where those are known."""
        as_written = {call for calls, _ in self._guessed for call in calls}
        return [call for call in self.calls if call not in as_written]

    def _code(self, code: str, state: State, needs_allow: bool) -> None:
        script, error = parse(code, self._depth, state.budget)
        if error:
            self.parsed = False
            self.unknown.append(f"the command can't be parsed: {error}")
        self._script(script, state, needs_allow)

    def _nested(self, code: str, state: State, needs_allow: bool, command: SimpleCommand) -> None:
        state.budget.spend(STEP + len(code))
        if HOLE in code:
            self.unknown.append(f"`{command.text:.200}` runs text that is only known when it runs")
        self._code(shown(code), state, needs_allow)

    def _script(self, script: Script, state: State, needs_allow: bool) -> None:
        for item in script:
            if isinstance(item, list):
                self._script(item, state.copy(), needs_allow)
            else:
                self._command(item, state, needs_allow)

    def _command(self, command: SimpleCommand, state: State, needs_allow: bool) -> None:
        outer, self._running = self._running, None
        for operator, target in command.redirects:
            for path in state.values(target):
                self._touch("r" if operator in ("<", "<&") else "w", path, state, command)
        words, prefix, self._running = command.words, "", outer
        for name, values in command.assignments:
            self._set(name, values[0], command)
            if not words:
                state.assign(name, values, command.conditional)
            steers = name in STEERING_VARIABLES or name.startswith(STEERING_PREFIXES)
            if name not in HARMLESS_VARIABLES and (words or steers):
                prefix += f"{name}={shown(values[0])} "
        if not words:
            if prefix:
                self.calls.append(Invocation((), command, state.folders, prefix, needs_allow))
        elif HOLE not in "".join(words):
            self._run(words, command, state, needs_allow, prefix)
        else:
            # Allow rules see the command as written. The values that its variables may have can only tighten.
            named = as_program(words[0]) != words[0] and not any(name in words[0] for name in state.variables)
            guesses, before, doubts = state.guesses(words[1:] if named else words), len(self._open), len(self.unknown)
            tried = [state.expand(words, guess) for guess in guesses]
            self._run(state.expand(words, {}), command, state.copy() if guesses else state, needs_allow, prefix)
            if 0 < len(guesses) < MAX_GUESSES:
                self._guessed.append((self._open[before:], guesses[0]))
                del self._open[before:]
                self._resolved.append((self.unknown[doubts:], guesses[0]))
                del self.unknown[doubts:]
            for at, guess in enumerate(tried, 1):
                self._run(guess, command, state if at == len(tried) else state.copy(), False, prefix)

    def _run(
        self,
        words: Sequence[str],
        command: SimpleCommand,
        state: State,
        needs_allow: bool,
        prefix: str,
        wrapped: str = "",
    ) -> None:
        if not words:
            return
        if HOLE in words[0] and (program := as_program(words[0])) != words[0]:
            # An allow rule is for the command as written.
            self.calls.append(Invocation(words, command, state.folders, prefix, needs_allow))
            words, needs_allow = [*program.split(), *words[1:]], False
        call = Invocation(words, command, state.folders, prefix, needs_allow)
        first, arguments = words[0], call.arguments
        state.budget.spend(STEP + PIECE * len(words) + len(call.line))
        harmless = arguments.entry.kind == "harmless" and bool(arguments.rest) and "/" not in first
        call.needs_allow, call.wrapped = needs_allow and not harmless, wrapped
        self.calls.append(call)
        if HOLE in "".join(words):
            self._open.append(call)
        # In `$VENV/bin/python` only the folder is unknown.
        if not first.isalpha() and _UNKNOWABLE.search(HOLES.sub(HOLE, first).rpartition("/")[2]):
            self.unknown.append(f"the program `{shown(first):.200}` is only known when it runs")
        usage = arguments.usage
        if (usage.name and (arguments.flags or not usage.plain)) or arguments.name in _BUILTINS:
            outer, self._running = self._running, call
            self._follow(call, command, state, needs_allow, harmless)
            self._running = outer

    def _follow(
        self, call: Invocation, command: SimpleCommand, state: State, needs_allow: bool, harmless: bool
    ) -> None:
        """What a listed program goes on to run and to touch."""
        words, arguments, entry = call.words, call.arguments, call.arguments.entry
        if self._depth >= MAX_DEPTH:
            raise LimitError(f"it nests more than {MAX_DEPTH} levels deep")
        self._depth += 1
        if arguments.name in _BUILTINS or "-c" in arguments.flags:
            self._builtin(arguments, words, command, state)
        has_roles = arguments.values or (entry.operands and arguments.operands)
        if has_roles and (roles := arguments.roles()):
            state = self._roles(roles, arguments, command, state)
            call.folders = state.folders
        if arguments.name in INTERPRETERS:
            self._inline(arguments, command, state)
        if entry.kind == "shell":
            self._shell(arguments, command, state)
        elif entry.kind == "parallel" and not arguments.has("--version --help --citation"):
            self._parallel(arguments, command, state)
        elif entry.kind == "find":
            self._find(words, command, state)
        elif not (arguments.rest or (entry.login and command.stdin)) or arguments.has(entry.inert_with):
            pass
        elif entry.kind == "xargs":
            self._xargs(arguments, command, state)
        elif harmless:
            wrapped = call.wrapped + " ".join(words[: -len(arguments.rest)]) + " "
            self._run(arguments.rest, command, state, needs_allow, call.prefix, wrapped)
        else:
            self._wrapped(arguments, command, state)
        self._depth -= 1

    def _builtin(self, arguments: Arguments, words: Sequence[str], command: SimpleCommand, state: State) -> None:
        name = arguments.name
        if name in ("cd", "pushd", "popd"):
            target = "-" if name == "popd" else (arguments.operands or [state.home])[0]
            state.change_folder(target, command.then == "&&", command.conditional)
        elif name in DECLARERS:
            for variable, equals, value in (word.partition("=") for word in words[1:]):
                self._set(variable, value, command)
                if equals:
                    state.assign(variable, (value,), command.conditional)
        elif name in INPUT_READERS or (name == "printf" and "-v" in words):
            for variable in filter(str.isidentifier, words[1:]):
                state.assign(variable, (UNKNOWN,), True)
        elif name == "eval":
            self.unknown.append(f"`{command.text:.200}` runs text as a command")
        elif (name == "alias" and any("=" in word for word in words)) or (name == "hash" and "-p" in words):
            self.unknown.append(f"`{command.text:.200}` changes what a name runs")
        elif name in ("source", ".") and any(_is_stream(word) for word in words[1:2]):
            self._stdin(command, state)
        elif arguments.program == "git":
            for name, _, value in (setting.partition("=") for setting in arguments.flags.get("-c", ())):
                self._set(name.lower(), value, command)

    def _set(self, name: str, value: str, command: SimpleCommand) -> None:
        """Note a variable, or one of git's settings."""
        self.variables.add(name)
        configured = value.lower() if name.startswith("GIT_CONFIG_") else name
        is_ssh = program_name(value.partition(" ")[0]) == "ssh" and ";" not in value
        if "alias." in configured or (not is_ssh and (name in GIT_RUNS or GIT_RUNS[-1] in configured)):
            self.unknown.append(f"`{command.text:.200}` changes what a name runs")

    def _wrapped(self, arguments: Arguments, command: SimpleCommand, state: State) -> None:
        entry, rest, known, local = arguments.entry, arguments.rest, len(self.accesses), len(self.calls)
        if not rest:
            self._stdin(command, state.copy())
        elif entry.kind == "again":
            self._run([arguments.program, *rest], command, state, False, "")
        elif entry.joins:
            inner = state if entry.kind == "launcher" else state.copy()
            self._nested(" ".join(rest), inner, entry.kind == "launcher", command)
            if arguments.name == "watch" and rest[1:]:  # With --exec it keeps the words apart.
                self._run(rest, command, state.copy(), False, "")
        else:
            start = 0
            while start < len(rest) and (rest[start] == "-" or _SETTING.match(rest[start])):
                name, _, value = rest[start].partition("=")
                self._set(name, value, command)
                start += 1
            self._run(rest[start:], command, state, False, "")
        if entry.kind == "remote":
            del self.accesses[known:]
            for call in self.calls[local:]:
                call.remote = True

    def _inline(self, arguments: Arguments, command: SimpleCommand, state: State) -> None:
        code = "\n".join([*(value for role, value in arguments.roles() if role == "s"), command.stdin or ""])
        if not any(hint in code for hint in _HINTS):
            return
        from snaffle.rules.shell.inline_code import spelt_out

        state.budget.spend(len(code))
        doubts, parsed, opened = len(self.unknown), self.parsed, len(self._open)
        for role, text in spelt_out(code, arguments.program):
            if role == "x":
                self._touch("x", text, state, command)
            else:
                self._nested(text, state.copy(), False, command)
        # It may be no shell code at all, so only what is plain in it counts.
        self.parsed = parsed
        del self.unknown[doubts:], self._open[opened:]
        if arguments.program == "awk" and regex(r'\bsystem *\( *[^" ]').search(code):
            self.unknown.append(f"`{command.text:.200}` runs text that is only known when it runs")

    def _parallel(self, arguments: Arguments, command: SimpleCommand, state: State) -> None:
        """Follow GNU parallel. It joins its words for a shell, or with --quote keeps them apart, so both count."""
        end = next((at for at, word in enumerate(arguments.rest) if word.startswith(":::")), len(arguments.rest))
        words, given = arguments.rest[:end], [word for word in arguments.rest[end:] if not word.startswith(":::")]
        for item in given or (input_of(command) or "").splitlines() or [UNKNOWN]:
            filled = [item.join(regex(r"\{[\d./#]*\}").split(word)) for word in words]
            if filled == list(words):
                filled.append(item)
            self._nested(" ".join(filled), state.copy(), False, command)
            if filled[1:]:
                self._run(filled, command, state.copy(), False, "")

    def _shell(self, arguments: Arguments, command: SimpleCommand, state: State) -> None:
        rest = arguments.rest
        if "-n" in arguments.flags and "+n" not in arguments.flags:  # It only checks the syntax.
            return
        if "-c" in arguments.flags:
            inner = state.copy()
            for name, values in command.assignments:
                inner.assign(name, values, False)
            inner.set_arguments(rest[1:])
            self._nested(rest[0] if rest else "", inner, True, command)
        elif rest and "-s" not in arguments.flags and not _is_stream(rest[0]):
            self._touch("r", rest[0], state, command)
            self._run(rest, command, state.copy(), False, "")
        elif not arguments.has("--version --help"):
            self._stdin(command, state.copy())

    def _stdin(self, command: SimpleCommand, state: State) -> None:
        """Follow a shell that reads its commands from standard input."""
        text = input_of(command)
        if command.stdin is None or command.redirects:
            self.unknown.append(f"`{command.text:.200}` runs whatever text it is fed")
        if text:
            self._nested(text, state, True, command)

    def _xargs(self, arguments: Arguments, command: SimpleCommand, state: State) -> None:
        rest, flags = arguments.rest, arguments.flags
        items = added_by(command, arguments)
        fed = (input_of(command) or "").split()
        if "-I" in flags or "--replace" in flags:
            marker = (flags.get("-I") or flags.get("--replace") or ["{}"])[-1] or "{}"
            for item in (*items, *fed):
                state.budget.spend(len(item) * " ".join(rest).count(marker))
            for item in items:
                item = item.replace(UNQUOTED, QUOTED)
                self._run([_fill(word, marker, item) for word in rest], command, state, True, "")
            for item in fed:
                self._run([word.replace(marker, item) for word in rest], command, state, False, "")
        else:
            self._run([*rest, *items], command, state, True, "")
            if fed:
                self._run([*rest, *fed], command, state, False, "")

    def _find(self, words: Sequence[str], command: SimpleCommand, state: State) -> None:
        if FIND_ACTIONS.isdisjoint(words) and "-delete" not in words:
            return
        found = found_by(words)
        action: list[str] | None = None
        for word in [*words, ";"]:
            if action is None:
                action = [] if word in FIND_ACTIONS else None
                for path in found if word == "-delete" else ():
                    self._touch("w", path, state, command)
            elif word == ";" or (word == "+" and action[-1:] == ["{}"]):
                for path in found:
                    state.budget.spend(PIECE + len(path) * " ".join(action).count("{}"))
                    self._run([_fill(part, "{}", path) for part in action], command, state, True, "")
                action = None
            else:
                action.append(word)

    def _roles(self, roles: list[tuple[str, str]], arguments: Arguments, command: SimpleCommand, state: State) -> State:
        for role, value in roles:
            if role == "C":
                state = state.copy()
                state.change_folder(value, True, False)
        for role, value in roles:
            if role in _TOUCHES:
                if value != "-":
                    self._touch(_TOUCHES[role], value, state, command)
            elif role == "c":
                tail = arguments.rest if arguments.name == "env" else ()
                self._nested(" ".join([value, *tail]), state.copy(), True, command)
            elif role == "d":
                state.budget.spend(len(roles))
                self._destination(value, [path for kind, path in roles if kind in "rm"], arguments, command, state)
            elif role == "@" and (file := regex(r"(?:[^=@]*=)?[@<]([^;]+)").match(value)):
                self._touch("r", file[1], state, command)
            elif role == "v":
                self._touch("r", value.rpartition(":")[2], state, command)
        return state

    def _destination(
        self, path: str, sources: list[str], arguments: Arguments, command: SimpleCommand, state: State
    ) -> None:
        if arguments.name in ("scp", "rsync") and ":" in path.partition("/")[0]:
            return
        if len(sources) > 1 or path.endswith("/") or state.is_folder(path):
            for source in sources:
                name = source.rstrip("/").rpartition("/")[2]
                if arguments.name == "rsync" and source.endswith("/") and "--delete" in arguments.flags:
                    self._touch("w", path, state, command)
                self._touch("i" if name in (".", "..") else "w", f"{path}/{name}", state, command)
        else:
            # mv and ln replace the name itself, where cp writes through a link.
            self._touch("x" if arguments.name in ("mv", "ln") else "w", path, state, command)

    def _touch(self, role: str, path: str, state: State, command: SimpleCommand) -> None:
        state.budget.spend(STEP + len(path))
        if path and not path.startswith((HOLE + "<(", HOLE + ">(")):
            self.accesses.append(Access(role, path, state.folders, command, self._running))


def _is_stream(word: str) -> bool:
    return word in _STREAMS or word.startswith(HOLE + "<(")


def _fill(word: str, marker: str, value: str) -> str:
    """Put a value in place of the marker. In shell code it stays `{}`, which is unknown only as the program."""
    return word.replace(marker, "{}" if " " in word else value)
