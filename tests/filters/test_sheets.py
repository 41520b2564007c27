import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from flawlens.filters import sheets
from flawlens.filters.percolation import percolate
from flawlens.filters.sheets import Ridges, find_ridges, sheet_response
from flawlens.filters.smoothing import scale_of, smooth
from flawlens.filters.templates import correlate, templates_for


def plain_response(image, sigma, spacing):
    sigmas = sigma * min(spacing) / np.array(spacing)
    blurred = ndimage.gaussian_filter(np.pad(image.astype(float), 1, "edge"), sigmas, mode="nearest", truncate=3)
    hessian = np.zeros((*blurred.shape, 3, 3))
    for i, j in np.ndindex(image.ndim, image.ndim):
        second = (
            ndimage.correlate1d(blurred, [1, -2, 1], i) if i == j else np.gradient(np.gradient(blurred, axis=i), axis=j)
        )
        hessian[..., i, j] = second * sigmas[i] * sigmas[j]
    values = np.linalg.eigvalsh(hessian[(slice(1, -1),) * image.ndim])
    *others, largest = np.moveaxis(np.take_along_axis(values, np.abs(values).argsort(-1), -1), -1, 0)
    weights = [1 - np.where(other >= 0, 1, 0.25) * np.abs(other) / np.maximum(largest, 1e-30) for other in others]
    return np.where(largest > 0, largest * weights[0] * weights[1], 0)


@settings(deadline=None, max_examples=40, derandomize=True)
@given(
    shape=st.lists(st.integers(1, 19), min_size=2, max_size=3),
    sigma=st.sampled_from([0.5, 0.8, 1.4, 3.1]),
    spacing=st.tuples(*[st.sampled_from([1, 1.3, 4])] * 3),
    threads=st.integers(1, 3),
)
def test_response_equals_the_plain_reference(shape, sigma, spacing, threads):
    image, spacing = np.random.default_rng(0).normal(size=shape), spacing[: len(shape)]
    found = sheet_response(image, sigma, spacing, threads=threads)
    np.testing.assert_allclose(found, plain_response(image, sigma, spacing), atol=1e-3)


def test_smoothing_equals_scipy_on_planes_of_several_chunks():
    volume, out = np.random.default_rng(0).random((5, 40, 70), np.float32), np.empty((5, 40, 70), np.float32)
    smooth(volume, scale_of(2, (2, 1, 1)), out)
    np.testing.assert_allclose(out, ndimage.gaussian_filter(volume, (1, 2, 2), mode="nearest", truncate=3), atol=1e-6)


def test_a_slab_peaks_at_half_its_width():
    image = np.full((61, 3, 3), 100.0)
    image[25:36] = 0
    responses = {sigma: sheet_response(image, sigma)[30, 1, 1] for sigma in (4.5, 5.5, 6.5)}
    assert max(responses, key=responses.get) == 5.5
    assert responses[5.5] == pytest.approx(48.4, rel=0.02)


def test_no_response_to_a_ball_a_bright_sheet_or_a_constant():
    ball = (np.linalg.norm(np.indices((25,) * 3) - 12, axis=0) > 4).astype(float)
    assert sheet_response(ball, 2)[12, 12, 12] < 1e-4
    assert not sheet_response(np.indices((9,) * 3)[0] == 4, 1)[4].any()
    assert not sheet_response(np.ones((6, 6, 6)), 0.5).any()


def test_ridges_have_the_sheets_normal_and_do_not_depend_on_the_batch_size(monkeypatch):
    normal, spacing = np.array([2, -1, 2]) / 3, (1.5, 1, 1)
    distance = (np.moveaxis(np.indices((30, 16, 16)), 0, -1) - [15, 8, 8]) * spacing @ normal
    volume = (-np.exp(-(distance**2) / 8)).astype(np.float32)
    (whole,) = find_ridges(volume, scale_of(1.5, spacing), 0.1, 0.5)
    middle = (np.abs(whole.places - [15, 8, 8]) < 3).all(1)
    assert np.abs(whole.normals[middle] @ normal).min() > 0.995

    noise = np.random.default_rng(0).normal(size=(60, 8, 8)).astype(np.float32)
    (whole,) = find_ridges(noise, scale_of(1, spacing), 0, 0)
    monkeypatch.setattr(sheets, "RIDGES_PER_BATCH", 0)
    batches = list(find_ridges(noise, scale_of(1, spacing), 0, 0))
    assert len(batches) > 1
    np.testing.assert_array_equal(np.concatenate([batch.responses for batch in batches]), whole.responses)


def test_template_correlation_is_pearsons_and_zero_on_an_even_image():
    volume = np.random.default_rng(0).normal(size=(21, 21, 21)).astype(np.float32)
    volume[9:12] -= 2
    templates, found = templates_for(1.5, (1, 1, 1)), np.empty(1, np.float32)
    ridges = Ridges(np.int32([[10, 10, 10]]), np.float32([[1, 0, 0]]), np.float32([1]))
    slab = np.arange(templates.offsets.shape[1]) >= templates.dark
    best = max(np.corrcoef(volume[tuple(offsets.T + 10)], slab)[0, 1] for offsets in templates.offsets)
    correlate(volume, ridges, templates, found)
    assert found[0] == pytest.approx(best, abs=1e-5)
    correlate(np.ones_like(volume), ridges, templates, found)
    assert found[0] == 0


def plain_percolation(volume, candidates, window, rise, share):
    votes = np.zeros(volume.shape)
    for seed in np.argwhere(candidates):
        region, level = np.zeros_like(candidates), float(volume[tuple(seed)]) + rise
        region[tuple(seed)] = True
        while np.abs(np.argwhere(region) - seed).max() < window:
            reached = ndimage.binary_dilation(region)
            added = reached & ~region & (volume <= level)
            if not added.any():
                break
            region |= added
            level = max(level, volume[region].max()) + rise
        votes += (region | reached & candidates) * (candidates[region].mean() >= share)
    return votes


def test_percolation_equals_the_plain_reference():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(7, 11, 12)), 1).astype(np.float32)
    candidates, votes = volume < -0.08, np.zeros_like(volume)
    percolate(volume, candidates, 3, 0.02, 0.8, votes)
    assert votes.max() > 5
    np.testing.assert_array_equal(votes, plain_percolation(volume, candidates, 3, 0.02, 0.8))


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    package, blocked = tmp_path / "package", tmp_path / "file"
    package.mkdir()
    (package / "doubling.py").write_text("from flawlens.compiling import kernel\n@kernel\ndef twice(x): return 2 * x")
    # Files stand where the cache folders would go, which stops root too.
    (package / "__pycache__").touch()
    blocked.touch()
    environment = os.environ | {name: str(blocked) for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    command = [sys.executable, "-c", "import doubling; print(doubling.twice(21))"]
    assert subprocess.check_output(command, cwd=package, env=environment, text=True) == "42\n"
