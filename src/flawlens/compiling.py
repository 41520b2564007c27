"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles on first use, releases the GIL, and caches the machine code wherever Numba finds a writable folder.

    Fast maths stays off: it lets a loop's vector body and scalar tail round differently, and a block would then
    differ from the whole.
    """
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        return numba.njit(function, nogil=True, error_model="numpy")


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel's inner loop, which is vectorised only if it calls nothing."""
    return numba.njit(function, error_model="numpy", forceinline=True)


def borrowing(function: Callable[..., Any]) -> Any:
    """As `inlined`, for a part that reads arrays and makes none. Counting references would cost more than its work.

    Numba has no public switch for that. Should it drop `_nrt`, compiling fails by name, and `inlined` does the same.
    """
    return numba.njit(function, error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]
