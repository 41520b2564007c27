"""One verdict per part, over all its views."""

from collections import defaultdict
from collections.abc import Sequence

from flawlens.measure.rules.verdicts import SEVERITY, TOO_FEW_VIEWS
from flawlens.report.records import ImageResult, Record


def part_rows(images: Sequence[ImageResult], rules: Record | None) -> list[Record]:
    """The rows of parts.csv. An image in no group is a part of its own. `rules` are as results.json has them."""
    needed = rules["content"].get("views_per_part", 1) if rules else 1
    if needed == 1 and not any(image.part for image in images):
        return []
    parts = defaultdict(list)
    for image in images:
        parts[image.part or image.name].append(image)
    return [{"part": part} | _summed(views) | _decided(views, needed, bool(rules)) for part, views in parts.items()]


def _summed(views: Sequence[ImageResult]) -> Record:
    clearest = max(views, key=lambda view: (view.totals.get("findings", 0) > 0, view.score or 0))
    return {
        "verdict": max((view.verdict for view in views), key=SEVERITY.index),
        "class": clearest.class_name,
        "score": clearest.score,
        "images": len(views),
        "errors": sum(view.verdict == "error" for view in views),
        "findings": sum(view.totals.get("findings", 0) for view in views),
    }


def _decided(views: Sequence[ImageResult], needed: int, with_rules: bool) -> Record:
    if not with_rules:
        return {}
    worst = max(views, key=lambda view: SEVERITY.index(view.verdict))
    # A file that was saved twice, or a detector that gave its last frame again, shows no more of the part.
    different = len({view.pixel_hash for view in views})
    if worst.verdict != "accept":
        row = {"rule": worst.rule, "reason": worst.error or f"{worst.name}: {worst.reason}"}
    elif different < needed:
        reason = f"only {different} of its {needed} views are here" + ", not counting copies" * (different < len(views))
        row = {"verdict": "review", "rule": TOO_FEW_VIEWS, "reason": reason}
    else:
        met = dict.fromkeys(name for view in views for name in (view.rule or "").split("; "))
        row = {"rule": "; ".join(met), "reason": None}
    by_labels = {view.totals.get("verdict_by_labels") for view in views}
    if any("found" in view.totals for view in views):
        row["verdict_by_labels"] = "reject" if "reject" in by_labels else None if None in by_labels else "accept"
    return row
