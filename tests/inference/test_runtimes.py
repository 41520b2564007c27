import numpy as np
import pytest

import flawlens
from flawlens.inference import runtimes


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_does_not_start_is_not_recorded_as_the_runtime(dark_model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(runtimes, "RUNTIMES", {"cuda": runtimes.cuda_predictor} | runtimes.CPU_RUNTIMES)
    assert flawlens.load(dark_model).runtime == "openvino"


def test_an_output_that_is_not_a_number_is_no_match(monkeypatch):
    monkeypatch.setattr(runtimes, "RUNTIMES", {"broken": lambda graph: lambda batch: batch * np.nan})
    with pytest.raises(ValueError, match="broken: off by nan"):
        runtimes.choose_runtime(b"", np.ones(3), np.ones(3))
