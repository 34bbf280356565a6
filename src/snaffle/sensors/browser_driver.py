"""Starts an app, takes some steps through it, and tells what it saw. It runs as a script, inside the sandbox.

browser_driver.py BROWSER LIBRARIES          one walk, as JSON in $SNAFFLE_WALK; prints JSON
browser_driver.py BROWSER LIBRARIES FILE     each of the "checks" in FILE; prints text
"""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playwright.sync_api import Page

START_SECONDS = 30
STEP_SECONDS = 5
SHOWN = 600


class StepFailed(Exception):
    pass


class Driver:
    def __init__(self, browser: str, port: int, stack: ExitStack) -> None:
        self.browser, self.port, self.stack = browser, port, stack
        self.log: list[str] = []
        self.crashes: list[str] = []

    @cached_property
    def page(self) -> "Page":
        from playwright.sync_api import sync_playwright

        browser = self.stack.enter_context(sync_playwright()).chromium.launch(executable_path=self.browser)
        page = browser.new_page(base_url=f"http://localhost:{self.port}", viewport={"width": 1024, "height": 768})
        page.set_default_timeout(STEP_SECONDS * 1000)
        page.set_default_navigation_timeout(START_SECONDS * 1000)
        page.on("pageerror", lambda error: self.crashes.append(f"Uncaught in the page: {clip(error.message)}"))
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("console", lambda said: self.heard(said.type, said.text, said.location["url"]))
        return page

    def heard(self, kind: str, text: str, place: str) -> None:
        if kind == "error" and not place.endswith("/favicon.ico") and len(self.log) < 200:
            self.log.append(f"   console error: {clip(text)}")

    def take(self, do: str, on: str = "", text: str = "", body: str = "", status: int | None = None) -> str:
        """Take one step, and return what was seen."""
        if do == "run":
            done = subprocess.run(["bash", "-c", f"exec 2>&1; {on}"], input=body.encode(), stdout=subprocess.PIPE)
            return answered(done.returncode, done.stdout, status or 0, text)
        if do == "request":
            return self.request(on, text, body, status)
        if do == "open":
            response = self.page.goto(on)
            return answered(response.status, b"", status, "") if response else ""
        if do in ("see", "lack"):
            return self.look(on or "body", text, wanted=do == "see")
        target = self.page.locator(on or "body").first
        actions: dict[str, Callable[[], object]] = {
            "click": target.click,
            "fill": lambda: target.fill(text),
            "select": lambda: target.select_option(text),
            "press": lambda: (target if on else self.page.keyboard).press(text),
        }
        actions[do]()
        return ""

    def look(self, selector: str, text: str, wanted: bool) -> str:
        from playwright.sync_api import TimeoutError

        visible = self.page.locator(selector).filter(visible=True)
        try:
            visible.filter(has_text=text or None).first.wait_for(state="visible" if wanted else "hidden")
        except TimeoutError:
            shown = clip(" | ".join(visible.all_inner_texts()))
            raise StepFailed(
                f"{selector} shows {shown!r}" if visible.count() else f"no {selector} is visible"
            ) from None
        return clip(" | ".join(visible.all_inner_texts()), 150)

    def request(self, line: str, text: str, body: str, status: int | None) -> str:
        from http.client import HTTPConnection

        method, _, path = line.strip().rpartition(" ")
        kind = "json" if body.lstrip().startswith(("{", "[")) else "x-www-form-urlencoded"
        connection = HTTPConnection("localhost", self.port, timeout=START_SECONDS)
        connection.request(
            method.upper() or "GET", path, body.encode() or None, {"Content-Type": f"application/{kind}"}
        )
        response = connection.getresponse()
        return answered(response.status, response.read(2**24), status, text)

    def screenshot(self) -> str:
        with suppress(Exception):
            if "page" in vars(self):
                return base64.b64encode(self.page.screenshot(type="jpeg", quality=60)).decode()
        return ""


def answered(status: int, content: bytes, wanted: int | None, text: str) -> str:
    said = content.decode(errors="replace")
    seen = f"status {status}: {clip(said)}" if said.strip() else f"status {status}"
    if text not in said or (status >= 400 if wanted is None else status != wanted):
        raise StepFailed(seen)
    return seen


def clip(text: str, room: int = SHOWN) -> str:
    text = " ".join(text.split())
    return text if len(text) <= room else f"{text[: room // 2]} … {text[-room // 2 :]}"


def answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("localhost", port), 1):
        return True
    return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def serving(command: str, port: int, output: IO[bytes], seconds: float) -> Iterator[None]:
    if answers(port):
        raise StepFailed(f"Port {port} is in use already. Stop the server that was left running.")
    app = subprocess.Popen(
        ["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
    )
    try:
        deadline = time.monotonic() + seconds
        while not answers(port):
            if app.poll() or time.monotonic() > deadline:  # Status 0 may have left the server in the background.
                why = f"it ended with status {app.returncode}" if app.poll() else f"{seconds:g} seconds went by"
                raise StepFailed(f"The app never started: `{command}` did not open port {port}, and {why}.")
            time.sleep(0.05)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(app.pid, signal.SIGKILL)
        app.wait()


def walk(browser: str, plan: dict[str, Any]) -> dict[str, Any]:
    port = plan.get("port") or free_port()
    os.environ.update(PORT=str(port), PYTHONUNBUFFERED="1")
    with tempfile.TemporaryFile() as output, ExitStack() as stack:
        driver, passed = Driver(browser, port, stack), False
        try:
            if plan.get("serve"):
                stack.enter_context(serving(plan["serve"], port, output, plan.get("patience", START_SECONDS)))
            for number, step in enumerate(plan["steps"], 1):
                about = " ".join(str(step[key]) for key in ("do", "on", "text", "status") if step.get(key))
                driver.log.append(f"{number}. {clip(about, 200)}")
                if seen := driver.take(**step):
                    driver.log.append(f"   {seen}")
            passed = True
        except Exception as error:
            driver.log.append(f"   FAILED: {clip(str(error) or repr(error))}")
        screenshot = driver.screenshot()
        log, passed = [*driver.log, *driver.crashes[:5]], passed and not driver.crashes
        output.seek(max(0, output.seek(0, os.SEEK_END) - SHOWN))
        if not passed and (said := output.read().decode(errors="replace").strip()):
            log.append(f"The app said:\n{said}")
        return {"passed": passed, "log": "\n".join(log).strip(), "screenshot": screenshot}


def main(browser: str, libraries: str, file: str = "") -> None:
    sys.path += libraries.split(os.pathsep)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("It timed out."))  # Unlike a kill, this stops the app.
    if not file:
        plan = json.loads(os.environ.pop("SNAFFLE_WALK"))
        signal.setitimer(signal.ITIMER_REAL, plan["seconds"])
        print(json.dumps(walk(browser, plan)))
        return
    for check in json.loads(Path(file).read_bytes())["checks"]:
        seen = walk(browser, check)
        print(f"Criterion {check.get('criterion')} {'passes' if seen['passed'] else 'fails'}:\n{seen['log']}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
