"""Small labelled folders for tests."""

import json

import numpy as np
from PIL import Image
from scipy import ndimage

from flawlens.datasets import open_dataset

GRID = (64, 96)


def photo(grid=GRID, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=grid), 1)
    return (128 + 30 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def flaws(*numbers):
    """A disc for each class number, side by side."""
    rows, columns = np.indices(GRID)
    mask = np.zeros(GRID, np.uint8)
    for place, number in enumerate(numbers):
        mask[np.hypot(rows - 26, columns - 17 - 30 * place) < 10.5] = number
    return mask


def coloured(mask, *colours):
    return np.array(colours, np.uint8)[mask]


def with_palette(indices, *colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


def write(root, files):
    """Save each content as its type suggests. None stands for a photo; a pair holds a picture and saving options."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content, options = content if isinstance(content, tuple) else (photo() if content is None else content, {})
        if isinstance(content, dict | list):
            content = json.dumps(content)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, **options)
    return root


def with_masks(root, *masks, suffix=".png"):
    for number, mask in enumerate(masks):
        write(root, {f"images/{number}.png": None, f"masks/{number}{suffix}": mask})
    return root


def open_files(root, files, **options):
    return open_dataset(write(root, files), **options)


def masks_of(dataset):
    return [sample.read_mask()[0] for sample in dataset.samples]


def names_of(dataset):
    return [sample.name for sample in dataset.samples]


def labelme(*shapes, grid=GRID, **fields):
    """Each shape is (label, type, points)."""
    entries = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
    return {"shapes": entries, "imageHeight": grid[0], "imageWidth": grid[1], **fields}


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def coco(*annotations, names=("a.png",), grid=GRID):
    """Unless they say otherwise, the annotations are pits on the first image."""
    return {
        "images": [{"id": n, "file_name": name, "height": grid[0], "width": grid[1]} for n, name in enumerate(names)],
        "categories": [{"id": 7, "name": "crack"}, {"id": 3, "name": "pit"}],
        "annotations": [{"id": n, "image_id": 0, "category_id": 3} | entry for n, entry in enumerate(annotations)],
    }


def block(left, top, right, bottom, grid=GRID):
    mask = np.zeros(grid, np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def boxes_of(dataset):
    """For each image, the (class, left, top, right, bottom) of its boxes."""
    return [
        [
            (dataset.classes[box.class_number], *np.round([*box.start[::-1], *box.stop[::-1]], 6).tolist())
            for box in sample.read_boxes()
        ]
        for sample in dataset.samples
    ]
