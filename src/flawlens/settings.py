"""Read a user's TOML file, and check settings against a pydantic model so that a mistake is named by its key."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from flawlens.errors import UsageError

Checked = TypeVar("Checked", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as TOML in UTF-8: {error}. Write lines like `name = 1.5`.") from error


def check(model: type[Checked], settings: Mapping[str, Any], source: str) -> Checked:
    """`source` says where the settings came from."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and the first is the one to name.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key, table = _locate(model, first["loc"])
        if first["type"] == "extra_forbidden":
            close = difflib.get_close_matches(str(first["loc"][-1]), list(table.model_fields), 2, 0)
            problem = "is not a setting." + f" Did you mean {' or '.join(close)}?" * bool(close)
        elif first["type"] == "missing":
            problem = "is missing."
        else:
            value = "" if isinstance(first["input"], Mapping) else f"is {first['input']!r}: "
            problem = value + (
                first["msg"].removeprefix("Value error, ") if "Value error" in first["msg"] else first["msg"].lower()
            )
        raise UsageError(" ".join(filter(None, (f"{source}:", key, problem)))) from error


def _locate(model: type[BaseModel], place: tuple[int | str, ...]) -> tuple[str, type[BaseModel]]:
    """The key as the user would write it, counting list entries from 1, and the table that it stands in."""
    key = ""
    table: type[BaseModel] | None = model
    for step in place:
        if isinstance(step, int):
            key += f"[{step + 1}]"
        elif table:
            key, model = f"{key}.{step}", table
            field = model.model_fields.get(step)
            kinds = (field.annotation, *get_args(field.annotation)) if field else ()
            table = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
    return key.removeprefix("."), model
