"""Inspect the files that a camera drops into a folder, each exactly once."""

import math
import shutil
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens import formats
from flawlens.api.arrivals import Arrival, Arrivals, Stamp, stamp_of
from flawlens.api.batch import WORKERS
from flawlens.api.growing_results import GrowingResults, growing_results
from flawlens.api.inspector import Outcome, file_hash
from flawlens.api.station import Station, copy_name
from flawlens.api.workspace import DISK_FULL, Desk
from flawlens.console import say
from flawlens.errors import FlawlensError, ImageError, UsageError
from flawlens.inference.model import Model
from flawlens.report.files import Extras
from flawlens.report.records import Record
from flawlens.scan import Scan

if TYPE_CHECKING:
    from flawlens.api.judging import GivenRules

MOST_TAKEN = 32
MOST_TAKEN_BYTES = 2**30
BLANK_END_BYTES = 4096
MOST_CRASHES = 3
"""One may be another file's fault, and a second bad luck."""


def watch(
    model: str | Path | Model,
    folder: str | Path,
    output: str | Path,
    *,
    spacing: str | float | Sequence[float] | None = None,
    threshold: float | None = None,
    rules: "GivenRules | None" = None,
    magnification: float | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
    probabilities: bool = False,
    memory: str | int | None = None,
    settle: float = 0.5,
    on_entry: Callable[[Record], object] = lambda entry: None,
    stop: threading.Event | None = None,
) -> None:
    """Inspect what is in `folder` and what arrives there, until interrupted or until `stop` is set.

    A file is taken when it has not changed for `settle` seconds. `on_entry` is given each entry once it is in the
    record. Called again with the same `output`, it goes on where it was. The other options are those of `inspect`.
    """
    folder, output, stop = Path(folder).resolve(), Path(output).resolve(), stop or threading.Event()
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the folder that the camera writes to.")
    if folder.is_relative_to(output):
        raise UsageError(f"The results in {output} would be mixed with the images. Choose another output folder.")
    if not 0 < settle < math.inf:
        raise UsageError(f"The time to settle must be above zero, not {settle}.")
    reading = {"spacing": spacing, "magnification": magnification, "raw_shape": raw_shape, "raw_dtype": raw_dtype}
    extras = Extras(probabilities)
    station = Station(model, reading=reading, threshold=threshold, rules=rules, memory=memory, extras=extras)
    with (
        growing_results(output, station) as results,
        closing(_Watcher(folder, settle, station, results, on_entry)) as watcher,
        suppress(KeyboardInterrupt),
    ):
        say(f"Watching {folder}. Results are in {output}. Stop with Ctrl+C.")
        while not stop.is_set():
            watcher.step()


@dataclass(frozen=True)
class _Taken:
    arrival: Arrival
    desk: Desk
    outcome: Future[Outcome]


class _Watcher:
    """Files are copied before they are read, so that the camera may reuse a name at once, and are entered in order."""

    def __init__(
        self,
        folder: Path,
        settle: float,
        station: Station,
        results: GrowingResults,
        on_entry: Callable[[Record], object],
    ) -> None:
        self._folder, self._station, self._results, self._on_entry = folder, station, results, on_entry
        self._workers = ThreadPoolExecutor(WORKERS)
        self._taken: deque[_Taken] = deque()
        self._desks = (Desk(results.scratch / str(number)) for number in count())
        self._arrivals = Arrivals(folder, settle, self._is_known, skip=results.folder, first=results.interrupted)

    def close(self) -> None:
        self._arrivals.close()
        self._workers.shutdown(cancel_futures=True)

    def step(self) -> None:
        self._arrivals.look()
        settled = self._arrivals.settled()
        while self._has_room() and (arrival := next(settled, None)):
            if not self._take(arrival, desk := next(self._desks)):
                shutil.rmtree(desk.folder)
        entries = []
        while self._taken and self._taken[0].outcome.done():
            entries.append(self._finish(self._taken.popleft()))
        self._results.update_tables()
        for entry in filter(None, entries):
            self._on_entry(entry)

    def _has_room(self) -> bool:
        return len(self._taken) < MOST_TAKEN and sum(each.arrival.stamp[-1] for each in self._taken) < MOST_TAKEN_BYTES

    def _is_known(self, name: str, stamp: Stamp) -> bool:
        return self._results.has(name, stamp) or any(
            (each.arrival.name, each.arrival.stamp) == (name, stamp) for each in self._taken
        )

    def _take(self, arrival: Arrival, desk: Desk) -> bool:
        name, source, copy = arrival.name, self._folder / arrival.name, desk.folder / copy_name(arrival.name)
        desk.folder.mkdir()
        try:
            shutil.copyfile(source, copy)
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            if arrival.is_overdue:
                self._arrivals.complain(f"{source} cannot be read ({error.strerror}). It is tried again until it can.")
            self._arrivals.put_off(arrival)
            return False
        if stamp_of(source) != arrival.stamp:
            return False
        if not arrival.is_overdue and _looks_unfinished(copy):
            self._arrivals.put_off(arrival)
            return False
        is_alone = all(each.arrival.name != name for each in self._taken)
        if is_alone and self._results.is_repeat(arrival, partial(file_hash, copy)):
            return False
        # A file that may have killed the last watch is inspected on its own, so that no other shares the blame.
        if crashes := self._results.crashes(arrival):
            wait(each.outcome for each in self._taken)
        read = partial(formats.read, **self._station.reading) if crashes < MOST_CRASHES else _give_up
        self._taken.append(_Taken(arrival, desk, self._workers.submit(self._inspect, arrival, copy, read, desk)))
        if crashes:
            wait([self._taken[-1].outcome])
        return True

    def _inspect(self, arrival: Arrival, copy: Path, read: Callable[[Path], Scan], desk: Desk) -> Outcome:
        with self._results.inspecting(arrival):
            return self._station.inspect(arrival.name, copy, read, desk)

    def _finish(self, taken: _Taken) -> Record | None:
        outcome, entry = taken.outcome.result(), None
        if outcome.cause is ImageError and not taken.arrival.is_overdue:
            self._arrivals.put_off(taken.arrival)
        elif not self._results.is_repeat(taken.arrival, lambda: outcome.record["file_hash"]):
            entry = self._results.add(taken.arrival, outcome)
        shutil.rmtree(taken.desk.folder, ignore_errors=True)
        return entry


def _give_up(path: Path) -> Scan:
    raise FlawlensError(
        f"{path} was being inspected at each of {MOST_CRASHES} crashes of the watch, and is not tried again. "
        "It may be damaged or need too much memory. Export it again, or give a lower --memory."
    )


def _looks_unfinished(path: Path) -> bool:
    """What a decoder would not notice: room that was reserved and not yet filled, or a PNG without its last chunk."""
    with path.open("rb") as file:
        is_png = file.read(4) == b"\x89PNG"
        file.seek(max(0, path.stat().st_size - BLANK_END_BYTES))
        end = file.read()
    return b"IEND" not in end if is_png else not any(end)
