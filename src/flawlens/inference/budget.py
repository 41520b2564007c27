"""How much memory a run may use."""

import re
from pathlib import Path

import psutil

from flawlens.errors import UsageError

LIBRARY_BYTES = 350_000_000
"""What a process holds with its libraries and a model loaded, before any pixels."""
TORCH_BYTES = 500_000_000
BLOCK_SHARE = 0.7
"""Of the rest, this much goes to blocks; the remainder is for findings, tables and the allocator's slack."""
FREE_SHARE = 0.6
LEAST_BLOCK_BYTES = 50_000_000

_SIZE = re.compile(r"(\d+(?:[.,]\d+)?)\s*([mgt])(i?)b?")
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def parse_memory(memory: str | int) -> int:
    """Bytes, from a number of bytes or text such as "4GB" or "512MiB"."""
    if not isinstance(memory, str):
        return int(memory)
    if not (match := _SIZE.fullmatch(memory.strip().lower())):
        raise UsageError(f"The memory {memory!r} is not a size. Write it like 800MB or 4GB.")
    return round(float(match[1].replace(",", ".")) * (1024 if match[3] else 1000) ** ("mgt".index(match[2]) + 2))


def format_memory(size: float) -> str:
    """Rounded up, so that a size which is recommended is enough."""
    return f"{-(-size // 10**8) / 10:g}GB" if size > 10**9 else f"{-(-size // 10**7) * 10:g}MB"


def library_bytes(runtime: str) -> int:
    return LIBRARY_BYTES + TORCH_BYTES * (runtime == "torch")


def safe_memory() -> int:
    """A share of what is free, on this PC and in the container around this process."""
    limits = [text for path in _CONTAINER_LIMITS if path.is_file() and (text := path.read_text().strip()).isdecimal()]
    free = min([psutil.virtual_memory().available, *map(int, limits)])
    return int(free * FREE_SHARE)


def block_memory(memory: int | None = None, libraries: int = LIBRARY_BYTES) -> int:
    """What all blocks together may take of a budget. `libraries` is what the processes that share it hold anyway."""
    if memory is None:
        return max(int((safe_memory() - libraries) * BLOCK_SHARE), LEAST_BLOCK_BYTES)
    if memory < (least := libraries + LEAST_BLOCK_BYTES / BLOCK_SHARE):
        raise UsageError(
            f"A memory of {format_memory(memory)} is too little: the program itself takes up to "
            f"{format_memory(libraries)}. Allow {format_memory(least)} or more."
        )
    return int((memory - libraries) * BLOCK_SHARE)
