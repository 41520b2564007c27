"""What is wrong with a data set, collected so that one pass can report all of it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from os import cpu_count
from typing import TypeVar

from flawlens.errors import FlawlensError, UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Problem:
    """A `blocking` problem stops training and evaluation; any other is a warning."""

    topic: str
    message: str
    blocking: bool


class Problems(list[Problem]):
    def block(self, topic: str, message: str) -> None:
        self.append(Problem(topic, message, blocking=True))

    def warn(self, topic: str, message: str) -> None:
        self.append(Problem(topic, message, blocking=False))

    @contextmanager
    def blocking_errors(self, topic: str) -> Iterator[None]:
        try:
            yield
        except FlawlensError as error:
            self.block(topic, str(error))

    def read_each(self, topic: str, read: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
        """Read the items on threads. One that fails is recorded and left out."""

        def attempt(item: Item) -> tuple[Item, Result | FlawlensError]:
            try:
                return item, read(item)
            except FlawlensError as error:
                return item, error.with_traceback(None)

        results = {}
        with ThreadPoolExecutor(min(cpu_count() or 1, 4)) as pool:
            for item, result in pool.map(attempt, items):
                if isinstance(result, FlawlensError):
                    self.block(topic, str(result))
                else:
                    results[item] = result
        return results

    def by_topic(self) -> list[list[Problem]]:
        """Blocking topics first, otherwise in the order found."""
        topics: dict[tuple[bool, str], list[Problem]] = {}
        for problem in sorted(dict.fromkeys(self), key=lambda problem: not problem.blocking):
            topics.setdefault((problem.blocking, problem.topic), []).append(problem)
        return list(topics.values())

    def raise_first(self) -> None:
        blocking = [problem.message for problem in dict.fromkeys(self) if problem.blocking]
        if blocking:
            more = f" (`flawlens check` lists this and {len(blocking) - 1} more.)" if blocking[1:] else ""
            raise UsageError(blocking[0] + more)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(names: Iterable[object], limit: int = 3) -> str:
    """The first few names, and how many more there are."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if texts[limit:] else "")
