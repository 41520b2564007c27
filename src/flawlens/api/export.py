"""`flawlens export`."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from flawlens import formats
from flawlens.api.export_data import Opened, divided, open_for, require_unseen
from flawlens.api.export_steps import fine_tuned, quantised
from flawlens.api.export_trial import Trial
from flawlens.api.judging import GivenRules
from flawlens.api.preparing import Data, check_request
from flawlens.console import say
from flawlens.datasets import open_dataset
from flawlens.datasets.problems import counted, some
from flawlens.errors import UsageError
from flawlens.evaluation.proof import Figures, Proof, RefusedError
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE
from flawlens.inference.model import Model, load, read_verified, write_model
from flawlens.outputs import new_folder, require_vacant
from flawlens.tasks import IMAGE_TASKS

STEPS = 600
TOLERANCE = 0.01
MOST_PRUNED = 0.9


def export(
    model: str | Path | Model,
    data: Data,
    output: str | Path,
    *,
    int8: bool = False,
    prune: float | None = None,
    binary: bool = False,
    steps: int | None = None,
    validation: Data | None = None,
    listing: str | Path | None = None,
    labels: str | None = None,
    spacing: str | float | Sequence[float] | None = None,
    rules: GivenRules | None = None,
    tolerance: float = TOLERANCE,
    verdict_tolerance: float = TOLERANCE,
) -> Model:
    """Write a smaller, faster model to the folder `output`. Its `card.export` holds the comparison with the original.

    `prune` is the share of each layer's channels to remove; that and `binary` are followed by `steps` of training.
    The export is checked on `validation`, or else on a part of `data` that it did not learn from.

    Raises
    ------
    RefusedError
        If it loses more than `tolerance` of the score, or changes more than `verdict_tolerance` of the verdicts.
    """
    output, original, tunes = Path(output), load(model), prune is not None or binary
    require_vacant(output)
    _check_numbers(prune, steps, tunes, tolerance, verdict_tolerance)
    _check_model(original, int8, tunes)

    def opened(given: Data, listed: str | Path | None) -> Opened:
        opener = partial(open_dataset, given, listing=listed, read=partial(formats.read, spacing=spacing))
        return open_for(original, opener, labels, str(given) if isinstance(given, str | Path) else "the data")

    learning = opened(data, listing)
    if tunes and not learning.is_labelled:
        raise UsageError(f"{learning.source} has no labels, which --prune and --binary need to fine-tune the model on.")
    calibrates = int8 and original.card.task != "classify"
    if validation is not None:
        checking = opened(validation, None)
        if tunes:
            require_unseen(checking, learning)
    elif calibrates or tunes:
        learning, checking = divided(learning, for_training=tunes)
    else:
        checking = learning

    with new_folder(output) as folder, tempfile.TemporaryDirectory(prefix=".flawlens-", dir=folder.parent) as spare:
        scratch, card = Path(spare), original.card
        say(f"Scoring the original on {counted(len(checking.dataset.samples), 'image')}.")
        trial = Trial(original, checking, rules, scratch)
        files = {name: read_verified(original.folder, card, name) for name in (GRAPH_FILE, REFERENCE_FILE)}
        size = len(files[GRAPH_FILE])
        if tunes:
            card, files = fine_tuned(original, learning, scratch, prune=prune, binary=binary, steps=steps or STEPS)
        if int8:
            write_model(folder, card, files)
            files |= quantised(load(folder), learning, trial.block, scratch)
        if binary:
            from flawlens.training.weight_storage import packed

            files[GRAPH_FILE] = packed(files[GRAPH_FILE])
        write_model(folder, card, files)

        say("Scoring the export.")
        exported = load(folder)
        old, new = trial.original, trial.run(exported)
        proof = Proof(
            int8=int8,
            prune=prune,
            binary=binary,
            original_hash=original.hash,
            runtime=exported.runtime,
            block=trial.block.shape[2:],
            metric=old.metric,
            original=Figures(size=size, seconds=trial.seconds(original), score=old.score),
            exported=Figures(size=len(files[GRAPH_FILE]), seconds=trial.seconds(exported), score=new.score),
            images=len(old.verdicts) - len(old.unscored),
            changed={
                name: (was, new.verdicts[name]) for name, was in old.verdicts.items() if was != new.verdicts[name]
            },
            tolerance=tolerance,
            verdict_tolerance=verdict_tolerance,
            notes=list(_notes(trial, checking, calibrates and checking is learning)),
        )
        if any(proof.faults()):
            raise RefusedError(proof)
        write_model(folder, card.model_copy(update={"export": proof.model_dump()}), files)
    return load(output)


def _check_numbers(prune: float | None, steps: int | None, tunes: bool, *tolerances: float) -> None:
    if prune is not None and not 0 < prune <= MOST_PRUNED:
        raise UsageError(f"--prune is the share of channels to remove, above 0 and up to {MOST_PRUNED}, not {prune}.")
    if steps is not None and not (tunes and steps > 0):
        raise UsageError("--steps is the length of the fine-tuning after --prune or --binary, and at least 1.")
    if not all(0 <= each <= 1 for each in tolerances):
        raise UsageError("--tolerance and --verdict-tolerance are shares from 0 to 1. Write 2% as 0.02.")


def _check_model(model: Model, int8: bool, tunes: bool) -> None:
    if model.card.export:
        raise UsageError(f"{model.name} is an export already, and the losses would add up. Export its original.")
    if model.card.runtime != "onnx":
        raise UsageError(f"{model.name} is a filter or a RieszNet, which has no ONNX graph to export. Use it as it is.")
    if tunes and model.card.task in IMAGE_TASKS:
        raise UsageError(
            f"{model.name} rests on a pretrained network that is not trained further, so nothing could make up for "
            "--prune or --binary. Use --int8."
        )
    if tunes:
        check_request(None, {})
    if int8 and not find_spec("onnx"):
        raise UsageError('--int8 needs the package onnx. In the flawlens folder, run: pip install ".[train]"')


def _notes(trial: Trial, data: Opened, calibrated_on: bool) -> Iterator[str]:
    outcome = trial.original
    yield f"Checked on {counted(len(outcome.verdicts), 'image')} of {data.source}."
    if not data.is_labelled:
        yield "They have no labels, so the original's own results stand in for those."
    if data.flaws_are_simulated:
        yield "None was flawed, so half are copies with SIMULATED blemishes. Give real flaws with --validation."
    if calibrated_on:
        yield "They show a single part, which also served for calibration. Give others with --validation."
    if outcome.seen_in_training:
        yield (
            f"The original was trained on {outcome.seen_in_training} of them, so both scores flatter, and fewer "
            "verdicts are close than on new parts. Give new ones with --validation."
        )
    if outcome.unscored:
        yield f"Left out, because the original cannot inspect or score them: {some(outcome.unscored)}."
