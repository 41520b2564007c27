from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.inspect import MemoryOption, ModelArgument, ThresholdOption, stop_gently
from flawlens.cli.reading import MagnificationOption, SpacingOption
from flawlens.cli.verdicts import RulesOption


def command(
    model: ModelArgument,
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any that is free.")] = 8700,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other PCs in, and needs a token.")
    ] = "127.0.0.1",
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the token that clients send. Or set FLAWLENS_TOKEN.")
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="HOST", help="A further name by which clients call this PC. May be repeated."),
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS, with the key and certificate in this PEM file.")
    ] = None,
    record: Annotated[Path, typer.Option(metavar="FILE", help="The SQLite file that every image is added to.")] = Path(
        "record.sqlite"
    ),
    spacing: SpacingOption = None,
    magnification: MagnificationOption = None,
    threshold: ThresholdOption = None,
    rules: RulesOption = None,
    memory: MemoryOption = None,
    max_body: Annotated[str, typer.Option(metavar="SIZE", help="The largest upload.")] = "200MB",
    max_pixels: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most pixels or voxels that an upload may unpack to.")
    ] = 2**26,
    queue: Annotated[int, typer.Option(metavar="N", min=0, help="The most uploads that wait their turn.")] = 32,
) -> None:
    """Inspect images that are posted over HTTP, and keep a record of them."""
    from flawlens.server.serving import serve

    stop_gently()
    serve(
        model,
        port=port,
        host=host,
        token_file=token_file,
        names=name or (),
        certificate=certificate,
        record=record,
        spacing=spacing,
        magnification=magnification,
        threshold=threshold,
        rules=rules,
        memory=memory,
        max_body=max_body,
        max_pixels=max_pixels,
        queue=queue,
    )
