"""Lay inspected boards out on a wall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flawlens.api.board_stock import cut_boards, misfits, read_stock
from flawlens.cladding.elevation import pixels_per_mm
from flawlens.cladding.folder import write_facade
from flawlens.cladding.layout import Layout
from flawlens.cladding.pattern import pattern_of
from flawlens.cladding.places import MOST_PLACES, lay_out
from flawlens.cladding.wall import Wall
from flawlens.console import say
from flawlens.datasets.problems import counted, some
from flawlens.errors import UsageError
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.page import REPORT_FILE
from flawlens.report.records import Record
from flawlens.settings import check, read_toml

MOST_BOARDS = MOST_PLACES


@dataclass(frozen=True)
class FacadeResult:
    """`fitting` are the rows of fitting.csv, and `left_out` says why each of those boards could not be used.

    `correlation` is that of the wanted and the shown knot density; None where one of them is even.
    """

    fitting: list[Record] = field(repr=False)
    spare: list[str] = field(repr=False)
    left_out: dict[str, str] = field(repr=False)
    correlation: float | None
    report: Path | None


def facade(
    results: str | Path,
    wall: str | Path | Mapping[str, Any],
    output: str | Path | None = None,
    *,
    classes: str | Sequence[str] = (),
    images: str | Path | None = None,
    with_review: bool = False,
) -> FacadeResult:
    """Give each place on a wall a board and a flip, so that knot density follows the wall's pattern.

    `results` is the folder that `inspect` wrote for photos of one board each. `wall` is a TOML file, or a mapping like
    its content. `classes` are those that count as knots; all by default. `images` is the folder of the photos, if they
    have moved since. `with_review` also uses the boards that were marked for review.
    """
    if output is not None:
        require_vacant(Path(output))
    if isinstance(wall, Mapping):
        source, beside, settings = "The wall", Path(), wall
    else:
        source, beside, settings = str(wall), Path(wall).parent, read_toml(Path(wall))
    plan = check(Wall, settings, source)
    places, pattern = lay_out(plan, source), pattern_of(plan, beside)
    stock = read_stock(Path(results), [classes] if isinstance(classes, str) else classes, with_review=with_review)
    if len(stock.images) > MOST_BOARDS:
        raise UsageError(f"{results} holds more than {MOST_BOARDS:,} boards. Inspect them in several lots.")
    _require_enough(source, len(places), results, len(stock.images), stock.left_out)

    scale = pixels_per_mm(plan, len(stock.images))
    boards = cut_boards(stock, plan, Path(images) if images else None, scale)
    left_out = stock.left_out | misfits(boards, plan.boards)
    boards = [board for board in boards if board.name not in left_out]
    _require_enough(source, len(places), results, len(boards), left_out)
    knots = list(stock.knots.values())
    if not any(board.density.any() for board in boards):
        raise UsageError(
            f"No board in {results} shows {' or '.join(knots)}, so no pattern can be laid. "
            "Inspect again with a lower --threshold."
        )
    say(f"Counted as knots: {', '.join(knots)}.{' Choose among them with --class.' * (len(knots) > 1 and not classes)}")
    if left_out:
        say(_describe(left_out))

    layout = Layout.solve(plan, pattern, places, boards)
    if output is not None:
        with new_folder(Path(output)) as folder:
            write_facade(folder, layout, scale, classes=knots, left_out=left_out)
    report = None if output is None else Path(output) / REPORT_FILE
    return FacadeResult(layout.fitting_list(), layout.spare, left_out, layout.correlation, report)


def _require_enough(wall: str, places: int, results: str | Path, boards: int, left_out: Mapping[str, str]) -> None:
    if boards < places:
        raise UsageError(
            f"Too few boards: {wall} takes {places:,}, and {results} holds {boards:,} that can be used. "
            f"Inspect {places - boards:,} more, or make the wall smaller." + f" {_describe(left_out)}" * bool(left_out)
        )


def _describe(left_out: Mapping[str, str]) -> str:
    reasons = some(f"{name} ({reason})" for name, reason in left_out.items())
    return f"{counted(len(left_out), 'photo is', 'photos are')} left out: {reasons}."
