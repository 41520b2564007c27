"""Settings that are a chance, or a range to draw from."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

Chance = Annotated[float, Field(ge=0, le=1)]


def ordered(lowest: float, highest: float) -> BeforeValidator:
    """For a pair (from, to) within these limits. One number stands for both."""

    def pair(value: Any) -> tuple[float, float]:
        ends = list(value) if isinstance(value, list | tuple) else [value, value]
        numbers = len(ends) == 2 and all(isinstance(end, int | float) and not isinstance(end, bool) for end in ends)
        if not (numbers and lowest <= ends[0] <= ends[1] <= highest):
            raise ValueError(f"give one number or [from, to], in rising order, between {lowest:g} and {highest:g}.")
        return ends[0], ends[1]

    return BeforeValidator(pair)
