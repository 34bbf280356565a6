import random
import re

import pytest

from snaffle.harness import Harness
from snaffle.secrets import redact

cases = pytest.mark.parametrize
ENV = "# mail\nMAIL_TOKEN=made-up\nPORT=80\n"


@pytest.fixture
def judge(project, write):
    write({".git/HEAD": "", ".gitignore": ".env\n", "api/.env": ENV, ".env.example": "MAIL_TOKEN=\n", "src/a.py": ""})

    def decide(call, tool="Bash"):
        verdict = Harness.load(project).decide(tool, {"command": call} if tool == "Bash" else call)
        assert verdict.source != "guard failure", verdict.reason
        return verdict.reason if verdict.action == "deny" else ""

    return decide


def test_a_search_that_would_print_a_secret_is_denied(judge):
    lines = (
        *("grep -rn TOKEN .", "grep -ri 'foo\\|token'", "cd api && grep -r '' .", "grep -rv x .", "grep -r TOKEN *"),
        *(
            "rg -g '.env*' x",
            "rg -uu 'MAIL_\\w+'",
            "rg -g '*' TOKEN",
            "grep -r --include='*.env' x src",
            'grep -r "$X" .',
        ),
        *("find . -type f | xargs grep TOKEN", "git grep --no-index TOKEN", "grep -rE 'MAIL_(KEY|TOKEN)s?=' api"),
    )
    assert [line for line in lines if "Read(.env" not in judge(line)] == []
    assert judge({"pattern": "TOKEN", "glob": "*"}, "Grep") and judge({"pattern": "x", "glob": "*.{py,env}"}, "Grep")


def test_other_searches_go_ahead(judge):
    lines = (
        *("grep -rn 'def main' .", "grep -rl TOKEN .", "grep -r TOKEN src", "grep -r TOKEN --include='*.py' ."),
        *("rg TOKEN", "rg --hidden TOKEN", "rg -uu -tpy TOKEN", "git grep TOKEN", "ls | grep TOKEN", "rg --files -uu"),
        *("find . -name '*.py' | xargs grep TOKEN", "grep -r TOKEN . --exclude-dir=api"),
    )
    assert [line for line in lines if judge(line)] == []
    assert not judge({"pattern": "TOKEN"}, "Grep") and not judge({"pattern": ".env*"}, "Glob")


@cases("line", ["grep -rn TOKEN .", "rg -uu TOKEN"])
def test_the_refusal_says_how_to_search_without_the_file(judge, line):
    advice = re.search(r"add (.*')", judge(line))[1]
    assert not judge(f"{line} {advice}")


def test_no_pattern_that_matches_a_secret_gets_by(judge):
    pieces = [*"MAIL_TOKENx=.*+?|()^$", "[A-Z]", "[^=]", r"\w", "{0,2}", "made", "up", r"\-", "(?:"]
    generator, matching = random.Random(0), 0
    for pattern in ("".join(generator.choices(pieces, k=generator.randint(2, 6))) for _ in range(1500)):
        try:
            found = any(re.search(pattern, line) for line in ENV.splitlines())
        except re.error:
            continue
        matching += found
        assert not found or judge(f"grep -rP -e '{pattern}' api"), pattern
    assert matching > 50


def test_secret_files_are_not_shown_with_no_configuration_until_one_is_named(judge, write):
    write({".npmrc": "save-exact=true\n", "cert.pem": "-----BEGIN CERTIFICATE-----\n"})
    assert all(map(judge, ("cat api/.env", "cp api/.env /tmp/x", "cat ~/.ssh/id_rsa", "git add api/.env")))
    assert judge({"file_path": "api/.env"}, "Read") and judge({"file_path": "api/.env"}, "Edit")
    assert not judge("cat .env.example .npmrc cert.pem ~/.ssh/id.pub; source api/.env; cp api/.env api/.env.bak")

    write({"snaffle.toml": '[permissions]\nallow = ["Read", "Read(api/**)", "Read(api)"]\n'})
    assert judge("cat api/.env")
    for setting in ('[permissions]\ndeny = ["Read(!api/.env)"]', '[permissions]\nallow = ["Read(.env)"]'):
        write({"snaffle.toml": setting})
        assert not judge("cat api/.env; grep -r TOKEN .")


def test_an_env_file_may_be_made_from_its_example_but_not_overwritten(judge, write):
    write({"snaffle.toml": '[permissions]\ndeny = ["Read(.env)", "Read(*.pem)"]\n'})

    assert not judge("cp .env.example .env") and not judge("cat .env.example > src/.env")
    assert not judge("[ -f api/.env ] || cp .env.example api/.env") and not judge("cp -n .env.example api/.env")
    assert judge("cp .env.example api/.env") and judge("cp src/a.py .env") and judge("cp .env.example .env; cat .env")
    assert not judge({"file_path": ".env"}, "Write") and judge({"file_path": "api/.env"}, "Write")
    assert not judge("jq --arg name .env . a.json; git ls-files | grep -e x '*.pem'")


@cases("name", ["Password", "Pwd", "passwd"])
def test_the_password_of_a_connection_string_is_redacted(name):
    assert redact(f"Server=db;{name}=made-up-word;Port=1") == f"Server=db;{name}=[redacted];Port=1"
