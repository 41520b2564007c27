import gc
from pathlib import Path
from typing import Annotated, Literal

import typer

from flawlens.cli.reading import MagnificationOption, RawDtypeOption, RawShapeOption, SpacingOption, StackOption
from flawlens.cli.verdicts import RulesOption, conclude, tally

ModelArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="The folder that `flawlens train` wrote, or ct-cracks, sheet-filter, percolation or template-matching.",
    ),
]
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
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Images or volumes, or folders of them.")],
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
    apertures: Annotated[
        bool, typer.Option("--apertures", help="Also write a volume's map of local apertures.")
    ] = False,
    mesh: Annotated[
        bool, typer.Option("--mesh", help="Also write the surface of a volume's flaws, for ParaView.")
    ] = False,
    mask_format: Annotated[
        Literal["tif", "zarr"] | None,
        typer.Option(help="For volumes and very large images. By default TIFF, and OME-Zarr for the largest."),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="The most that all processes may use, such as 4GB. Default: 60 % of what is free."
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None,
) -> None:
    """Find and measure the flaws in images and volumes; write masks, tables and a report.

    An interrupted run resumes when the same command is given again.
    """
    # Imports and findings make many objects and hardly any cycles, so frequent collections only cost time.
    gc.set_threshold(100_000)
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
        apertures=apertures,
        mesh=mesh,
        mask_format=mask_format,
        memory=memory,
        scheduler=scheduler,
    )
    findings = sum(image.totals.get("findings", 0) for image in results.images)
    conclude(results, f"{tally((image.verdict for image in results.images), 'image')}, {counted(findings, 'finding')}.")
