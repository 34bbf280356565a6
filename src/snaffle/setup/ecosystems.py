"""What is known about languages and their tools. To teach snaffle a tool, add a line here.

Lists of files are space-separated globs. In a command, `{run}` and `{exec}` stand for the package manager's way to run
a script and a program.
"""

from typing import Literal, NamedTuple, get_args

Role = Literal["format", "lint", "types", "tests", "audit"]
ROLES = get_args(Role)


class Tool(NamedTuple):
    role: Role
    command: str
    """The command that checks the whole project, and changes nothing."""
    named: str = ""
    """A regular expression that shows it in use, in a manifest or the automation."""
    files: str = ""
    """Files that show it in use. A tool with neither sign comes with the language."""
    each: str = ""
    """The command that checks only the changed files."""
    coverage: str = ""
    """A regular expression that must be found too: then the command reports coverage."""
    hosts: tuple[str, ...] = ()
    holding: str = ""
    """A regular expression that one of its `files` must hold."""


class Manager(NamedTuple):
    files: str
    run: str
    exec: str
    offline: tuple[str, str] | None = None
    """`run` and `exec` for the sandbox, where a manager can't fetch itself or sync. Default: the last manager's."""


class Ecosystem(NamedTuple):
    name: str
    manifests: str
    sources: str
    managers: tuple[Manager, ...]
    """The package managers. The last is the default."""
    tools: tuple[Tool, ...]
    """For each role, the first in use is taken."""
    settings: str = ""
    """More files that may name a tool."""
    locks: str = ""


def _word(name: str) -> str:
    return rf"(?<![\w./-]){name}(?![\w/-])"


def _script(name: str) -> str:
    """The pattern for a script of package.json, in the form in which `survey` lists those that only check."""
    return rf"(?m)^script {name}$"


_COV = "COVERAGE_FILE=/tmp/.coverage"
_PYTEST = {"named": _word("pytest") + r"|\[tool\.pytest|pytest-\w", "files": "pytest.ini conftest.py tests/conftest.py"}
# unittest would find none of these tests, and pass.
_PYTEST_STYLE = r"(?m)^(import pytest|from pytest|(async )?def test|class Test\w*:)"
_TEST_FILES = "test_*.py *_test.py test/test_*.py tests/test_*.py tests/*_test.py"
_BIOME = "biome.json biome.jsonc"

PYTHON = Ecosystem(
    "python",
    manifests="pyproject.toml setup.py setup.cfg requirements*.txt requirements/*.txt Pipfile",
    settings="tox.ini noxfile.py ruff.toml .ruff.toml .coveragerc pytest.ini",
    locks="uv.lock poetry.lock pdm.lock Pipfile.lock",
    sources="*.py *.pyi",
    managers=(
        Manager("uv.lock", "", "uv run "),
        Manager("poetry.lock", "", "poetry run "),
        Manager("pdm.lock", "", "pdm run "),
        Manager("Pipfile", "", "pipenv run "),
        Manager("", "", ""),
    ),
    tools=(
        Tool("format", "{exec}ruff format --diff", r"ruff[ .-]format|(?m:^\[format\])",
             each="ruff format --diff --force-exclude {files}"),
        Tool("format", "{exec}black --check --diff .", r"(?<!profile = .)(?<!profile = )" + _word("black")
             + r"|\[tool\.black", each="black --check --diff -q {files}"),
        Tool("lint", "{exec}ruff check", _word("ruff") + r"|\[tool\.ruff", "ruff.toml .ruff.toml",
             each="ruff check --no-fix --force-exclude {file}"),
        Tool("lint", "{exec}flake8", _word("flake8"), ".flake8", each="flake8 {file}"),
        Tool("lint", "{exec}pylint --recursive=y .", _word("pylint") + r"|\[tool\.pylint", ".pylintrc pylintrc",
             each="pylint {file}"),
        # Given a path, mypy would ignore the files that its settings name.
        Tool("types", "{exec}mypy", r"\[(tool\.)?mypy\](\n(?!\[).*)*?\n(files|packages|modules) *="),
        Tool("types", "{exec}mypy .", _word("mypy") + r"|\[tool\.mypy", "mypy.ini .mypy.ini"),
        Tool("types", "{exec}basedpyright", _word("basedpyright")),
        Tool("types", "{exec}pyright", _word("pyright") + r"|\[tool\.pyright", "pyrightconfig.json"),
        Tool("tests", "{exec}pytest -q --cov", _PYTEST["named"], _PYTEST["files"], coverage=r"pytest[-_]cov\b"),
        Tool("tests", "{exec}coverage run -m pytest -q && {exec}coverage report", _PYTEST["named"], _PYTEST["files"],
             coverage=r"""\[tool\.coverage|\bcoverage run|(?m:(^|["'])coverage(\[toml\])? *([<>=~"']|$))"""),
        Tool("tests", "{exec}pytest -q", _PYTEST["named"], _PYTEST["files"]),
        Tool("tests", "{exec}python manage.py test", files="manage.py"),
        Tool("tests", "{exec}pytest -q", files=_TEST_FILES, holding=_PYTEST_STYLE),
        Tool("tests", "{exec}python -m unittest discover", files="test_*.py tests/__init__.py"),
        Tool("tests", "{exec}python -m unittest discover -s tests", files="tests/test_*.py"),
        Tool("audit", "{exec}pip-audit", r"pip[-_]audit", hosts=("pypi.org",)),
    ),
)  # fmt: skip

_NPM = ("registry.npmjs.org",)
NODE = Ecosystem(
    "node",
    manifests="package.json",
    locks="package-lock.json pnpm-lock.yaml yarn.lock bun.lock",
    sources="*.js *.jsx *.mjs *.cjs *.ts *.tsx *.mts *.cts *.vue *.svelte",
    managers=(
        Manager("bun.lock bun.lockb", "bun run ", "bunx ", ("bun run ", "bunx --no-install ")),
        Manager("pnpm-lock.yaml", "pnpm run ", "pnpm exec "),
        Manager(".pnp.cjs", "yarn run ", "yarn run ", ("yarn run ", "yarn run ")),
        Manager("yarn.lock", "yarn run ", "yarn run "),
        Manager("", "npm run ", "npx ", ("npm run --silent ", "npx --no-install ")),
    ),
    tools=(
        Tool("format", "{exec}prettier --check .", '"prettier" *:', ".prettierrc* prettier.config.*",
             each="{exec}prettier --check {files}"),
        Tool("format", "{exec}biome format .", files=_BIOME),
        Tool("lint", "{run}lint", _script("lint")),
        Tool("lint", "{exec}eslint .", '"eslint" *:', "eslint.config.* .eslintrc*", each="{exec}eslint {file}"),
        Tool("lint", "{exec}biome lint .", files=_BIOME),
        *(Tool("types", f"{{run}}{name}", _script(name)) for name in ("typecheck", "type-check", "check-types")),
        Tool("types", "{exec}tsc --noEmit", files="tsconfig.json"),
        Tool("tests", "{exec}vitest run --coverage", '"vitest" *:', coverage="@vitest/coverage-"),
        Tool("tests", "{exec}jest --coverage", '"jest" *:', coverage="coverageThreshold|jest .*--coverage"),
        Tool("tests", "{run}test", _script("test"), coverage=r'"test" *: *"(c8|nyc) '),
        Tool("tests", "{run}test", _script("test")),
        Tool("tests", "{exec}vitest run", '"vitest" *:'),
        Tool("tests", "{exec}jest", '"jest" *:'),
        Tool("audit", "pnpm audit --audit-level high", "pnpm audit", hosts=_NPM),
        Tool("audit", "npm audit --audit-level high", files="package-lock.json", hosts=_NPM),
    ),
    settings="jest.config.* vitest.config.*",
)  # fmt: skip

GO = Ecosystem(
    "go",
    manifests="go.mod",
    locks="go.sum",
    sources="*.go",
    managers=(Manager("", "", ""),),
    tools=(
        # gofmt's own status is 0 whether or not it finds a difference.
        Tool("format", "gofmt -l .", each="! gofmt -d {files} 2>&1 | grep ."),
        Tool("lint", "golangci-lint run", "golangci-lint", ".golangci.*"),
        Tool("lint", "staticcheck ./...", _word("staticcheck"), "staticcheck.conf"),
        Tool("lint", "go vet ./..."),
        Tool("tests", "go test -cover ./...", coverage="go test .*-cover"),
        Tool("tests", "go test ./..."),
        Tool("audit", "govulncheck ./...", "govulncheck", hosts=("vuln.go.dev",)),
    ),
)

RUST = Ecosystem(
    "rust",
    manifests="Cargo.toml",
    locks="Cargo.lock",
    sources="*.rs",
    managers=(Manager("", "", ""),),
    tools=(
        Tool("format", "cargo fmt --check", "cargo.* fmt|rustfmt", "rustfmt.toml .rustfmt.toml"),
        Tool("lint", "cargo clippy --all-targets -- -D warnings", "clippy", "clippy.toml .clippy.toml"),
        Tool("types", "cargo check --all-targets"),
        Tool("tests", "cargo llvm-cov", coverage="llvm-cov"),
        Tool("tests", "cargo tarpaulin", coverage="tarpaulin"),
        Tool("tests", "cargo test"),
        Tool("audit", "cargo deny check advisories", "cargo[ -]deny", "deny.toml", hosts=("github.com",)),
        Tool("audit", "cargo audit", "cargo[ -]audit", ".cargo/audit.toml", hosts=("github.com", "index.crates.io")),
    ),
    settings="rust-toolchain.toml",
)

ECOSYSTEMS = (PYTHON, NODE, GO, RUST)

IN_SANDBOX = {
    "pytest -q --cov": f"{_COV} pytest -q --cov",
    "coverage run": f"export {_COV}; coverage run",
    "jest --coverage": "jest --coverage --coverageDirectory=/tmp/coverage",
    "vitest run --coverage": "vitest run --coverage --coverage.reportsDirectory=/tmp/coverage",
    "gofmt -l .": "! gofmt -l . 2>&1 | grep .",
}
"""What a sensor runs in place of part of a command: it must fail by its status, and leave no file in the project."""

FLOOR = r"""fail[-_]under(?:-lines)?["' =]+(\d+(?:\.\d+)?)|\blines["']? *: *(\d+(?:\.\d+)?)"""
ENDLESS_SCRIPT = r"no test specified|--watch(All)?(?![\w=])|\bvitest watch|^vitest$|^react-scripts test$"

AUTOMATION = (
    "Makefile makefile GNUmakefile justfile Justfile mise.toml .mise.toml "
    "Taskfile.yml .pre-commit-config.yaml .gitlab-ci.yml "
    ".github/workflows/*.yml .github/workflows/*.yaml .circleci/config.yml"
)
NOT_SOURCE = frozenset({".git", ".hg", "node_modules", ".venv", "venv", ".tox", "__pycache__"})
NOT_A_PACKAGE = frozenset({"docs", "examples", "fixtures", "test", "tests", "testdata", "third_party", "vendor"})

COMMON_PROGRAMS = frozenset(
    "aws az brew bun bunx cargo conda curl deno docker docker-compose gcloud gh git go helm just kubectl make mysql "  # noqa: SIM905
    "node npm npx pdm pip pip3 pipenv pipx pnpm poetry psql python python3 rm rustup snaffle ssh sudo terraform uv uvx "
    "wget yarn apt apt-get chmod gofmt".split()
)
"""Words that are known to be programs, whether or not this machine has them."""

SHELL_WORDS = frozenset(
    "! . : [ [[ { } alias case cd do done echo elif else esac eval exec exit export false fi for if local printf read "  # noqa: SIM905
    "return set source test then time trap true unset until while".split()
)

# A launcher's words, and a shell test that what follows them is installed.
LAUNCHERS = {
    r"python[\d.]* -m": "{0} -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))' {1}",
    r"(npx|bunx|pnpm exec)": "test -x node_modules/.bin/{1} || command -v {1}",
    r"(uv|poetry|pdm|pipenv) run": "command -v {1}",
    r"cargo": "cargo --list | grep -qE '^ +'{1}'( |$)'",
}

# By the package that shows it in use: the commands that change a database's schema, and the files that define it.
SCHEMA_TOOLS = {
    "alembic": (("alembic revision", "alembic upgrade", "alembic downgrade"), ()),
    "flask-migrate": (("flask db migrate", "flask db upgrade", "flask db downgrade"), ()),
    "django": (
        tuple(
            f"{program} {verb}"
            for program in ("python manage.py", "./manage.py", "django-admin")
            for verb in ("makemigrations", "migrate")
        ),
        ("models.py",),
    ),
    "prisma": (("prisma migrate", "prisma db push"), ("*.prisma",)),
    "drizzle-kit": (("drizzle-kit generate", "drizzle-kit migrate", "drizzle-kit push"), ()),
    "knex": (("knex migrate*",), ()),
    "typeorm": (("typeorm migration*", "typeorm schema*"), ()),
    "sequelize": (("sequelize db*", "sequelize-cli db*"), ()),
    "diesel": (("diesel migration",), ("schema.rs",)),
    "sqlx": (("sqlx migrate",), ()),
    "goose": (("goose",), ()),
    "golang-migrate": (("migrate",), ()),
}
SCHEMA_FILES = ("schema.sql", "structure.sql", "schema.rb")
MIGRATION_FOLDERS = {
    "(alembic|migrations)/versions": "[!_]*.py",
    "migrations|db/migrate|drizzle": "[0-9]*",
    "db/migration": "V[0-9]*",
}
"""By the end of a folder's path: which names in it are migrations."""
