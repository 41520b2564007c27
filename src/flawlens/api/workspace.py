"""Where a run works until it is finished, so that the same command can take it up again."""

import errno
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import locket

from flawlens.console import say
from flawlens.errors import UsageError
from flawlens.outputs import publish, require_vacant, write_atomically
from flawlens.report.records import RESULTS_FILE

FORMAT_VERSION = 1
DONE_FILE = "done.json"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Desk:
    """The place of one image. Its `files` are laid out as they will be in the results folder."""

    folder: Path

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def rows(self) -> Path:
        return self.folder / "findings.jsonl"

    @property
    def copy(self) -> Path:
        return self.folder / "copy"

    def stages(self, identity: str) -> Path:
        """For the blocks of the scan that `identity` stands for. Those of any other scan are discarded."""
        for earlier in self.folder.glob("stages-*"):
            if earlier.name != f"stages-{identity}":
                shutil.rmtree(earlier)
        return self.folder / f"stages-{identity}"

    def recall(self, identity: str) -> Any:
        """What `finish` was given for the same scan, if its files are as they were left. Otherwise they are cleared."""
        if (self.folder / DONE_FILE).is_file():
            done = json.loads((self.folder / DONE_FILE).read_bytes())
            if (done["identity"], done["sizes"]) == (identity, self._sizes()):
                return done["outcome"]
            (self.folder / DONE_FILE).unlink()
        shutil.rmtree(self.files, ignore_errors=True)
        self.files.mkdir(parents=True, exist_ok=True)
        return None

    def finish(self, identity: str, outcome: Any) -> None:
        done = {"identity": identity, "sizes": self._sizes(), "outcome": outcome}
        write_atomically(self.folder / DONE_FILE, json.dumps(done, default=str).encode())
        self.tidy("stages-*")

    def tidy(self, pattern: str) -> None:
        for folder in self.folder.glob(pattern):
            shutil.rmtree(folder, ignore_errors=True)

    def _sizes(self) -> list[int]:
        """Files that a power cut caught in the system's cache come back empty."""
        return sorted(path.stat().st_size for path in (self.rows, *self.files.rglob("*")) if path.is_file())


@dataclass(frozen=True)
class Workspace:
    """Each `run` has its own desks, which the tasks of a killed run with other settings cannot reach."""

    folder: Path
    run: str

    @property
    def results(self) -> Path:
        """Becomes the output folder."""
        return self.folder / "results"

    def desk(self, stem: str) -> Desk:
        return Desk(self.folder / f"run-{self.run}" / digest(stem))

    @property
    def has_progress(self) -> bool:
        return any(any(self.folder.glob(f"run-{self.run}/*/{name}")) for name in (DONE_FILE, "stages-*"))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:20]


@contextmanager
def resumable(output: Path, settings: Any) -> Iterator[Workspace]:
    """`output` appears only when all went well. Until then, work is kept beside it for a run with equal `settings`."""
    require_vacant(output)
    target = output.resolve()
    space = Workspace(target.with_name(f".{target.name}.unfinished"), digest([FORMAT_VERSION, settings]))
    again = f"Give the same command again to resume, or delete {space.folder} to give up."
    is_kept, lock = True, ExitStack()
    try:
        space.folder.mkdir(parents=True, exist_ok=True)
        lock.enter_context(locket.lock_file(space.folder / "lock", timeout=0))
        _take_up(space)
        yield space
    except locket.LockError as error:
        raise UsageError(f"Another run is writing {output}. Wait for it, or choose another output folder.") from error
    except BaseException as error:
        if is_kept := space.has_progress:
            shutil.rmtree(space.results, ignore_errors=True)
            say(f"What is done so far has been kept. {again}")
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            remedy = "Free some space, and give the same command again"
            raise UsageError(f"{output} cannot be written: the disk is full ({error.strerror}). {remedy}.") from error
        if isinstance(error, OSError):
            raise UsageError(
                f"{output} cannot be written ({error.strerror or error}). Check the disk, or choose another folder."
            ) from error
        raise
    else:
        try:
            publish(space.results, output, last=RESULTS_FILE)
        except (OSError, UsageError) as error:
            raise UsageError(
                f"{output} was taken meanwhile. Move the finished results out of {space.results}."
            ) from error
        is_kept = False
    finally:
        lock.close()
        if not is_kept:
            shutil.rmtree(space.folder, ignore_errors=True)


def _take_up(space: Workspace) -> None:
    if space.has_progress:
        say("Resuming an unfinished run: inputs are checked, and what is done is not done again.")
    for other in space.folder.glob("run-*"):
        if other.name != f"run-{space.run}":
            say("An unfinished run had another model or other settings, so this one starts afresh.")
            shutil.rmtree(other, ignore_errors=True)
    shutil.rmtree(space.results, ignore_errors=True)
    space.results.mkdir()
