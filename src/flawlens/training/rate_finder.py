"""The learning-rate range test (Smith, arXiv:1506.01186)."""

import copy
import math
import time

import numpy as np
import torch

from flawlens.training import ranks
from flawlens.training.plan import Plan
from flawlens.training.stepping import Objective, make_optimizer, take_step

LOWEST, HIGHEST, STEPS = 1e-5, 3.0, 60
SMOOTHING = 0.8


def find_rate(network: torch.nn.Module, objective: Objective, plan: Plan, *, seconds: float = math.inf) -> float:
    """Train a copy while the rate climbs, and give a tenth of the rate at which the smoothed loss was lowest."""
    trial = copy.deepcopy(network).train()
    optimizer = make_optimizer(trial, plan)
    start, step, average = time.monotonic(), 0, 0.0
    best_loss, best_rate = math.inf, LOWEST
    while (progress := ranks.agreed(max(step / STEPS, (time.monotonic() - start) / seconds if step else 0))) < 1:
        rate = LOWEST * (HIGHEST / LOWEST) ** progress
        loss = take_step(trial, optimizer, objective, rate=rate, seed=(plan.seed, step, 1))
        step += 1
        average = SMOOTHING * average + (1 - SMOOTHING) * loss
        smoothed = average / (1 - SMOOTHING**step)
        if not np.isfinite(smoothed) or smoothed > 3 * best_loss:
            break
        # The first few losses say more about their batches than about the rate.
        if smoothed < best_loss and progress > 0.2:
            best_loss, best_rate = smoothed, rate
    return best_rate / 10
