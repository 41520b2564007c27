from pathlib import Path
from typing import Annotated, Literal

import typer

from flawlens.cli.reading import MagnificationOption, RawDtypeOption, RawShapeOption, SpacingOption, StackOption
from flawlens.cli.verdicts import RulesOption, conclude, tally

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `flawlens train` wrote.")]
ResultsOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results.")
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(metavar="P", help="Score from which a pixel or a box is a flaw, instead of the model's own."),
]
ReportOption = Annotated[bool, typer.Option("--report/--no-report", help="Write report.html.")]


def command(
    model: ModelArgument,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Image files, or folders of them.")],
    output: ResultsOption,
    spacing: SpacingOption = None,
    threshold: ThresholdOption = None,
    rules: RulesOption = None,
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
        rules=rules,
        stack=stack,
        magnification=magnification,
        raw_shape=raw_shape,
        raw_dtype=raw_dtype,
        probabilities=probabilities,
        report=report,
        export=export,
    )
    findings = sum(image.totals.get("findings", 0) for image in results.images)
    conclude(results, f"{tally((image.verdict for image in results.images), 'image')}, {counted(findings, 'finding')}.")
