"""ImageNet encoders from timm."""

from pathlib import Path
from typing import Any

import timm

from flawlens.errors import UsageError


def encoder(name: str, *, channels: int, weights: Path | None, **options: Any) -> Any:
    """The timm model `name`, loaded from the file `weights`, or untrained when that is None."""
    if weights is None:
        return timm.create_model(name, in_chans=channels, **options)
    try:
        source = {"file": str(weights)}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, in_chans=channels, **options)
    except Exception as error:  # safetensors, timm and torch each raise their own kinds.
        raise UsageError(
            f"{weights} does not hold the weights of {name}. Run `flawlens fetch-weights` again."
        ) from error
