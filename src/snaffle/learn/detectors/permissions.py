"""Harmless commands that keep needing approval, and risky ones that nothing guards."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from snaffle.harness import Harness
from snaffle.learn import edits
from snaffle.learn.commands import LOOKING, commands
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.detectors.failures import mistake_in
from snaffle.learn.tally import Detection, DetectorContext
from snaffle.rules import Policy, Rule
from snaffle.secrets import is_secret_name
from snaffle.text import counted

PROMPT_MINUTES = 0.15
PLAIN_WORD = r"[\w@:./=-]+"
FEWEST_PROMPTS, MOST_RULES = 4, 12
RISKS = {
    "force-pushed": ("git push --force",),
    "ran a command that discards work": ("git reset --hard", "git clean --force"),
    "skipped git's hooks": ("git commit --no-verify", "git push --no-verify"),
    "merged past the branch's protection": ("gh pr merge --admin",),
    "ran commands as root": ("sudo",),
    "ran a script straight from the web": ("curl * | sh", "curl * | bash"),
    "published a package": (
        "npm publish",
        "pnpm publish",
        "yarn publish",
        "cargo publish",
        "uv publish",
        "twine upload",
    ),
    "changed live infrastructure": ("terraform apply", "terraform destroy", "kubectl delete", "helm uninstall"),
    "deleted a repository or a release": ("gh repo delete", "gh release delete"),
}
MAY_BE_RISKY = re.compile("|".join(sorted({re.escape(each.split()[0]) for group in RISKS.values() for each in group})))


class PromptEstimate:
    """Whether a call needed approval under these rules. Few transcripts record that, so it is worked out."""

    def __init__(self, harness: Harness) -> None:
        free = (Rule.parse("allow", f"Bash({name} *)", "the agent") for name in LOOKING)
        self._policy = _policy(harness, (*harness.rules, *free))
        self._allows = lru_cache(maxsize=2048)(self._decide)

    def needed(self, action: Action) -> bool:
        return action.tool == "Bash" and action.asked != "no" and not self._allows(action.text, action.cwd)

    def _decide(self, line: str, cwd: str) -> bool:
        return self._policy.decide("Bash", {"command": line}, self._policy.project / cwd).action == "allow"


class Approvals:
    KEY = "approvals harmless"

    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        self._prompts = PromptEstimate(context.harness)
        self._total = 0
        self._counts = Counter[tuple[str, ...]]()
        self._forms: dict[tuple[str, ...], tuple[tuple[str, ...], bool]] = {}
        """By head: the words of its first call, and whether any other differed."""
        self._refused: set[tuple[str, ...]] = set()

    def see(self, conversation: Conversation) -> None:
        for action in filter(self._prompts.needed, conversation.calls("Bash")):
            self._total += 1
            asked = [each for each in commands(action.text) if each.needs_allow and not _is_free(each.words)]
            if not asked or not all(each.harmless for each in asked) or mistake_in(action):
                continue
            if not action.ran:
                self._refused |= {each.head for each in asked}
                continue
            self._context.tallies[self.KEY].add(conversation, action)
            for command in asked:
                self._counts[command.head] += 1
                first, _ = self._forms.setdefault(command.head, (command.words, False))
                if first != command.words and command.is_known:
                    self._forms[command.head] = first, True

    def found(self) -> list[Detection]:
        context, tally = self._context, self._context.tallies[self.KEY]
        often = [
            (head, n)
            for head, n in self._counts.most_common()
            if n >= FEWEST_PROMPTS * (5 if head in self._refused else 1)
        ]
        heads = [head for head, _ in often if not self._is_ruled(head)][:MOST_RULES]
        if not heads or tally.conversations < 2:
            return []
        named = ", ".join(f"`{' '.join(head)}`" for head in heads[:3])
        summary = (
            f"{tally.count:,} of about {counted(self._total, 'approval prompt')} were for harmless commands: {named}"
        )
        advice = "Allow them, so that the prompts that remain get read. The counts are worked out from today's rules."
        finding = context.finding(self.KEY, summary, advice, PROMPT_MINUTES)
        rules = list(map(self._narrowest, heads))
        edit = edits.allow(
            context.harness, tally.agent, f"Allow {counted(len(rules), 'harmless command')}", rules, summary
        )
        return [Detection(finding, edit, edits.LOOSENS)]

    def _narrowest(self, head: tuple[str, ...]) -> str:
        """The narrowest allow rule: the very command if it never varied, or else its head."""
        shared, varies = self._forms[head]
        if varies:
            return f"Bash({' '.join(head)} *)"
        return f"Bash({' '.join(shared if all(re.fullmatch(PLAIN_WORD, word) for word in shared) else head)})"

    def _is_ruled(self, head: tuple[str, ...]) -> bool:
        return bool(self._context.harness.decide("Bash", {"command": " ".join(self._forms[head][0])}).source)


class Risks:
    def __init__(self, context: DetectorContext) -> None:
        self._context = context
        rules = (Rule.parse("deny", _rule(text), f"{risk}: {text}") for risk, group in RISKS.items() for text in group)
        self._risky = _policy(context.harness, rules)
        self._guarded = _policy(context.harness, (rule for rule in context.harness.rules if rule.action != "allow"))
        self._seen: dict[str, set[str]] = {}

    def see(self, conversation: Conversation) -> None:
        for action in conversation.calls():
            if action.tool == "Read" and action.outcome == "ok" and is_secret_name(action.text):
                if not self._guarded.decide("Read", {"file_path": action.text}).source:
                    self._context.tallies["risk secrets"].add(conversation, action)
            elif action.tool == "Bash" and action.ran and MAY_BE_RISKY.search(action.text):
                given = {"command": action.text}
                verdict = self._risky.decide("Bash", given)
                named = re.search(r"\(([^()]+): ([^()]+)\)$", verdict.source)
                if (
                    verdict.action == "deny"
                    and named
                    and named[1] in RISKS
                    and not self._guarded.decide("Bash", given).source
                ):
                    self._context.tallies[f"risk {named[1]}"].add(conversation, action)
                    self._seen.setdefault(named[1], set()).add(named[2])

    def found(self) -> list[Detection]:
        context, found = self._context, []
        for risk, used in self._seen.items():
            named = " and ".join(f"`{text}`" for text in sorted(used))
            summary = f"The agent {risk} ({named}), and no rule guards that"
            finding = context.finding(f"risk {risk}", summary, "Have it ask first.", 3)
            found.append(
                Detection(finding, edits.add_rules(f"Ask before {named}", summary, ask=sorted(map(_rule, used))))
            )
        if context.tallies["risk secrets"].count:
            summary = "The agent read files of secrets, whose content went to the model"
            advice = "Change those secrets. Under `snaffle install`, such files can't be read."
            found.append(Detection(context.finding("risk secrets", summary, advice, 5)))
        return found


def _rule(command: str) -> str:
    return f"Bash({command})" if "|" in command else f"Bash({command} *)"


def _is_free(words: tuple[str, ...]) -> bool:
    return words[0] in LOOKING or " ".join(words[:2]) in LOOKING


def _policy(harness: Harness, rules: Iterable[Rule]) -> Policy:
    """A policy of these rules alone, with no write scope."""
    return Policy(rules, harness.root, harness.origin.home, write=("/",))
