"""From trained networks to the files of a model folder, with proof that the export computes the same."""

import copy
import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from flawlens.errors import FlawlensError
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE, WEIGHTS_FILE, Geometry
from flawlens.inference.runtimes import Predictor, choose_runtime
from flawlens.networks.layers import Network, Published

REFERENCE_SHAPE = (128, 192)


@dataclass(frozen=True, eq=False)
class Exported:
    files: dict[str, bytes]
    predictor: Predictor


@torch.no_grad()
def export(networks: Sequence[Network], *, channels: int) -> Exported:
    module = Published([copy.deepcopy(network).cpu() for network in networks]).eval()
    stride, name = networks[0].stride, networks[0].output_name
    image = reference_image(channels, [math.ceil(side / stride) * stride for side in REFERENCE_SHAPE])
    expected = module(torch.from_numpy(image)).contiguous().numpy()
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The TorchScript exporter takes a second where the newer one takes twenty. It traces another size than
        # the reference, so that a size fixed by mistake cannot pass the check below.
        torch.onnx.export(
            module,
            (torch.zeros(1, channels, stride, stride),),
            graph,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=[name],
            dynamic_axes={"image": {2: "y", 3: "x"}, name: networks[0].free_axes},
            opset_version=17,
            dynamo=False,
        )
    try:
        _, predictor = choose_runtime(graph.getvalue(), image, expected)
    except ValueError as error:
        raise FlawlensError(
            f"The exported network differs from the trained one ({error}). Reinstall flawlens."
        ) from error
    files = {
        GRAPH_FILE: graph.getvalue(),
        WEIGHTS_FILE: safetensors.torch.save({name: t.contiguous() for name, t in module.state_dict().items()}),
        REFERENCE_FILE: safetensors.numpy.save({"image": image, "output": expected}),
    }
    return Exported(files, predictor)


def reference_image(channels: int, shape: Sequence[int]) -> np.ndarray:
    """Blobs, lines and noise. It is synthetic so that a model carries none of the user's pictures."""
    rng = np.random.default_rng(0)
    y, x = np.indices(shape)
    waves = np.sin(y / 17 + 2 * np.sin(x / 23)) + np.sin(x * y / 900)
    picture = np.tanh(4 * waves) - 2 * (np.abs(waves - 0.7) < 0.08)
    return (picture + rng.normal(0, 0.2, (1, channels, *shape))).astype(np.float32)


@torch.no_grad()
def measure_geometry(network: Network, channels: int) -> Geometry:
    """Find how far the network sees by how far a stripe of NaN spreads through it."""
    stride = network.stride
    probe = copy.deepcopy(network).cpu().eval()
    reach = 12 * stride
    while True:
        image = torch.zeros(1, channels, stride, 2 * reach + stride)
        image[..., reach : reach + stride] = torch.nan
        touched = probe.spoiled_columns(image)
        halo = max(reach - int(touched.min()), int(touched.max()) + 1 - reach - stride)
        if halo < reach - stride:
            return Geometry(stride=stride, halo=math.ceil(halo / stride) * stride)
        reach *= 2
