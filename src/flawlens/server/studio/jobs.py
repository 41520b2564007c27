"""Runs `train` and `inspect` in a child process, one at a time. All that is known of a job is in its folder."""

import json
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, Literal

from fastapi import HTTPException

from flawlens.datasets.studio_files import StudioFiles
from flawlens.inference.card import CARD_FILE
from flawlens.outputs import write_atomically
from flawlens.report.records import RESULTS_FILE
from flawlens.server.studio.worker import ERROR_FILE, REQUEST_FILE

Verb = Literal["train", "inspect"]
OUTPUTS: dict[Verb, Path] = {"train": Path("model", CARD_FILE), "inspect": Path("results", RESULTS_FILE)}
"""The file whose presence shows that a job has succeeded."""
LOG_FILE = "log.txt"
LOSS_LINE = re.compile(r"^Step (\d+): loss ([\d.]+)(?:, on validation (\d+\.\d+))?", re.MULTILINE)


class Jobs:
    def __init__(self, files: StudioFiles) -> None:
        self._files, self._lock = files, threading.RLock()
        self._process: subprocess.Popen | None = None
        self._folder, self._began = files.folder, 0.0

    def start(self, verb: Verb, **arguments: Any) -> None:
        """Paths among the `arguments` are relative to the data folder, so that it can be moved."""
        with self._lock:
            if self._is_running():
                raise HTTPException(409, "Another job is still running. Wait for it, or cancel it.")
            folder = self._files.folder / verb / str(max((int(job.name) for job in self._all(verb)), default=0) + 1)
            output = folder.relative_to(self._files.root) / OUTPUTS[verb].parent
            request = {"format_version": 1, "verb": verb, "arguments": arguments | {"output": output}}
            folder.mkdir(parents=True)
            write_atomically(folder / REQUEST_FILE, json.dumps(request, default=str).encode())
            self._launch(folder)

    def resume(self) -> None:
        """Take up a job that ended with the last studio. It goes on from its checkpoint."""
        for verb, output in OUTPUTS.items():
            for folder in self._all(verb)[-1:]:
                is_open = not (folder / output).exists() and not (folder / ERROR_FILE).exists()
                if is_open and (folder / REQUEST_FILE).exists() and not self._is_running():
                    self._launch(folder)

    def cancel(self) -> None:
        with self._lock:
            if self._is_running():
                self.stop()
                shutil.rmtree(self._folder)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def latest(self, verb: Verb) -> Path | None:
        """The output folder of the last job that succeeded."""
        outputs = (folder / OUTPUTS[verb] for folder in reversed(self._all(verb)))
        return next((output.parent for output in outputs if output.exists()), None)

    def status(self, verb: Verb) -> dict[str, Any] | None:
        """Of the last job."""
        with self._lock:
            if not (folders := self._all(verb)):
                return None
            folder = folders[-1]
            running = self._is_running() and folder == self._folder
            state = "running" if running else "done" if (folder / OUTPUTS[verb]).exists() else "failed"
            return {
                "number": int(folder.name),
                "state": state,
                "seconds": time.monotonic() - self._began if running else None,
                "minutes": json.loads(_text(folder / REQUEST_FILE) or "{}").get("arguments", {}).get("minutes"),
                "curve": _curve(_text(folder / LOG_FILE)),
                "error": _text(folder / ERROR_FILE) or f"It ended early, perhaps for lack of memory. See {folder}.",
            }

    def _launch(self, folder: Path) -> None:
        self.stop()
        # With -P, no file in the data folder can pass for a Python module.
        command = [sys.executable, "-P", "-m", "flawlens.server.studio.worker", str(folder.absolute())]
        with (folder / LOG_FILE).open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self._files.root, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        self._folder, self._began = folder, time.monotonic()

    def _is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _all(self, verb: Verb) -> list[Path]:
        folders = (path for path in (self._files.folder / verb).glob("*") if path.name.isdecimal())
        return sorted(folders, key=lambda path: int(path.name))


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.exists() else ""


def _curve(log: str) -> list[tuple[int, float, float | None]]:
    """Step, loss and validation loss. A run in several parts counts each from 1."""
    points: list[tuple[int, float, float | None]] = []
    before = 0
    for step, loss, validation in LOSS_LINE.findall(log):
        if points and before + int(step) < points[-1][0]:
            before = points[-1][0]
        points.append((before + int(step), float(loss), float(validation) if validation else None))
    return points
