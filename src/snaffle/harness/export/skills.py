"""Skills. An agent gets a copy of each that it doesn't look at, or that it would pass over without a word."""

import posixpath
import re
from functools import lru_cache
from typing import Any

import yaml

from snaffle.harness import layout
from snaffle.harness.components import Skill
from snaffle.harness.export.draft import Draft
from snaffle.harness.export.target import CODEX_CONFIG
from snaffle.harness.formats.documents import FRONT_MATTER, front_matter, string
from snaffle.harness.formats.markdown import with_front_matter
from snaffle.vendors import CLAUDE, CODEX, OPENCODE, Vendor

BY_NAME_ONLY = "policy:\n  allow_implicit_invocation: false\n"
DESCRIPTIONS = ("features", "omit_skill_descriptions")
MAX_NAME = 64


def write_skills(draft: Draft, target: Vendor) -> None:
    skills = sorted(draft.sources.skills, key=lambda skill: skill.path.startswith(layout.USER))
    names = {
        skill.name for skill in skills if skill.path.startswith(target.skill_folders) and _loads(draft, skill, target)
    }
    for skill in skills:
        if target is OPENCODE and not skill.listed:
            draft.note(target, "its model may load these skills, which are meant for a person to call", skill.name)
        if target is not CLAUDE and (unknown := _claudes_own(draft, skill)):
            draft.note(target, f'it ignores "{unknown}" in these skills', skill.name)
        places = [f"{folder}{skill.name}/SKILL.md" for folder in target.skill_folders]
        if skill.name not in names and not any(place in draft.files for place in places):
            names.add(skill.name)
            if place := next((p for p in places if p not in draft.own and (p == places[0] or target.reads(p))), None):
                _copy(draft, skill, posixpath.dirname(place), target)
            else:
                draft.note(target, "it can't load these skills. Give each a name and a description", skill.name)
    if target is CODEX and skills and draft.settings(CODEX_CONFIG).get(DESCRIPTIONS) is None:
        draft.set(CODEX_CONFIG, DESCRIPTIONS, False)  # or its model sees the skills' names alone


def _copy(draft: Draft, skill: Skill, folder: str, target: Vendor) -> None:
    if not (_loads(draft, skill, CODEX) and _loads(draft, skill, OPENCODE)):
        text = draft.sources.text(skill.path)
        needed = {"name": skill.name[:MAX_NAME], "description": skill.description or skill.name}
        fields = _yaml(text) or dict(front_matter(text)[0])
        draft.write(f"{folder}/SKILL.md", with_front_matter(needed | fields | needed, skill.body))
    for path, name in draft.sources.under([posixpath.dirname(skill.path)]):
        draft.write(f"{folder}/{name}", draft.sources.files[path])
        draft.origins[f"{folder}/{name}"] = path
    if target is CODEX and not skill.listed:
        draft.write(f"{folder}/agents/openai.yaml", BY_NAME_ONLY)


def _loads(draft: Draft, skill: Skill, target: Vendor) -> bool:
    """Whether an agent would load this skill as it is written."""
    if target is CLAUDE:
        return skill.path.count("/") == 3  # it takes any front matter, but looks one folder deep
    text = draft.sources.text(skill.path)
    # The one mistake that both forgive is a colon in the description.
    fields = _yaml(text) or _yaml(re.sub(r"(?m)^description: \w.*: .*$", "description: text", text, count=1))
    name, has_mark = string(fields.get("name")), not draft.sources.files[skill.path].startswith(b"---")
    fits = len(name or skill.name) <= MAX_NAME and not has_mark if target is CODEX else bool(name)
    return fits and bool(string(fields.get("description")))


def _yaml(text: str) -> dict[str, Any]:
    return _strictly(match[1]) if (match := FRONT_MATTER.match(text)) else {}


@lru_cache(maxsize=8192)
def _strictly(header: str) -> dict[str, Any]:
    try:
        fields = yaml.safe_load(header)
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _claudes_own(draft: Draft, skill: Skill) -> str:
    fields = front_matter(draft.sources.text(skill.path))[0]
    return next((key for key in ("hooks", "disallowed-tools", "context") if key in fields), "")
