"""What a secret is: in text, in a field's name and as a file. The hook imports this, so it imports nothing slow.

There are two levels. What is `sure` is redacted wherever text is stored or shown: the values of secret variables and
of the project's secret files, well-known key shapes, and passwords in URLs. `likely` adds guesses from a name beside
a value, for places where a false alarm costs little: other people's data, memories, lint, and files to be shared.
"""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH113, PTH123

import os
import time

from snaffle.fast_imports import Callable, lru_cache
from snaffle.fast_imports.regex import escape, regex

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Match, Pattern
    from typing import Any, Literal

    Level = Literal["sure", "likely"]

MARK = "[redacted]"
DATABASE_URL = "SNAFFLE_DATABASE_URL"

SECRET_FILES = (
    *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".envrc.*", ".dev.vars", ".dev.vars.*", ".secrets"),
    *(".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", "_netrc", ".pgpass", ".git-credentials", ".htpasswd"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk"),
    *("*.jks", "*.keystore", "kubeconfig", "*.kubeconfig", "credentials.json", "client_secret*.json"),
    *("*service-account*.json", "*service_account*.json", "*serviceAccount*.json", "*-adminsdk-*.json"),
    *("*.tfstate", "*.tfstate.*", "terraform.tfvars", "*.auto.tfvars", "secrets.toml", "secrets.json"),
    *("!*.example", "!*.sample", "!*.template", "!*.dist", "!*.tpl", "!example.env", "!sample.env", "!.env.*.ts"),
    *("!.env.example.*", "!.env-example", "!.env-sample", "!.env_example", "!.env_sample"),
)
"""Names of files, in any folder, as in a .gitignore: those with `!` are exceptions."""
SECRET_HOME_FILES = (
    *("~/.ssh/**", "~/.aws/**", "~/.gnupg/**", "~/.config/gcloud/**", "~/.config/gh/**", "~/.kube/config"),
    *("~/.docker/config.json", "~/.netrc", "~/.git-credentials", "~/.npmrc", "~/.pypirc", "~/.cargo/credentials*"),
)

SHORTEST_SECRET = 8
MAX_FILE_BYTES = 2**20
MAX_KNOWN = 5000
MAX_FOLDERS = 300

KNOWN_SHAPES = (
    r"\bsk-[A-Za-z0-9_-]{20,}",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|gsk_|xai-|whsec_|dop_v1_|pypi-Ag|ya29\.)[A-Za-z0-9_-]{20,}",
    r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"\bxox[abprs]-[A-Za-z0-9-]{10,}",
    r"\bSG\.[\w-]{20,30}\.[\w-]{40,}",
    r"\b(?:hooks\.slack\.com/[a-z]+|discord\.com/api/webhooks)/[A-Za-z0-9/_-]{20,}",
    r"\bsnf_[A-Za-z0-9_-]{40,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bAIza[A-Za-z0-9_-]{35}",
    r"(?<![\w-])eyJ[\w-]{10,}+\.[\w-]{10,}+\.[\w-]*",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----[A-Za-z0-9+/=\s\\]*",
)
SHAPE_SIGNS = (
    *("sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "b_pat_", "glpat-", "hf_", "npm_", "gsk_", "xai-", "whsec_"),
    *("dop_v1_", "pypi-Ag", "ya29.", "k_live_", "k_test_", "xox", "SG.", "hooks.slack", "/webhooks/", "snf_"),
    *("AKIA", "ASIA", "AIza", "eyJ", "PRIVATE KEY"),
)
"""Each known shape holds one of these. Looking for them first makes `redact` several times quicker."""
# In each of the patterns below, the last group that took part is the secret.
REFERENCE = r"(?![$<{*]|%[s(]|\[redacted\])"
URL_PASSWORD = (
    rf"""://[^\s:/"'`]{{0,100}}:{REFERENCE}(?!\d{{1,5}}[/?#,;)])([^\s/"'`<>]{{1,256}})@(?=[\w\[/$%{{])"""
    rf"""|[?&;](?:[Pp]assword|passwd|[Pp]wd)={REFERENCE}([^\s&;"'`]{{1,256}})"""
)
AUTHORIZATION = r"""(?i:authorization)\\?["']?[:=] *\\?["']?(?i:bearer|basic|token) ([\w+/~.=-]{12,})"""
ASSIGNED = (
    r"""(?<![\w-])([\w-]{3,60})\\?["']?(?: *[:=] *| is | )\\?["'`]?"""
    r"(?![$<{/~.]|[A-Z\d]+_[A-Z\d_]+\b)(?=([\w!@#$%^&*+/~.=-]{7,200}+)(?!\())"
)
SETTING = r"""(?m)([\w.-]{1,100})["']?[ \t]*[:=][ \t]*(?:"((?>(?:[^"\\]|\\.)*))"|'([^']*+)'|(\S[^\r\n]*))"""
SURE_NAME = (
    r"(?:password|passwd|passphrase|secret|apikey|authtoken|\b(?:token|authorization|bearer|cookie|credentials?"
    r"|(?:api|access|private|secret) key|cvv|cvc|ssn|card number))$"
)
SURE_VARIABLE = r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|WEBHOOK|_PASS|_PWD)S?(?:_|$)"
LIKELY_NAME = r"key|token|secret|pass|pwd|auth|credential|cookie|session|signature|dsn|webhook|salt|\b(?:pat|sig)\b"
PLACEHOLDER = r"(?i)example|your[-_]|x{6}|0{8}|placeholder|change-?me|dummy|fake|\.\.\."
COMMON_WORDS = ("postgres", "postgresql", "password", "localhost", "development", "production", "rabbitmq", "disabled")

_known: dict[str, str] = {}
"""Each known text and what replaces it, the longest first. It is replaced whole, since threads read it."""
_variables_seen = -1
_projects_seen: dict[tuple[str, int], float] = {}


def redact(text: str, level: "Level" = "sure") -> str:
    """The text with a mark in place of each secret. It is for what is stored or shown, never for what runs or lands."""
    _learn_environment()
    if len(text) < SHORTEST_SECRET:
        return text
    for secret, replacement in _known.items():
        if secret in text:
            text = text.replace(secret, replacement)
    if any(map(text.__contains__, SHAPE_SIGNS)):
        text = _pattern("|".join(KNOWN_SHAPES)).sub(MARK, text)
    if "://" in text or "assword=" in text or "wd=" in text:
        text = _pattern(URL_PASSWORD).sub(_hide_group, text)
    if "uthorization" in text or "UTHORIZATION" in text:
        text = _pattern(AUTHORIZATION).sub(_hide_group, text)
    return _hide_assigned(text) if level == "likely" else text


def redacted(value: "Any", level: "Level" = "sure") -> "Any":
    """JSON data with every string redacted. At `likely`, so is all under a name such as `password`."""
    if isinstance(value, dict):
        return {
            redact(key) if isinstance(key, str) else key: (
                MARK if level == "likely" and names_a_secret(str(key)) else redacted(item, level)
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [redacted(item, level) for item in value]
    return redact(value, level) if isinstance(value, str) else value


def redact_bytes(content: bytes) -> bytes:
    return redact(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def holds_secret(text: str, level: "Level" = "sure") -> bool:
    return redact(text, level) != text


def map_strings(change: Callable[[str], str], value: "Any") -> "Any":
    if isinstance(value, dict):
        return {key: map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def names_a_secret(name: str, level: "Level" = "sure") -> bool:
    """Whether a field, header, flag or variable of this name holds a secret: `apiKey` surely, `session` likely."""
    return _names_a_secret(name[-60:], level)


def looks_random(text: str, length: int = 16) -> bool:
    """Whether the text has `length` mixed letters and digits in a row, unlike a word, a path or a number."""
    runs = _pattern(r"[A-Za-z0-9]+").findall(text)
    return any(len(run) >= length and not run.isalpha() and not run.isdigit() for run in runs)


def is_secret_name(path: str) -> bool:
    """Whether the last part of a path is in `SECRET_FILES`."""
    return bool(_secret_names().fullmatch(path.rpartition("/")[2]))


def is_secret_content(path: str, content: bytes) -> bool:
    """Whether a file is secret. Under some names, such as `.npmrc` or `*.pem`, only its content tells."""
    name = path.rpartition("/")[2]
    if name.endswith(".json") and b'"private_key"' in content and b"PRIVATE KEY" in content:
        return True
    if name in (".npmrc", ".yarnrc.yml"):
        return bool(_pattern(r"""(?i)(?:auth\w*|password) *[=:] *["']?(?!true|false)[^\s$"']|://\S+@""").search(
            content.decode(errors="replace")
        ))  # fmt: skip
    if name.endswith(".pem"):
        return b"PRIVATE KEY" in content or b"-----BEGIN" not in content
    return is_secret_name(name) or (content.startswith(b"-----BEGIN") and b"PRIVATE KEY-----" in content[:60])


def is_secret_file(file: str) -> bool:
    """Whether a file on disk is secret. A folder never is: some people name a virtual environment `.env`."""
    return os.path.isfile(file) and is_secret_content(file, _read(file))


def learn_project(project: "str | os.PathLike[str]", depth: int = 3) -> None:
    """From now on, redact the values in this project's secret files, down to `depth` folders. Cheap to repeat."""
    folder, now = os.fspath(project), time.monotonic()
    key = folder, depth
    if key in _projects_seen and now - _projects_seen[key] < 2:
        return
    for file in secret_files(folder, depth):
        learn_file(file)
    _projects_seen[key] = now


def secret_files(project: str, depth: int = 3) -> list[str]:
    """The files with a secret file's name, down to `depth` folders, and the shallow ones first."""
    folders, found = [(project, depth)], []
    for folder, left in folders:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                if is_secret_name(entry.name):
                    found.append(entry.path)
            elif left and len(folders) < MAX_FOLDERS and entry.name not in (".git", ".venv", "node_modules"):
                folders.append((entry.path, left - 1))
    return found


def learn_file(file: str) -> None:
    """From now on, redact the values in this secret file. Plain settings, such as a port or a host, stay readable."""
    content = _read(file) if os.path.isfile(file) else b""
    if not is_secret_content(file, content):
        return
    wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # As PowerShell writes it.
    text, found = content.decode("utf-16" if wide else "utf-8", errors="replace"), dict[str, str]()
    for match in _pattern(SETTING).finditer(text):
        value = match[2] or match[3] or (match[4] or "").partition(" #")[0].strip()
        found |= _secrets_in(match[1], value, text[match.start() : match.end() if not match[4] else match.start(4)])
    values = _pattern(r"(?m)\bpassword[ \t]+([^\s=:]\S*)|^(?:[^\s:=]+:){4}(\S+)").findall(text)  # .netrc, .pgpass
    values += _pattern(URL_PASSWORD).findall(text)
    tokens = _pattern(r"\w[\w+/-]{15,}").findall(text.replace("\\n", "\n"))
    for value in (*map("".join, values), *filter(looks_random, tokens)):
        if _stands_alone(value):
            found[value] = MARK
    _learn(found)


def setting_names(file: str) -> list[str]:
    """The variables that a file such as `.env` sets."""
    text = _read(file).decode("utf-8-sig", errors="replace")
    return list(_pattern(r"(?m)^[ \t]*(?:export +)?([A-Z][A-Z0-9]*_[A-Z0-9_]+)[ \t]*=").findall(text))[:200]


def _learn_environment() -> None:
    """Learn the secret variables' values. It does so again when variables are added, as by `load_dotenv`."""
    global _variables_seen
    if _variables_seen == len(os.environ):
        return
    found: dict[str, str] = {}
    for name, value in list(os.environ.items()):
        if name.startswith("OTEL_EXPORTER_OTLP_") and name.endswith("HEADERS"):
            for header, _, token in (each.partition("=") for each in value.split(",")):
                if names_a_secret(header, "likely") or "team" in header:
                    found |= _secrets_in("TOKEN", token.replace("%20", " ").strip().rpartition(" ")[2])
        elif len(value) >= 4 and not value.startswith("/"):
            found |= _secrets_in(name, value, f"{name}=")
    _learn(found)
    _variables_seen = len(os.environ)


def _secrets_in(name: str, value: str, written: str = "") -> dict[str, str]:
    """What to replace for one setting. `written` is how it starts in its file, for a value that is also a word."""
    secrets = list(map("".join, _pattern(URL_PASSWORD).findall(value))) if "://" in value else []
    found = {}
    if value and not value.startswith("${") and not name.upper().endswith(("_FILE", "_PATH", "_DIR")):
        if _pattern(SURE_VARIABLE).search(name.upper()) or names_a_secret(name):
            secrets += [value, *value.replace("\\n", "\n").split("\n")]
            if written and not _stands_alone(value) and not (value.isdigit() and "TOKENS" in name.upper()):
                whole = written if value in written[len(name) :] else written + value
                found[whole] = MARK.join(whole.rsplit(value, 1))
        elif looks_random(value, 12) and names_a_secret(name, "likely"):
            secrets.append(value)
    if any("%" in secret for secret in secrets):
        from urllib.parse import unquote

        secrets += [unquote(secret) for secret in secrets]
    return found | {secret: MARK for secret in secrets if _stands_alone(secret)}


def _stands_alone(value: str) -> bool:
    """Whether a value is distinctive enough to redact wherever it appears. The password `postgres` is not."""
    common = value.lower() in COMMON_WORDS or (value.isdigit() and len(value) < 12) or value.startswith("-----")
    return len(value) >= SHORTEST_SECRET and not common and value not in MARK


def _learn(found: dict[str, str]) -> None:
    global _known
    if found.keys() - _known.keys():
        newest = list((_known | found).items())[-MAX_KNOWN:]
        _known = dict(sorted(newest, key=lambda item: -len(item[0])))


def _hide_group(match: "Match[str]") -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + MARK + match.string[end : match.end()]


def _hide_assigned(text: str) -> str:
    parts, at = [], 0
    for match in _pattern(ASSIGNED).finditer(text):
        name, value = match[1], match[2].rstrip(".")
        variable = match[0].rstrip("\\\"'` ")[-1] in ":=" and _pattern(SURE_VARIABLE).search(name.upper())
        if names_a_secret(name):
            secret = looks_random(value.replace("-", "").replace("!", "").replace("@", ""), 6)
        else:
            secret = bool(variable or name == "Basic") and len(value) >= 16 and looks_random(value, 6)
        if secret and match.end() >= at and not _pattern(PLACEHOLDER).search(value):
            parts += [text[at : match.end()], MARK]
            at = match.end() + len(value)
    return "".join([*parts, text[at:]])


@lru_cache(4096)
def _names_a_secret(name: str, level: str) -> bool:
    words = " ".join(_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+").findall(name)).lower()
    return bool(_pattern(SURE_NAME).search(words) or (level == "likely" and _pattern(LIKELY_NAME).search(words)))


@lru_cache(1)
def _secret_names() -> "Pattern[str]":
    def either(patterns: list[str]) -> str:
        return "|".join(".*".join(map(escape, pattern.split("*"))) for pattern in patterns)

    exceptions = either([pattern[1:] for pattern in SECRET_FILES if pattern.startswith("!")])
    return regex(f"(?s)(?!(?:{exceptions})$)(?:{either([each for each in SECRET_FILES if each[0] != '!'])})")


@lru_cache(64)
def _pattern(text: str) -> "Pattern[str]":
    return regex(text)


def _read(file: str) -> bytes:
    try:
        with open(file, "rb") as opened:
            return opened.read(MAX_FILE_BYTES)
    except OSError:
        return b""
