"""Choose the device, and set the process up to use it well."""

import ctypes
import platform

import torch

from flawlens.errors import UsageError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def choose_device(wanted: str | None) -> torch.device:
    present = [name for name in ("cuda", "mps") if getattr(torch, name).is_available()] + ["cpu"]
    if wanted is not None and wanted not in present:
        raise UsageError(f"There is no device {wanted!r} here. Choose from: {', '.join(present)}.")
    torch.backends.cudnn.deterministic = True
    return torch.device(wanted or present[0])


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, and each step would fault all its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
