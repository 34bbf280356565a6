import os
import subprocess
import sys

from scripted import bash

KIND = """
from snaffle.sensors import Sensor, judgement

class Length(Sensor):
    async def inspect(self, context, paths):
        most = self.settings.options["most"]
        long = [path for path in paths if len(await context.sandbox.read(path)) > most]
        return judgement(self.settings, f"Shorten {', '.join(long)}." if long else "")
"""


def test_a_package_adds_a_kind_of_sensor_in_one_file(model, write, project, tmp_path):
    (tmp_path / "length.py").write_text(KIND)
    (about := tmp_path / "length-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: length\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[snaffle.sensors]\nlength = length:Length\n")
    write({"snaffle.toml": '[[sensors]]\nname = "brief"\nkind = "length"\noptions = { most = 5 }'})
    model.says(bash("echo far too long > a"), "Done.", bash("echo ok > a"))

    command = [sys.executable, "-m", "snaffle", "run", "Go.", "--model", "openai:scripted"]
    subprocess.run(command, cwd=project, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)

    assert "sensor brief: Shorten a." in model.requests[2].last and (project / "a").read_text() == "ok\n"


def test_an_unknown_kind_is_refused_before_any_call(snaffle, model, write):
    write({"snaffle.toml": '[[sensors]]\nname = "brief"\nkind = "lenght"'})

    done = snaffle("run", "Go.", "--model", "openai:scripted")

    assert (done.status, model.requests) == (2, []) and "command, rubric, steps" in done.stderr
