"""The command line: one module per verb, each a thin shell over the function of the same name."""

import sys
from importlib import import_module

import typer

from flawlens.errors import FlawlensError, ImageError

VERBS = (
    "demo",
    "info",
    "check",
    "train",
    "inspect",
    "evaluate",
    "study",
    "simulate",
    "align",
    "pores",
    "growth",
    "strength",
    "facade",
    "export",
    "serve",
    "record",
    "studio",
    "fetch-weights",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Find and measure flaws in images of materials.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for verb in VERBS:
        app.command(verb)(import_module(f"flawlens.cli.{verb.replace('-', '_')}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    # Redirected on Windows, the output has a code page that lacks most of the letters a file name may hold.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        build_app()(arguments, prog_name="flawlens")
    except FlawlensError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1 if isinstance(error, ImageError) else 2)
