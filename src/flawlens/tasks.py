"""The tasks that judge an image as a whole. Each has a module of one name in every layer; see docs/architecture.md."""

from importlib import import_module
from types import ModuleType
from typing import Literal

TaskName = Literal["segment", "detect", "classify", "anomaly"]

IMAGE_TASKS = {"classify": "classification", "anomaly": "anomaly"}


def module(layer: Literal["datasets", "training", "inference", "evaluation"], task: str) -> ModuleType:
    """Imported only now, so that no command waits for a task that it does not use."""
    return import_module(f"flawlens.{layer}.{IMAGE_TASKS[task]}")
