"""The learning rate over a run, as a factor of its peak."""

import math

from flawlens.training.plan import Plan

STEP_DROPS = 3


def rate_factor(plan: Plan, progress: float) -> float:
    """`progress` runs from 0 to 1. After the warm-up, every decay leads from 1 to `plan.final_rate`."""
    if progress < plan.warmup:
        return max(progress / plan.warmup, 0.01)
    done = min((progress - plan.warmup) / (1 - plan.warmup), 1)
    match plan.schedule:
        case "cosine":
            return plan.final_rate + (1 - plan.final_rate) * (1 + math.cos(math.pi * done)) / 2
        case "step":
            return plan.final_rate ** (min(int(done * (STEP_DROPS + 1)), STEP_DROPS) / STEP_DROPS)
        case "time":
            return 1 / (1 + (1 / plan.final_rate - 1) * done)
        case "exponential":
            return plan.final_rate**done
        case "constant":
            return 1
