"""How much memory a run may use."""

import re
from pathlib import Path

import psutil

from flawlens.errors import UsageError

LIBRARY_BYTES = 350_000_000
"""What a process holds with its libraries and a model loaded, before any pixels."""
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


def safe_memory() -> int:
    """A share of what is free, on this PC and in the container around this process."""
    limits = [text for path in _CONTAINER_LIMITS if path.is_file() and (text := path.read_text().strip()).isdecimal()]
    free = min([psutil.virtual_memory().available, *map(int, limits)])
    return max(int(free * FREE_SHARE), least_memory(LEAST_BLOCK_BYTES))


def block_memory(memory: int, *, processes: int = 1) -> int:
    """What all blocks together may take of a budget that `processes` share."""
    if memory < (least := least_memory(LEAST_BLOCK_BYTES, processes=processes)):
        among = f" for {processes} processes" if processes > 1 else ""
        raise UsageError(f"The memory is too little{among}. Give --memory {format_memory(least)} or more.")
    return int((memory - processes * LIBRARY_BYTES) * BLOCK_SHARE)


def least_memory(block_bytes: float, *, processes: int = 1) -> int:
    """The budget that leaves `block_bytes` for blocks."""
    return int(block_bytes / BLOCK_SHARE) + 1 + processes * LIBRARY_BYTES
