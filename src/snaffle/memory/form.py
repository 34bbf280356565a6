"""Validating a memory's text, and rendering a memory as a file or a list item."""

import unicodedata

from snaffle.harness.formats.documents import front_matter
from snaffle.memory.entry import MOUNT, InvalidMemoryError, MemoryEntry, valid_path
from snaffle.memory.tokenize import terms
from snaffle.secrets import holds_secret

FACTS, SKILLS, EPISODES, CORRECTIONS, INSTRUCTIONS = "facts", "skills", "episodes", "corrections", "instructions"
LONGEST = {FACTS: 2000, SKILLS: 20_000, EPISODES: 20_000, CORRECTIONS: 4000}
LONGEST_DESCRIPTION = 300
HEADER_LINES = 5
IGNORED_KEYS = ("name", "source", "date", "checked")
"""Front matter that snaffle sets itself. A file that was read and written back has these keys."""
JOINERS_AND_MARKS = "\n\t\u200c\u200d\u200e\u200f"


def replaced_paths(content: str) -> list[str]:
    """The memories that a text names in its front matter, under `replaces`, as no longer true."""
    named = front_matter(content.removeprefix("\ufeff").replace("\r\n", "\n"))[0].get("replaces") or []
    paths = named if isinstance(named, list) else str(named).split(",")
    return [valid_path(str(path).strip().removeprefix(f"{MOUNT}/")) for path in paths]


def parse(path: str, content: str) -> MemoryEntry:
    path = valid_path(path)
    folder, _, name = path.partition("/")
    if folder not in LONGEST or not name.endswith(".md"):
        raise InvalidMemoryError(f"{path}: a memory is facts/NAME.md, skills/NAME.md or episodes/NAME.md.")
    if len(content) > LONGEST[folder]:
        raise InvalidMemoryError(
            f"{path}: it has {len(content):,} characters, and one in {folder}/ may have {LONGEST[folder]:,}. Split it."
        )
    content = content.removeprefix("\ufeff").replace("\r\n", "\n")
    refuse_hidden(path, f"{path}\n{content}")
    fields, body = front_matter(content)
    if unknown := [key for key in fields if key not in ("description", "replaces", *IGNORED_KEYS)]:
        raise InvalidMemoryError(f'{path}: the front matter may hold "description" and "replaces", not "{unknown[0]}".')
    text = f"{fields.get('description') or ''}\n\n{body.strip()}".strip()
    if not terms(text):
        raise InvalidMemoryError(f"{path}: it holds no words. Write down what is to be remembered.")
    description, _, steps = text.partition("\n")
    if folder == SKILLS and (not steps or len(description) > LONGEST_DESCRIPTION):
        raise InvalidMemoryError(
            f"{path}: a skill's first line says when to use it, in up to {LONGEST_DESCRIPTION} characters. "
            "The steps follow on further lines."
        )
    return MemoryEntry(path, text)


def refuse_hidden(path: str, text: str) -> None:
    """Refuse a secret, or a character that a person who checks the text would not see."""
    for char in set(text).difference(JOINERS_AND_MARKS):
        if unicodedata.category(char) in ("Cc", "Cf", "Cs"):
            raise InvalidMemoryError(f"{path}: it holds the invisible character U+{ord(char):04X}. Leave that out.")
    if holds_secret(text, "likely"):
        raise InvalidMemoryError("It holds what looks like a secret. Write where the secret is kept, not its value.")


def as_file(entry: MemoryEntry) -> str:
    if entry.folder == INSTRUCTIONS:
        return entry.text
    checked = "yes" if entry.checked else "no"
    return f"---\nsource: {entry.source}\ndate: {entry.date}\nchecked: {checked}\n---\n{entry.text}\n"


def as_item(entry: MemoryEntry) -> str:
    """A memory as an item of a list, which no text in it can break out of. A skill gives its first line alone."""
    text = entry.text.partition("\n")[0] if entry.folder == SKILLS else entry.text
    about = ", ".join(filter(None, [entry.source, entry.date, "" if entry.checked else "unchecked"]))
    return "\n  ".join(f"- {entry.path} ({about}): {text}".splitlines())
