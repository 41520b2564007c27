"""Run an ONNX graph on the fastest runtime that reproduces the model's reference output."""

import os
import sys
import threading
from collections.abc import Callable
from importlib.metadata import distributions
from weakref import WeakKeyDictionary

import numpy as np

from flawlens.inference.workers import worker_threads

Predictor = Callable[[np.ndarray], np.ndarray]
"""Standardised (1, channels, y, x) float32 in; probability maps or boxes out, as docs/models.md describes."""

Start = Callable[[bytes], Predictor]

TOLERANCE = 2e-3

_releases: "WeakKeyDictionary[Predictor, Callable[[], None]]" = WeakKeyDictionary()


def openvino_predictor(graph: bytes) -> Predictor:
    # OpenVINO's converter reports usage as it is imported. It is optional, and flawlens does not use it.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    # Left alone, it picks 16-bit arithmetic on some processors, and results would differ between PCs.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    settings["INFERENCE_NUM_THREADS"] = worker_threads()
    compiled = core.compile_model(core.read_model(graph), "CPU", settings)
    request = compiled.create_infer_request()
    busy = threading.Lock()

    def predict(batch: np.ndarray) -> np.ndarray:
        with busy:
            return request.infer(batch, share_inputs=True)[0]

    def release() -> None:
        with busy:
            compiled.release_memory()

    _releases[predict] = release
    return predict


def release_memory() -> None:
    """OpenVINO keeps the working memory of its largest block, which the stages after it need."""
    for release in list(_releases.values()):
        release()


def onnxruntime_predictor(graph: bytes, provider: str = "CPUExecutionProvider", **settings: str) -> Predictor:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = worker_threads()
    # Spinning between calls would take the cores from reading and measuring.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=[(provider, settings)])
    if provider not in session.get_providers():  # It falls back to the processor without an error.
        raise RuntimeError(f"{provider} did not start")
    busy = threading.Lock()

    def predict(batch: np.ndarray) -> np.ndarray:
        with busy:
            return session.run(None, {"image": batch})[0]

    return predict


def cuda_predictor(graph: bytes) -> Predictor:
    # TF32 keeps only ten bits of each number, and a search for the fastest algorithm is repeated for each image size.
    return onnxruntime_predictor(graph, "CUDAExecutionProvider", use_tf32="0", cudnn_conv_algo_search="HEURISTIC")


CPU_RUNTIMES: dict[str, Start] = {"openvino": openvino_predictor, "onnxruntime": onnxruntime_predictor}
RUNTIMES = ({"cuda": cuda_predictor} if any(distributions(name="onnxruntime-gpu")) else {}) | CPU_RUNTIMES
"""Those that are installed, fastest first."""


def deviation(found: np.ndarray, expected: np.ndarray) -> float:
    return float((np.abs(found - expected) / np.maximum(np.abs(expected), 1)).max())


def choose_runtime(graph: bytes, image: np.ndarray, expected: np.ndarray) -> tuple[str, Predictor]:
    """Raises ValueError, with each runtime's reason, when none gives `expected` for `image`."""
    reasons = []
    for name, start in RUNTIMES.items():
        try:
            predictor = start(graph)
            difference = deviation(predictor(image), expected)
        except Exception as error:  # Neither runtime has a base class for its errors.
            reasons.append(f"{name}: {(str(error).strip() or repr(error)).splitlines()[-1]}")
            continue
        if difference <= TOLERANCE:
            return name, predictor
        reasons.append(f"{name}: off by {difference:.3g}")
    raise ValueError("; ".join(reasons))
