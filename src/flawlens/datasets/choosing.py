"""Choose which of a folder's kinds of label to read, and read it."""

from dataclasses import replace

from flawlens.datasets.catalogue import class_folder
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.from_classes import from_classes
from flawlens.datasets.from_masks import from_masks
from flawlens.datasets.from_shapes import from_shapes
from flawlens.datasets.label_files import LabelFiles, read_label_files, tie_to_images
from flawlens.datasets.legend import BACKGROUND
from flawlens.datasets.problems import counted, some
from flawlens.datasets.source import Source
from flawlens.errors import UsageError
from flawlens.formats.labels.registry import FORMATS


def read_labels(source: Source) -> Dataset:
    files = read_label_files(source)
    chosen, passed_over = _choose(source, files)
    if chosen == "masks":
        dataset = from_masks(source)
    elif chosen == "folders":
        folders = {name: [folder] for name in source.names if (folder := class_folder(name))}
        dataset = from_classes(folders, "its folder", source)
    elif chosen is None:
        if not source.names:
            raise UsageError(f"{source.root} holds no images. Give the folder that holds the images and their labels.")
        dataset = unlabelled(source)
    else:
        tied = tie_to_images(chosen, files, source)
        tags = {name: list(annotation.tags) for name, (_, annotation) in tied.items()}
        if any(tags.values()) and not any(annotation.shapes for _, annotation in tied.values()):
            dataset = from_classes(tags, some(path.name for path in files.found[chosen]), source)
        else:
            dataset = from_shapes(chosen, files, tied, source)
    reported = {problem.message for problem in source.problems}
    for path, message in files.unread.items():
        if message not in reported and (chosen in (None, "folders") or path in files.broken):
            source.problems.warn("Files that were not read as labels", message)
    for other in passed_over:
        dataset.notes.append(f"The {FORMATS[other].title} labels are not used. To use them, pass --labels {other}.")
    return _with_sound_images(dataset, source)


def unlabelled(source: Source) -> Dataset:
    return Dataset([source.sample(name) for name in source.names], (BACKGROUND,), "none")


def _choose(source: Source, files: LabelFiles) -> tuple[str | None, list[str]]:
    """The most detailed kind of label, and the others. Among equally detailed ones the user must pick."""
    detail = {name: _detail(name, files) for name in files.found}
    if source.layout.masks or source.layout.orphans:
        detail["masks"] = 3
    if len({class_folder(name) for name in source.layout.catalogue.names} - {None}) > 1:
        detail["folders"] = -1
    if wanted := source.choices.source:
        if wanted not in detail:
            found = f"It has: {', '.join(detail)}." if detail else "It has no labels."
            raise UsageError(
                next(iter(files.unread.values()), f"{source.root} has no labels of the kind {wanted}. {found}")
            )
        return wanted, []
    if source.by_image and (of_images := {name: rank for name, rank in detail.items() if rank in (1, -1)}):
        detail = of_images
    best = [name for name in detail if detail[name] == max(detail.values())]
    if best[1:]:
        options = " or ".join(f"--labels {name}" for name in best)
        raise UsageError(f"{source.root} holds several kinds of label, which may disagree. Pass {options}.")
    if best in ([], ["folders"]):
        # The only label file may be the broken one; folder names must not quietly take its place.
        for path, message in files.unread.items():
            if path in files.broken or path.stem.lower() in ("labels", "annotations"):
                raise UsageError(message)
    return (best[0] if best else None), [name for name in files.found if name not in best]


def _detail(format_name: str, files: LabelFiles) -> int:
    annotations = [annotation for content in files.found[format_name].values() for annotation in content.annotations]
    kinds = {shape.kind for annotation in annotations for shape in annotation.shapes}
    return 3 if kinds - {"box"} else 2 if kinds else 1 if any(annotation.tags for annotation in annotations) else 0


def _with_sound_images(dataset: Dataset, source: Source) -> Dataset:
    """Add the images that have no label but that the user has declared sound."""
    if dataset.kind not in ("masks", "boxes") or any(problem.blocking for problem in source.problems):
        return dataset
    labelled = {sample.name for sample in dataset.samples}
    sound = [source.sample(name) for name in source.names if name not in labelled and source.is_declared_sound(name)]
    for sample in sound:
        dataset.samples.append(
            replace(sample, boxes=(), mask_reader=sample.blank_mask if dataset.kind == "masks" else None)
        )
    if sound:
        dataset.notes.append(
            f"Counted as sound without a label: {counted(len(sound), 'image')}, such as {sound[0].name}."
        )
    return dataset
