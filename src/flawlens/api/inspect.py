"""Find and measure the flaws in a batch of images."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from flawlens import formats
from flawlens.api.batch import Batch
from flawlens.api.inputs import Input, gather
from flawlens.api.judging import GivenRules, Judge
from flawlens.errors import UsageError
from flawlens.inference.model import Model, load
from flawlens.report.records import Results


def inspect(
    model: str | Path | Model,
    inputs: Input | Sequence[Input],
    output: str | Path | None = None,
    *,
    spacing: str | float | Sequence[float] | None = None,
    threshold: float | None = None,
    rules: GivenRules | None = None,
    stack: bool = False,
    magnification: float | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
    probabilities: bool = False,
    report: bool = True,
    export: str | None = None,
) -> Results:
    """Inspect files, folders or arrays, and write the results folder `output`.

    Without `output` nothing is written, and each entry of `Results.images` keeps its mask and probability maps.
    An image that cannot be inspected gets the verdict "error"; it never stops the batch.

    `rules` is a TOML file, or a mapping like its content, whose limits accept or reject each image and part.
    `probabilities` also writes the maps behind the masks. `export` is "coco" or "labelme", for correcting the masks
    in a labelling tool. The reading options are those of `flawlens.read`.
    """
    if output is None and (probabilities or export):
        raise UsageError("Probability maps and exports are files. Give an output folder for them.")
    reading = {
        "spacing": spacing,
        "stack": stack,
        "magnification": magnification,
        "raw_shape": raw_shape,
        "raw_dtype": raw_dtype,
    }
    model = load(model)
    judge = None if rules is None else Judge(rules, model, threshold)
    jobs = gather(inputs, partial(formats.read, **reading), stack=stack)  # type: ignore[arg-type]
    batch = Batch(
        model,
        jobs,
        reading,
        threshold=threshold,
        probabilities=probabilities,
        report=report,
        export=export,
        judge=judge,
    )
    return batch.run(output)
