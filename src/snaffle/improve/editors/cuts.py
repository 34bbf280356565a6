"""The editor that tries the harness without each large section of its always-on text."""

import re
from itertools import pairwise

from snaffle.harness import Harness
from snaffle.improve.edits.edit import PROSE, Edit
from snaffle.improve.edits.safety_checks import PROHIBITION
from snaffle.improve.edits.validation import editable

LARGE = 1200
MOST = 4
FENCE_OR_HEADING = re.compile(rb"(?ms)^(`{3,}|~{3,}).*?^\1|^(?P<heading>#{1,2}[ \t])")
PARAGRAPH_BREAK = re.compile(rb"(?<=\n)(?=\r?\n|[-*] |\d+\. )")


def cuts(harness: Harness) -> list[Edit]:
    """An edit that cuts each large section, the largest first.

    What forbids something stays, since no task shows what a guardrail is worth.
    """
    always_on = [
        *(each.path for each in harness.instructions if not each.globs),
        *(each.path for each in harness.memory),
    ]
    found = []
    for path in dict.fromkeys(path for path in always_on if path.endswith(PROSE) and editable(path, harness)):
        for section in _sections(harness.sources.get(path, b"")):
            heading = section.splitlines(keepends=True)[0] if section.startswith(b"#") else b""
            paragraphs = PARAGRAPH_BREAK.split(section.removeprefix(heading))
            forbidding = b"".join(each for each in paragraphs if PROHIBITION.search(each.decode(errors="replace")))
            left = heading + forbidding + b"\n" if forbidding else b""
            if (size := len(section) - len(left)) >= LARGE and harness.files[path].count(section) == 1:
                title = heading.decode(errors="replace").strip("# \t\r\n")[:60] or "its opening"
                evidence = f"These {size:,} characters of {path} are sent with every call."
                name, hunks = f"Cut {title}", {path: ((section, left),)}
                found.append((size, Edit(name, "instructions", "cutting editor", evidence, replaced=hunks)))
    return [edit for _, edit in sorted(found, key=lambda each: -each[0])[:MOST]]


def _sections(text: bytes) -> list[bytes]:
    starts = [0, *(found.start() for found in FENCE_OR_HEADING.finditer(text) if found["heading"]), len(text)]
    return [text[start:end] for start, end in pairwise(starts) if end > start]
