"""What the viewer draws over a picture as lines: boxes, the zones of the rules, and the flaws that break them."""

import heapq
from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from flawlens.evaluation.comparison import Comparison
from flawlens.findings import Finding, Inspection

if TYPE_CHECKING:
    from flawlens.measure.rules.verdicts import Judgement

Mark = tuple[str, int, int, int, int, int]
"""Kind ("finding", "breach", "missed" or "false"), class number, x_min, y_min, x_max, y_max."""

MOST_MARKS = 100
MOST_BOXES = 2000


def mark(kind: str, finding: Finding) -> Mark:
    (top, left), (bottom, right) = finding.start[-2:], finding.stop[-2:]
    return kind, finding.class_number, left, top, right, bottom


def extent(mark: Mark) -> int:
    return max(mark[4] - mark[2], mark[5] - mark[3])


def singled_out(comparison: Comparison | None, judgement: "Judgement | None") -> list[Mark]:
    """The largest missed flaws and false calls; without labels, the worst of the flaws that break a rule."""
    if comparison:
        faults: Iterable[Any] = ((kind, n, *box[1::-1], *box[:1:-1]) for kind, n, box, _ in comparison.faults)
        return heapq.nlargest(MOST_MARKS, faults, key=extent)
    culprits = chain.from_iterable(breach.worst(MOST_MARKS // 4) for breach in judgement.breaches) if judgement else ()
    return list(islice(dict.fromkeys(mark("breach", flaw) for flaw in culprits), MOST_MARKS))


def outlines(inspection: Inspection, comparison: Comparison | None, judgement: "Judgement | None") -> dict[str, Any]:
    """Boxes are (class number, x_min, y_min, x_max, y_max), and the corners of zones (x, y)."""

    def boxes(findings: Iterable[Finding]) -> list[tuple[Any, ...]]:
        best = heapq.nlargest(MOST_BOXES, findings, key=lambda finding: finding.score)
        return [mark("", finding)[1:] for finding in best]

    return {
        "boxes": boxes(inspection.findings if inspection.mask is None else ()),
        "trueBoxes": boxes(comparison.flaws if comparison and comparison.truth is None else ()),
        "zones": [(zone.name, zone.corners[:, ::-1].tolist()) for zone in (judgement.zones if judgement else ())],
    }
