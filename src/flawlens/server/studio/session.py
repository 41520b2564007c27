"""The parts of a running studio, which its routes share."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import locket
from fastapi import Depends, Request

from flawlens.errors import UsageError
from flawlens.inference.card import ModelCard, read_card
from flawlens.inference.model import load
from flawlens.report.ledger import RECORD_FILE, Ledger
from flawlens.server.studio.images import Images, Place
from flawlens.server.studio.jobs import Jobs
from flawlens.server.studio.preview import Preview
from flawlens.server.studio.project import Folder
from flawlens.server.studio.results import Results
from flawlens.server.studio.store import LabelStore
from flawlens.weights import ENCODERS, find_weights


@dataclass(frozen=True)
class Options:
    """Those of `flawlens.studio`, with absolute paths, since jobs run within the data folder."""

    labels: str | None = None
    rules: Path | None = None
    model: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    weights: Path | None = None
    from_scratch: bool = False


class Session:
    def __init__(self, folder: Folder, ledger: Ledger, options: Options) -> None:
        self.folder, self.ledger, self.options = folder, ledger, options
        self.images, self.jobs = Images(folder.files.root, folder.names), Jobs(folder.files)
        self.store = LabelStore(folder, self.images)
        weights = None if options.from_scratch else find_weights(ENCODERS["pyramid"], options.weights)
        self.preview = Preview(self.images, self.store, weights)
        self._given = load(options.model).card if options.model else None
        self._results, self._lock = lru_cache(1)(Results), threading.Lock()

    def model(self) -> tuple[str, ModelCard] | None:
        """What to inspect with, named as from within the data folder."""
        if trained := self.jobs.latest("train"):
            return trained.relative_to(self.images.root).as_posix(), read_card(trained)
        return (str(self.options.model), self._given) if self._given else None

    def results(self) -> Results | None:
        with self._lock:
            return self._results(folder, self.ledger) if (folder := self.jobs.latest("inspect")) else None


@contextmanager
def open_session(root: Path, options: Options) -> Iterator[Session]:
    folder = Folder(root, options.labels)
    with ExitStack() as stack:
        try:
            stack.enter_context(locket.lock_file(folder.files.folder / "lock", timeout=0))
        except locket.LockError as error:
            raise UsageError(f"{root} is open in another studio. Use its page, or stop it first.") from error
        session = Session(folder, stack.enter_context(Ledger(folder.files.folder / RECORD_FILE)), options)
        stack.callback(session.jobs.stop)
        session.jobs.resume()
        yield session


def _session(request: Request) -> Session:
    return request.app.state.session


Studio = Annotated[Session, Depends(_session)]


def _place(studio: Studio, image: str, z: int | None = None) -> Place:
    studio.images.grid(place := Place(image, z))  # Refuses any that is not in the folder.
    return place


At = Annotated[Place, Depends(_place)]
