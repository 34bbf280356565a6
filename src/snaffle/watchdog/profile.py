"""What is normal at one boundary, as a file that people read, edit and commit."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from snaffle.errors import InputError
from snaffle.secrets import redacted
from snaffle.versioned import load_versioned
from snaffle.watchdog.consistency import Follows, Total
from snaffle.watchdog.fields import Fields
from snaffle.watchdog.novelty import without_new_fields
from snaffle.watchdog.relations import Relation
from snaffle.watchdog.rules import Distinct, Filled, Present, Range
from snaffle.watchdog.static_checks import read_signs
from snaffle.watchdog.text_rules import Balanced, Closed, Coded, Formatted, Real, Unabridged, Whole
from snaffle.watchdog.verdict import HandoffFinding, HandoffVerdict

TextRules = Balanced | Closed | Coded | Formatted | Real | Unabridged | Whole
AnyRule = Distinct | Filled | Follows | Present | Range | Relation | Total | TextRules
FOLDER = ".snaffle/watchdog"
LONGEST_NAME = 200
MOST_FINDINGS = 50
MAX_BYTES = 10_000_000


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2
    handoffs: int = 0
    """How many different handoffs it was learned from."""
    muted: tuple[str, ...] = ()
    """Checks that a person turned off, by name. Learning again keeps them."""
    usual: tuple[str, ...] = ()
    """Untrained checks that fire too often here to mean a fault."""
    maps: tuple[str, ...] = ()
    """Objects whose keys are data."""
    fields: tuple[str, ...] | None = None
    """The paths that requests and payloads have had. Any other is new. None takes them all as known."""
    rules: tuple[Annotated[AnyRule, Field(discriminator="check")], ...] = ()

    def findings(self, fields: Fields) -> tuple[HandoffFinding, ...]:
        """What the untrained checks and the rules have against a handoff, the stops first."""
        found = self._findings(fields)
        if self.fields is None or not any(finding.stops for finding in found):
            return found
        known = set(self.fields)
        request = without_new_fields(fields.request, known, self.maps, "request")
        payload = without_new_fields(fields.payload, known, self.maps, "payload")
        if (request, payload) == (fields.request, fields.payload):
            return found
        if payload != fields.payload and self._is_another_thing(payload, found):
            return found
        # A stop holds only if it also holds without the new fields.
        still = {finding.check for finding in self._findings(fields.with_sides(request, payload)) if finding.stops}
        weighed = (finding if finding.check in still else replace(finding, stops=False) for finding in found)
        return tuple(sorted(weighed, key=lambda finding: not finding.stops))

    def mutes(self, check: str) -> bool:
        """Whether a check is turned off. Names are typed or pasted, so their spacing does not count."""
        return any(name.split() == check.split() for name in self.muted)

    def _is_another_thing(self, familiar: Any, found: Sequence[HandoffFinding]) -> bool:
        """Whether the payload is an error in place of the record, rather than that record with a new field."""
        usual = sum(
            bool(re.fullmatch(r"payload\.[^.\[{]+", rule.field)) for rule in self.rules if rule.check == "filled"
        )
        reports_failure = any(finding.check == "failure payload" for finding in found)
        return not familiar or (reports_failure and len(familiar) <= usual / 2)

    def _findings(self, fields: Fields) -> tuple[HandoffFinding, ...]:
        found = [sign for sign in read_signs(fields) if sign.check not in self.usual]
        for rule in self.rules:
            if problem := rule.problem(fields):
                confidence = round((rule.seen + 1) / (rule.seen + 2), 3)  # Laplace's rule of succession.
                found.append(HandoffFinding(rule.name, problem, rule.stops, "profile", confidence))
        heard = [finding for finding in found if not self.mutes(finding.check)]
        return tuple(sorted(heard, key=lambda finding: not finding.stops)[:MOST_FINDINGS])

    def allowing(self, verdict: HandoffVerdict, fields: Fields | None) -> "Profile":
        """The profile with the least change that lets a stopped handoff pass: a rule is widened, or else muted."""
        if verdict.is_plausible:
            raise InputError("That handoff was not stopped, so there is nothing to teach.")
        # The model can't be taught, but the doubts that sent a handoff to it can be laid to rest.
        blamed = {finding.check for finding in verdict.findings if finding.stops or verdict.layer == "model"}
        if not fields or not blamed or verdict.layer in ("schema", "invariant"):
            raise InputError(f'That stop came from the layer "{verdict.layer}", which no profile can overrule.')
        fields = fields.with_maps(self.maps)
        wider = {rule.name: new for rule in self.rules if rule.name in blamed and (new := rule.widened(fields))}
        rules = tuple(wider.get(rule.name, rule) for rule in self.rules)
        return self.model_copy(update={"rules": rules, "muted": tuple(sorted({*self.muted, *blamed - wider.keys()}))})

    def save(self, path: Path, project: Path) -> None:
        """Write the profile with one rule a line, so that a diff shows what was learned."""
        from snaffle.store import state_folder
        from snaffle.workspace.history import History

        fields = redacted(self.model_dump(exclude_none=True) | {"version": 2})
        rules = ",\n".join(f"    {json.dumps(rule)}" for rule in fields.pop("rules"))
        head = json.dumps(fields, indent=2).removesuffix("\n}")
        try:
            content = f'{head},\n  "rules": [\n{rules}\n  ]\n}}\n'.encode()
            History(state_folder(), project).write("watchdog", {path: content}, summary=f"The profile {path.stem}")
        except OSError as error:
            raise InputError(f"{path} can't be written: {error.strerror}. Check the folder's permissions.") from error

    @classmethod
    def load(cls, path: Path) -> "Profile":
        """The profile in a file, or an empty one if there is no file."""
        fix = "Correct it, or delete it and run: snaffle watchdog learn"
        return load_versioned(path, PROFILE, fix, version=2, max_bytes=MAX_BYTES) if path.exists() else cls()


PROFILE = TypeAdapter(Profile)


def find_project() -> Path:
    """The nearest folder, from the current one upwards, that holds profiles or is a repository."""
    here = Path.cwd()
    marks = (FOLDER, ".git", "snaffle.toml")
    return next((up for up in (here, *here.parents) if any(os.path.exists(up / mark) for mark in marks)), here)  # noqa: PTH110


def profile_path(project: Path, name: str) -> Path:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name.encode()) > LONGEST_NAME:
        raise InputError(f'A boundary needs a name of 1 to {LONGEST_NAME} printable bytes, such as "billing-lookup".')
    return project / FOLDER / (re.sub(r"[^\w.-]", lambda odd: quote(odd[0], safe=""), name) + ".json")
