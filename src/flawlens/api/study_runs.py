"""Plan all the runs of a study before the first one starts, then train them in turn."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens.api.preparing import silenced
from flawlens.api.train import train_job
from flawlens.console import progress_bar, say
from flawlens.datasets.problems import counted
from flawlens.errors import FlawlensError, UsageError
from flawlens.evaluation.study import Run, Trial
from flawlens.training.grid import Variant
from flawlens.training.plan import Settings

if TYPE_CHECKING:
    from flawlens.training.planning import Job

METRICS = {"segment": ("mean_iou", "pixel_accuracy"), "detect": ("ap50", "ap75", "ap")}
"""The first is the score that runs are compared by."""


@contextmanager
def blaming(variant: Variant) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"With {variant.name}: {error}") from error


@dataclass(frozen=True)
class Slot:
    """A run to be made. `key` changes with the data, the settings, the seed and the length."""

    trial: Trial
    settings: Settings
    key: str


@dataclass
class Schedule:
    plan_job: Callable[[Settings], "Job"]
    repeats: int
    minutes: float
    device: str | None
    task: str = "segment"
    trials: list[Trial] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)

    @property
    def metric(self) -> str:
        return METRICS[self.task][0]

    @property
    def length(self) -> str:
        steps = [slot.settings.get("steps") for slot in self.slots]
        return " or ".join(dict.fromkeys(counted(n, "step") if n else f"{self.minutes:g} min" for n in steps))

    def add(self, variants: Sequence[Variant], *, by_size: bool) -> None:
        """A variant is left out if an earlier one has the same plan or, `by_size`, as many training images."""
        from flawlens.training.hardware import choose_device

        choose_device(self.device)
        # The length of a study's runs is no advice on how long to train the final model, unless it was compared.
        study_only = {"seed"} if len({each.settings.get("steps") for each in variants}) > 1 else {"seed", "steps"}
        splits: dict[str, int] = {}
        seen: list[object] = []
        with progress_bar() as bar:
            for variant in bar.track(variants, description="Checking"):
                seed = variant.settings.get("seed", 0)
                settings = {"split_seed": seed} | variant.settings | {"final_share": 0}
                with blaming(variant):
                    job = self.plan_job(settings)
                if job.plan.task not in METRICS:
                    raise UsageError(f"A study compares runs of {' or '.join(METRICS)}, not of {job.plan.task}.")
                self.task, fingerprint = job.plan.task, job.fingerprint
                images = len({piece.index for piece in job.folds[0].training if not job.examples[piece.index].origin})
                identity = images if by_size else job.plan.model_dump()
                if identity in seen:
                    say(f"{variant.name} is the same as {self.trials[seen.index(identity)].name}. Leaving it out.")
                    continue
                seen.append(identity)
                split = splits.setdefault(repr([fold.validation for fold in job.folds]), len(splits) + 1)
                advice = {"task": self.task} | {k: v for k, v in variant.settings.items() if k not in study_only}
                trial = Trial(variant.name, variant.levels, advice, split, job.basis, images, [])
                self.trials.append(trial)
                timed = "" if job.plan.steps else f"-{self.minutes:g}min"
                seeds = [(seed + repeat) % 2**32 for repeat in range(self.repeats)]
                self.slots += [Slot(trial, settings | {"seed": n}, f"{fingerprint}{timed}-{n}") for n in seeds]
        if len(self.trials) < 2:
            remedy = "Label at least two images." if by_size else "List values that differ."
            raise UsageError(f"Only one variant is left, so there is nothing to compare. {remedy}")
        # Every variant gets its first run before any gets a second, so that half a study is of use.
        self.slots = [slot for repeat in range(self.repeats) for slot in self.slots[repeat :: self.repeats]]

    def carry_out(self, folder: Path, earlier: Mapping[str, Run]) -> Iterator[None]:
        """Add the runs to their trials, pausing before the first and after each."""
        for slot in self.slots:
            if slot.key in earlier:
                slot.trial.runs.append(earlier[slot.key])
        waiting = [slot for slot in self.slots if slot.key not in earlier]
        timed = sum(not slot.settings.get("steps") for slot in waiting)
        say(
            f"{counted(len(self.trials), 'variant')}, {counted(self.repeats, 'run')} each, of {self.length}."
            + f" {len(earlier)} done before." * bool(earlier)
            + f" That takes about {timed * self.minutes:.3g} min." * (timed == len(waiting) > 0)
        )
        folder.mkdir(parents=True, exist_ok=True)
        yield
        (folder / "runs").mkdir(exist_ok=True)
        for number, slot in enumerate(waiting, start=len(earlier) + 1):
            say(f"Run {number} of {len(self.slots)}: {slot.trial.name}, seed {slot.settings['seed']}")
            run = self._train(slot, folder)
            say(f"  {run.problem}" if run.score is None else f"  {self.metric} {run.score:.3f} after {run.steps} steps")
            slot.trial.runs.append(run)
            yield
            shutil.rmtree(folder / "unfinished", ignore_errors=True)

    def _train(self, slot: Slot, folder: Path) -> Run:
        from flawlens.training.loop import DivergedError

        began, seed, model = time.monotonic(), slot.settings["seed"], folder / "unfinished" / slot.key
        shutil.rmtree(model, ignore_errors=True)
        try:
            with silenced():
                job = self.plan_job(slot.settings)
                card = train_job(job, model, minutes=self.minutes, began=began, device=self.device).card
        except DivergedError as error:
            return Run(slot.key, seed, "diverged", problem=str(error))
        # torch reports a lack of memory as a RuntimeError.
        except (FlawlensError, MemoryError, RuntimeError) as error:
            return Run(slot.key, seed, "failed", problem=str(error) or "There was too little memory.")
        (model / "training.html").replace(folder / "runs" / f"{slot.key}.html")
        summary = card.validation["summary"]
        if summary[self.metric] is None:
            raise UsageError("The validation data hold no flaw, so runs cannot be compared. Label more flawed parts.")
        return Run(
            slot.key,
            seed,
            "scored",
            score=summary[self.metric],
            interval=summary["intervals"].get(self.metric),
            scores={name: summary[name] for name in METRICS[self.task]},
            steps=sum(card.validation["steps"]),
            seconds=round(time.monotonic() - began, 1),
        )
