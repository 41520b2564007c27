"""What each kind of label is read from, and into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flawlens.datasets.catalogue import class_folder, fold
from flawlens.datasets.choices import Choices
from flawlens.datasets.dataset import Dataset, Kind, Sample
from flawlens.datasets.layout import Layout
from flawlens.datasets.legend import BACKGROUND, FLAW, IGNORE, Legend, canonical, number_classes
from flawlens.datasets.problems import Problems
from flawlens.errors import ImageError
from flawlens.formats import registry
from flawlens.formats.guards import blaming
from flawlens.scan import Scan

SOUND_NAMES = ("good", "ok", "sound")


@dataclass(frozen=True, eq=False)
class Source:
    """A data folder with the user's options. `names` are the images chosen. `by_image` asks for a class per image."""

    layout: Layout
    names: list[str]
    choices: Choices
    trained: Legend | None
    read: Callable[..., Scan]
    problems: Problems
    by_image: bool = False

    @property
    def root(self) -> Path:
        return self.layout.root

    @property
    def whole(self) -> bool:
        return len(self.names) == len(self.layout.catalogue.names)

    def sample(self, name: str) -> Sample:
        """The image alone, to which a reader adds its labels."""
        return Sample(name, self.root / name, name, partial(self.read, self.root / name))

    def is_declared_sound(self, name: str) -> bool:
        """Whether an image without a label is sound all the same."""
        return "unlabelled-sound" in self.choices.readings or fold(class_folder(name) or "") in SOUND_NAMES

    def number(self, labels: Iterable[str], *, declared: Iterable[str] = ()) -> Legend:
        """Number the classes of these labels, with the `declared` ones first."""
        meanings = {label: self.meaning(label) for label in labels}
        return number_classes(meanings, list(map(self.meaning, declared)), self.trained, self.root)

    def meaning(self, label: str) -> str:
        meanings = self.choices.meanings
        if stated := meanings.get(fold(label)):
            return stated
        if canonical(label) in (BACKGROUND, IGNORE):
            return label
        any_flaw = BACKGROUND if self.by_image and fold(label) in SOUND_NAMES else FLAW
        if "one-class" in self.choices.readings:
            return any_flaw
        if self.trained and label in self.trained.numbers:
            return self.trained.meaning(label)
        # A model that knows only "flaw" is asked to find every flaw, whatever it is called.
        return meanings.get("other", any_flaw if self.trained and self.trained.classes == (BACKGROUND, FLAW) else label)


def make_dataset(samples: list[Sample], kind: Kind, legend: Legend, notes: list[str]) -> Dataset:
    return Dataset(samples, legend.classes, kind, legend.stored(), notes)


def no_flaws(where: object) -> str:
    return (
        f"The labels of {where} mark no flaw at all, so there is only one class. Label the flaws, or add flawed parts."
    )


def grid_of(sample: Sample) -> tuple[int, ...] | None:
    """None for an unreadable image, which is reported when it is used: one bad file must not stop an evaluation."""
    try:
        if sample.path and sample.path.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp"):
            with blaming(sample.path):
                return registry.ask(sample.path, "read_grid") or sample.read().grid
        return sample.read().grid
    except ImageError:
        return None


def size_text(grid: tuple[int, ...]) -> str:
    return "×".join(map(str, reversed(grid)))
