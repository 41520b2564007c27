"""From broken limits to the verdict of an image, and from those of its views to that of a part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from flawlens.measure.rules.flaws import Flaws
from flawlens.measure.rules.limits import Breach, Limits
from flawlens.measure.rules.zones import Shape

SEVERITY = ("accept", "measured", "review", "error", "reject")
"""A part takes the last of these among its views: one bad view rejects it, whatever became of the others."""
IN_DOUBT = "image in doubt"
UNCOVERED = "no rule applies"
UNKNOWN_VIEW = "unknown view"
TOO_FEW_VIEWS = "views_per_part"


@dataclass(frozen=True, eq=False)
class Judgement:
    """`rule` names the rules that decided: those broken or in question, or for an acceptance all that were met."""

    verdict: str
    rule: str
    reason: str | None = None
    breaches: Sequence[Breach] = field(default=(), repr=False)
    zones: Sequence[Shape] = field(default=(), repr=False)


def judge(
    limits: Limits,
    flaws: Flaws,
    *,
    doubts: Sequence[str] = (),
    at_ends_of_band: Sequence[tuple[float, Callable[[], Flaws]]] = (),
) -> Judgement:
    """`at_ends_of_band` has each end of the review band, with what would be found if that were the threshold.

    The band gives "review" only where it matters: when the verdict at one of its ends is another.
    """
    breaches = limits.breaches(flaws)

    def decided(verdict: str, rule: str, *reasons: str) -> Judgement:
        return Judgement(verdict, rule, "; ".join(filter(None, reasons)) or None, breaches, limits.shapes)

    if doubts:
        return decided("review", IN_DOUBT, *doubts, _reasons(breaches))
    if not limits.rules:
        return decided("review", UNCOVERED, "no rule applies to an image of this name")
    for score, find in at_ends_of_band:
        if bool(there := limits.breaches(find())) != bool(breaches):
            outcome = f"{'passes, but fails' if there else 'fails, but passes'} at a threshold of {score:g}"
            breaches = breaches or there
            return decided("review", _names(breaches), f"{outcome} ({_reasons(breaches)})")
    if breaches:
        verdict = "reject" if any(breach.certain for breach in breaches) else "review"
        return decided(verdict, _names(breaches), _reasons(breaches))
    if not limits.is_known_view:
        return decided("review", UNKNOWN_VIEW, "its name fits no pattern in the rules; rename it, or add other_images")
    return decided("accept", "; ".join(rule.name for rule in limits.rules))


def _names(breaches: Sequence[Breach]) -> str:
    return "; ".join(dict.fromkeys(breach.rule for breach in breaches))


def _reasons(breaches: Sequence[Breach]) -> str:
    return "; ".join(f"{breach.rule}: {breach.text}" for breach in breaches)
