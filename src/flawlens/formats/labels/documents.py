"""Open text, JSON and XML label files within the stated limits."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from flawlens.errors import UsageError
from flawlens.formats.labels.annotation import BrokenLabels
from flawlens.formats.text import as_text

MAX_BYTES = 2**30
MAX_NESTING = 64

Lines = list[tuple[int, str]]


def read_lines(path: Path, *, strip: bool = True) -> Lines:
    """The lines that are not blank, with their numbers."""
    if (text := as_text(_read_bytes(path))) is None:
        raise UsageError(f"{path} is not a text file. Save it as text with the encoding UTF-8.")
    lines = enumerate(text.splitlines(), start=1)
    return [(number, line.strip() if strip else line) for number, line in lines if line.strip()]


def read_json(path: Path) -> Any:
    try:
        document = json.loads(_read_bytes(path))
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        raise BrokenLabels(f"{path} is not valid JSON ({error}). Export it again, or move it away.") from error
    level = [document]
    for _ in range(MAX_NESTING):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in (dict, list)
        ]
    if level:
        raise _too_deep(path)
    return document


def read_xml(path: Path) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root = ElementTree.fromstring(_read_bytes(path))
    except DefusedXmlException as error:
        raise BrokenLabels(f"{path} defines XML entities, which no label file needs. Export it again.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise BrokenLabels(f"{path} is not valid XML ({error}). Export it again, or move it away.") from error
    level = [root]
    for _ in range(MAX_NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2]
        level = [child for element in level for child in element]
    if level:
        raise _too_deep(path)
    return root


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than {MAX_BYTES >> 30} GB, the limit for a label file. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check its name and permissions.") from error


def _too_deep(path: Path) -> BrokenLabels:
    return BrokenLabels(f"{path} is nested more than {MAX_NESTING} levels deep, which no label file is. Move it away.")
