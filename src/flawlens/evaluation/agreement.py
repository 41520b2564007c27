"""The verdicts of a model against those that the same rules give on the labels."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from flawlens.evaluation.pod import share_at_most

VERDICTS = ("accept", "review", "reject", "error")


def summarise_verdicts(judged: Iterable[tuple[str, str, str | None]]) -> dict[str, Any]:
    """Each of `judged` is a name, its verdict, and its verdict by the labels, or None where they do not settle it."""
    rows = list(judged)
    counts = Counter((by_labels, verdict) for _, verdict, by_labels in rows)
    table = {truth: {verdict: counts[truth, verdict] for verdict in VERDICTS} for truth in ("accept", "reject")}

    def wrong(verdict: str, truth: str) -> dict[str, Any]:
        names, among = [name for name, *pair in rows if pair == [verdict, truth]], sum(table[truth].values())
        bound = share_at_most(len(names), among) if among else None
        return {"count": len(names), "among": among, "share_at_most": bound, "names": names}

    return {
        "count": len(rows),
        "by_labels": table,
        "unsettled": sum(by_labels not in table for _, _, by_labels in rows),
        "reviews": sum(verdict == "review" for _, verdict, _ in rows),
        "escapes": wrong("accept", "reject"),
        "false_rejects": wrong("reject", "accept"),
    }
