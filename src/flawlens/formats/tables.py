"""Tables as spreadsheets save them, in; tables that spreadsheets open safely, out."""

import codecs
import csv
import io
import math
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from flawlens.errors import UsageError
from flawlens.formats.text import as_text

MAX_ROWS = 2**20
"""As many as a worksheet has."""
_ROWS_AT_ONCE = 4096
_NUMBERS = (float, int)
MAX_BYTES = 2**28
_TITLE_ROWS = 30
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,'\N{RIGHT SINGLE QUOTATION MARK} ])\d{3}((?P=mark)\d{3})*")

Column = str | tuple[str, ...]
Cells = Mapping[str, Any] | Sequence[Any]


class Row(dict[str, str]):
    """Cells by column name. `line` is the row number that a spreadsheet shows."""

    line: int


def read_table(path: str | Path, columns: Sequence[Column]) -> list[Row]:
    """The rows of a CSV or XLSX file that has the given columns, as trimmed text.

    A column is a name or a tuple of accepted names; its cells are keyed by the first, and other columns by their
    headings. Letter case, column order, title rows above the headings and empty rows make no difference.
    """
    path = Path(path)
    wanted = [(column,) if isinstance(column, str) else column for column in columns]
    seen: list[str] = []
    try:
        for grid in _readings(path):
            for line, cells in enumerate(_top_rows(grid), 1):
                if keys := _keys(path, cells, wanted):
                    return _rows(path, grid, keys, cells, line + 1)
                seen = max(seen, [cell for cell in cells if cell], key=len)
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(
            f"{path} cannot be opened ({error.strerror}). Check the path, and close it elsewhere."
        ) from error
    except csv.Error as error:
        raise UsageError(f"{path} has a quotation mark out of place ({error}). Close or remove it.") from error
    except Exception as error:  # A damaged workbook raises errors of every type.
        raise UsageError(f"{path} is damaged ({error}). Save it again as CSV or XLSX.") from error
    needed = " and ".join(" or ".join(map(repr, names)) for names in wanted)
    found = f"It has {', '.join(seen)[:100]!r}" if seen else "It is empty"
    raise UsageError(f"{path} has no row with the headings {needed}. {found}. Add or rename the headings.")


def parse_number(text: str, *, where: str = "The table", decimal: str | None = None) -> float:
    """A number with a decimal point or comma. `where` names the cell in messages.

    Unless `decimal` gives the mark, "1.234" is a little above one and "1,234" is refused as ambiguous.
    """
    plain = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    if (mark := decimal or _decimal_mark(plain)) is None and "," in plain:
        raise UsageError(
            f"{where} holds {text!r}, where the comma could mark decimals or thousands. "
            "Write it with a decimal point and no thousands separator, or save the table as XLSX."
        )
    whole, point, fraction = plain.partition(mark or ".")
    if grouped := _GROUPED.fullmatch(whole):
        whole = whole.replace(grouped["mark"], "")
    number = f"{whole}.{fraction}" if point else whole
    if (mark == "," and "." in whole) or not _NUMBER.fullmatch(number) or not math.isfinite(float(number)):
        raise UsageError(f"{where} holds {text!r}, which is not a number. Write digits only, such as 12.5.")
    return float(number)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that a column's unambiguous cells agree on, for `parse_number` to settle the others."""
    marks = {_decimal_mark(text.strip()) for text in texts} - {None}
    return marks.pop() if len(marks) == 1 else None


def write_table(path: str | Path, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    """Write a CSV file in which no text can become a formula. None and NaN are empty cells."""
    Path(path).write_bytes(b"")
    _append_lines(Path(path), chain([[_inert(column, "'") for column in columns]], _lines(columns, rows)))


def extend_table(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    """Add rows to what `write_table` wrote with the same columns."""
    _append_lines(path, _lines(columns, rows))


def _lines(columns: Sequence[str], rows: Iterable[Cells]) -> Iterator[list[Any]]:
    guards = ["./" if column == "image" else "'" for column in columns]
    for row in rows:
        cells = map(row.get, columns) if isinstance(row, Mapping) else row
        yield [c if type(c) in _NUMBERS and c == c else _inert(c, to) for c, to in zip(cells, guards, strict=True)]


def _append_lines(path: Path, lines: Iterator[list[Any]]) -> None:
    is_ascii = True
    with path.open("a+b") as file:
        while some := list(islice(lines, _ROWS_AT_ONCE)):
            csv.writer(buffer := io.StringIO()).writerows(some)
            is_ascii &= (text := buffer.getvalue()).isascii()
            file.write(text.encode(errors="backslashreplace"))
        file.seek(0)
        is_marked = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    # Excel needs the byte order mark to show umlauts; plain ASCII spares scripts from it.
    if not (is_ascii or is_marked):
        marked = path.with_name(f".{path.name}.unfinished")
        with path.open("rb") as plain, marked.open("wb") as file:
            file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(plain, file)
        marked.replace(path)


def _inert(cell: Any, guard: str) -> Any:
    if isinstance(cell, str | Path):
        return guard + str(cell) if str(cell).lstrip(" ").startswith(_FORMULA_STARTS) else cell
    return None if cell != cell else cell


def _readings(path: Path) -> Iterator[Iterator[list[str]]]:
    """Each way to see the file as a grid: the sheets of a workbook, or the text split at each usual separator."""
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            f"{path} is above the limit of {MAX_BYTES // 2**20} MB for a table. Remove what is not needed."
        )
    data = path.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        import openpyxl

        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"):
            sheet.reset_dimensions()  # Some programs state a wrong extent, which would cut rows off.
            yield ([_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
        return
    if (text := as_text(data)) is None:
        raise UsageError(f"{path} is neither CSV text nor an XLSX workbook. Save it as CSV UTF-8 or XLSX.")
    for separator in ",;\t":
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
        yield ([_text(cell) for cell in row] for row in lines)


def _top_rows(grid: Iterator[list[str]]) -> Iterator[list[str]]:
    with suppress(csv.Error):  # Quotes make no sense when the text is split at the wrong separator.
        yield from islice(grid, _TITLE_ROWS)


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = "" if cell is None else str(cell).strip()
    return text[1:] if text.startswith("'") and text.startswith(_FORMULA_STARTS, 1) else text


def _fold(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def _keys(path: Path, headings: list[str], wanted: Sequence[tuple[str, ...]]) -> list[str] | None:
    """The key of each column, or None when these are not the headings."""
    folded, keys = [_fold(heading) for heading in headings], list(headings)
    present = [next((name for name in names if _fold(name) in folded), None) for names in wanted]
    if None in present:
        return None
    for names, name in zip(wanted, present, strict=True):
        if folded.count(_fold(str(name))) > 1:
            raise UsageError(f"{path} has more than one column named {name!r}. Rename or remove all but one.")
        keys[folded.index(_fold(str(name)))] = names[0]
    return keys


def _rows(path: Path, grid: Iterator[list[str]], keys: list[str], headings: list[str], first_line: int) -> list[Row]:
    rows = []
    for line, cells in enumerate(grid, first_line):
        if line > MAX_ROWS:
            raise UsageError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it.")
        if not any(cells) or cells == headings:  # Tables that were pasted together repeat their headings.
            continue
        if any(cells[len(keys) :]):
            raise UsageError(
                f"{path}, row {line}, has more cells than there are headings. "
                "Put quotes around values that hold the separator, or give every column a heading."
            )
        row = Row((key, cell) for key, cell in zip(keys, cells + [""] * len(keys), strict=False) if key)
        row.line = line
        rows.append(row)
    return rows


def _decimal_mark(number: str) -> str | None:
    """The mark that the number itself proves, if any: the last one, unless it could group thousands."""
    marks = re.findall(r"[.,]", number)
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    return marks[-1] if marks and not _GROUPED.fullmatch(number) else None
