from dataclasses import replace

import cv2
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import flawlens
from flawlens.blocks import blocks, core_size, is_blank
from flawlens.errors import UsageError
from flawlens.formats import arrays
from flawlens.inference import budget, sources
from flawlens.inference.card import Geometry, Resizing
from flawlens.inference.engine import Engine
from flawlens.inference.shrinking import shrunk
from flawlens.inference.sources import identify
from flawlens.scan import Scan, pixel_hash

VALUES = np.random.default_rng(0).integers(0, 999, (2, 70, 140, 90)).astype(np.uint16)
VALUES[:, :, 64:] *= VALUES[:, :, 64:] == 1000


def copied(engine, function=lambda block: VALUES[:, *block.core]):
    return engine.array("copy", function, VALUES.shape[1:], np.uint16, leading=(2,), halo=2, bytes_per_pixel=1)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return copied(Engine(scratch=tmp_path_factory.mktemp("store"), block_pixels=400_000))


@given(st.tuples(*(st.slices(length) | st.integers(0, length - 1) for length in VALUES.shape)))
@settings(max_examples=60)
def test_a_stored_stage_indexes_like_an_array(stored, index):
    np.testing.assert_array_equal(stored[index], VALUES[index], strict=True)


def test_a_stored_stage_knows_where_it_is_blank(stored):
    assert is_blank(stored, (slice(0, 70), slice(70, 140), slice(0, 90)))
    assert not is_blank(stored, (slice(0, 1), slice(63, 140), slice(0, 9)))


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=3), st.integers(10**6, 10**7), st.sampled_from([1, 8, 16]))
@settings(max_examples=40)
def test_blocks_keep_to_their_size_and_stride(grid, pixels, stride):
    core = core_size(grid, pixels, stride=stride, halo=16)
    assert all(size % stride == 0 or size == length for size, length in zip(core, grid, strict=True))
    assert np.prod(np.minimum(np.add(core, 32), grid)) <= pixels


def test_a_stage_resumes_with_its_own_blocks_under_a_larger_budget(tmp_path):
    calls = []

    def failing(block):
        if len(calls) == 3:
            raise KeyboardInterrupt
        calls.append(block.core)
        return VALUES[:, *block.core]

    with pytest.raises(KeyboardInterrupt):
        copied(Engine(100_000, threads=1, scratch=tmp_path), failing)
    result = copied(Engine(10**9, scratch=tmp_path), lambda block: calls.append(block.core) or VALUES[:, *block.core])
    assert len(calls) == len(list(blocks(VALUES.shape[1:], result.core))) > 4
    assert np.array_equal(result, VALUES)


def test_a_block_that_cannot_fit_is_refused_with_the_memory_that_it_lacks():
    with pytest.raises(UsageError, match=r"step 'wide'\. Allow [\d.]+GB more"):
        Engine(10**8).gather("wide", print, (9000, 9000), halo=2000, bytes_per_pixel=100)


@pytest.mark.parametrize(("text", "size"), [("2GB", 2 * 10**9), ("1,5 g", 15 * 10**8), ("512MiB", 2**29)])
def test_memory_is_read_as_people_write_it(text, size):
    assert budget.parse_memory(text) == size


@pytest.mark.parametrize("memory", ["2", "plenty", "-1GB", "100MB"])
def test_unusable_memory_is_refused(dark_model, memory):
    with pytest.raises(UsageError, match="memory"):
        flawlens.inspect(dark_model, np.zeros((9, 9), np.uint8), memory=memory)


def test_the_hash_does_not_depend_on_blocks():
    volume = np.random.default_rng(0).integers(0, 255, (130, 20, 300), np.uint8)
    assert identify(Scan(volume), Engine(block_pixels=1000)) == pixel_hash(Scan(volume))
    assert pixel_hash(Scan(volume)) != pixel_hash(Scan(np.roll(volume, 128, 2)))


@pytest.mark.parametrize("channels", [1, 3])
def test_shrinking_in_blocks_is_what_a_detector_saw_in_training(tmp_path, channels):
    image = np.random.default_rng(0).integers(0, 255, (203, 310, channels), np.uint8).squeeze()
    small = shrunk(Scan(image, channels), (200, 310), (61, 95), Engine(scratch=tmp_path, block_pixels=900))
    expected = cv2.resize(image[:200].astype(np.float32), (95, 61), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(small[...], expected, atol=0.1)


@pytest.mark.parametrize("block_pixels", [40**2, 97**2])
def test_an_image_in_blocks_equals_the_whole(dark_model, tmp_path, block_pixels):
    noise = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(190, 230)), (0, 0), 2)
    scan = Scan((150 + 200 * noise).clip(0, 255).astype(np.uint8), spacing=(0.1, 0.2), databar_rows=45)
    model = flawlens.load(dark_model)
    model = replace(model, card=model.card.model_copy(update={"min_areas": (12,)}))
    whole, pieces = model.inspect(scan), model.inspect(scan, engine=Engine(scratch=tmp_path, block_pixels=block_pixels))
    assert 20 < len(whole.findings) < len(flawlens.load(dark_model).inspect(scan).findings)
    assert (pieces.findings, np.array_equal(pieces.mask, whole.mask)) == (whole.findings, True)


def test_an_overview_of_a_chunked_scan_is_gathered_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGEST_SAMPLED_ALONE", 50_000)
    zarr.create_array(tmp_path / "a.zarr", data=VALUES[0], chunks=(32, 32, 32))
    scan = sources.streamable(flawlens.read(tmp_path / "a.zarr"), None, Engine())
    assert np.array_equal(scan.pixels[2::5, 1:130:3, ::4], VALUES[0, 2::5, 1:130:3, ::4])


def dark_boxes(batch):
    _, _, stats, _ = cv2.connectedComponentsWithStats((batch[0, 0] < -0.5).astype(np.uint8))
    return np.reshape([(y, x, y, x, y + height, x + width, 0.9) for x, y, width, height, _ in stats[1:]], (1, -1, 7))


@pytest.mark.parametrize("reduction", [1, 2])
def test_a_detector_in_blocks_reports_each_flaw_once(dark_model, tmp_path, monkeypatch, reduction):
    image = np.random.default_rng(0).integers(170, 190, (200, 300), np.uint8)
    image[np.ix_(np.arange(200) % 22 < 12, np.arange(300) % 26 < 12)] = 20
    model = flawlens.load(dark_model)
    changes = {"task": "detect", "geometry": Geometry(stride=4, halo=16), "resizing": Resizing(reduction=reduction)}
    model = replace(model, card=model.card.model_copy(update=changes), predictor=dark_boxes)
    whole = model.inspect(Scan(image)).findings
    monkeypatch.setattr(arrays, "MOST_PIXELS_AT_ONCE", 1000)
    pieces = model.inspect(Scan(image), engine=Engine(scratch=tmp_path, block_pixels=70**2)).findings
    assert (sorted(map(repr, pieces)), len(whole)) == (sorted(map(repr, whole)), 120)


def test_memory_that_blocks_share_is_counted_once():
    engine = Engine(memory=10**8, threads=2)
    apart, shared = (engine.layout("", (2000,) * 3, 8, 8, 50, None, part) for part in (0, 40))
    assert apart.padded_pixels < shared.padded_pixels <= 10**8 / (40 + 2 * 10)
