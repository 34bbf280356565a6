"""The sensor that uses the product: in a real browser, through its API, or on its command line."""

import json
import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from snaffle.errors import install_hint
from snaffle.harness.settings import Walk
from snaffle.sandbox import Backend
from snaffle.sandbox.toolchains import PYTHON
from snaffle.sensors.browser_driver import START_SECONDS
from snaffle.sensors.sensor import Sensor, SensorContext, judgement
from snaffle.sensors.shell import ENV, breakage
from snaffle.text import shortened
from snaffle.trace import Judgement

DRIVER = Path(__file__).with_name("browser_driver.py")
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
LIBRARIES = ("playwright", "greenlet", "pyee", "typing_extensions")
SECONDS = 120


class BrowserSensor(Sensor):
    slow = True

    def readable_paths(self) -> Sequence[str]:
        return needs()

    async def inspect(self, context: SensorContext, paths: Sequence[str]) -> Judgement:
        settings, seconds = self.settings, self.settings.seconds or SECONDS
        if lack := lacking(settings, getattr(context.sandbox, "backend", None)):
            return judgement(settings, lack)
        plan = settings.model_dump(include=set(Walk.model_fields))
        plan |= {"seconds": seconds, "patience": min(START_SECONDS, seconds / 2)}
        result = await context.sandbox.run(
            command(), env=ENV | {"SNAFFLE_WALK": json.dumps(plan)}, seconds=seconds + 10
        )
        try:
            seen = json.loads(result.stdout)
        except ValueError:
            return judgement(
                settings, f"The walk {breakage(result) or 'broke off'}. {shortened(result.stderr)}".strip()
            )
        judged = judgement(settings, "" if seen["passed"] else seen["log"])
        return replace(judged, verdict=replace(judged.verdict, reason=seen["log"]), screenshot=seen["screenshot"])


def lacking(walk: Walk, backend: Backend | None) -> str:
    """A sentence on what this machine lacks to take these steps, or nothing."""
    if walk.serve and backend and backend.name == "portable":
        return "The portable sandbox can't run a server. Install bubblewrap, as with `apt install bubblewrap`."
    if not any(step.in_browser for step in walk.steps):
        return ""
    if not find_spec("playwright"):
        return f"A check in the browser needs an extra. {install_hint('browser')}"
    if not find_browser():
        return "There is no browser. Install Chromium, as with `apt install chromium`, or set SNAFFLE_BROWSER."
    return ""


def command() -> str:
    return shlex.join([str(PYTHON), "-I", "-S", str(DRIVER), find_browser(), os.pathsep.join(_libraries())])


def needs() -> list[str]:
    """What a sandbox must be able to read for a walk."""
    paths = [str(DRIVER), *_libraries()]
    if browser := find_browser():
        paths.append(str(Path(browser).resolve().parent))
    return paths


def find_browser() -> str:
    names = [os.environ["SNAFFLE_BROWSER"]] if os.environ.get("SNAFFLE_BROWSER") else BROWSERS
    return next(filter(None, map(shutil.which, names)), "")


@cache
def _libraries() -> list[str]:
    found = [spec for spec in map(find_spec, LIBRARIES) if spec and spec.origin]
    return sorted({str(Path(str(spec.origin)).parents[bool(spec.submodule_search_locations)]) for spec in found})
