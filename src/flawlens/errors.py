"""Errors a user can act on. Each message names the file, the problem and the remedy."""


class FlawlensError(Exception):
    """Base of every error that is reported as a message, without a traceback."""


class UsageError(FlawlensError):
    """The options, data set, model or output folder cannot be used as given."""


class ImageError(FlawlensError):
    """One image cannot be read or inspected. A batch records it and goes on."""
