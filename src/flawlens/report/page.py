"""The one page builder: every report is a template that extends base.html."""

import math
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from flawlens.datasets.problems import counted
from flawlens.version import __version__

REPORT_FILE = "report.html"
NO_VALUE = "–"
TEMPLATES = Path(__file__).with_name("templates")


def number(value: float | None, digits: int = 3) -> str:
    """A number for people: `digits` significant figures, whole numbers in full, a dash for no value."""
    if value is None or not math.isfinite(value):
        return NO_VALUE
    if value == int(value) or abs(value) >= 10 ** (digits - 1):
        # A narrow space groups the digits, since a comma or a point would be a decimal mark to some readers.
        return f"{value:,.0f}".replace(",", "\u202f") if abs(value) >= 10_000 else f"{value + 0:.0f}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:.{decimals}f}" if decimals < 9 else f"{value:.{digits - 1}e}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "counted": counted}
    environment.globals["asset"] = lambda name: Markup((TEMPLATES / name).read_text("utf-8"))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def write_page(path: Path, template: str, **context: Any) -> None:
    """Render `templates/<template>` to one self-contained file. Text in `context` stays text.

    Templates fill the blocks `title`, `subtitle` and `content` of base.html, and may use the filters above.
    """
    created = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
    page = _environment().get_template(template).stream(version=__version__, created=created, **context)
    page.dump(str(path), encoding="utf-8", errors="backslashreplace")
