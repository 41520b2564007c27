import gc
import signal
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from flawlens.cli.reading import MagnificationOption, RawDtypeOption, RawShapeOption, SpacingOption, StackOption
from flawlens.cli.verdicts import RulesOption, conclude, tally
from flawlens.errors import UsageError

ModelArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="The folder that `flawlens train` wrote; for CT also ct-cracks, sheet-filter, percolation or "
        "template-matching, and for FIB-SEM otsu or morphological.",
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
MemoryOption = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="The most that all processes may use, such as 4GB. Default: 60 % of what is free."
    ),
]


def command(
    model: ModelArgument,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Images or volumes, or folders of them.")],
    output: ResultsOption,
    spacing: SpacingOption = None,
    threshold: ThresholdOption = None,
    rules: RulesOption = None,
    stack: StackOption = False,
    align: Annotated[bool, typer.Option(help="With a FIB-SEM model, first take the drift out of a stack.")] = True,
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
    memory: MemoryOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep inspecting the files that arrive in the folder, each once.")
    ] = False,
    settle: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="With --watch: how long a file must stay unchanged. Default: 0.5."),
    ] = None,
) -> None:
    """Find and measure the flaws in images and volumes; write masks, tables and a report.

    An interrupted run resumes when the same command is given again.
    """
    shared: dict[str, Any] = {
        "spacing": spacing,
        "threshold": threshold,
        "rules": rules,
        "magnification": magnification,
        "raw_shape": raw_shape,
        "raw_dtype": raw_dtype,
        "probabilities": probabilities,
        "memory": memory,
    }
    of_batches: dict[str, Any] = {
        "stack": stack,
        "export": export,
        "apertures": apertures,
        "mesh": mesh,
        "mask_format": mask_format,
        "scheduler": scheduler,
    }
    if watch:
        if unfit := [name for name, value in (of_batches | {"no_align": not align}).items() if value]:
            raise UsageError(f"--watch cannot be combined with --{unfit[0].replace('_', '-')}. Leave one of them out.")
        _watch(model, inputs, output, shared if settle is None else shared | {"settle": settle})
        return
    if settle is not None:
        raise UsageError("--settle is for --watch. Add that, or leave it out.")
    # Imports and findings make many objects and hardly any cycles, so frequent collections only cost time.
    gc.set_threshold(100_000)
    from flawlens.api.inspect import inspect
    from flawlens.datasets.problems import counted

    results = inspect(model, inputs, output, report=report, align=align, **shared, **of_batches)
    findings = sum(image.totals.get("findings", 0) for image in results.images)
    porosities = [image.totals["porosity_percent"] for image in results.images if "porosity_percent" in image.totals]
    found = f"mean porosity {sum(porosities) / len(porosities):.2f} %" if porosities else counted(findings, "finding")
    conclude(results, f"{tally((image.verdict for image in results.images), 'image')}, {found}.")


def _watch(model: Path, inputs: list[str], output: Path, options: dict[str, Any]) -> None:
    from flawlens.api.watch import watch

    def show(entry: dict[str, Any]) -> None:
        why = entry["error"] or entry["reason"]
        typer.echo(f"{entry['time']} {entry['verdict']} {entry['image']}{f': {why}' if why else ''}")

    if len(inputs) > 1:
        raise UsageError("--watch takes one folder. Watch the folder above them, or start a watch for each.")
    stop_gently()
    watch(model, inputs[0], output, on_entry=show, **options)


def stop_gently() -> None:
    """A service manager's request to stop is taken like Ctrl+C, so that the record is closed as one file."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
