"""Read a folder's label files, and tie each annotation to its image."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from flawlens.datasets.catalogue import LABEL_FOLDER, fold
from flawlens.datasets.choices import CLASS_FILES
from flawlens.datasets.groups import GROUP_FILES
from flawlens.datasets.layout import in_folder
from flawlens.datasets.problems import counted, some
from flawlens.datasets.source import Source
from flawlens.errors import UsageError
from flawlens.formats.labels.annotation import Annotation, BrokenLabels, LabelFile
from flawlens.formats.labels.registry import FORMATS, read_label_file

Tied = dict[str, tuple[Path, Annotation]]
"""The annotation of each chosen image, with the file that it comes from."""


@dataclass(frozen=True, eq=False)
class LabelFiles:
    """`found` holds the files of each format. `unread` says what is wrong with each file that may be meant as labels,
    of which the `broken` ones surely or probably are."""

    found: dict[str, dict[Path, LabelFile]]
    unread: dict[Path, str]
    broken: set[Path]


def read_label_files(source: Source) -> LabelFiles:
    found: dict[str, dict[Path, LabelFile]] = defaultdict(dict)
    unread, broken = {}, set()
    for path in source.layout.documents:
        if fold(path.name) in (*CLASS_FILES, *GROUP_FILES):
            continue
        namesakes = _namesakes(path, source)
        try:
            result = read_label_file(path)
        except UsageError as error:
            unread[path] = str(error)
            if isinstance(error, BrokenLabels):
                broken.add(path)
            continue
        if result is None:
            if namesakes:
                unread[path] = f"{path} is named after an image but holds no labels. Export it again, or move it away."
        elif result[0] != "yolo" or namesakes or in_folder(path.relative_to(source.root).as_posix(), LABEL_FOLDER):
            found[result[0]][path] = result[1]
    return LabelFiles(dict(found), unread, broken)


def tie_to_images(format_name: str, files: LabelFiles, source: Source) -> Tied:
    format_, problems, chosen = FORMATS[format_name], source.problems, set(source.names)
    for path, message in files.unread.items():
        namesakes = _namesakes(path, source)
        if path.suffix.lower() in format_.suffixes and (not namesakes or chosen.intersection(namesakes)):
            # Most folders have other tables, but a broken file of any other kind may hold the missing labels.
            (problems.warn if format_name == "table" else problems.block)("Label files that cannot be read", message)

    tied: Tied = {}
    for path, content in files.found[format_name].items():
        for remark in content.remarks:
            problems.warn("Labels given twice", remark)
        missing = []
        for annotation in content.annotations:
            names = _images_meant(path, annotation, format_.per_image, source)
            if not names and annotation.embedded and source.whole:
                tied[path.relative_to(source.root).as_posix()] = path, annotation
            elif not names:
                missing.append(annotation.image or path.stem)
            elif not chosen.intersection(names):
                continue
            elif names[1:]:
                message = f"{path} labels {annotation.image or path.stem}, which could be {some(names)}."
                problems.block("Unpaired files", f"{message} Rename the images, or give their whole paths.")
            elif names[0] in tied and (
                annotation.shapes or tied[names[0]][1].shapes or annotation.tags != tied[names[0]][1].tags
            ):
                places = " and ".join(map(str, dict.fromkeys([tied[names[0]][0], path])))
                problems.block("Labels given twice", f"{names[0]} is labelled twice, in {places}. Keep one of them.")
            else:
                tied[names[0]] = path, annotation
        if missing and source.whole:
            problems.warn(
                "Unpaired files",
                f"{path} labels {counted(len(missing), 'image')} that {source.root} does not hold: {some(missing)}. "
                "Copy the images into that folder to use their labels.",
            )
    if not any(content.annotations for content in files.found[format_name].values()):
        raise UsageError(f"{some(files.found[format_name], 1)} labels no image yet. Add the labels, or move it away.")
    if not tied:
        raise UsageError(
            f"None of the images in {source.root} is named in {some(files.found[format_name], 1)}. "
            "Put the labelled images into that folder, under the names that they had when they were labelled."
        )
    return tied


def _namesakes(path: Path, source: Source) -> list[str]:
    return source.layout.catalogue.namesakes(path.relative_to(source.root).with_suffix("").as_posix())


def _images_meant(path: Path, annotation: Annotation, per_image: bool, source: Source) -> list[str]:
    """A file's own name counts for more than the name inside it, which goes stale when files are renamed."""
    namesakes = _namesakes(path, source) if per_image else []
    if len(namesakes) == 1:
        return namesakes
    catalogue, folder = source.layout.catalogue, path.parent.relative_to(source.root).as_posix()
    for reference in filter(None, [annotation.image, annotation.alias]):
        if names := catalogue.find(f"{folder}/{reference}"):
            return names
    return namesakes
