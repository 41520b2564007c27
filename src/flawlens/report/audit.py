"""The audit of a data set as figures, as text for the terminal, and as a folder."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.datasets.audit import Audit
from flawlens.datasets.audit_content import Suspect
from flawlens.datasets.audit_groups import Family
from flawlens.datasets.audit_images import Examined, flaw_sides
from flawlens.datasets.problems import counted, some
from flawlens.formats.tables import write_table
from flawlens.report.audit_figures import figures
from flawlens.report.page import NO_VALUE, REPORT_FILE, number, write_page
from flawlens.units import format_spacing
from flawlens.version import __version__

FORMAT_VERSION = 1
GROUPS_FILE = "suggested-groups.csv"
RANKING_FILE, CLUSTERS_FILE = "label-ranking.csv", "clusters.csv"
Summary = dict[str, Any]

_PRINTED_PER_TOPIC = 3


def summarise(audit: Audit) -> Summary:
    """The content of check.json."""
    images, dataset = audit.images, audit.dataset
    labelled = sum(image.is_labelled for image in images)

    def families(found: list[Family]) -> list[dict[str, Any]]:
        return [{"images": family.names, "evidence": family.evidence, "splits": family.splits} for family in found]

    return {
        "format_version": FORMAT_VERSION,
        "flawlens": __version__,
        "data": audit.title,
        "usable": not any(problem.blocking for problem in audit.problems),
        "kind": dataset.kind,
        "notes": dataset.notes,
        "images": audit.found,
        "labelled": labelled,
        "sound": sum(image.is_sound for image in images),
        "unlabelled": len(images) - labelled,
        "unreadable": audit.found - len(images),
        "flaws": sum(len(image.flaws) for image in images),
        "groups": len({image.sample.group for image in images}),
        "splits": dict(Counter(image.split for image in images if image.split).most_common()),
        "classes": [_class_figures(number, name, images) for number, name in enumerate(dataset.classes) if number],
        "duplicates": families(audit.copies),
        "likely_groups": families(audit.likely_groups),
        "doubtful_labels": [_ranked(each) for each in audit.content.suspects],
        "clusters": [[image.name for image in members] for members in audit.content.clusters],
        "problems": [asdict(problem) for topic in audit.problems.by_topic() for problem in topic],
    }


def describe(audit: Audit, summary: Summary) -> str:
    """The audit for the terminal, with the first few problems of each kind."""
    lines = [f"{label:<15}{text}" for label, text in _facts(audit, summary)]
    if summary["classes"]:
        table = _class_table(summary)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += ["", *("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table)]
    if suspects := audit.content.suspects:
        lines += ["", f"Classes to look at again: {len(suspects):,}, ranked in {RANKING_FILE}"]
        lines += [
            f"  {s.image.name} is labelled {s.label}, but looks like {s.suggested}."
            for s in suspects[:_PRINTED_PER_TOPIC]
        ]
    for topic in audit.problems.by_topic():
        lines += ["", f"{'Error' if topic[0].blocking else 'Warning'}: {topic[0].topic}"]
        lines += [f"  {problem.message}" for problem in topic[:_PRINTED_PER_TOPIC]]
        if left_out := topic[_PRINTED_PER_TOPIC:]:
            lines.append(f"  ... and {len(left_out):,} more.")
    return "\n".join([*lines, "", _verdict(summary)])


def write_folder(folder: Path, audit: Audit, summary: Summary) -> None:
    (folder / "check.json").write_text(json.dumps(summary, indent=1), "utf-8")
    if audit.likely_groups:
        groups = {name: family.images[0].sample.group for family in audit.likely_groups for name in family.names}
        rows = [(image.name, groups.get(image.name, image.sample.group)) for image in audit.images]
        write_table(folder / GROUPS_FILE, ["image", "group"], rows)
    if ranking := list(map(_ranked, audit.content.ranking)):
        write_table(folder / RANKING_FILE, list(ranking[0]), ranking)
    if clustered := [(name, number) for number, names in enumerate(summary["clusters"], 1) for name in names]:
        write_table(folder / CLUSTERS_FILE, ["image", "cluster"], clustered)
    write_page(
        folder / REPORT_FILE,
        "audit.html",
        summary=summary,
        verdict=_verdict(summary),
        facts=_facts(audit, summary),
        class_table=_class_table(summary),
        topics=audit.problems.by_topic(),
        groups_file=GROUPS_FILE,
        ranking_file=RANKING_FILE,
        clusters_file=CLUSTERS_FILE,
        **figures(audit),
    )


def _ranked(each: Suspect) -> dict[str, Any]:
    return {"image": each.image.name, "label": each.label, "suggested": each.suggested, "doubt": round(each.doubt, 3)}


def _class_figures(class_number: int, name: str, images: Sequence[Examined]) -> dict[str, Any]:
    showing = [image for image in images if class_number in image.classes]
    flaws = np.concatenate([np.empty((0, 5)), *(image.flaws for image in showing)])
    lengths = flaw_sides(flaws[flaws[:, 0] == class_number]).max(axis=1)
    pixels = sum(sum(image.class_pixels.values()) for image in images)
    return {
        "number": class_number,
        "name": name,
        "images": len(showing),
        "splits": dict(Counter(image.split for image in showing if image.split)),
        "flaws": len(lengths),
        "pixel_share": sum(image.class_pixels.get(class_number, 0) for image in showing) / pixels if pixels else None,
        "size_px": np.percentile(lengths, [0, 50, 100]).tolist() if lengths.size else None,
    }


def _class_table(summary: Summary) -> list[list[str]]:
    """Headings, then a row for each class."""
    classes = summary["classes"]
    columns = {"Class": [row["name"] for row in classes], "Images": [f"{row['images']:,}" for row in classes]}
    if len(summary["splits"]) > 1:
        for split in summary["splits"]:
            columns[f"in {split}"] = [f"{row['splits'].get(split, 0):,}" for row in classes]
    if summary["kind"] == "masks":
        columns["Pixels, %"] = [number(100 * (row["pixel_share"] or 0)) for row in classes]
    if summary["flaws"]:
        columns["Flaws"] = [f"{row['flaws']:,}" for row in classes]
        for at, heading in enumerate(("Smallest, px", "Median, px", "Largest, px")):
            columns[heading] = [f"{row['size_px'][at]:,.0f}" if row["size_px"] else NO_VALUE for row in classes]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _facts(audit: Audit, summary: Summary) -> list[tuple[str, str]]:
    images = audit.images
    states = {
        "labelled with flaws" if summary["flaws"] else "labelled": summary["labelled"] - summary["sound"],
        "labelled as sound": summary["sound"],
        "not labelled": summary["unlabelled"],
        "unreadable": summary["unreadable"],
    }
    spacings = sorted({image.spacing for image in images if image.spacing}, key=min)
    axes = zip_longest(*(image.grid[::-1] for image in images), fillvalue=1)
    extents = [f"{_span(sorted(sizes))} px {word}" for sizes, word in zip(axes, ("wide", "high", "deep"), strict=False)]
    counts = [f"{count:,} {state}" for state, count in states.items() if count]
    facts = {
        "Images": f"{summary['images']:,}: {', '.join(counts)}" if counts[1:] else "".join(counts),
        "Labels": " ".join(summary["notes"]) or summary["kind"],
        "Split": ", ".join(f"{count:,} in {split}" for split, count in summary["splits"].items()),
        "Image size": ", ".join(extents),
        "Pixels": some(dict.fromkeys(image.pixel_type for image in images)),
        "Pixel size": _span(list(map(format_spacing, spacings))) if spacings else "unknown",
        "Groups": f"{summary['groups']:,}, as declared" if summary["groups"] < len(images) else "none declared",
        "Duplicates": _extent(audit.copies),
        "Likely groups": _extent(audit.likely_groups),
        "Clusters": ", ".join(str(len(names)) for names in summary["clusters"]) + " images" * bool(summary["clusters"]),
    }
    return [(label, text) for label, text in facts.items() if text]


def _span(ordered: Sequence[object]) -> str:
    return f"{ordered[0]} to {ordered[-1]}" if ordered[0] != ordered[-1] else str(ordered[0])


def _extent(families: list[Family]) -> str:
    if not families:
        return "none found"
    text = f"{counted(sum(len(family.images) for family in families), 'image')} in {counted(len(families), 'set')}"
    if grouped := sum(family.is_grouped for family in families):
        text += f"; {'all' if grouped == len(families) else counted(grouped, 'set')} within declared groups"
    return text


def _verdict(summary: Summary) -> str:
    errors = sum(problem["blocking"] for problem in summary["problems"])
    warnings = counted(len(summary["problems"]) - errors, "warning")
    if errors:
        return f"The data set cannot be used as it is: {counted(errors, 'error')}, {warnings}."
    return f"The data set can be used, with {warnings}." if summary["problems"] else "No problems found."
