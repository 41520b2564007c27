"""What `inspect` and `evaluate` share on the command line: the rules option, and the closing words."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from flawlens.report.records import Results

RulesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file of limits, by which images and parts are accepted.")
]

MOST_MESSAGES = 10


def tally(verdicts: Iterable[str], noun: str) -> str:
    from flawlens.datasets.problems import counted

    counts = Counter(verdicts)
    return f"{counted(counts.total(), noun)} ({', '.join(f'{n} {verdict}' for verdict, n in counts.most_common())})"


def conclude(results: "Results", outcome: str, *, with_rejects: bool = True) -> None:
    """Name the images that need attention, print `outcome` and where the results are, and set the exit status."""
    problems = [f"Error: {image.error}" for image in results.errors]
    for verdict in ("review", "reject")[: 1 + with_rejects]:
        problems += [
            f"{verdict.title()} {each.name}: {each.reason}" for each in results.images if each.verdict == verdict
        ]
    for problem in problems[:MOST_MESSAGES]:
        typer.echo(problem, err=True)
    if len(problems) > MOST_MESSAGES:
        typer.echo(f"{len(problems) - MOST_MESSAGES} more are in images.csv.", err=True)
    typer.echo(outcome)
    if with_rejects and results.parts:
        typer.echo(tally((part["verdict"] for part in results.parts), "part") + ".")
    typer.echo(f"Report: {results.report}" if results.report else f"Results: {results.folder}")
    raise typer.Exit(1 if results.errors else 0)
