"""Which images are copies of each other, and which probably show one part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from statistics import median

from flawlens.datasets.audit_images import Examined
from flawlens.datasets.catalogue import fold
from flawlens.datasets.duplicates import ALIKE, COPY, Match, close_matches, connected, is_crowd, links, sharing

IDENTICAL = "identical"
_NAME_AND_VIEW = re.compile(r"(.+)[_. -]\(?[^\W_]+\)?")
_USUAL_VIEWS = 12


@dataclass(frozen=True, eq=False)
class Family:
    """Images that belong together, and the evidence for that in a few words."""

    images: list[Examined]
    evidence: str

    @property
    def names(self) -> list[str]:
        return [image.name for image in self.images]

    @property
    def splits(self) -> list[str]:
        return sorted({image.split for image in self.images if image.split})

    @property
    def is_grouped(self) -> bool:
        """Whether groups.csv already keeps them together."""
        return len({image.sample.group for image in self.images}) == 1


def find_copies(images: Sequence[Examined], matches: Sequence[Match]) -> list[Family]:
    close = close_matches(matches, len(images), COPY)
    turned = {match.pair[0] for match in close if match.turned}
    identical = links(sharing(image.digest for image in images))
    families = []
    for members in connected(len(images), [*identical, *(match.pair for match in close)]):
        if len({images[number].digest for number in members}) == 1:
            evidence = IDENTICAL
        else:
            evidence = "nearly identical" + (", turned or mirrored" if turned.intersection(members) else "")
        families.append(Family([images[number] for number in members], evidence))
    return families


def find_likely_groups(
    images: Sequence[Examined], matches: Sequence[Match], copies: Sequence[Family], classes: Sequence[str]
) -> list[Family]:
    """Images that seem to show one part, although no groups.csv says so and they are not just a set of `copies`."""
    count = len(images)
    alike = [match.pair for least in (COPY, ALIKE) for match in close_matches(matches, count, least)]
    declared = sharing(image.sample.group for image in images)
    named = [] if declared else _named_alike(images, alike, classes)
    by_look, by_name = {first for first, _ in alike}, {members[0] for members in named}
    families = []
    for members in connected(count, [*alike, *links(named), *links(declared)]):
        reasons = [why for why, found in (("look", by_look), ("are named", by_name)) if found.intersection(members)]
        families.append(Family([images[number] for number in members], f"{' and '.join(reasons)} alike"))
    known = {tuple(family.images) for family in copies}
    return [family for family in families if not family.is_grouped and tuple(family.images) not in known]


def _named_alike(images: Sequence[Examined], alike: list[tuple[int, int]], classes: Sequence[str]) -> list[list[int]]:
    """Names that differ only in their last word, such as wheel7_top and wheel7_side, if the rest seems to name a part.

    It could also name a class, a camera or an exposure. Such sets are large, or cut across pictures that look alike.
    """
    found = (_NAME_AND_VIEW.fullmatch(fold(PurePosixPath(image.name).stem)) for image in images)
    class_names = set(map(fold, classes))
    parts = [match[1] if match and match[1] not in class_names else None for match in found]
    named = sharing(parts)
    if len(named) < 3 or any(is_crowd(members, len(images)) for members in named):
        return []
    agreeing = sum(parts[first] == parts[second] for first, second in alike)
    if len(alike) >= 2 * len(named):
        return named if agreeing >= 0.8 * len(alike) else []
    return named if median(map(len, named)) <= _USUAL_VIEWS else []
