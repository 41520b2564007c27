"""Text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""


def as_text(data: bytes) -> str | None:
    """None when the bytes are not text."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Nearly any bytes pass as Windows text, and the library ranks "Â°" above "°".
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    return None if match is None or "\0" in str(match) else str(match)
