"""The two things that a command line does: it starts programs, and it touches files."""

from snaffle.fast_imports import Sequence
from snaffle.rules.shell.arguments import Arguments, program_name
from snaffle.rules.shell.syntax import SimpleCommand
from snaffle.rules.shell.words import shown


class Invocation:
    """One program started. `sudo rm x` is two calls."""

    wrapped = ""
    """The harmless wrappers around it, which an allow rule may spell out."""
    remote = False
    """It runs on another machine or in a container."""

    def __init__(
        self, words: Sequence[str], command: SimpleCommand, folders: tuple[str, ...], prefix: str, needs_allow: bool
    ) -> None:
        self.words, self.needs_allow, self.folders = words, needs_allow, folders
        self.arguments = Arguments(program_name(words[0]) if words else "", words)
        self.line = shown(" ".join(words))
        self.prefix = prefix
        """Variables set for it that are not known to be harmless."""
        self.command, self.text = command, command.text
        """The simple command that it is part of."""


class Access:
    """One file that a command reads or changes."""

    def __init__(self, role: str, path: str, folders: tuple[str, ...], command: SimpleCommand, call: Invocation | None):
        self.path, self.command, self.call = path, command, call
        self.role = role
        """One of the role letters that `programs` lists."""
        self.folders = folders
        """Where a relative path starts: the likeliest folder first."""
        self.glob = path not in command.quoted or bool(call and call.arguments.program == "git")
        """Whether its wildcards are expanded. Git expands those that the shell leaves."""
