"""What a plan starts from when its data are volumes, or CT scans that get simulated cracks."""

from collections.abc import Sequence

from flawlens.errors import UsageError
from flawlens.training.examples import Example
from flawlens.training.plan import Settings, merged
from flawlens.units import elongations

NEARLY_CUBIC = 1.25
CRACKS: Settings = {
    "normalise": "air",
    "flaw_share": 0.5,
    "validation_share": 0.05,
    "dice": "crop",
    # Wider cracks are left to the pyramid: within one field of view they look like dark grains.
    "simulation": {"width": (0.8, 13), "contrast": (0.35, 1), "fading": (0, 0.3)},
    # The simulator supplies every tilt and size, without the interpolation that would blur the thinnest cracks.
    "augmentation": dict.fromkeys(("rotation", "zoom", "shear", "elastic", "erasing"), 0)
    | {"brightness": 0.3, "contrast": 0.35, "blur": 0.8, "noise": 0.03},
}
CRACK_LEVELS = (1, 2, 4, 8, 16, 32)
SMALLEST_CRACK = {2: 30, 3: 500}


def starting_settings(examples: Sequence[Example], settings: Settings, *, labelled: bool) -> Settings:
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
    return start
