"""What each kind of label is read from, and into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flawlens.datasets.catalogue import SPLITS, fold, own_folders
from flawlens.datasets.choices import Choices
from flawlens.datasets.dataset import Dataset, Kind, Sample
from flawlens.datasets.layout import Layout
from flawlens.datasets.legend import BACKGROUND, FLAW, IGNORE, Legend, canonical, number_classes
from flawlens.datasets.problems import Problems
from flawlens.errors import ImageError
from flawlens.scan import Scan

SOUND_FOLDERS = ("good", "ok", "sound")


@dataclass(frozen=True, eq=False)
class Source:
    """A data folder with the user's options. `names` are the images chosen."""

    layout: Layout
    names: list[str]
    choices: Choices
    trained: Legend | None
    read: Callable[..., Scan]
    problems: Problems

    @property
    def root(self) -> Path:
        return self.layout.root

    @property
    def whole(self) -> bool:
        return len(self.names) == len(self.layout.catalogue.names)

    def sample(self, name: str) -> Sample:
        """The image alone, to which a reader adds its labels."""
        return Sample(name, self.root / name, name, partial(self.read, self.root / name))

    def number(self, labels: Iterable[str], declared: Iterable[str] = ()) -> Legend:
        """Number named classes, after the user's renaming and with the `declared` ones first."""
        order = [self._meaning(label) for label in declared]
        return number_classes({label: self._meaning(label) for label in labels}, order, self.trained, self.root)

    def _meaning(self, label: str) -> str:
        meanings = self.choices.meanings
        if stated := meanings.get(fold(label)):
            return stated
        if canonical(label) in (BACKGROUND, IGNORE):
            return label
        if "one-class" in self.choices.readings:
            return FLAW
        trained = self.trained.meaning(label) if self.trained and label in self.trained.numbers else label
        return meanings.get("other", trained)


def make_dataset(samples: list[Sample], kind: Kind, legend: Legend, notes: list[str]) -> Dataset:
    return Dataset(samples, legend.classes, kind, legend.stored(), notes)


def class_folder(name: str) -> str | None:
    """The outermost folder of an image's path that could name a class."""
    return next((folder for folder in own_folders(name) if fold(folder) not in SPLITS), None)


def grid_of(sample: Sample) -> tuple[int, ...] | None:
    """None for an unreadable image, which is reported when it is used: one bad file must not stop an evaluation."""
    try:
        return sample.read().grid
    except ImageError:
        return None


def size_text(grid: tuple[int, ...]) -> str:
    return "×".join(map(str, reversed(grid)))
