"""Instructions, and what snaffle's own agent gets beside them: memory, examples, scripts and notes on tools."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from snaffle.harness import layout
from snaffle.harness.components import Instruction
from snaffle.harness.export.draft import Draft
from snaffle.harness.export.target import CODEX_CONFIG, OPENCODE_CONFIGS
from snaffle.harness.export.twins import beyond
from snaffle.harness.formats.documents import strings
from snaffle.harness.formats.markdown import with_front_matter
from snaffle.harness.read.codex import DOC_BYTES
from snaffle.harness.read.instructions import imported_by, matching, without_copies
from snaffle.vendors import CLAUDE, CODEX, OPENCODE, Vendor

AGENTS_MD, OVERRIDE = "AGENTS.md", "AGENTS.override.md"
CLAUDE_MDS = ("CLAUDE.md", ".claude/CLAUDE.md")
OPENCODE_MD = ".opencode/synced.md"
ONLY_AN_IMPORT = re.compile(r"(?m)^@\S+\.md[ \t]*$\n?")


def write_instructions(draft: Draft, target: Vendor) -> None:
    {CLAUDE: _for_claude, CODEX: _for_codex, OPENCODE: _for_opencode}[target](draft)


def _for_claude(draft: Draft) -> None:
    read = (p for p in draft.sources.instructions if re.match(r"\.claude/rules/|(.*/)?CLAUDE(\.local)?\.md$", p))
    missing = _missing(draft, imported_by(draft.sources.instructions, filter(layout.in_project, read)))
    real = draft.harness.origin.real
    linked = {path for path in CLAUDE_MDS if real(path) != path} | {real(AGENTS_MD)}
    home = next((path for path in CLAUDE_MDS if path not in linked), CLAUDE_MDS[1])
    sections, on_request = [], []
    for part in missing:
        if part.globs == (part.path,):
            on_request.append(part)
        elif part.globs:
            name = re.sub(r"(^|/)[.~]+/?", r"\1", posixpath.splitext(part.path)[0])
            draft.write(f".claude/rules/synced/{name}.md", with_front_matter({"paths": [*part.globs]}, _quoted(part)))
        elif _can_be_named(draft, part) and part.path != OVERRIDE and not re.search(r"[\s#]", part.path):
            sections.append("@" + posixpath.relpath(f"/{part.path}", f"/{posixpath.dirname(home)}"))
        else:
            sections.append(_quoted(part))
    if text := _text(draft, CLAUDE, on_request, sections):
        draft.blocks[home] = text


def _for_codex(draft: Draft) -> None:
    """Put everything in one file, since Codex reads one file a folder and follows no import."""
    config = draft.settings(CODEX_CONFIG)
    names = (OVERRIDE, AGENTS_MD, *strings(config.get(["project_doc_fallback_filenames"])))
    read = next((name for name in names if name in draft.own), "")
    nested = [p for p in draft.sources.instructions if p.endswith((f"/{AGENTS_MD}", f"/{OVERRIDE}")) and _is_nested(p)]
    size = len(draft.own.get(read, b""))
    if text := _text(draft, CODEX, _missing(draft, [read, *nested])):
        if read != OVERRIDE:
            first = [part for part in draft.sources.instructions.values() if part.path == read]
            text, size = "\n\n".join([*map(_quoted, first), text]), 0
        home = AGENTS_MD if not read and _can_share(draft) else OVERRIDE
        draft.blocks[home], size = text, size + len(text.encode(errors="replace")) + 1024
        if read == AGENTS_MD:
            draft.note(CODEX, f"it reads {OVERRIDE}, which holds a copy of {AGENTS_MD}. Sync again after editing that.")
    # Room for CRLF, and for the nested files that Codex adds when it starts in a subfolder.
    size += size // 16 + max((len(draft.own[path].replace(b"\r", b"")) for path in nested), default=0)
    limit = config.get(["project_doc_max_bytes"])
    if size > (limit if isinstance(limit, int) else DOC_BYTES):
        if limit is None:
            draft.set(CODEX_CONFIG, ("project_doc_max_bytes",), 1 << size.bit_length())
        else:
            draft.note(CODEX, f"it may cut the instructions short. Raise project_doc_max_bytes to {size}.")


def _for_opencode(draft: Draft) -> None:
    if AGENTS_MD in draft.blocks:
        return  # written for Codex, with everything in it
    known = draft.sources.instructions
    folders = {posixpath.dirname(path) for path in known if _is_nested(path)} | {""}
    choices = ([posixpath.join(folder, name) for name in (AGENTS_MD, "CLAUDE.md")] for folder in folders)
    read = [next((path for path in paths if path in draft.own), "") for paths in choices]
    missing = _missing(draft, [*read, *matching(_opencode_named(draft), known)])
    named = [part for part in missing if not part.globs and _can_be_named(draft, part) and _is_plain(part.path)]
    for part in named:
        draft.append(draft.opencode_config, ("instructions",), part.path)
    if text := _text(draft, OPENCODE, [part for part in missing if part not in named]):
        draft.write(OPENCODE_MD, f"<!-- Written by snaffle sync. Edit the sources instead. -->\n\n{text}\n")
        draft.append(draft.opencode_config, ("instructions",), OPENCODE_MD)


def _missing(draft: Draft, read: Iterable[str]) -> list[Instruction]:
    """The texts that an agent lacks, given the files that it reads by itself."""
    known = draft.sources.instructions
    seen = {(known[path].text, known[path].globs) for path in read if path in known and layout.in_project(path)}
    parts = (*known.values(), *(Instruction(note.path, note.text) for note in draft.sources.memory))
    unseen = (part for part in parts if seen.isdisjoint({(part.text, part.globs), (part.text, ())}))
    missing, told = [], [text for text, globs in sorted(seen) if not globs]
    for part in without_copies(unseen):
        beside = [text for text, globs in sorted(seen) if globs and globs == part.globs]
        text = beyond(part.text, [*told, *beside])
        if ONLY_AN_IMPORT.sub("", text).strip():
            missing.append(replace(part, text=text))
            if not part.globs:
                told.append(text)
    return missing


def _text(draft: Draft, target: Vendor, parts: Iterable[Instruction], sections: Iterable[str] = ()) -> str:
    sections, pointers = list(sections), []
    for part in parts:
        if not part.globs or not layout.in_project(part.path):
            scope = f"For files that match {_listed(part.globs)}:\n\n" if part.globs else ""
            sections.append(scope + _quoted(part))
        elif part.globs == (part.path,):
            pointers.append(f"- `{part.path}`, when its subject comes up")
        else:
            pointers.append(f"- `{part.path}`, before you work on {_listed(part.globs)}")
            draft.note(target, "it is only told to read these when it works on the files that they cover", part.path)
    if pointers:
        sections.append("\n".join(["## More instructions\n\nRead and follow:\n", *pointers]))
    return "\n\n".join([*sections, *_extras(draft)])


def _extras(draft: Draft) -> Iterator[str]:
    sources = draft.sources
    hooked = " ".join(hook.command for hook in sources.hooks)
    lists = {
        "Scripts that you can run": [(f"`{s.path}`", s.description) for s in sources.scripts if s.path not in hooked],
        "Notes on your tools": list(sources.settings.tools.descriptions.items()),
    }
    for title, entries in lists.items():
        if entries:
            yield f"## {title}\n" + "".join(f"\n- {name}: {text}".rstrip(": ") for name, text in entries)
    for example in sources.examples:
        yield f"## A worked example\n\nThe task:\n\n{example.task}\n\nA good reply:\n\n{example.reply}"


def _quoted(part: Instruction) -> str:
    """A part's text under its source's name, without its imports, which are parts of their own."""
    return f"<!-- from {part.path} -->\n{ONLY_AN_IMPORT.sub('', part.text).strip()}"


def _listed(globs: Iterable[str]) -> str:
    return ", ".join(f"`{glob}`" for glob in globs)


def _can_be_named(draft: Draft, part: Instruction) -> bool:
    """Whether an agent can be pointed to the file in place of a copy: it is in the project, with no front matter."""
    return layout.in_project(part.path) and draft.sources.text(part.path).strip() == part.text


def _is_plain(path: str) -> bool:
    return not re.search(r"[][*?{}!()\\]", path) and path != OVERRIDE


def _is_nested(path: str) -> bool:
    return "/" in path and layout.in_project(path) and layout.AGENT_FOLDERS.isdisjoint(path.split("/"))


def _opencode_named(draft: Draft) -> list[str]:
    listed = (strings(draft.settings(path).get(["instructions"])) for path in OPENCODE_CONFIGS)
    return [layout.beside("", name) for names in listed for name in names]


def _can_share(draft: Draft) -> bool:
    """Whether a new AGENTS.md would leave the other agents with no text twice."""
    has_rules = any(path.startswith(".claude/rules/") for path in draft.sources.instructions)
    claude_reads_it = not any(path in draft.own or path in draft.blocks for path in CLAUDE_MDS)
    is_link = draft.harness.origin.real(AGENTS_MD) != AGENTS_MD
    return not (is_link or _opencode_named(draft) or (has_rules and claude_reads_it))
