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
    return [
        {"part": part} | _summed(views) | (_decided(views, rules["content"]) if rules else {}) | _by_labels(views)
        for part, views in parts.items()
    ]


def _summed(views: Sequence[ImageResult]) -> Record:
    def clarity(view: ImageResult) -> tuple[float, ...]:
        return view.totals.get("findings", 0) > 0, view.verdict == "reject", view.verdict == "review", view.score or 0

    clearest = max(views, key=clarity)
    return {
        "verdict": max((view.verdict for view in views), key=SEVERITY.index),
        "class": clearest.class_name,
        "score": clearest.score,
        "images": len(views),
        "errors": sum(view.verdict == "error" for view in views),
        "findings": sum(view.totals.get("findings", 0) for view in views),
    }


def _decided(views: Sequence[ImageResult], book: Record) -> Record:
    worst = max(views, key=lambda view: SEVERITY.index(view.verdict))
    if worst.verdict == "accept":
        return _if_complete(views, book)
    return {"rule": worst.rule, "reason": worst.error or f"{worst.name}: {worst.reason}"}


def _by_labels(views: Sequence[ImageResult]) -> Record:
    if not any(view.comparison and view.is_judged for view in views):
        return {}
    due = {view.totals.get("verdict_by_labels") for view in views}
    return {"verdict_by_labels": "reject" if "reject" in due else None if None in due else "accept"}


def _if_complete(accepted: Sequence[ImageResult], book: Record) -> Record:
    """Views that all pass accept their part only if they show all of it."""
    # A file that was saved twice, or a detector that gave its last frame again, shows no more of the part.
    different, needed = len({view.pixel_hash for view in accepted}), book.get("views_per_part", 1)
    if different < needed:
        copies = ", not counting copies" * (different < len(accepted))
        reason = f"only {different} of its {needed} views are here{copies}"
        return {"verdict": "review", "rule": TOO_FEW_VIEWS, "reason": reason}
    names = [rule["name"] for rule in book["rule"]]
    met = {name for view in accepted for name in (view.rule or "").split("; ")}
    if unchecked := "; ".join(name for name in names if name not in met):
        return {"verdict": "review", "rule": unchecked, "reason": f"{unchecked}: applies to none of the part's views"}
    return {"rule": "; ".join(names), "reason": None}
