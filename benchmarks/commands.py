"""Run a command in a process of its own, and measure it."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass
class Run:
    output: str
    seconds: float
    gigabytes: float


def python(*arguments):
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
    return Run(output, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)


def flawlens(*arguments):
    return python("-m", "flawlens", *arguments)
