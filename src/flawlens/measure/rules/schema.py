"""What a rules file may say. docs/rules.md is its manual."""

import difflib
import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from flawlens.errors import UsageError
from flawlens.measure.rules.quantities import PIXELS, Area, Length, Quantity, TotalArea, TotalVolume, Volume
from flawlens.settings import check, read_toml
from flawlens.units import to_millimetres

LOWEST_REVIEW_SCORE = 0.02
"""Models keep nothing that scores less."""


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("the lower number comes first.")
    return pair


def _unit(unit: str) -> str:
    if unit != PIXELS and not to_millimetres(1, unit):
        raise ValueError('write "px", or a unit of length like "mm".')
    return unit


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[list[Name], BeforeValidator(lambda one: [one] if isinstance(one, str) else one), Field(min_length=1)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Score = Annotated[Number, Field(ge=LOWEST_REVIEW_SCORE, lt=1)]
Span = Annotated[tuple[Number, Number], AfterValidator(_rising)]


def matches(name: str, pattern: str) -> bool:
    """Whether the pattern fits the image's name or its last parts, in any letter case."""
    name, pattern = (text.replace("\\", "/").casefold() for text in (name, pattern))
    return fnmatchcase(f"/{name}", f"*/{pattern}")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _ForViews(_Table):
    name: Name
    images: Names | None = None

    def covers(self, image: str) -> bool:
        return self.images is None or any(matches(image, pattern) for pattern in self.images)


class Zone(_ForViews):
    """One shape. Shapes of one name make one zone."""

    unit: Annotated[str, AfterValidator(_unit)]
    x: Span | None = None
    y: Span | None = None
    z: Span | None = None
    polygon: Annotated[list[tuple[Number, Number]], Field(min_length=3)] | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if self.polygon is None and not (self.x or self.y or self.z):
            raise ValueError("has no shape. Give it ranges like x = [0, 40] and y = [10, 30], or a polygon.")
        if self.polygon and (self.x or self.y):
            raise ValueError("has both a polygon and a range of x or y. Give each shape a [[zone]] of its own.")
        if self.polygon:
            (x0, y0), *others = self.polygon
            sides = [(x - x0, y - y0) for x, y in others if (x, y) != (x0, y0)]
            if all(x * sides[0][1] == y * sides[0][0] for x, y in sides):
                raise ValueError("has a polygon whose corners lie on one line. List them as [x, y], going round.")
        return self


class Rule(_ForViews):
    classes: Names | None = None
    zone: Names | None = None
    outside: Names | None = None
    ignore_below: Length | None = None
    max_count: Annotated[int, Field(strict=True, ge=0)] | None = None
    max_length: Length | None = None
    max_width: Length | None = None
    max_diameter: Length | None = None
    max_area: Area | None = None
    max_total_area: TotalArea | None = None
    max_volume: Volume | None = None
    max_total_volume: TotalVolume | None = None
    min_distance: Length | None = None

    @property
    def quantities(self) -> dict[str, Quantity]:
        return {key: value for key, value in self if isinstance(value, Quantity)}

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.min_distance and not self.min_distance.value:
            raise ValueError("has a min_distance of 0, which limits nothing. Give the least gap between two flaws.")
        if self.max_count is None and self.quantities.keys() <= {"ignore_below"}:
            raise ValueError('limits nothing. Add a limit like max_length = "3 mm", or max_count = 0 to allow no flaw.')
        if self.zone and set(self.zone) <= set(self.outside or ()):
            raise ValueError("has the same name in zone and outside, so it limits nothing. Remove one of them.")
        return self


class RuleBook(_Table):
    format_version: Literal[1] = 1
    title: Name | None = None
    review_scores: Annotated[tuple[Score, Score], AfterValidator(_rising)] | None = None
    views_per_part: Annotated[int, Field(strict=True, ge=1)] | None = None
    other_images: Names | None = None
    zone: list[Zone] = []
    rule: Annotated[list[Rule], Field(min_length=1)]

    def knows_view(self, image: str) -> bool:
        """Once limits depend on names, a name that fits no pattern may be that of a view with stricter ones."""
        patterns = [pattern for _, table in self.tables() for pattern in table.images or ()]
        return not patterns or any(matches(image, pattern) for pattern in (*patterns, *(self.other_images or ())))

    def tables(self) -> Iterator[tuple[str, Zone | Rule]]:
        """Each zone and rule with its key."""
        for kind in ("zone", "rule"):
            yield from ((f"{kind}[{number}]", table) for number, table in enumerate(getattr(self, kind), start=1))


class Rules:
    """A checked rules file, or the same as a mapping. `classes` are the model's, with the background first."""

    def __init__(self, given: str | Path | Mapping[str, Any], classes: Sequence[str]) -> None:
        self.source = "The rules" if isinstance(given, Mapping) else str(given)
        settings = given if isinstance(given, Mapping) else read_toml(Path(given))
        for kind in ("zone", "rule"):
            if isinstance(settings.get(kind), Mapping):
                raise self.mistake(kind, f"is a list of tables. Start each with [[{kind}]], in double brackets.")
        self.book, self.classes = check(RuleBook, settings, self.source), tuple(classes)
        self.file = None if isinstance(given, Mapping) else str(given)
        self._check_names()

    def mistake(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.source}: {key} {problem}")

    def describe(self) -> dict[str, Any]:
        """For results.json. The hash is that of the content, so comments and layout do not change it."""
        content = self.book.model_dump(mode="json", exclude_none=True)
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return {"file": self.file, "hash": digest, "content": content}

    def idle_patterns(self, images: Sequence[str]) -> list[str]:
        """A pattern that fits no image may be misspelt, or be meant for a view that is not in this batch."""
        return [
            f"{self.source}: {key}.images has {pattern!r}, which fits none of these images."
            for key, table in self.book.tables()
            for pattern in table.images or ()
            if not any(matches(image, pattern) for image in images)
        ]

    def _check_names(self) -> None:
        zones = list(dict.fromkeys(zone.name for zone in self.book.zone))
        used = {name for rule in self.book.rule for name in (*(rule.zone or ()), *(rule.outside or ()))}
        names = Counter(rule.name for rule in self.book.rule)
        for number, rule in enumerate(self.book.rule, start=1):
            if names[rule.name] > 1:
                raise self.mistake(f"rule[{number}].name", f"is {rule.name!r}, like another rule's. Change one.")
            if ";" in rule.name:
                raise self.mistake(
                    f"rule[{number}].name", "has a semicolon, which tables put between rules. Remove it."
                )
            for key, known, kind in (
                ("classes", self.classes[1:], "flaw class of the model"),
                ("zone", zones, "[[zone]]"),
                ("outside", zones, "[[zone]]"),
            ):
                for name in getattr(rule, key) or ():
                    if name not in known:
                        close = difflib.get_close_matches(name, known, 12, 0)
                        remedy = f"Choose from {', '.join(close)}." if close else "Add one."
                        raise self.mistake(f"rule[{number}].{key}", f"has {name!r}, which is no {kind}. {remedy}")
        for number, zone in enumerate(self.book.zone, start=1):
            if zone.name not in used:
                raise self.mistake(f"zone[{number}]", f"is in no rule. Add zone = {zone.name!r} to one, or remove it.")
