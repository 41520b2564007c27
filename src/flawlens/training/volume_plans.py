"""What a plan starts from when its data are volumes, CT scans that get simulated cracks, or FIB-SEM sections."""

import math
from collections.abc import Sequence

from flawlens.errors import UsageError
from flawlens.settings import check
from flawlens.simulation import fibsem_settings
from flawlens.simulation.structures import MODELS
from flawlens.training.examples import Example
from flawlens.training.plan import Settings, merged
from flawlens.training.sections import diameters_in
from flawlens.units import elongations

NEARLY_CUBIC = 1.25
CRACKS: Settings = {
    "normalise": "air",
    "flaw_share": 0.5,
    "validation_share": 0.05,
    "dice": "crop",
    # Wider cracks are left to the pyramid: within one field of view they look like dark grains.
    "simulation": {
        "width": (0.8, 13),
        "contrast": (0.45, 1),
        "fading": (0, 0.2),
        "concrete": {"packed": 0.65, "grain": (10, 160), "noise": (0.01, 0.16)},
    },
    # The simulator supplies every tilt and size, without the interpolation that would blur the thinnest cracks.
    "augmentation": dict.fromkeys(("rotation", "zoom", "shear", "elastic", "erasing"), 0)
    | {"brightness": 0.22, "contrast": 0.2, "blur": 0.8, "noise": 0.03},
}
CRACK_LEVELS = (1, 2, 4, 8, 16, 32)
SMALLEST_CRACK = {2: 30, 3: 500}

MILLED: Settings = {"flip_z": 0, "swap_z": 0}
"""What lies behind a section shines through it, and what lay before it does not."""
SECTIONS: Settings = {
    "normalise": "scan",
    "edge_weight": 5,
    "flaw_share": 0,
    # Curtains run down the image.
    "augmentation": {"transpose": 0.1, "rotation": 3, "shear": 0.05, "erasing": 0},
}
SIMULATED_SECTIONS: dict[int, Settings] = {
    # Real sections have fainter rims than Monte Carlo gives, and the rim is much of what one section shows.
    2: {"simulated_count": 510, "crop": 192, "batch_size": 6, "simulation": {"edge_brightening": (0.05, 0.7)}},
    # The simulator supplies the stack's own tilt, and turning or warping y would change that. Nothing blurs along z.
    3: {
        "simulated_count": 250,
        "augmentation": dict.fromkeys(("flip_y", "transpose", "rotation", "zoom", "shear", "elastic", "blur"), 0),
    },
}
ENOUGH_MINUTES, FEWEST_SIMULATED = 4, 24
"""The counts above take a quarter of so many minutes on two cores. A shorter run simulates fewer."""
ELECTRONS_PER_APPROXIMATION = 10
FINE_GRAIN, COARSE_GRAIN = 40, 100
MOSTLY_PARTICLES = (*MODELS, "particles", "particles")


def starting_settings(
    examples: Sequence[Example],
    settings: Settings,
    *,
    labelled: bool,
    classes: Sequence[str],
    minutes: float = math.inf,
) -> Settings:
    """They lie between the survey's suggestions and the user's settings."""
    by_axes = {len(example.scan.grid): example.name for example in examples}
    if len(by_axes) > 1:
        raise UsageError(f"{by_axes[3]} is a volume and {by_axes[2]} is not. Train on one kind at a time.")
    (axes,) = by_axes
    if settings.get("axes", axes) != axes:
        raise UsageError(f"The config has axes = {settings['axes']}, but {by_axes[axes]} has {axes}. Leave axes out.")
    if axes == 3 and settings.get("task") == "detect":
        raise UsageError(f"{by_axes[3]} is a volume, and detectors take 2D images. Train with `--task segment`.")
    start: Settings = {"axes": axes}
    method = settings.get("method", "slim" if axes == 3 else "pyramid")
    if axes == 3:
        longest = max(elongations(example.scan.spacing, 3).max() for example in examples)
        size = {"crop": 48, "batch_size": 4} if method == "slim" else {"crop": 32, "batch_size": 2}
        start |= size | {"method": method, "swap_z": 0.67 if longest < NEARLY_CUBIC else 0}
    elif method == "riesz":
        start |= {"crop": 96, "batch_size": 4}
    if settings.get("simulate") == "cracks" and not labelled and all(each.scan.channels == 1 for each in examples):
        start = merged(start, CRACKS, {"min_area": SMALLEST_CRACK[axes]})
        if method != "riesz" and settings.get("normalise", "air") == "air":
            start["levels"] = CRACK_LEVELS
    if settings.get("simulate") == "fibsem":
        start = merged(start, _for_sections(examples, settings, axes, minutes, labelled=labelled))
    if settings.get("simulate") == "fibsem" or tuple(classes[1:]) == ("solid",):
        start |= MILLED
    return start


def _for_sections(
    examples: Sequence[Example], settings: Settings, axes: int, minutes: float, *, labelled: bool
) -> Settings:
    if settings.get("task", "segment") != "segment" or settings.get("normalise") == "air":
        raise UsageError('`--simulate fibsem` segments by grey values. Leave out --task and normalise = "air".')
    if any(settings.get(key) for key in MILLED):
        raise UsageError("The milling axis of a FIB-SEM stack is never turned. Leave flip_z and swap_z out.")
    diameters = diameters_in(examples)
    simulation: Settings = {"renderer": "approximate", "diameter": diameters}
    if "fraction" not in settings.get("simulation", {}):
        simulation["models"] = MOSTLY_PARTICLES
    network: Settings = {"scale": 2} if diameters[1] >= COARSE_GRAIN else {}
    if axes == 3 and diameters[1] <= FINE_GRAIN and settings.get("method", "slim") == "slim":
        network = {"crop": 32, "batch_size": 6}
    # No threshold that suits simulated sections best is known to suit real ones better than 0.5.
    own = {"simulated_share": 0.5} if labelled else {"validation_share": 0.05, "threshold": 0.5}
    if not settings.get("steps"):
        own["simulated_count"] = _affordable(axes, minutes, simulation | settings.get("simulation", {}))
    return merged(SECTIONS, SIMULATED_SECTIONS[axes], network, own, {"simulation": simulation})


def _affordable(axes: int, minutes: float, simulation: Settings) -> int:
    """Estimated and not timed, since a resumed run and every process of torchrun must make the same examples."""
    chosen = check(fibsem_settings.Settings, simulation, "The config, under simulation")
    cost = 1 + chosen.electrons / ELECTRONS_PER_APPROXIMATION * (chosen.renderer == "monte-carlo")
    share = min(minutes / ENOUGH_MINUTES / cost, 1)
    return max(round(share * SIMULATED_SECTIONS[axes]["simulated_count"]), FEWEST_SIMULATED)
