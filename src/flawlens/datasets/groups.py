"""groups.csv: which images show the same part."""

from pathlib import Path

from flawlens.datasets.catalogue import Catalogue, fold
from flawlens.datasets.problems import Problems, some
from flawlens.formats.discovery import find_images
from flawlens.formats.labels.table import IMAGE_COLUMN
from flawlens.formats.tables import read_table

GROUP_FILES = ("groups.csv", "groups.xlsx")


def read_groups(folder: str | Path, *, with_missing: bool = False) -> dict[str, str]:
    """The group of each image that the folder's groups.csv names, by its posix path relative to the folder.

    `with_missing` adds the images that it names and that are not there, spelt as in the table.
    """
    folder, problems = Path(folder), Problems()
    tables = [path for path in folder.iterdir() if fold(path.name) in GROUP_FILES]
    if not tables:
        return {}
    catalogue = Catalogue(folder, (path.relative_to(folder).as_posix() for path in find_images(folder)))
    groups = assign_groups(tables, catalogue, problems)
    problems.raise_first()
    if with_missing:
        spellings = {fold(group): group for group in groups.values()}
        for image, group in (row for table in tables for row in _read_rows(table) if not catalogue.find(row[0])):
            groups[image] = spellings.get(fold(" ".join(group.split())), group)
    return groups


def assign_groups(tables: list[Path], catalogue: Catalogue, problems: Problems) -> dict[str, str]:
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for table, rows in problems.read_each("Groups", _read_rows, tables).items():
        unknown, grouped = [], [(image, " ".join(group.split())) for image, group in rows if group]
        if blank := [image for image, group in rows if not group]:  # As merged cells leave them.
            problems.warn(
                "Groups", f"{table} gives no group for {some(blank)}, so each stands alone. Fill in every row."
            )
        for image, group in grouped:
            group = spellings.setdefault(fold(group), group)
            names = catalogue.find(f"{table.parent.relative_to(catalogue.root).as_posix()}/{image}")
            if not names:
                unknown.append(image)
            for name in names:
                if groups.setdefault(name, group) != group:
                    problems.block(
                        "Groups",
                        f"{table} puts {name} in both {groups[name]} and {group}. Give each image one row, "
                        "with its path relative to the table.",
                    )
        if unknown:
            # A table that matches nothing would silently let views of one part cross a split.
            report = problems.block if len(unknown) == len(grouped) else problems.warn
            report("Groups", f"{table} names images that are not there: {some(unknown)}. Correct or remove these rows.")
    return groups


def _read_rows(table: Path) -> list[tuple[str, str]]:
    rows = read_table(table, [IMAGE_COLUMN, ("group", "part", "specimen")])
    return [(row["image"], row["group"]) for row in rows if row["image"]]
