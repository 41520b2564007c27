"""An export set against its original: what changed, and whether that is too much."""

from collections.abc import Iterator

from pydantic import BaseModel

from flawlens.datasets.problems import counted, some
from flawlens.errors import FlawlensError
from flawlens.evaluation.wording import aligned

LEAST_SPEEDUP = 1.1
"""Less is within the noise of a timing."""


class Figures(BaseModel, frozen=True):
    """`size` is that of model.onnx in bytes, and `seconds` the time of the network alone for one block."""

    size: int
    seconds: float
    score: float


class Proof(BaseModel, frozen=True):
    """`changed` holds, for each image whose verdict differs, that of the original and that of the export."""

    int8: bool
    prune: float | None
    binary: bool
    original_hash: str
    runtime: str
    block: tuple[int, ...]
    metric: str
    original: Figures
    exported: Figures
    images: int
    changed: dict[str, tuple[str, str]]
    tolerance: float
    verdict_tolerance: float
    notes: list[str]

    @property
    def speedup(self) -> float:
        return self.original.seconds / self.exported.seconds

    @property
    def loss(self) -> float:
        return self.original.score - self.exported.score

    def faults(self) -> Iterator[str]:
        if self.loss > self.tolerance:
            yield f"it loses {self.loss:.4f} of its {self.metric}, and --tolerance allows {self.tolerance:g}"
        if len(self.changed) / self.images > self.verdict_tolerance:
            yield (
                f"it changes the verdict on {len(self.changed)} of {counted(self.images, 'image')}, and "
                f"--verdict-tolerance allows a share of {self.verdict_tolerance:g}"
            )

    def describe(self) -> str:
        old, new, block = self.original, self.exported, " x ".join(map(str, reversed(self.block)))
        rows = [
            ["", "Original", "Export", "Change"],
            ["Size", f"{old.size / 1e6:.2f} MB", f"{new.size / 1e6:.2f} MB", f"{old.size / new.size:.1f}x smaller"],
            [f"Network, {block}", f"{old.seconds:.3f} s", f"{new.seconds:.3f} s", f"{self.speedup:.1f}x as fast"],
            [self.metric[0].upper() + self.metric[1:], f"{old.score:.4f}", f"{new.score:.4f}", f"{-self.loss:+z.4f}"],
            ["Verdicts changed", "", "", f"{len(self.changed)} of {self.images}"],
        ]
        return "\n".join([*aligned(rows), "", *self._remarks(), *self.notes])

    def _remarks(self) -> Iterator[str]:
        if self.changed:
            changes = (f"{name} (was {old}, is {new})" for name, (old, new) in self.changed.items())
            yield f"Changed: {some(changes, 10)}."
        yield f"Timed on {self.runtime}, on this PC."
        if self.binary:
            yield "Binary weights make the file smaller and bring NO SPEED: the runtime unpacks them as it loads."
        if (self.int8 or self.prune) and self.speedup < LEAST_SPEEDUP:
            used = " and ".join(["int8"] * self.int8 + ["pruning"] * bool(self.prune))
            yield f"On this PC there is NO SPEED to gain from {used} for this model."


class RefusedError(FlawlensError):
    """The export differs too much from its original. `proof` has the figures."""

    def __init__(self, proof: Proof) -> None:
        remedy = (
            "Prune less, leave out --binary, give more --steps" if proof.prune or proof.binary else "Leave out --int8"
        )
        super().__init__(
            f"The export is refused, and nothing was written: {'; '.join(proof.faults())}. {remedy}, or allow more."
        )
        self.proof = proof
