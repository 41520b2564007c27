from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from flawlens.cli.reading import MagnificationOption, RawDtypeOption, RawShapeOption, SpacingOption, StackOption

if TYPE_CHECKING:
    from flawlens.report.records import Results

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `flawlens train` wrote.")]
ResultsOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results.")
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(metavar="P", help="Probability above which a pixel is a flaw, instead of the model's own."),
]
ReportOption = Annotated[bool, typer.Option("--report/--no-report", help="Write report.html.")]

MOST_MESSAGES = 10


def command(
    model: ModelArgument,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Image files, or folders of them.")],
    output: ResultsOption,
    spacing: SpacingOption = None,
    threshold: ThresholdOption = None,
    stack: StackOption = False,
    magnification: MagnificationOption = None,
    raw_shape: RawShapeOption = None,
    raw_dtype: RawDtypeOption = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write the probability maps behind the masks.")
    ] = False,
    report: ReportOption = True,
    export: Annotated[
        Literal["coco", "labelme"] | None,
        typer.Option(help="Also write the images and their masks for correction in a labelling tool."),
    ] = None,
) -> None:
    """Find and measure the flaws in images; write masks, tables and a report."""
    from flawlens.api.inspect import inspect
    from flawlens.datasets.problems import counted

    results = inspect(
        model,
        inputs,
        output,
        spacing=spacing,
        threshold=threshold,
        stack=stack,
        magnification=magnification,
        raw_shape=raw_shape,
        raw_dtype=raw_dtype,
        probabilities=probabilities,
        report=report,
        export=export,
    )
    verdicts = Counter(image.verdict for image in results.images)
    findings = sum(image.totals.get("findings", 0) for image in results.images)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    conclude(results, f"{counted(len(results.images), 'image')} ({tally}), {counted(findings, 'finding')}.")


def conclude(results: "Results", outcome: str) -> None:
    """Name the images that need attention, print `outcome` and where the results are, and set the exit status."""
    problems = [f"Error: {image.error}" for image in results.errors]
    problems += [f"Review {image.name}: {image.reason}" for image in results.images if image.reason]
    for problem in problems[:MOST_MESSAGES]:
        typer.echo(problem, err=True)
    if len(problems) > MOST_MESSAGES:
        typer.echo(f"{len(problems) - MOST_MESSAGES} more are in images.csv.", err=True)
    typer.echo(outcome)
    typer.echo(f"Report: {results.report}" if results.report else f"Results: {results.folder}")
    raise typer.Exit(1 if results.errors else 0)
