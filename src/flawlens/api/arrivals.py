"""Notice the files that arrive in a folder, once they have stopped changing."""

import heapq
import os
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import watchfiles

from flawlens.api.inputs import other_contents
from flawlens.console import say
from flawlens.formats.discovery import is_image, is_stray, is_zarr

TICK_SECONDS = 0.05
SWEEP_SHARE = 0.1
"""Of one core, at most this much goes into looking through the folder, however many files it holds."""
SWEEP_PAUSE_SECONDS = 1
MOST_WAITING = 10_000
"""A longer backlog is left in the folder until there is room."""
PATIENCE = 20
"""A file that looks unfinished is given this many times the usual time to settle."""

Stamp = list[int]


def stamp_of(path: str | Path) -> Stamp | None:
    """What changes when the file is written or replaced. None for anything but a file that is there."""
    try:
        state = os.stat(path)  # noqa: PTH116  (A sweep cannot afford a Path for each file.)
    except OSError:
        return None
    return [state.st_mtime_ns, state.st_ctime_ns, state.st_size] if stat.S_ISREG(state.st_mode) else None


@dataclass(frozen=True, order=True)
class Arrival:
    """A file that has had this `stamp` for a while. If it `is_overdue`, nobody is likely to finish it."""

    due: float
    stamp: Stamp
    name: str
    is_overdue: bool = field(default=False, compare=False)


class Arrivals:
    """The system's notices make it quick. Sweeps find what came meanwhile, and on shares, which send no notices.

    Times are this process's own, since the clock of a share may be wrong. Only waiting files are held in memory.
    The files named `first` come before all others.
    """

    def __init__(
        self, folder: Path, settle: float, is_known: Callable[[str, Stamp], bool], *, skip: Path, first: Iterable[str]
    ) -> None:
        self._folder, self._settle, self._is_known, self._skip = folder, settle, is_known, skip
        self._waiting: dict[str, Stamp] = {}
        self._by_time: list[Arrival] = []
        self._notices = _notices(folder)
        self._sweep = self._files_in("")
        self._next_sweep = 0.0
        self.complain = lru_cache(maxsize=100)(say)  # Each message once, not in every sweep.
        for name in first:
            self._consider(name)

    def close(self) -> None:
        self._notices.close()

    def look(self) -> None:
        """Takes a tick."""
        for path in next(self._notices):
            name = path.relative_to(self._folder)
            if not any(self._is_left_out(self._folder / parent) for parent in name.parents[:-1]):
                self._consider(name.as_posix())
        if time.monotonic() >= self._next_sweep and len(self._waiting) < MOST_WAITING:
            self._sweep_on()

    def settled(self) -> Iterator[Arrival]:
        """Oldest first. Each is given once, unless it changes or is put off."""
        while self._by_time and self._by_time[0].due <= time.monotonic():
            arrival = heapq.heappop(self._by_time)
            if self._waiting.get(arrival.name) != arrival.stamp:
                continue
            del self._waiting[arrival.name]
            if stamp_of(self._folder / arrival.name) == arrival.stamp:
                yield arrival
            else:
                self._consider(arrival.name)

    def put_off(self, arrival: Arrival) -> None:
        """Give it again when it is overdue, or when it has changed."""
        if arrival.name not in self._waiting:
            self._wait(replace(arrival, due=time.monotonic() + (PATIENCE - 1) * self._settle, is_overdue=True))

    def _sweep_on(self) -> None:
        """A tick's worth, so that a large folder holds up no image."""
        started, used, pause = time.monotonic(), time.thread_time(), 0
        for name in self._sweep:
            self._consider(name)
            if time.monotonic() - started > TICK_SECONDS:
                break
        else:
            self._sweep, pause = self._files_in(""), SWEEP_PAUSE_SECONDS
        self._next_sweep = started + max((time.thread_time() - used) / SWEEP_SHARE, pause)

    def _consider(self, name: str) -> None:
        stamp = stamp_of(f"{self._folder}/{name}")
        is_new = stamp != self._waiting.get(name)
        if stamp and is_new and not self._is_known(name, stamp) and is_image(self._folder / name):
            self._wait(Arrival(time.monotonic() + self._settle, stamp, name))

    def _wait(self, arrival: Arrival) -> None:
        self._waiting[arrival.name] = arrival.stamp
        heapq.heappush(self._by_time, arrival)

    def _files_in(self, prefix: str) -> Iterator[str]:
        folder = self._folder / prefix
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        yield prefix + entry.name
                    elif not self._is_left_out(folder / entry.name):
                        yield from self._files_in(f"{prefix}{entry.name}/")
        except OSError as error:
            self.complain(f"{folder} cannot be listed ({error.strerror}). It is tried again until it can.")

    def _is_left_out(self, folder: Path) -> bool:
        if folder == self._skip or is_stray(folder):
            return True
        with suppress(OSError):
            if contents := "a Zarr store, which is not one file" if is_zarr(folder) else other_contents(folder):
                self.complain(f"Leaving out {folder}: it holds {contents}.")
                return True
        return False


def _notices(folder: Path) -> Generator[set[Path], None, None]:
    """What changed during each tick."""
    tick = round(1000 * TICK_SECONDS)
    # They end when a share goes away or the system allows no more watches, and the sweeps carry on alone.
    with suppress(OSError, RuntimeError):
        for changes in watchfiles.watch(
            folder,
            watch_filter=None,
            debounce=tick,
            step=10,
            rust_timeout=tick,
            yield_on_timeout=True,
            force_polling=False,
        ):
            yield {Path(path) for _, path in changes}
    while True:
        time.sleep(TICK_SECONDS)
        yield set()
