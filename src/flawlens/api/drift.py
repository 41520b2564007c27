"""Warn when the images of a line stop resembling those that the model was trained on."""

from collections import Counter, deque
from collections.abc import Iterable

from flawlens.console import say
from flawlens.report.records import Record

WINDOW = 50
RAISED_AT, CLEARED_AT = 10, 4
"""Unfamiliar images in the window. One odd part is no drift, and the gap keeps the warning from flickering."""


class Drift:
    """Follows the last `WINDOW` inspected images, starting with the `earlier` entries of a record."""

    def __init__(self, earlier: Iterable[Record] = ()) -> None:
        inspected = [entry for entry in earlier if not entry["error"]]
        self._recent = deque(map(_unfamiliar, inspected), WINDOW)
        self.warning: str | None = inspected[-1].get("drift") if inspected else None
        self.share = 0.0

    def after(self, record: Record) -> str | None:
        """The warning that stands once this image is counted."""
        if record["error"]:
            return self.warning
        self._recent.append(_unfamiliar(record))
        signs, stood = Counter(filter(None, self._recent)), self.warning
        self.share = signs.total() / len(self._recent)
        if signs.total() >= RAISED_AT or (stood and signs.total() > CLEARED_AT):
            self.warning = (
                f"{signs.total()} of the last {len(self._recent)} images are unlike the training images "
                f"(most often: {signs.most_common(1)[0][0]}). Check the camera, the light and the material."
            )
        else:
            self.warning = None
        if bool(stood) != bool(self.warning):
            say(f"Drift: {self.warning}" if self.warning else "The images resemble the training images again.")
        return self.warning


def _unfamiliar(record: Record) -> str | None:
    return next(iter(record.get("doubts", ())), None)
