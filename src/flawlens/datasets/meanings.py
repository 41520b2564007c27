"""Give each value of a data set's masks its meaning: as the user says, as the model was trained, or as is plain."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from flawlens.datasets.catalogue import fold
from flawlens.datasets.choices import Choices
from flawlens.datasets.inks import MAX_INKS, colour_name
from flawlens.datasets.legend import BACKGROUND, FLAW, IGNORE, Legend, number_classes
from flawlens.datasets.paint import COLOUR, MAX_NUMBER, WHITE, spell
from flawlens.datasets.problems import some
from flawlens.errors import UsageError

TRANSPARENT = "transparent"
CLEAR_MAJORITY = 0.8
BACKGROUND_NAMES = {BACKGROUND, "bg", "matrix", "substrate", "none", "sound", "good", "ok", "intact", "other"}


@dataclass(frozen=True)
class Evidence:
    """`files` holds the pixels of each ink in each mask, by what to call that mask in a message."""

    inks: list[int]
    files: dict[str, dict[int, float]]
    transparent: bool
    where: object

    @cached_property
    def shares(self) -> dict[int, float]:
        totals = dict.fromkeys(self.inks, 0.0)
        for pixels in self.files.values():
            for ink, count in pixels.items():
                totals[ink] += count
        whole = sum(totals.values())
        return {ink: count / whole for ink, count in totals.items()}

    def example(self, *inks: int) -> str | None:
        """A mask that holds all of these inks."""
        return next((name for name, pixels in self.files.items() if pixels.keys() >= set(inks)), None)

    def fills_a_mask(self, ink: int) -> bool:
        return any(pixels.keys() == {ink} for pixels in self.files.values())


def name_inks(evidence: Evidence, choices: Choices, trained: Legend | None) -> Legend:
    stated = _stated(evidence.inks, choices)
    meanings = (_as_trained(evidence, stated, choices, trained) if trained else {}) | stated
    transparent = {}
    if evidence.transparent:
        as_trained = trained.meaning(TRANSPARENT) if trained and TRANSPARENT in trained.numbers else IGNORE
        transparent[TRANSPARENT] = choices.meanings.get(TRANSPARENT, as_trained)

    other = choices.meanings.get("other")
    if BACKGROUND not in (*meanings.values(), *transparent.values(), other):
        if sound := [ink for ink, name in meanings.items() if fold(name) in BACKGROUND_NAMES]:
            meanings[min(sound)] = BACKGROUND
        elif len(meanings) < len(evidence.inks):
            meanings[_background(evidence, meanings)] = BACKGROUND
    elif not other and 0 not in meanings and evidence.inks[2:] and evidence.shares.get(0, 0) > 0.5:
        meanings[0] = BACKGROUND  # The user is dropping a class, not making 0 a flaw.
    if other:
        meanings = dict.fromkeys(evidence.inks, other) | meanings
    flaws = [ink for ink in evidence.inks if meanings.get(ink) not in (BACKGROUND, IGNORE)]
    if "one-class" in choices.readings:
        names = dict.fromkeys(flaws, FLAW)
    else:
        names = _name_flaws(flaws, evidence, meanings, choices, trained)
    meanings |= names
    spelt = {spell(ink): meanings[ink] for ink in evidence.inks} | transparent
    return number_classes(spelt, list(names.values()), trained, evidence.where)


def code_of(key: str) -> int | None:
    """The code that a key such as 255 or #ff0000 spells."""
    if re.fullmatch("#[0-9a-f]{6}", key):
        return int(key[1:3], 16) if key[1:3] == key[3:5] == key[5:] else COLOUR + int(key[1:], 16)
    return int(key) if re.fullmatch("[0-9]{1,5}", key) else None


def _by_code(choices: Choices) -> dict[int, str]:
    return {code: name for key, name in choices.meanings.items() if (code := code_of(key)) is not None}


def _stated(inks: list[int], choices: Choices) -> dict[int, str]:
    by_code, stated = _by_code(choices), {}
    for ink in inks if choices.meanings else ():
        colour = "white" if ink and inks == [0, 1] else "" if 0 < ink <= MAX_NUMBER else colour_name(ink)
        if meaning := by_code.get(ink) or choices.meanings.get(f"class {ink}") or choices.meanings.get(colour):
            stated[ink] = meaning
    return stated


def _as_trained(evidence: Evidence, stated: dict[int, str], choices: Choices, trained: Legend) -> dict[int, str]:
    """The meanings that the model's own masks had, as far as these masks are of the same style."""
    open_inks = [ink for ink in evidence.inks if ink not in stated]
    known = {ink: trained.meaning(spell(ink)) for ink in open_inks if spell(ink) in trained.numbers}
    if len(known) < len(open_inks):
        return {ink: name for ink, name in known.items() if ink > MAX_NUMBER and (ink != WHITE or name == IGNORE)}
    flaws = [ink for ink, name in known.items() if name not in (BACKGROUND, IGNORE)]
    if set(evidence.inks) <= {0, WHITE}:
        if stated:
            return {}
        if sum(evidence.shares[ink] for ink in flaws) > 0.9:
            raise _ask_polarity(evidence)
    listed = set(map(fold, choices.names)) - BACKGROUND_NAMES
    if listed and listed <= set(map(fold, trained.classes)):
        # This folder's classes.txt may number the model's classes in another order.
        return {ink: name for ink, name in known.items() if not (0 < ink <= MAX_NUMBER and ink in flaws)}
    return known


def _background(evidence: Evidence, meanings: dict[int, str]) -> int:
    candidates = [ink for ink in evidence.inks if ink not in meanings]
    has_flaw = any(name != IGNORE for name in meanings.values())
    if candidates == [0, WHITE] and not has_flaw:
        return _black_or_white(evidence)
    commonest = max(candidates, key=evidence.shares.__getitem__)
    painted = not any(0 < ink <= MAX_NUMBER for ink in candidates)
    dominates = painted and commonest != 0 and evidence.shares[commonest] >= CLEAR_MAJORITY
    if 0 in candidates:
        on_white = painted and commonest == WHITE and evidence.shares[WHITE] > 0.5
        only_paint = evidence.transparent and candidates == [0] and not has_flaw
        if not (on_white or dominates or only_paint):
            return 0
        if on_white and dominates and not evidence.transparent:
            return WHITE
    elif not evidence.transparent:
        if dominates or (has_flaw and len(candidates) == 1):
            return commonest
        if painted and WHITE in candidates:
            return WHITE
    raise UsageError(
        f"The masks of {evidence.where} hold {some(map(spell, evidence.inks), 8)}"
        f"{' and transparent areas' if evidence.transparent else ''}, and none is clearly the background. "
        f'Name it, as in --labels "{TRANSPARENT if evidence.transparent else spell(commonest)}=background".'
    )


def _black_or_white(evidence: Evidence) -> int:
    white = evidence.shares[WHITE] / (evidence.shares[0] + evidence.shares[WHITE])
    blank_black, blank_white = evidence.fills_a_mask(0), evidence.fills_a_mask(WHITE)
    if white <= 0.5 or (blank_black and not blank_white and white < CLEAR_MAJORITY):
        return 0
    # Scribbles on a transparent layer say nothing about how much of the image each class covers.
    if (white >= CLEAR_MAJORITY or blank_white) and not blank_black and not evidence.transparent:
        return WHITE
    raise _ask_polarity(evidence)


def _ask_polarity(evidence: Evidence) -> UsageError:
    return UsageError(
        f"The masks of {evidence.where} are {evidence.shares.get(WHITE, 0):.0%} white, so either colour could mark "
        "what is to be found. Pass --labels white=flaw or --labels black=flaw."
    )


def _name_flaws(
    flaws: list[int], evidence: Evidence, meanings: dict[int, str], choices: Choices, trained: Legend | None
) -> dict[int, str]:
    """A class name for each flaw ink, and for each class number that no mask happens to hold, in their order."""
    unnamed = [ink for ink in flaws if ink not in meanings]
    if WHITE in unnamed and 0 < flaws[0] <= MAX_NUMBER:
        if flaws != [1, WHITE] or evidence.example(1, WHITE) or evidence.fills_a_mask(WHITE):
            raise UsageError(
                f"{evidence.example(WHITE)} holds 255 where the masks otherwise hold class numbers. "
                "Pass --labels 255=ignore if it marks unlabelled pixels, or --labels 255=NAME if it is a class."
            )
        # Some masks were saved as 0/1 and others as 0/255.
        names = _name_flaws([1], evidence, meanings, choices, trained)
        return names | {WHITE: names[1]}
    listed = _listed_names(choices, flaws if unnamed else [], evidence.where)
    if len(unnamed) > max(MAX_INKS, len(listed), len(trained.classes) if trained else 0):
        raise UsageError(
            f"The masks of {evidence.where} hold {len(evidence.inks)} different values. If each flaw has a number of "
            "its own, pass --labels one-class; if they are classes, list their names in classes.txt."
        )
    highest, slots = max(flaws, default=0), flaws
    if 0 not in flaws and highest <= max(9, 2 * len(flaws), len(listed)):
        numbered = {code: name for code, name in _by_code(choices).items() if code <= MAX_NUMBER}
        slots = list(range(1, max(highest, len(listed), *numbered) + 1))
        meanings = numbered | meanings
        listed = listed or (trained.classes[1:] if trained else ())
    elif unnamed and listed and len(listed) != len(flaws):
        raise UsageError(
            f"classes.txt lists {len(listed)} classes, but the masks of {evidence.where} hold "
            f"{some(map(spell, flaws), 8)}. Write its lines as VALUE=NAME, such as {spell(highest)}={listed[0]}."
        )
    defaults = [*listed, *_default_names(slots)[len(listed) :]]
    return {
        ink: meanings.get(ink) or choices.meanings.get(fold(name)) or choices.meanings.get("other", name)
        for ink, name in zip(slots, defaults, strict=False)
    }


def _listed_names(choices: Choices, flaws: list[int], where: object) -> Sequence[str]:
    """The flaw classes of classes.txt, which may or may not begin with the background."""
    names = [name for name in choices.names if name != IGNORE]
    if names and fold(names[0]) in BACKGROUND_NAMES:
        return names[1:]
    if flaws and len(names) == len(flaws) + 1 and len(names) not in flaws:
        raise UsageError(
            f"classes.txt in {where} has one more name than the masks have flaw classes, so {names[0]} could be the "
            f"background or class 1. Put a line 'background' first, or write the lines as {spell(flaws[0])}=NAME."
        )
    return names


def _default_names(inks: list[int]) -> list[str]:
    if all(ink < COLOUR for ink in inks):
        return [f"class {ink}" for ink in inks] if inks[1:] else [FLAW]
    names = [colour_name(ink) for ink in inks]
    uses = Counter(names)
    return [name if uses[name] == 1 else spell(ink) for ink, name in zip(inks, names, strict=True)]
