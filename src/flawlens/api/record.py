"""Export the record of `serve` or `inspect --watch`."""

from contextlib import suppress
from pathlib import Path

from flawlens.errors import UsageError
from flawlens.report.ledger import RECORD_FILE, Ledger


def record(source: str | Path, output: str | Path) -> None:
    """Write a record, or that of a results folder, to the new CSV file `output`. The line may go on meanwhile."""
    path, output = Path(source) / RECORD_FILE if Path(source).is_dir() else Path(source), Path(output)
    if not path.is_file() or not path.stat().st_size:
        raise UsageError(f"There is no record at {path}. Name the {RECORD_FILE} of `serve` or `inspect --watch`.")
    if output.exists():
        raise UsageError(f"{output} exists. Choose another name, or move this file.")
    unfinished = output.with_name(f".{output.name}.unfinished")
    try:
        with Ledger(path) as ledger:
            ledger.write_csv(unfinished)
        unfinished.replace(output)
    except OSError as error:
        raise UsageError(f"{output} cannot be written ({error.strerror}). Choose another place.") from error
    finally:
        with suppress(OSError):
            unfinished.unlink()
