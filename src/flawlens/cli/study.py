from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli import planning
from flawlens.cli.labelling import LabelsOption, ListOption
from flawlens.cli.reading import SpacingOption


def command(
    data: Annotated[Path, typer.Argument(help="A labelled folder, as for train. Keep test data out of it.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder, or one to go on with.")],
    grid: Annotated[Path | None, typer.Option(metavar="FILE", help="TOML with lines like gamma = [1, 2, 3].")] = None,
    learning_curve: Annotated[bool, typer.Option("--learning-curve", help="Would more labels help?")] = False,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="Time for each run. [default: 2]")] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Train each run this many steps instead.")] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Seeds for each variant, which show the noise.")] = 2,
    seed: planning.SeedOption = None,
    task: planning.TaskOption = None,
    method: planning.MethodOption = None,
    listing: ListOption = None,
    labels: LabelsOption = None,
    spacing: SpacingOption = None,
    from_model: planning.FromOption = None,
    simulate: planning.SimulateOption = None,
    preset: planning.PresetOption = None,
    config: planning.ConfigOption = None,
    weights: planning.WeightsOption = None,
    from_scratch: planning.ScratchOption = False,
    device: planning.DeviceOption = None,
) -> None:
    """Compare training settings, or see whether more labels would help."""
    from flawlens.api.study import study

    result = study(
        data,
        output,
        grid=grid,
        learning_curve=learning_curve,
        minutes=minutes,
        steps=steps,
        repeats=repeats,
        seed=seed,
        task=task,
        method=method,
        listing=listing,
        labels=labels,
        spacing=spacing,
        from_model=from_model,
        simulate=simulate,
        preset=preset,
        config=config,
        weights=weights,
        from_scratch=from_scratch,
        device=device,
    )
    typer.echo(result.summary["conclusion"])
    typer.echo(result.report)
    if result.summary["runs_failed"] or not any(trial.scores for trial in result.trials):
        raise typer.Exit(1)
