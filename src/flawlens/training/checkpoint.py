"""The state of an unfinished run, kept so that the same command can go on from there."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from flawlens.errors import UsageError


@dataclass
class History:
    """`losses` has one entry per step. `validation` holds (step, loss) pairs."""

    learning_rate: float
    progress: float = 0.0
    losses: list[float] = field(default_factory=list)
    validation: list[tuple[int, float]] = field(default_factory=list)
    stopped_early: bool = False


@dataclass
class RunState:
    """`best` holds the weights with the lowest validation loss, when early stopping needs them."""

    network: torch.nn.Module
    optimizer: torch.optim.Optimizer
    history: History
    best: dict[str, torch.Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        parts = {"network": self.network.state_dict(), "best": self.best}
        parts |= {f"optimizer{index}": slots for index, slots in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": t.contiguous() for part, named in parts.items() for name, t in named.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".unfinished")
        safetensors.torch.save_file(tensors, unfinished, {"history": json.dumps(asdict(self.history))})
        unfinished.replace(path)

    def restore(self, path: Path) -> None:
        parts: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safetensors.safe_open(path, "pt") as stored:
                self.history = History(**json.loads(stored.metadata()["history"]))
                for key in stored.offset_keys():
                    part, name = key.split("/", 1)
                    parts.setdefault(part, {})[name] = stored.get_tensor(key).clone()
        except safetensors.SafetensorError as error:
            raise UsageError(f"{path} is damaged. Delete it to train from the start.") from error
        self.network.load_state_dict(parts.pop("network"))
        self.best = parts.pop("best", {})
        slots = {int(part.removeprefix("optimizer")): named for part, named in parts.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": slots})
        # Fused optimisers walk a parameter and its slots in memory order, and the file holds another order.
        for parameter, named in self.optimizer.state.items():
            named.update({name: torch.empty_like(parameter).copy_(t) for name, t in named.items() if t.ndim})
