"""Decide, once for a whole data set, which mask value means which class."""

import re
from dataclasses import dataclass

import numpy as np

from flawlens.datasets.catalogue import fold
from flawlens.datasets.choices import Choices
from flawlens.datasets.dataset import UNLABELLED, Truth, split_unlabelled
from flawlens.datasets.inks import MAX_INKS, colour_name, find_inks, is_blended, nearest_ink, snap
from flawlens.datasets.legend import BACKGROUND, FLAW, IGNORE, Legend, canonical, number_classes
from flawlens.datasets.paint import COLOUR, MAX_NUMBER, WHITE, Census, Paint, pool, runs, spell
from flawlens.datasets.problems import some
from flawlens.errors import UsageError

TRANSPARENT = "transparent"
CLEAR_MAJORITY = 0.8
BACKGROUND_NAMES = {BACKGROUND, "bg", "matrix", "substrate", "none", "sound", "good", "ok", "intact", "other"}


@dataclass(frozen=True, eq=False)
class Mapping:
    """`inks` are the codes that carry a meaning. In `blended` masks, any other code counts as the nearest ink."""

    legend: Legend
    inks: np.ndarray
    blended: bool
    by_index: bool

    def apply(self, paint: Paint) -> Truth:
        codes = paint.codes if self.by_index or paint.palette is None else paint.palette[paint.codes]
        table = self._table()
        if self.blended:
            mask = table[snap(codes, self.inks)]
        else:
            values, lengths = runs(codes)
            mask = np.repeat(table.take(np.searchsorted(self.inks, values), mode="clip"), lengths).reshape(codes.shape)
        if paint.opaque is not None and TRANSPARENT in self.legend.numbers:
            mask[~paint.opaque] = self._number(TRANSPARENT)
        return split_unlabelled(mask)

    def flaw_share(self, census: Census) -> float:
        """The part of a mask's labelled pixels that is not background."""
        census = census if self.by_index else census.by_colour()
        place = nearest_ink(census.codes, self.inks) if self.blended else np.searchsorted(self.inks, census.codes)
        pixels = np.bincount(self._table()[place], census.pixels, UNLABELLED + 1).astype(float)
        if census.transparent:
            pixels[self._number(TRANSPARENT)] += census.transparent
        return float(pixels[1:UNLABELLED].sum() / max(pixels[:UNLABELLED].sum(), 1))

    def describe(self) -> str:
        pairs = []
        for key, number in self.legend.numbers.items():
            name = "not labelled" if number is None else self.legend.classes[number]
            pairs.append(f"{key} = {name}")
        return "; ".join(pairs) + (" (values in between go to the nearest)" if self.blended else "")

    def _table(self) -> np.ndarray:
        return np.array([self._number(spell(ink)) for ink in self.inks], np.uint8)

    def _number(self, key: str) -> int:
        number = self.legend.numbers[key]
        return UNLABELLED if number is None else number


def decide_mapping(censuses: dict[str, Census], choices: Choices, trained: Legend | None, where: object) -> Mapping:
    """`censuses` are keyed by what to call each mask in a message."""
    expected = [code for key in (*choices.meanings, *(trained.numbers if trained else ())) if (code := _code(key))]
    by_index = _palettes_number_classes(list(censuses.values()), expected)
    files = {name: census if by_index else census.by_colour() for name, census in censuses.items()}
    total = pool(list(files.values()))
    if not total.codes.size:
        raise UsageError(f"The masks of {where} are wholly transparent, so nothing is labelled. Paint the flaws.")
    blended = is_blended(total)
    inks = find_inks(total, expected) if blended else total.codes
    if blended:
        _refuse_numbers_among_blends(files)

    def pixels(census: Census) -> dict[int, float]:
        place = nearest_ink(census.codes, inks) if blended else np.searchsorted(inks, census.codes)
        return {int(ink): count for ink, count in zip(inks, np.bincount(place, census.pixels), strict=False) if count}

    evidence = _Evidence([int(ink) for ink in inks], {name: pixels(census) for name, census in files.items()}, where)
    stated = {ink: meaning for ink in evidence.inks if (meaning := _stated(ink, evidence.inks, choices))}
    transparent = choices.meanings.get(TRANSPARENT) or (
        trained.meaning(TRANSPARENT) if trained and TRANSPARENT in trained.numbers else IGNORE
    )
    known = _as_trained(evidence, stated, trained) if trained else {}
    has_background = bool(total.transparent) and canonical(transparent) == BACKGROUND
    meanings = known | stated
    if not has_background and len(meanings) < len(inks) and BACKGROUND not in meanings.values():
        if "other" in choices.meanings and canonical(choices.meanings["other"]) == BACKGROUND:
            has_background = True
        else:
            meanings[_background(evidence, meanings, bool(total.transparent))] = BACKGROUND
    if "other" in choices.meanings:
        meanings = dict.fromkeys(evidence.inks, choices.meanings["other"]) | meanings
    elif "one-class" in choices.readings:
        meanings = {ink: name if (name := meanings.get(ink)) in (BACKGROUND, IGNORE) else FLAW for ink in evidence.inks}
    names, order = _name_flaws(evidence, meanings, choices, trained)
    spelt = {spell(ink): names[ink] for ink in evidence.inks} | (
        {TRANSPARENT: transparent} if total.transparent else {}
    )
    return Mapping(number_classes(spelt, order, trained, where), inks, blended, by_index)


@dataclass(frozen=True)
class _Evidence:
    """The pixels of each ink in each mask."""

    inks: list[int]
    files: dict[str, dict[int, float]]
    where: object

    def share(self, *inks: int) -> float:
        found = sum(pixels.get(ink, 0) for pixels in self.files.values() for ink in inks)
        return found / max(sum(sum(pixels.values()) for pixels in self.files.values()), 1)

    def example(self, ink: int) -> str:
        return next((name for name, pixels in self.files.items() if ink in pixels), str(self.where))

    def fills_a_mask(self, ink: int) -> bool:
        return any(set(pixels) == {ink} for pixels in self.files.values())

    def together(self, *inks: int) -> bool:
        return any(set(inks) <= set(pixels) for pixels in self.files.values())


def _code(key: str) -> int | None:
    if re.fullmatch("#[0-9a-f]{6}", key):
        return int(key[1:3], 16) if key[1:3] == key[3:5] == key[5:] else COLOUR + int(key[1:], 16)
    return int(key) if re.fullmatch("[0-9]{1,5}", key) else None


def _stated(ink: int, inks: list[int], choices: Choices) -> str | None:
    for key, meaning in choices.meanings.items():
        if _code(key) == ink:
            return canonical(meaning)
    if ink == 0 or ink > MAX_NUMBER:
        meaning = choices.meanings.get(colour_name(ink)) or choices.meanings.get(_default_name(ink, inks), "")
    else:
        meaning = choices.meanings.get(f"class {ink}") or (choices.meanings.get("white", "") if inks == [0, 1] else "")
    return canonical(meaning) or None


def _palettes_number_classes(censuses: list[Census], expected: list[int]) -> bool:
    """Whether palette indices are class numbers, rather than an order that an editor made up for each file."""
    entries = {
        (int(i), int(census.palette[i])) for census in censuses if census.palette is not None for i in census.codes
    }
    indices, colours = {index for index, _ in entries}, {colour for _, colour in entries}
    if len(indices) < len(entries):
        return False
    if len(colours) < len(entries):
        return True
    coloured = any(census.palette is None and (census.codes >= COLOUR).any() for census in censuses)
    if coloured or max(colours, default=0) < COLOUR or any(code >= COLOUR for code in colours.intersection(expected)):
        return False
    return all((index == 0) == (colour == 0) for index, colour in entries)


def _refuse_numbers_among_blends(files: dict[str, Census]) -> None:
    for name, census in files.items():
        if census.codes.size and 0 < census.codes[-1] <= MAX_NUMBER:
            if census.lossy:
                raise UsageError(
                    f"{name} holds class numbers that JPEG compression has mixed up. Save the masks as PNG."
                )
            if census.codes[-1] == len(census.codes) - 1:
                raise UsageError(
                    f"{name} holds class numbers, but other masks are painted. Save all masks the same way."
                )


def _as_trained(evidence: _Evidence, stated: dict[int, str], trained: Legend) -> dict[int, str]:
    """The meanings that the model's own masks had, as far as these masks are of the same style."""
    open_inks = [ink for ink in evidence.inks if ink not in stated]
    known = {ink: trained.meaning(spell(ink)) for ink in open_inks if spell(ink) in trained.numbers}
    if len(known) < len(open_inks):
        return {ink: name for ink, name in known.items() if ink > MAX_NUMBER and (ink != WHITE or name == IGNORE)}
    if set(evidence.inks) <= {0, WHITE}:
        flaws = [ink for ink, name in known.items() if name not in (BACKGROUND, IGNORE)]
        if stated:
            return {}
        if evidence.share(*flaws) > 0.9:
            raise _ask_polarity(evidence)
    return known


def _background(evidence: _Evidence, meanings: dict[int, str], transparent: bool) -> int:
    candidates = [ink for ink in evidence.inks if ink not in meanings]
    has_flaw = any(name != IGNORE for name in meanings.values())
    if candidates == [0, WHITE] and not has_flaw:
        white = evidence.share(WHITE) / evidence.share(0, WHITE)
        blank_black, blank_white = evidence.fills_a_mask(0), evidence.fills_a_mask(WHITE)
        if white <= 0.5 or (blank_black and not blank_white and white < CLEAR_MAJORITY):
            return 0
        # Scribbles on a transparent layer say nothing about how much of the image each class covers.
        if (white >= CLEAR_MAJORITY or blank_white) and not blank_black and not transparent:
            return WHITE
        raise _ask_polarity(evidence)
    commonest = max(candidates, key=evidence.share)
    if 0 in candidates and (commonest != WHITE or candidates[1:2] <= [MAX_NUMBER] or evidence.share(WHITE) <= 0.5):
        if not (transparent and candidates == [0] and not has_flaw):
            return 0
    elif not transparent and (
        (has_flaw and len(candidates) == 1)
        or (commonest > MAX_NUMBER and evidence.share(commonest) >= CLEAR_MAJORITY)
        or (WHITE in candidates and 0 not in evidence.inks and min(candidates) > MAX_NUMBER)
    ):
        return WHITE if WHITE in candidates and evidence.share(commonest) < CLEAR_MAJORITY else commonest
    key = TRANSPARENT if transparent else spell(commonest)
    raise UsageError(
        f"The masks of {evidence.where} hold {some(map(spell, evidence.inks), 8)}"
        f"{' and transparent areas' if transparent else ''}, and none is clearly the background. "
        f'Name it, as in --labels "{key}=background".'
    )


def _ask_polarity(evidence: _Evidence) -> UsageError:
    return UsageError(
        f"The masks of {evidence.where} are {evidence.share(WHITE):.0%} white, so either colour could mark what is "
        "to be found. Pass --labels white=flaw or --labels black=flaw."
    )


def _name_flaws(
    evidence: _Evidence, meanings: dict[int, str], choices: Choices, trained: Legend | None
) -> tuple[dict[int, str], list[str]]:
    """A class name for every ink, and the order in which to number the names."""
    flaws = [ink for ink in evidence.inks if meanings.get(ink) not in (BACKGROUND, IGNORE)]
    unnamed = [ink for ink in flaws if ink not in meanings]
    if WHITE in unnamed and 0 < flaws[0] <= MAX_NUMBER:
        if flaws != [1, WHITE] or evidence.together(1, WHITE) or evidence.fills_a_mask(WHITE):
            raise UsageError(
                f"{evidence.example(WHITE)} holds 255 where the masks otherwise hold class numbers. "
                "Pass --labels 255=ignore if it marks unlabelled pixels, or --labels 255=NAME if it is a class."
            )
        # Some masks were saved as 0/1 and others as 0/255.
        names, order = _name_flaws(evidence, meanings | {WHITE: IGNORE}, choices, trained)
        return names | {WHITE: names[1]}, order
    listed = _listed_names(choices, flaws, evidence.where)
    if len(unnamed) > max(MAX_INKS, len(listed), len(trained.classes) if trained else 0):
        raise UsageError(
            f"The masks of {evidence.where} hold {len(evidence.inks)} different values. If each flaw has a number of "
            "its own, pass --labels one-class; if they are classes, list their names in classes.txt."
        )
    highest = max(flaws, default=0)
    if 0 not in flaws and highest <= max(9, 2 * len(flaws), len(listed)):
        stated = {code: name for key, name in choices.meanings.items() if (code := _code(key)) and code <= MAX_NUMBER}
        slots = list(range(1, max(highest, len(listed), *stated, 0) + 1))
        listed = listed or (trained.classes[1:] if trained else ())
        meanings = stated | meanings
        if not unnamed and len({meanings[ink] for ink in flaws}) == 1 and not stated.keys() - set(evidence.inks):
            slots = flaws if len(listed) < 2 else slots
    else:
        slots = flaws
        if listed and len(listed) != len(flaws) and unnamed:
            raise UsageError(
                f"classes.txt lists {len(listed)} classes, but the masks of {evidence.where} hold "
                f"{some(map(spell, flaws), 8)}. Write its lines as VALUE=NAME, such as {spell(highest)}={listed[0]}."
            )
    names = {}
    for place, ink in enumerate(slots):
        default = listed[place] if place < len(listed) else _default_name(ink, slots)
        names[ink] = meanings.get(ink) or choices.meanings.get(fold(default), default)
    return meanings | names, list(names.values())


def _listed_names(choices: Choices, flaws: list[int], where: object) -> tuple[str, ...]:
    """The flaw classes of classes.txt, which may or may not begin with the background."""
    names = tuple(name for name in choices.names if canonical(name) != IGNORE)
    if names and fold(canonical(names[0])) in BACKGROUND_NAMES:
        return names[1:]
    if flaws and len(names) == len(flaws) + 1 and len(names) not in flaws:
        raise UsageError(
            f"classes.txt in {where} has one more name than the masks have flaw classes, so {names[0]} could be the "
            f"background or class 1. Put a line 'background' first, or write the lines as 1={names[1]}."
        )
    return names


def _default_name(ink: int, inks: list[int]) -> str:
    if ink >= COLOUR:
        alike = [other for other in inks if other >= COLOUR and colour_name(other) == colour_name(ink)]
        return colour_name(ink) if len(alike) <= 1 else spell(ink)
    if len(inks) == 1:
        return FLAW
    return colour_name(ink) if ink in (0, WHITE) and max(inks) >= COLOUR else f"class {ink}"
