"""Find and measure the flaws in a batch of images."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens import formats
from flawlens.api.batch import Batch
from flawlens.api.inputs import Input, gather
from flawlens.errors import UsageError
from flawlens.inference.model import Model, load
from flawlens.report.files import Extras
from flawlens.report.records import Results

if TYPE_CHECKING:
    from flawlens.api.judging import GivenRules


def inspect(
    model: str | Path | Model,
    inputs: Input | Sequence[Input],
    output: str | Path | None = None,
    *,
    spacing: str | float | Sequence[float] | None = None,
    threshold: float | None = None,
    rules: "GivenRules | None" = None,
    stack: bool = False,
    align: bool = True,
    magnification: float | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
    probabilities: bool = False,
    report: bool = True,
    export: str | None = None,
    apertures: bool = False,
    mesh: bool = False,
    mask_format: str | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Inspect files, folders or arrays, and write the results folder `output`.

    Without `output` nothing is written, and each entry of `Results.images` keeps its mask and probability maps.
    An image that cannot be inspected gets the verdict "error"; it never stops the batch.

    `rules` is a TOML file, or a mapping like its content, whose limits accept or reject each image and part.
    `probabilities` also writes the maps behind the masks. `export` is "coco" or "labelme", for correcting the masks
    in a labelling tool. For volumes, `apertures` writes the map of local apertures, `mesh` the surface of the flaws,
    and `mask_format` is "tif" or "zarr". A FIB-SEM model first takes the drift out of a stack, unless `align` is false.

    `memory` ("4GB", or bytes) bounds all processes together; by default it is a share of what is free. `scheduler` is
    the address of a Dask scheduler. An interrupted run resumes when it is called again.

    The reading options are those of `flawlens.read`.
    """
    extras = Extras(probabilities, export, apertures, mesh, mask_format)
    if output is None and extras != Extras():
        raise UsageError("Probability maps, meshes and exports are files. Give an output folder for them.")
    if output is None and scheduler:
        raise UsageError("Workers write their results themselves. Give an output folder that all of them can reach.")
    reading = {
        "spacing": spacing,
        "stack": stack,
        "magnification": magnification,
        "raw_shape": raw_shape,
        "raw_dtype": raw_dtype,
    }
    model = load(model)
    judge = None
    if rules is not None:
        from flawlens.api.judging import Judge  # A run without rules need not wait for their schema.

        judge = Judge(rules, model, threshold)
    read = partial(formats.read, **reading)  # type: ignore[arg-type]
    # Workers have working directories of their own.
    jobs = gather(inputs, read, stack=stack, absolute=bool(scheduler))
    settings = reading | ({"align": align} if model.card.is_porous else {})
    batch = Batch(
        model, jobs, settings, threshold, report, extras, judge, memory=memory, scheduler=scheduler, align=align
    )
    return batch.run(output)
