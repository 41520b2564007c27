"""Choose the device, and set the process up to use it well."""

import ctypes
import platform

import torch

from flawlens.errors import UsageError
from flawlens.training.launch import local_rank, process_count

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def choose_device(wanted: str | None) -> torch.device:
    """Under torchrun, each process has a GPU of its own, and Apple's cannot be used."""
    accelerators = ("cuda", "mps") if process_count() == 1 else ("cuda",)
    present = [name for name in accelerators if getattr(torch, name).is_available()] + ["cpu"]
    if wanted is not None and wanted not in present:
        raise UsageError(f"There is no device {wanted!r} here. Choose from: {', '.join(present)}.")
    torch.backends.cudnn.deterministic = True
    if (wanted or present[0]) != "cuda":
        return torch.device(wanted or present[0])
    if local_rank() >= torch.cuda.device_count():
        raise UsageError(
            f"There are more processes than the {torch.cuda.device_count()} GPU(s) of this PC. "
            "Give torchrun `--nproc-per-node gpu`, or train with `--device cpu`."
        )
    torch.cuda.set_device(local_rank())
    return torch.device("cuda", local_rank())


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, and each step would fault all its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
