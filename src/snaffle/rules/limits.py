"""How much a call may ask of the engine. A call past a limit is denied, since it was not checked."""

MAX_COMMAND = 1_000_000
MAX_DEPTH = 40
MAX_WORK = 4_000_000
"""Characters examined, counting each repetition that a loop, a brace or a wrapper causes."""
STEP = 200
"""The work that each command, assignment and file counts for, besides its characters."""
PIECE = 20
"""The work that each word, expansion and folder on a path counts for."""
SEARCH = 2000
"""The work that each searched folder counts for."""
LONG = 10_000
"""Up to this length, a line is parsed without counting its pieces."""
MAX_BRACES = 4096
MAX_GUESSES = 256
"""Values tried for the variables of one command. The rest are treated as unknown."""
MAX_PATH = 4096
MAX_NAME = 255
MAX_LISTED = 100_000
"""Folder entries listed to expand the globs of one call."""
MAX_SEARCHED_FOLDERS = 5000
"""Folders looked through for secret files that a search would reach, the shallow ones first."""
MAX_SEARCHED_FILES = 500
"""Guarded files that are read to see if a search matches. Any further one counts as a match."""
GIT_SECONDS = 10
"""The time limit for all the git commands that one call needs."""


class LimitError(Exception):
    """A call is past a limit. The message completes "The call was not checked, because…"."""


class WorkLimit:
    """The work that is left for one call."""

    left = MAX_WORK

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise LimitError("it comes to too many commands, words, files and expansions")
