"""Number the classes, the same way as a trained model did."""

from dataclasses import dataclass
from typing import Any

from flawlens.datasets.catalogue import fold
from flawlens.datasets.dataset import UNLABELLED
from flawlens.datasets.problems import some
from flawlens.errors import UsageError
from flawlens.formats.labels.annotation import class_name

LEGEND_VERSION = 1
BACKGROUND, IGNORE, FLAW = "background", "ignore", "flaw"
MAX_CLASSES = UNLABELLED


@dataclass(frozen=True)
class Legend:
    """`numbers` gives the class of each mask value, colour, label name or folder/; None stands for "not labelled"."""

    classes: tuple[str, ...]
    numbers: dict[str, int | None]

    def stored(self) -> dict[str, Any]:
        return {"format_version": LEGEND_VERSION, "classes": list(self.classes), "numbers": self.numbers}

    @classmethod
    def restore(cls, stored: dict[str, Any] | None) -> "Legend | None":
        if not stored:
            return None
        if stored.get("format_version", LEGEND_VERSION) != LEGEND_VERSION or "classes" not in stored:
            raise UsageError("The model's record of its classes comes from another version. Update flawlens.")
        return cls(tuple(stored["classes"]), stored.get("numbers", {}))

    def meaning(self, key: str) -> str:
        number = self.numbers[key]
        return IGNORE if number is None else self.classes[number]


def canonical(name: str) -> str:
    """Tools spell the two reserved names with underscores, as in _background_ and __ignore__."""
    name = class_name(name)
    bare = fold(name).strip("_ ")
    return bare if bare in (BACKGROUND, IGNORE) else name


def number_classes(meanings: dict[str, str], order: list[str], trained: Legend | None, where: object) -> Legend:
    """Number the class names in `meanings`: as in `trained`, or else as in `order` and then as they come."""
    meanings = {key: canonical(name) for key, name in meanings.items()}
    spellings: dict[str, str] = {}
    for name in (*(trained.classes if trained else (BACKGROUND, *map(canonical, order))), *meanings.values()):
        if name != IGNORE:
            spellings.setdefault(fold(name), name)
    classes = tuple(spellings.values())
    if len(classes) > MAX_CLASSES:
        raise UsageError(f"{where} has over {MAX_CLASSES - 1} classes. Merge some, or pass --labels one-class.")
    numbers = {name: number for number, name in enumerate(spellings)}
    if trained:
        new, classes = classes[len(trained.classes) :], trained.classes
        used = {fold(name) for name in meanings.values()} - {BACKGROUND, IGNORE}
        if len(used) == len(new) == len(classes) - 1 == 1 and FLAW in (new[0], classes[1]):
            numbers[fold(new[0])] = 1
        elif new:
            key = next(key for key, name in meanings.items() if fold(name) == fold(new[0]))
            raise UsageError(
                f"{where} has classes that the model does not know: {some(new)}. The model has "
                f'{some(classes[1:], 10)}. Say which is meant, as in --labels "{key}={classes[-1]}", '
                f'or leave it out with --labels "{key}=ignore".'
            )
    return Legend(classes, {key: numbers.get(fold(name)) for key, name in meanings.items()})
