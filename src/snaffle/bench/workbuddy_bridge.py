"""Runs WorkBuddy's CompositeVerifier on one task, in the Python that has it. Usage: TASK_FOLDER TRIAL_FOLDER

The verifier expects a Harbor environment. This one writes each request as a line of JSON, and snaffle answers it.
"""

import asyncio
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO


class BridgeEnvironment:
    capabilities = SimpleNamespace(mounted=False)
    default_user = None

    def __init__(self, requests: TextIO, system: object) -> None:
        self._requests, self.os = requests, system

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> SimpleNamespace:
        return SimpleNamespace(**self._ask("exec", command=command, cwd=cwd, env=env, seconds=timeout_sec))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        self._ask("upload_dir", source=Path(source_dir).absolute(), target=target_dir)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        self._ask("upload_file", source=Path(source_path).absolute(), target=target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        self._ask("download_dir", source=source_dir, target=Path(target_dir).absolute())

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        self._ask("download_file", source=source_path, target=Path(target_path).absolute())

    def _ask(self, call: str, **given: object) -> dict[str, Any]:
        print(json.dumps({"call": call, **given}, default=str), file=self._requests, flush=True)
        answer: dict[str, Any] = json.loads(sys.stdin.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer


def main() -> None:
    requests = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the verifier prints is no request.
    task = import_module("harbor.models.task.task").Task(sys.argv[1], disable_verification=True)
    paths = import_module("harbor.models.trial.paths").TrialPaths(trial_dir=Path(sys.argv[2]))
    paths.verifier_dir.mkdir(parents=True)
    verifier = import_module("workbuddy_bench.judge").CompositeVerifier(
        task=task,
        trial_paths=paths,
        environment=BridgeEnvironment(requests, task.config.environment.os),
        verifier_env={
            name: value for name, value in os.environ.items() if name.startswith(("WORKBUDDY_", "WEB_BENCH_"))
        },
    )
    asyncio.run(verifier.verify())


if __name__ == "__main__":
    main()
