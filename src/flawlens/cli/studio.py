from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli import planning
from flawlens.cli.inspect import stop_gently
from flawlens.cli.labelling import LabelsOption
from flawlens.cli.verdicts import RulesOption


def command(
    folder: Annotated[Path, typer.Argument(help="A folder of images or volumes, with or without labels.")],
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any that is free.")] = 8701,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
    labels: LabelsOption = None,
    rules: RulesOption = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Inspect with this until one is trained.")
    ] = None,
    config: planning.ConfigOption = None,
    weights: planning.WeightsOption = None,
    from_scratch: planning.ScratchOption = False,
) -> None:
    """Paint labels, train and review in a browser."""
    from flawlens.server.studio.app import studio

    stop_gently()
    studio(
        folder,
        port=port,
        browser=browser,
        labels=labels,
        rules=rules,
        model=model,
        config=config,
        weights=weights,
        from_scratch=from_scratch,
    )
