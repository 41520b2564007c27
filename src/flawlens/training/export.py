"""From trained networks to the files of a model folder, with proof that the export computes the same."""

import copy
import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from flawlens.errors import FlawlensError
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE, WEIGHTS_FILE, Geometry
from flawlens.inference.runtimes import Predictor, choose_runtime
from flawlens.networks.layers import Network, Published, spatial_axes

REFERENCE_SHAPES = {2: (128, 192), 3: (16, 24, 32)}


@dataclass(frozen=True, eq=False)
class Exported:
    files: dict[str, bytes]
    predictor: Predictor


@torch.no_grad()
def export(networks: Sequence[Network], *, channels: int) -> Exported:
    module = Published([copy.deepcopy(network).cpu() for network in networks]).eval()
    stride, name, axes = networks[0].stride, networks[0].output_name, networks[0].axes
    image = reference_image(channels, [math.ceil(side / stride) * stride for side in REFERENCE_SHAPES[axes]])
    expected = module.predict(image)
    files = {
        WEIGHTS_FILE: safetensors.torch.save({name: t.contiguous() for name, t in module.state_dict().items()}),
        REFERENCE_FILE: safetensors.numpy.save({"image": image, "output": expected}),
    }
    if networks[0].runtime == "torch":
        return Exported(files, module.predict)
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The TorchScript exporter takes a second where the newer one takes twenty. It traces another size than
        # the reference, so that a size fixed by mistake cannot pass the check below.
        torch.onnx.export(
            module,
            (torch.zeros(1, channels, *[stride] * axes),),
            graph,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=[name],
            dynamic_axes={"image": spatial_axes(axes), name: networks[0].free_axes},
            opset_version=17,
            dynamo=False,
        )
    try:
        _, predictor = choose_runtime(graph.getvalue(), image, expected)
    except ValueError as error:
        raise FlawlensError(
            f"The exported network differs from the trained one ({error}). Reinstall flawlens."
        ) from error
    return Exported({GRAPH_FILE: graph.getvalue()} | files, predictor)


def reference_image(channels: int, shape: Sequence[int]) -> np.ndarray:
    """Blobs, lines and noise. It is synthetic so that a model carries none of the user's pictures."""
    rng = np.random.default_rng(0)
    *depth, y, x = np.indices(shape)
    y = y + 3 * sum(depth)
    waves = np.sin(y / 17 + 2 * np.sin(x / 23)) + np.sin(x * y / 900)
    picture = np.tanh(4 * waves) - 2 * (np.abs(waves - 0.7) < 0.08)
    return (picture + rng.normal(0, 0.2, (1, channels, *shape))).astype(np.float32)


@torch.no_grad()
def measure_geometry(network: Network, channels: int) -> Geometry:
    """Find how far the network sees by how far a stripe of NaN spreads through it."""
    stride = network.stride
    geometry = partial(Geometry, stride=stride, axes=network.axes, bytes_per_pixel=network.bytes_per_pixel)
    if network.halo:
        return geometry(halo=network.halo)
    probe = copy.deepcopy(network).cpu().eval()
    reach = 12 * stride
    while True:
        image = torch.zeros(1, channels, *[stride] * (network.axes - 1), 2 * reach + stride)
        image[..., reach : reach + stride] = torch.nan
        touched = probe.spoiled_columns(image)
        halo = max(reach - int(touched.min()), int(touched.max()) + 1 - reach - stride)
        if halo < reach - stride:
            return geometry(halo=math.ceil(halo / stride) * stride)
        reach *= 2
