"""Installed outside the checkout, snaffle runs the main job."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# Read before the tests move HOME, so that the packages come from the cache that `make` has filled.
CACHE = os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv"))


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_an_installed_snaffle_runs_the_main_job(source, model, write, project, tmp_path, pytestconfig):
    root = pytestconfig.rootpath

    def uv(*arguments):
        subprocess.run([root / ".tools/bin/uv", "--quiet", "--cache-dir", CACHE, *arguments], cwd=root, check=True)

    uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes", "--output-file", tmp_path / "locked.txt")
    uv("venv", "--python", sys.executable, tmp_path / "env")
    package = f"git+{root.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    uv("pip", "install", "--python", tmp_path / "env", "--constraints", tmp_path / "locked.txt", package)
    task = {
        "instruction": "Count the rows of a.csv. Write it to n.txt.",
        "files": {"a.csv": "x\n1\n"},
        "check": "grep 1 n.txt",
    }
    write({"tasks.jsonl": json.dumps(task)})
    model.script = lambda request: "```sql\nSELECT COUNT(*) FROM a\n```"

    def snaffle(*arguments):
        return subprocess.run([tmp_path / "env/bin/snaffle", *arguments], cwd=project, capture_output=True, text=True)

    done = snaffle("improve", "tasks.jsonl", "--model", "openai:scripted", "--json")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["tasks"][0]["final"] == 1
    assert "pip install '.[local]'" in snaffle("demo").stderr


def test_no_pattern_repeats_a_group_possessively(pytestconfig):
    """Before 3.11.5, Python's `re` ends such a match in the wrong place, and rules then let denied calls pass."""
    sources = (pytestconfig.rootpath / "src").rglob("*.py")

    assert not [path.name for path in sources if re.search(r"(?<!\\)\)[*+?]\+", path.read_text())]
