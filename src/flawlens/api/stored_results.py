"""Read back the results.json that `inspect` wrote."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from flawlens.errors import UsageError
from flawlens.report.folder import FORMAT_VERSION
from flawlens.report.records import RESULTS_FILE

FINDING_LINES = (b'{"class"', b',{"class"')
"""Each finding is written on a line of its own, which begins like this."""

Wanted = TypeVar("Wanted", bound=BaseModel)


def read_results(results: Path, wanted: type[Wanted], *, with_findings: bool = False) -> Wanted:
    """The fields of `wanted`, from a results folder or its results.json. There may be millions of findings."""
    path = results / RESULTS_FILE if results.is_dir() else results
    try:
        with path.open("rb") as file:
            stored = json.loads(b"".join(line for line in file if with_findings or not line.startswith(FINDING_LINES)))
        if stored["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer flawlens. Update flawlens, or run `inspect` again.")
        return wanted.model_validate(stored)
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        problem = "cannot be opened" if isinstance(error, OSError) else "is damaged or is not a results file"
        raise UsageError(f"{path} {problem}. Give the folder that `flawlens inspect` wrote.") from error
