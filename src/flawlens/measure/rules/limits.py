"""The rules as they apply to one image, and the limits that its flaws break."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.findings import Finding
from flawlens.measure.rules.distances import closest_pair
from flawlens.measure.rules.flaws import Flaws
from flawlens.measure.rules.quantities import PIXELS, SQUARE_ENOUGH, Quantity
from flawlens.measure.rules.schema import Rule, Rules, Zone
from flawlens.measure.rules.zones import Shape, in_region
from flawlens.units import Spacing

MEASURES = {
    "ignore_below": "length",
    "max_length": "length",
    "max_width": "width",
    "max_diameter": "diameter",
    "max_area": "area",
    "max_total_area": "area",
    "max_volume": "volume",
    "max_total_volume": "volume",
}
DIGITS = 9
"""As in the tables. Beyond that, the noise of floating point would put a flaw that is on its limit over it."""


@dataclass(frozen=True, eq=False)
class Breach:
    """`numbers` are those of the `flaws` that break the limit, with the worst first.

    It is not `certain` when a flaw has no such measure, so that the limit is neither broken nor known to be met.
    """

    rule: str
    text: str
    flaws: Flaws
    numbers: Sequence[int]
    certain: bool = True

    def worst(self, count: int) -> list[Finding]:
        return [self.flaws.findings[number] for number in self.numbers[:count]]


class Limits:
    """Raises UsageError where the rules cannot be applied to this image, whether or not it has flaws."""

    def __init__(self, rules: Rules, image: str, grid: tuple[int, ...], spacing: Spacing | None) -> None:
        self._rules, self._image, self.grid, self._spacing = rules, image, grid, spacing
        tables = [(key, table) for key, table in rules.book.tables() if table.covers(image)]
        self.shapes = [self._shape(key, table) for key, table in tables if isinstance(table, Zone)]
        self.is_known_view = rules.book.knows_view(image)
        self.rules: list[Rule] = []
        for key, rule in tables:
            if isinstance(rule, Rule) and (not rule.zone or self._shapes_of(rule.zone)):
                for name, limit in rule.quantities.items():
                    self._check(f"{key}.{name}", name, limit)
                self.rules.append(rule)

    def breaches(self, flaws: Flaws) -> list[Breach]:
        return [breach for rule in self.rules for breach in self._breaches(rule, flaws)]

    def _shapes_of(self, names: list[str] | None) -> list[Shape]:
        return [shape for shape in self.shapes if shape.name in (names or ())]

    def _require_scale(self, key: str, unit: str) -> None:
        if self._spacing is None:
            raise self._rules.mistake(
                key, f"is in {unit}, but the pixel size of {self._image} is unknown. Give --spacing, or write it in px."
            )

    def _shape(self, key: str, zone: Zone) -> Shape:
        if zone.unit != PIXELS:
            self._require_scale(key, zone.unit)
        if zone.z and len(self.grid) == 2:
            raise self._rules.mistake(f"{key}.z", f"is for volumes, and {self._image} is an image. Remove it.")
        shape = Shape.of(zone, self.grid, self._spacing)
        if not shape.overlap(np.zeros((1, len(self.grid))), np.array([self.grid]))[0].any():
            size = " × ".join(map(str, self.grid[::-1]))
            raise self._rules.mistake(
                key, f"({zone.name}) lies outside {self._image}, which is {size} px. Check its unit, and x against y."
            )
        return shape

    def _check(self, key: str, name: str, limit: Quantity) -> None:
        if limit.power > 1 and limit.power != len(self.grid):
            kind, other = ("an image", "area") if len(self.grid) == 2 else ("a volume", "volume")
            instead = name.replace(MEASURES[name], other)
            raise self._rules.mistake(key, f"does not suit {self._image}, which is {kind}. Use {instead}.")
        if limit.needs_scale:
            self._require_scale(key, limit.unit)
        elif limit.power == 1 and self._spacing and max(self._spacing) > SQUARE_ENOUGH * min(self._spacing):
            raise self._rules.mistake(key, f"is in px, but those of {self._image} are not square. Write it in mm.")

    def _sizes(self, flaws: Flaws, key: str, limit: Quantity) -> np.ndarray:
        """What `key` limits, for every flaw, in the limit's unit."""
        sizes = flaws.sizes(MEASURES[key], "mm" if self._spacing else "px")
        return sizes / limit.size_of_unit(self._spacing, self.grid)

    def _counted(self, rule: Rule, flaws: Flaws) -> np.ndarray:
        counted = np.ones(len(flaws.findings), bool)
        if rule.classes:
            counted &= np.isin(flaws.classes, [self._rules.classes.index(name) for name in rule.classes])
        if least := rule.ignore_below:
            counted &= ~_over(least.value, self._sizes(flaws, "ignore_below", least))
        return in_region(flaws, np.flatnonzero(counted), self._shapes_of(rule.zone), self._shapes_of(rule.outside))

    def _breaches(self, rule: Rule, flaws: Flaws) -> Iterator[Breach]:
        counted = self._counted(rule, flaws)

        def breach(text: str, numbers: np.ndarray | list[int], *, certain: bool = True) -> Breach:
            return Breach(rule.name, text, flaws, np.asarray(numbers).tolist(), certain)

        if rule.max_count is not None and len(counted) > rule.max_count:
            what = self._named(flaws.findings[counted[0]]) if len(counted) == 1 else f"{len(counted)} flaws"
            yield breach(f"{what}, {f'at most {rule.max_count}' if rule.max_count else 'none'} allowed", counted)
        for key, limit in rule.quantities.items():
            words = key.removeprefix("max_").replace("_", " ")
            if key == "min_distance":
                unit = limit.size_of_unit(self._spacing, self.grid)
                pitch = np.array(self._spacing or [1] * len(self.grid)) / unit
                if pair := closest_pair(flaws, counted, pitch, limit.value):
                    both = " and ".join(self._named(flaws.findings[number]) for number in pair[1])
                    yield breach(f"{both} are {limit.spelt(pair[0])} apart, at least {limit.spelt()} needed", pair[1])
            elif key != "ignore_below":
                sizes = self._sizes(flaws, key, limit)[counted]
                order = np.argsort(-sizes, kind="stable")
                if "total" in key and _over(sizes.sum(), limit.value):
                    yield breach(f"{words} {limit.spelt(sizes.sum())}, at most {limit.spelt()}", counted[order])
                elif len(over := order[_over(sizes[order], limit.value)]):
                    worst = self._named(flaws.findings[counted[over[0]]])
                    more = f" (and {len(over) - 1} more)" * (len(over) > 1)
                    text = f"{worst} has {words} {limit.spelt(sizes[over[0]])}{more}, at most {limit.spelt()}"
                    yield breach(text, counted[over])
                elif len(unknown := counted[np.isnan(sizes)]):
                    text = f"the {words} of {self._named(flaws.findings[unknown[0]])} cannot be measured"
                    yield breach(text, unknown, certain=False)

    def _named(self, flaw: Finding) -> str:
        middle = [(start + stop) // 2 for start, stop in zip(flaw.start, flaw.stop, strict=True)]
        place = " ".join(f"{axis}={at}" for axis, at in zip("xyz", middle[::-1], strict=False))
        return f"{self._rules.classes[flaw.class_number]} at {place}"


def _over(size: np.ndarray | float, limit: np.ndarray | float) -> np.ndarray:
    return np.greater(size, np.multiply(limit, 1 + 10.0**-DIGITS))
