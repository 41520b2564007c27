"""The one training loop."""

import math
import time
from pathlib import Path

import torch

from flawlens.console import console, progress_bar, say
from flawlens.errors import UsageError
from flawlens.training import ranks
from flawlens.training.checkpoint import History, RunState
from flawlens.training.launch import leads
from flawlens.training.plan import Plan
from flawlens.training.rate_finder import find_rate
from flawlens.training.schedule import rate_factor
from flawlens.training.stepping import Objective, make_optimizer, take_step

VALIDATIONS = 10
VALIDATIONS_WITH_PATIENCE = 50
FEWEST_PATIENT_STEPS = 50
"""A slow network takes only a few steps between validations, and a stop after those would be decided by noise."""
CHECKPOINT_SECONDS = 15.0


class DivergedError(UsageError):
    """The loss is no longer a number."""


def fit(network: torch.nn.Module, objective: Objective, plan: Plan, *, seconds: float, checkpoint: Path) -> History:
    """Train for `plan.steps` steps, or else with the whole schedule fitted into `seconds`.

    A run that left `checkpoint` behind goes on from there, for the share of its time that was left.
    """
    began = time.monotonic()
    state = RunState(network.train(), make_optimizer(network, plan), History(0))
    ranks.require_same(checkpoint.exists(), f"checkpoint {checkpoint}")
    if checkpoint.exists():
        state.restore(checkpoint)
        say(f"Resuming from step {len(state.history.losses)}, {state.history.progress:.0%} of the way.")
    elif plan.learning_rate == "find":
        state.history.learning_rate = find_rate(
            network, objective, plan, seconds=math.inf if plan.steps else seconds / 5
        )
        say(f"The learning-rate finder chose {state.history.learning_rate:.2g}.")
    else:
        state.history.learning_rate = plan.learning_rate
    history = state.history
    validations = VALIDATIONS_WITH_PATIENCE if plan.patience else VALIDATIONS
    resumed_at = history.progress
    started = saved = time.monotonic()
    seconds = max(seconds - (started - began), 1e-3)

    with progress_bar() as bar:
        task = bar.add_task("Training", total=1)
        while history.progress < 1:
            before = history.progress
            _advance(state, objective, plan)
            elapsed = ranks.agreed((time.monotonic() - started) / seconds)
            history.progress = min(len(history.losses) / plan.steps if plan.steps else resumed_at + elapsed, 1)
            if int(history.progress * validations) > int(before * validations):
                bar.update(task, description=_validate(state, objective, plan))
            bar.update(task, completed=history.progress)
            if leads() and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                state.save(checkpoint)
                saved = time.monotonic()
    if state.best:
        network.load_state_dict(state.best)
    if leads():
        state.save(checkpoint)
    network.eval()
    return history


def _advance(state: RunState, objective: Objective, plan: Plan) -> None:
    history = state.history
    rate = history.learning_rate * rate_factor(plan, history.progress)
    loss = take_step(state.network, state.optimizer, objective, rate=rate, seed=(plan.seed, len(history.losses)))
    if not math.isfinite(loss):
        raise DivergedError(
            f"Training diverged at a learning rate of {rate:.2g}. Set a lower learning_rate in --config."
        )
    history.losses.append(loss)


def _validate(state: RunState, objective: Objective, plan: Plan) -> str:
    """Record the validation loss, stop early once it has not improved `plan.patience` times, and describe it."""
    history = state.history
    step, recent = len(history.losses), history.losses[-20:]
    status = f"Step {step}: loss {sum(recent) / len(recent):.3f}"
    if objective.validation:
        history.validation.append((step, ranks.agreed(objective.validation_loss(state.network))))
        losses = [loss for _, loss in history.validation]
        status += f", on validation {losses[-1]:.3f}"
        since_best = len(losses) - 1 - losses.index(min(losses))
        steps_since_best = step - history.validation[-1 - since_best][0]
        if plan.patience and since_best == 0:
            state.best = {name: tensor.clone() for name, tensor in state.network.state_dict().items()}
        elif plan.patience and since_best >= plan.patience and steps_since_best >= FEWEST_PATIENT_STEPS:
            history.progress, history.stopped_early = 1, True
            status += ". Stopping early, with the best weights so far"
    if not console.is_terminal:
        say(status)
    return status
