"""Limits as people write them, and the measures of findings that they are set against."""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from flawlens.units import Spacing, to_millimetres

PIXELS = "px"
PERCENT = "%"
SQUARE_ENOUGH = 1.01
KINDS = {1: ("a length", "mm"), 2: ("an area", "mm2"), 3: ("a volume", "mm3")}
_QUANTITY = re.compile(r"(\d+(?:\.\d*)?(?:e[+-]?\d{1,2})?|\.\d+)\s*([^\W\d]+|%)\^?([23]?)")


@dataclass(frozen=True)
class Quantity:
    """`value` times `unit` to the `power`. Pixels and percent are never raised to it."""

    value: float
    unit: str
    power: int

    @property
    def needs_scale(self) -> bool:
        return self.unit not in (PIXELS, PERCENT)

    def size_of_unit(self, spacing: Spacing | None, grid: tuple[int, ...]) -> float:
        """In the unit that findings are measured in: mm, or pixels where `spacing` is unknown."""
        if self.needs_scale:
            return (to_millimetres(1, self.unit) or 0) ** self.power
        pixel = math.prod(spacing) ** (self.power / len(spacing)) if spacing else 1
        return pixel * math.prod(grid) / 100 if self.unit == PERCENT else pixel

    def spelt(self, value: float | None = None) -> str:
        """This quantity, or `value` in its unit with enough digits to tell the two apart."""
        digits = 12
        if value is not None:
            digits = next((n for n in range(3, 12) if float(f"{value:.{n}g}") != self.value), 12)
        rounded = float(f"{self.value if value is None else value:.{digits}g}")
        return f"{rounded:.12g} {self.unit}{' ²³'[self.power - 1].strip() * self.needs_scale}"


def _parse(text: Any, *, power: int, shares: bool = False) -> Quantity:
    kind, usual = KINDS[power]
    found = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text).strip().lower()) if isinstance(text, str) else None
    examples = f'"2.5 {usual}" or "40 px"' + ' or "1.5 %"' * shares
    if not found:
        raise ValueError(f"write {kind} in quotes, with a decimal point and a unit, like {examples}.")
    value, unit, exponent = float(found[1]), found[2].replace("\N{GREEK SMALL LETTER MU}", "µ"), int(found[3] or 1)
    if not (
        (unit == PIXELS and exponent in (1, power))
        or (unit == PERCENT and shares and exponent == 1)
        or (to_millimetres(1, unit) and exponent == power)
    ):
        raise ValueError(f"that is not the unit of {kind}. Write it like {examples}.")
    return Quantity(value, unit, power)


_AS_TEXT = PlainSerializer(lambda quantity: quantity.spelt(), str)
Length = Annotated[Quantity, PlainValidator(partial(_parse, power=1)), _AS_TEXT]
Area = Annotated[Quantity, PlainValidator(partial(_parse, power=2)), _AS_TEXT]
Volume = Annotated[Quantity, PlainValidator(partial(_parse, power=3)), _AS_TEXT]
TotalArea = Annotated[Quantity, PlainValidator(partial(_parse, power=2, shares=True)), _AS_TEXT]
TotalVolume = Annotated[Quantity, PlainValidator(partial(_parse, power=3, shares=True)), _AS_TEXT]
