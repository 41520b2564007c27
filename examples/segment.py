"""Run a 2D segmenter with nothing but ONNX Runtime and NumPy. docs/export.md describes each step.

    python segment.py MODEL IMAGE.npy MASK.npy

IMAGE is (y, x) or (y, x, channels), with the data type and the channels of the training images.
"""

import json
import math
import os
import sys
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

folder, image_file, mask_file = map(Path, sys.argv[1:])
card = json.loads((folder / "model.json").read_bytes())
image = np.atleast_3d(np.load(image_file))
rows, columns, channels = image.shape

exposure = card["normalisation"]
full_scale = exposure["full_scales"][image.dtype.name]
if exposure["per_scan"]:
    step = max(1, math.isqrt(rows * columns // 100_000))
    sample = image[::step, ::step].astype(float)
    grey = sample @ [0.299, 0.587, 0.114] if channels == 3 else sample
    offset, scale = grey.mean(), max(grey.std(), exposure["deviations"][0] * full_scale / 1.5)
else:
    offset, scale = exposure["means"][1] * full_scale, exposure["deviations"][1] * full_scale
values = (image.astype(np.float32) - np.float32(offset)) / np.float32(scale)

stride = card["geometry"]["stride"]
values = np.pad(values, [(0, -rows % stride), (0, -columns % stride), (0, 0)], "symmetric")
session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
maps = session.run(None, {"image": values.transpose(2, 0, 1)[None]})[0][0, :, :rows, :columns]

levels, thresholds = np.round(maps * 255), np.array(card["thresholds"], np.float32)[:, None, None]
background = np.maximum(255 - levels.sum(0, keepdims=True), 0)
np.save(mask_file, np.concatenate([background, levels * ((1 - thresholds) / thresholds)]).argmax(0).astype(np.uint8))
