"""The grid file of a study: which settings to try, and in which combinations."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from flawlens.errors import UsageError
from flawlens.settings import check, read_toml
from flawlens.training.plan import Plan, Settings, merged

MOST_VARIANTS = 200
BASELINE = "baseline"
UNSET = "default"
LABEL_SHARES = (1, 0.5, 0.25, 0.125)
NOT_FACTORS = {
    "task": "the scores of two tasks cannot be compared. Use --task",
    "seed": "use --seed and --repeats",
    "final_share": "runs are scored before that stage, so a study leaves it out",
}

Levels = dict[str, Settings]
"""The settings that each level of a factor stands for, by its name."""


@dataclass(frozen=True)
class Variant:
    """`levels` names its level of each factor."""

    name: str
    levels: dict[str, str]
    settings: Settings


def learning_curve() -> list[Variant]:
    return [
        Variant(f"label_share = {share:g}", {"label_share": f"{share:g}"}, {"label_share": share})
        for share in LABEL_SHARES
    ]


def read_grid(grid: str | Path | Mapping[str, Any]) -> list[Variant]:
    """The first variant has the first level of every factor."""
    source, table = ("The grid", dict(grid)) if isinstance(grid, Mapping) else (str(grid), read_toml(Path(grid)))
    one_at_a_time = table.pop("one_at_a_time", False)
    if not isinstance(one_at_a_time, bool):
        raise UsageError(f"{source}: one_at_a_time is {one_at_a_time!r}. Write true or false, without quotes.")
    factors = {"variant": _named(table.pop("variants"), source)} if "variants" in table else {}
    factors |= {".".join(path): _levels(path, values, source) for path, values in _entries(table)}
    _check(factors, source)

    counts = [len(levels) for levels in factors.values()]
    count = 1 + sum(counts) - len(counts) if one_at_a_time else math.prod(counts)
    if count < 2:
        raise UsageError(f"{source} has nothing to compare. List several values, like `batch_size = [4, 8]`.")
    if count > MOST_VARIANTS:
        raise UsageError(
            f"{source} has {count:,} combinations, and the limit is {MOST_VARIANTS}. "
            "List fewer values, or add `one_at_a_time = true`."
        )
    first = {factor: next(iter(levels)) for factor, levels in factors.items()}
    if one_at_a_time:
        choices = [first, *(first | {factor: level} for factor in factors for level in list(factors[factor])[1:])]
    else:
        choices = [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]
    variants = []
    for choice in choices:
        levels = {factor: level for factor, level in choice.items() if len(factors[factor]) > 1}
        named = [f"{key} = {level}" for key, level in levels.items() if not one_at_a_time or level != first[key]]
        settings = merged(*(factors[factor][level] for factor, level in choice.items()))
        variants.append(Variant(", ".join(named) or BASELINE, levels, settings))
    return variants


def _entries(table: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is no table, with the keys that lead to it."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from (((key, *path), inner) for path, inner in _entries(value))
        else:
            yield (key,), value


def _levels(path: tuple[str, ...], values: Any, source: str) -> Levels:
    levels = {}
    for value in values if isinstance(values, list | tuple) else [values]:
        settings = value
        for key in reversed(path):
            settings = {key: settings}
        levels[value if isinstance(value, str) else json.dumps(value, default=str)] = {} if value == UNSET else settings
    if not levels:
        raise UsageError(f"{source}: {'.'.join(path)} lists no values. Add some, or remove the line.")
    return levels


def _named(variants: Any, source: str) -> Levels:
    if not (variants and isinstance(variants, Mapping) and all(isinstance(v, Mapping) for v in variants.values())):
        raise UsageError(
            f"{source}: each of the variants is a table of settings, under a heading like [variants.mild]."
        )
    return {name: dict(settings) for name, settings in variants.items()}


def _check(factors: dict[str, Levels], source: str) -> None:
    set_by: dict[tuple[str, ...], str] = {}
    for factor, levels in factors.items():
        for level, settings in levels.items():
            check(Plan, settings, f"{source}, [variants.{level}]" if factor == "variant" else source)
            for path, _ in _entries(settings):
                if path[0] in NOT_FACTORS:
                    raise UsageError(f"{source}: {path[0]} cannot be in a grid: {NOT_FACTORS[path[0]]}.")
                if set_by.setdefault(path, factor) != factor:
                    raise UsageError(f"{source}: {'.'.join(path)} is set twice, also by {set_by[path]}. Keep one.")
