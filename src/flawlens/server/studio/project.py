"""The folder's kind of label, its classes and its scale."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from flawlens.console import say
from flawlens.datasets.catalogue import fold
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.from_studio import StudioLabels, own_labels
from flawlens.datasets.legend import BACKGROUND, FLAW, IGNORE, MAX_CLASSES, canonical
from flawlens.datasets.opening import open_source
from flawlens.datasets.problems import Problems, counted
from flawlens.datasets.studio_files import LabelKind, Project, StudioFiles, read_stored
from flawlens.errors import UsageError
from flawlens.outputs import write_atomically

GOOD = "good"
FIRST_CLASSES = {"masks": [BACKGROUND, FLAW], "boxes": [BACKGROUND, FLAW], "classes": [BACKGROUND, GOOD, FLAW]}


class Folder:
    """A data folder. `labels` reads it as `train` does, and is replaced whenever the project changes."""

    def __init__(self, root: Path, reading: str | None) -> None:
        self.files, self._source = StudioFiles(root), open_source(root, Problems(), labels=reading)
        self.names = [name for name in self._source.names if name.encode(errors="replace").decode() == name]
        self._lock = threading.RLock()
        if left_out := len(self._source.names) - len(self.names):
            say(f"Leaving out {counted(left_out, 'image')} whose name is not valid Unicode. Rename such files.")
        if not self.names:
            raise UsageError(f"{root} holds no images. Give the folder that holds the images to be labelled.")
        stored = read_stored(Project, self.files.project) if self.files.project.exists() else None
        own = self._own_labels(stored.kind if stored else None)
        project = stored or Project(kind="masks" if own.kind == "none" else own.kind, classes={})
        try:
            self.files.folder.mkdir(exist_ok=True)
            self._store(project, own)
        except OSError as error:
            raise UsageError(f"{root} cannot be written to ({error.strerror}). Work on a copy of it.") from error

    @property
    def kind(self) -> LabelKind:
        return self.labels.project.kind

    def use_kind(self, kind: LabelKind) -> None:
        with self._lock:
            self._store(self.labels.project.model_copy(update={"kind": kind}), self._own_labels(kind))

    def set_spacing(self, millimetres: float | None) -> None:
        with self._lock:
            self._update(spacing_mm=millimetres)

    def add_class(self, name: str) -> int:
        with self._lock:
            classes = self.labels.classes
            if len(classes) == MAX_CLASSES:
                raise UsageError(f"There can be no more than {MAX_CLASSES - 1} classes.")
            self._update(classes=self.labels.project.classes | {self.kind: [*classes, _unused(name, classes)]})
            return len(classes)

    def rename_class(self, old: str, new: str) -> None:
        """In every kind of label that has it."""
        with self._lock:
            project = self.labels.project
            if old not in self.labels.classes[1:]:
                raise UsageError(f"There is no class {old} to rename. Reload the page.")
            sharing = [name for names in project.classes.values() if old in names for name in names if name != old]
            new = _unused(new, sharing)
            renamed = {old: new} | {was: new if now == old else now for was, now in project.renamed.items()}
            kinds = {kind: [new if n == old else n for n in names] for kind, names in project.classes.items()}
            self._update(classes=kinds, renamed=renamed)

    def number_of(self, name: str) -> int:
        """The number of a model's class, which is added if it is new here."""
        with self._lock:
            numbers = {fold(known): number for number, known in enumerate(self.labels.classes)}
            for spelling in map(fold, (name, self.labels.project.renamed.get(name, name))):
                if spelling in numbers:
                    return numbers[spelling]
            return self.add_class(name)

    def _own_labels(self, kind: LabelKind | None) -> Dataset:
        source = replace(self._source, problems=Problems())
        own = own_labels(source, by_image=kind == "classes")
        source.problems.raise_first()
        return own

    def _update(self, **changes: Any) -> None:
        self._store(self.labels.project.model_copy(update=changes), self.labels.own)

    def _store(self, project: Project, own: Dataset) -> None:
        """All classes are listed, so that the stored numbers keep their meaning whatever becomes of the own labels."""
        classes = StudioLabels(self.files, project, own).classes
        classes = classes if classes[1:] else FIRST_CLASSES[project.kind]
        project = project.model_copy(update={"classes": project.classes | {project.kind: classes}})
        write_atomically(self.files.project, project.model_dump_json(indent=1).encode())
        self.labels = StudioLabels(self.files, project, own)


def _unused(name: str, taken: list[str]) -> str:
    if not name.strip() or fold(canonical(name)) in (IGNORE, *map(fold, taken)):
        raise UsageError(f"A class cannot be called '{name}'. Choose a name that is not in use.")
    return canonical(name)
