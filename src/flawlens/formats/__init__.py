"""Images, volumes, labels and tables, in and out."""

from flawlens.formats.reading import read

__all__ = ["read"]
