"""Open text, JSON and XML label files within the stated limits."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from flawlens.errors import UsageError

MAX_BYTES = 2**30
MAX_NESTING = 64


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    try:
        text = _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    return [(number, line.strip()) for number, line in enumerate(text.splitlines(), start=1) if line.strip()]


def read_json(path: Path) -> Any:
    try:
        document = json.loads(_read_bytes(path))
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON ({error}). Export it again, or move it away.") from error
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
        raise UsageError(f"{path} defines XML entities, which no label file needs. Export it again.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise UsageError(f"{path} is not valid XML ({error}). Export it again, or move it away.") from error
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


def _too_deep(path: Path) -> UsageError:
    return UsageError(f"{path} is nested more than {MAX_NESTING} levels deep, which no label file is. Move it away.")
