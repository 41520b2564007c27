"""Warn when the images of a line stop resembling those that the model was trained on."""

from collections import Counter, deque
from collections.abc import Iterable

from flawlens.console import say
from flawlens.inference.familiarity import USUAL
from flawlens.report.records import Record

WINDOW = 50
RAISED_AT, CLEARED_AT = 10, 4
"""Doubted images in the window. One odd part is no drift, and the gap keeps the warning from flickering."""
UNUSUAL = "the surface is unusual, though not enough for a review"
"""Such an image counts half, since one in twenty is so by chance."""


class Drift:
    """Follows the last `WINDOW` inspected images, starting with the `earlier` entries of a record."""

    def __init__(self, earlier: Iterable[Record] = ()) -> None:
        inspected = [entry for entry in earlier if not entry["error"]]
        self._recent = deque(map(_sign, inspected), WINDOW)
        self.warning: str | None = inspected[-1].get("drift") if inspected else None

    @property
    def share(self) -> float:
        """Of the recent images, those that are doubted or unusual."""
        return 1 - self._recent.count(None) / len(self._recent) if self._recent else 0

    def after(self, record: Record) -> str | None:
        """The warning that stands once this image is counted."""
        if record["error"]:
            return self.warning
        self._recent.append(_sign(record))
        signs, stood = Counter(filter(None, self._recent)), self.warning
        weight = signs.total() - signs[UNUSUAL] / 2
        if weight >= RAISED_AT or (stood and weight > CLEARED_AT):
            self.warning = (
                f"{signs.total()} of the last {len(self._recent)} images are unlike the training images "
                f"(most often: {signs.most_common(1)[0][0]}). Check the camera, the light and the material."
            )
        else:
            self.warning = None
        if bool(stood) != bool(self.warning):
            say(f"Drift: {self.warning}" if self.warning else "The images resemble the training images again.")
        return self.warning


def _sign(record: Record) -> str | None:
    if doubts := record.get("doubts"):
        return doubts[0]
    return UNUSUAL if (record.get("unfamiliarity") or 0) > USUAL else None
