"""Skills that an agent would skip, never choose, or be unable to follow."""

import posixpath
import re
from collections.abc import Iterator

import yaml

from snaffle.harness import Harness, Skill, layout
from snaffle.harness.formats import markdown
from snaffle.harness.formats.documents import FRONT_MATTER, front_matter, string
from snaffle.setup.lint import agents
from snaffle.setup.lint.finding import LintFinding
from snaffle.setup.lint.instructions import HYPOTHETICAL, SHELLS
from snaffle.setup.lint.references import STAND_IN, References, links
from snaffle.setup.project import Project
from snaffle.vendors import OPENCODE

OWN_FILE = re.compile(
    r"(?:\$\{CLAUDE_SKILL_DIR\}/|(?<![\w/.-])(?:\./)?(?=(?:scripts|references|assets)/))([\w./-]+\.\w+)"
)


def check_skills(harness: Harness, project: Project) -> Iterator[LintFinding]:
    references = References(project)
    shared = any(path == layout.SYNCED or OPENCODE.reads(path) for path in harness.files)
    for skill in harness.skills:
        content = harness.files[skill.path]
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        for fault in _faults(skill, text, strict=shared or not skill.path.startswith(".claude")):
            yield LintFinding(skill.path, 0, "skill", fault)
        named: dict[str, int] = {}
        for line in markdown.lines(content):
            for name in _files_named(line):
                named.setdefault(name, line.number)
        for name, number in named.items():
            path = posixpath.normpath(f"{posixpath.dirname(skill.path)}/{name}")
            held = any(f"{file}/".startswith(f"{path}/") for file in harness.files)
            if not held and not STAND_IN.search(name) and not references.exists(name, posixpath.dirname(skill.path)):
                yield LintFinding(skill.path, number, "skill", f"the skill has no {name}. Add it, or correct the path.")


def _files_named(line: markdown.Line) -> list[str]:
    if line.language in SHELLS:
        return OWN_FILE.findall(line.text)
    if line.language is None and not HYPOTHETICAL.search(markdown.SPAN.sub("", line.text)):
        return [*links(line.text), *OWN_FILE.findall(line.text)]
    return []


def _faults(skill: Skill, text: str, strict: bool) -> Iterator[str]:
    """A skill's faults. `strict` is for one that another agent reads too, since Claude Code forgives much."""
    if not skill.body:
        yield "the skill has no instructions. Write them below the front matter."
    if not strict:
        return
    # Every agent forgives a colon in the description.
    if header := FRONT_MATTER.match(re.sub(r"(?m)^description: \w.*: .*$", "description: text", text, count=1)):
        try:
            yaml.load(header[1], yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            yield "the front matter is not valid YAML, so Codex and OpenCode skip the skill. Quote its values."
    name = string(front_matter(text)[0].get("name"))
    if name and name != skill.name:
        yield f'its name is "{name}" and its folder is "{skill.name}". Make them the same.'
    if not re.fullmatch(agents.SKILL_NAME, skill.name) or len(skill.name) > agents.MAX_SKILL_NAME:
        yield f"a skill's name has up to {agents.MAX_SKILL_NAME} small letters, digits and hyphens. Rename the folder."
    if len(skill.description) > agents.MAX_SKILL_DESCRIPTION:
        yield f"the description is over {agents.MAX_SKILL_DESCRIPTION:,} characters. Move the detail into the body."
