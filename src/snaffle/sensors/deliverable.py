"""Which file an instruction asks for."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

LANGUAGES = {
    ".py": "python", ".sql": "sql", ".sh": "bash", ".js": "javascript", ".mjs": "javascript", ".ts": "typescript",
    ".rb": "ruby", ".go": "go", ".rs": "rust", ".c": "c", ".cpp": "cpp", ".java": "java", ".pl": "perl",
    ".awk": "awk", ".sed": "sed", ".jq": "jq", ".html": "html", ".css": "css", ".md": "markdown",
    ".yaml": "yaml", ".yml": "yaml", ".toml": "toml", ".ini": "ini", ".xml": "xml",
}  # fmt: skip
DATA = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".log", ".out")
FILE_NAME = re.compile(r"(?<![\w./-])(?:\./)?((?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z]\w*)(?![\w(/])")
MAKING = re.compile(r"\b(sav|writ|creat|put|stor|output|print|produc|generat|plac|record|export)\w*\b", re.IGNORECASE)
ORDERED = re.compile(
    rf"\b(?:to|as|into|create|write|called|named)\s+(?:(?:the|a|new|file)\s+)*[`'\"]?{FILE_NAME.pattern}", re.IGNORECASE
)
HEDGE = re.compile(
    r"\b(not|never|if|unless|should|would|how|why|whether|that|which|such as)\b|n't\b|\?$", re.IGNORECASE
)
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
CHANGING = re.compile(
    r"\b(fix|edit|change|update|rewrite|repair|correct|implement|complete|add|modify|refactor)\b", re.IGNORECASE
)
DEFINING = re.compile(r"\b(write|define) (a|the) (\w+ )?(function|method|class)\b", re.IGNORECASE)
REPLACING = re.compile(rf"(?:^|{SENTENCE_END.pattern})(?:over)?write\s+[`'\"]?{FILE_NAME.pattern}", re.IGNORECASE)
REWORKING = re.compile(
    rf"\bin\s+[`'\"]?{FILE_NAME.pattern}[`'\"]?[,:]\s+(?:make|let|rename|remove|delete|replace|set|use|move)\b",
    re.IGNORECASE,
)


def named_files(instruction: str) -> list[str]:
    """The names in a text that look like files of a known kind, in order."""
    return [name for name in FILE_NAME.findall(instruction) if language_of(name) or name.lower().endswith(DATA)]


def deliverable(instruction: str, existing: Collection[str]) -> str:
    """A new file that the instruction names, else the one source file that it asks to change, else nothing."""
    sentences = SENTENCE_END.split(instruction)
    made = [name for sentence in sentences if MAKING.search(sentence) for name in named_files(sentence)]
    for names in (made, named_files(instruction)):
        if new := [name for name in names if name not in existing]:
            return new[-1]
    sources = [name for name in named_files(instruction) if language_of(name) and "test" not in name]
    replacing = set(sources) & {*REPLACING.findall(instruction), *REWORKING.findall(instruction)}
    changing = replacing or CHANGING.search(instruction) or DEFINING.search(instruction)
    return sources[0] if len(set(sources)) == 1 and changing else ""


def language_of(name: str) -> str:
    """The language of a source file, or nothing for data, which is computed rather than written out."""
    return LANGUAGES.get(PurePosixPath(name).suffix.lower(), "")


def promised(instruction: str) -> list[str]:
    """The files that an instruction plainly orders to be made. Stricter than `deliverable`, as it can fail a run."""
    orders = (each for each in SENTENCE_END.split(instruction) if MAKING.search(each) and not HEDGE.search(each))
    names = (name for order in orders for name in ORDERED.findall(order))
    return [name for name in names if named_files(name)]
