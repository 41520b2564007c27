"""Decide, once for a whole data set, which mask value means which class."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flawlens.datasets.choices import Choices
from flawlens.datasets.dataset import UNLABELLED, Truth, split_unlabelled
from flawlens.datasets.inks import find_inks, is_blended, nearest_ink, snap
from flawlens.datasets.legend import Legend
from flawlens.datasets.meanings import TRANSPARENT, Evidence, code_of, name_inks
from flawlens.datasets.paint import COLOUR, MAX_NUMBER, Census, Paint, pool, runs, spell
from flawlens.datasets.problems import some
from flawlens.errors import UsageError


@dataclass(frozen=True, eq=False)
class Mapping:
    """`inks` are the codes that carry a meaning. In `blended` masks, any other code counts as the nearest ink."""

    legend: Legend
    inks: np.ndarray
    blended: bool
    by_index: bool

    def apply(self, paint: Paint) -> Truth:
        codes = paint.codes if self.by_index or paint.palette is None else paint.palette[paint.codes]
        if self.blended:
            mask = self._numbers[snap(codes, self.inks)]
        else:
            values, lengths = runs(codes)
            numbers = self._numbers.take(np.searchsorted(self.inks, values), mode="clip")
            mask = np.repeat(numbers, lengths).reshape(codes.shape)
        if paint.opaque is not None:
            mask[~paint.opaque] = self._number(TRANSPARENT)
        return split_unlabelled(mask)

    def flaw_share(self, census: Census) -> float:
        """The part of a mask's labelled pixels that is not background."""
        census = census if self.by_index else census.by_colour()
        numbers = self._numbers[_ink_index(census, self.inks, self.blended)]
        pixels = np.bincount(numbers, census.pixels, UNLABELLED + 1).astype(float)
        pixels[self._number(TRANSPARENT)] += census.transparent
        return float(pixels[1:UNLABELLED].sum() / max(pixels[:UNLABELLED].sum(), 1))

    def describe(self) -> str:
        keys = defaultdict(list)
        for key, number in self.legend.numbers.items():
            keys["not labelled" if number is None else self.legend.classes[number]].append(key)
        text = "; ".join(f"{some(alike, 5)} = {name}" for name, alike in keys.items())
        return text + (" (values in between go to the nearest)" if self.blended else "")

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.array([self._number(spell(ink)) for ink in self.inks], np.uint8)

    def _number(self, key: str) -> int:
        number = self.legend.numbers.get(key)
        return UNLABELLED if number is None else number


def decide_mapping(censuses: dict[str, Census], choices: Choices, trained: Legend | None, where: object) -> Mapping:
    """`censuses` are keyed by what to call each mask in a message."""
    expected = [code for key in (*choices.meanings, *(trained.numbers if trained else ())) if (code := code_of(key))]
    by_index = _palettes_number_classes(list(censuses.values()), expected)
    files = {name: census if by_index else census.by_colour() for name, census in censuses.items()}
    total = pool(list(files.values()))
    if not total.codes.size:
        raise UsageError(f"The masks of {where} are wholly transparent, so nothing is labelled. Paint the flaws.")
    blended = is_blended(total)
    if blended:
        _refuse_numbers_among_blends(files)
    inks = find_inks(total, expected) if blended else total.codes

    def pixels(census: Census) -> dict[int, float]:
        counts = np.bincount(_ink_index(census, inks, blended), census.pixels)
        return {int(inks[index]): counts[index] for index in np.flatnonzero(counts)}

    evidence = Evidence(
        inks.tolist(), {name: pixels(found) for name, found in files.items()}, total.transparent > 0, where
    )
    return Mapping(name_inks(evidence, choices, trained), inks, blended, by_index)


def _ink_index(census: Census, inks: np.ndarray, blended: bool) -> np.ndarray:
    return nearest_ink(census.codes, inks) if blended else np.searchsorted(inks, census.codes)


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
