"""Where tasks run: on Dask's threads, or on the workers of a Dask scheduler. Dask is imported only when needed."""

import pickle
import sys
import threading
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

from flawlens.console import say
from flawlens.errors import UsageError
from flawlens.inference import budget
from flawlens.version import __version__

T = TypeVar("T")

CONNECT_SECONDS = 15
WORKER_WAIT_SECONDS = 3600
KEPT_OPEN = 4


class Workers(Protocol):
    def map(self, function: Callable[[Any], T], items: Sequence[Any], tasks: int, tick: Callable[[], None]) -> list[T]:
        """`function` of each item, at most `tasks` at once. `tick` is called as each one finishes."""

    def everywhere(self, function: Callable[[], None]) -> None:
        """Call `function` once in each process that runs tasks."""


class Threads:
    def map(self, function: Callable[[Any], T], items: Sequence[Any], tasks: int, tick: Callable[[], None]) -> list[T]:
        from concurrent.futures import ThreadPoolExecutor

        import dask.threaded

        graph = task_graph(function, items)
        after_each = (None, None, None, lambda *_: tick(), None)
        # With a pool of its own, no task is still running when an error or Ctrl-C reaches the caller.
        with ThreadPoolExecutor(tasks) as pool:
            return list(dask.threaded.get(graph, list(graph), pool=pool, callbacks=[after_each]))

    def everywhere(self, function: Callable[[], None]) -> None:
        function()


def task_graph(function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> dict[Any, Any]:
    """Keys are numbered, which makes Dask work through neighbouring blocks while their pixels are cached."""
    from dask.task_spec import Task

    name = f"block-{uuid.uuid4().hex}"
    keys = [(name, f"{number:09}") for number in range(len(items))]
    return {key: Task(key, function, *shared, item) for key, item in zip(keys, items, strict=True)}


@dataclass(frozen=True)
class Cluster:
    """A connection to a scheduler. `block_memory` is what the blocks on all `threads` may take together."""

    client: Any
    threads: int
    block_memory: int

    def map(self, function: Callable[[Any], T], items: Sequence[Any], tasks: int, tick: Callable[[], None]) -> list[T]:
        import cloudpickle
        from dask.task_spec import DataNode, TaskRef
        from distributed import as_completed

        # Packed, the function travels once per worker, and the scheduler never opens the model or the scan.
        packed = f"function-{uuid.uuid4().hex}"
        graph = task_graph(call_packed, items, TaskRef(packed))
        futures = self.client.get({packed: DataNode(packed, cloudpickle.dumps(function))} | graph, [*graph], sync=False)
        results = dict.fromkeys(graph)
        try:
            with self.explaining():
                for future in as_completed(futures, loop=self.client.loop):
                    results[future.key] = future.result()
                    future.release()
                    tick()
        finally:
            self.client.cancel(futures)
        return list(results.values())  # type: ignore[arg-type]

    def in_order(self, function: Callable[[Any], T], items: Iterable[Any], ahead: int) -> Generator[T, None, None]:
        """`function` of each item, with at most `ahead` results waiting."""
        import cloudpickle

        packed = cloudpickle.dumps(function)
        submitted = (self.client.submit(_call_with_packed, packed, cloudpickle.dumps(i), pure=False) for i in items)
        pending = deque(islice(submitted, ahead))
        try:
            while pending:
                with self.explaining():
                    result = pending.popleft().result()
                pending.extend(islice(submitted, 1))
                yield result
        finally:
            self.client.cancel(list(pending))

    def everywhere(self, function: Callable[[], None]) -> None:
        # A worker that has just died needs nothing more.
        self.client.run(function, on_error="ignore")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            raise ClusterError("Workers keep dying. Give them more memory, or give a lower --memory.") from error
        except (CancelledError, CommClosedError) as error:
            raise ClusterError("The connection to the scheduler was lost. Start it again.") from error

    def require_shared(self, path: Path) -> None:
        if not all(self.client.run(Path.exists, path, on_error="ignore").values()):
            raise UsageError(f"Not every worker can see {path}. Use storage that all of them mount at the same path.")


class ClusterError(UsageError):
    """The cluster failed, whatever the image."""


@contextmanager
def connect(address: str, memory: int | None, libraries: int) -> Iterator[Cluster]:
    """`memory` is for this process and all workers together. Without it, each worker's own limit counts."""
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}. Start one, or check the address.") from error
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.")
            try:
                client.wait_for_workers(1, WORKER_WAIT_SECONDS)
            except TimeoutError as error:
                raise UsageError(f"No worker joined {address}. Start some with `dask worker {address}`.") from error
        workers = client.run(_describe, on_error="return").values()
        if any(isinstance(worker, Exception) or worker[0] != __version__ for worker in workers):
            raise UsageError(f"Not every worker of {address} has flawlens {__version__}. Install it on all of them.")
        threads = sum(count for _, count, _ in workers)
        per_thread = min(budget.block_memory(limit, libraries) // count for _, count, limit in workers)
        if memory is not None:
            per_thread = min(per_thread, budget.block_memory(memory, (len(workers) + 1) * libraries) // threads)
        yield Cluster(client, threads, per_thread * threads)


def _describe(dask_worker: Any) -> tuple[str, int, int | None]:
    """Version, threads and memory. Dask pauses a worker at 80 % of its limit."""
    limit = dask_worker.memory_manager.memory_limit
    return __version__, dask_worker.state.nthreads, int(limit * 0.75) if limit else None


def worker_threads() -> int:
    """How many threads this process may compute on, if it is a Dask worker; otherwise 0, for as many as it likes."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker().state.nthreads
    return 0


def call_packed(packed: bytes, item: Any) -> Any:
    return pickle.loads(packed)(item)


def _call_with_packed(packed: bytes, item: bytes) -> Any:
    return call_packed(packed, pickle.loads(item))


_opened: OrderedDict[str, Any] = OrderedDict()
_opening = threading.RLock()


def opened_once(key: str, open_: Callable[[], T]) -> T:
    """For what travels to workers by reference, such as a model: each process opens it once."""
    with _opening:
        if key not in _opened:
            _opened[key] = open_()
        _opened.move_to_end(key)
        if len(_opened) > KEPT_OPEN:
            _opened.popitem(last=False)
        return _opened[key]
