"""This process's place among those that `torchrun` started. Without torchrun, it is the only one."""

import os


def _read(name: str, alone: int) -> int:
    # Other launchers set RANK and WORLD_SIZE too, for jobs that have nothing to do with each other.
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else alone


def process_count() -> int:
    return _read("WORLD_SIZE", 1)


def rank() -> int:
    return _read("RANK", 0)


def local_rank() -> int:
    return _read("LOCAL_RANK", 0)


def leads() -> bool:
    """Only the leader talks and writes files."""
    return rank() == 0
