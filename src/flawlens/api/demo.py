"""`flawlens demo`."""

from itertools import count
from pathlib import Path

from flawlens.api.evaluate import evaluate
from flawlens.api.simulate import simulate
from flawlens.api.train import train
from flawlens.console import say
from flawlens.evaluation.wording import describe
from flawlens.outputs import require_vacant


def demo(output: str | Path | None = None, *, minutes: float = 1.6) -> Path:
    """Simulate glass edges, train on four, inspect six others and return the report's path. Needs no network."""
    names = (Path("flawlens-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = Path(output) if output else next(name for name in names if not name.exists())
    require_vacant(folder)
    say("1/3 Simulating cut glass edges")
    simulate("glass-edge", folder / "train", count=4, seed=0)
    simulate("glass-edge", folder / "test", count=6, seed=1)
    say("2/3 Training on four of them")
    model = train(folder / "train", folder / "model", minutes=minutes, from_scratch=True)
    say("\n3/3 Inspecting six others, and comparing with their true outlines")
    evaluation = evaluate(model, folder / "test", folder / "results")
    say(f"{describe(evaluation.summary)}\nThese images are simulated: the scores say nothing about real glass.")
    return folder / "results" / "report.html"
