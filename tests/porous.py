"""Stacks of sections with a known structure and a known drift."""

import numpy as np

from flawlens.simulation.structures import Structure, solid

MARGIN = 12


def specimen(shape=(30, 120, 120), seed=0):
    return solid(np.random.default_rng(seed), shape, Structure(fraction=0.45, diameter=12))


def imaged(structure, *, shine=0.6, slant=0):
    """What lies deeper shines through, fainter, and offset along y by `slant` pixels a section."""
    sections, behind = np.empty(structure.shape), np.zeros(structure.shape[1:])
    for z in reversed(range(len(structure))):
        sections[z] = np.where(structure[z], 1, shine * behind)
        behind = np.roll(np.where(structure[z], 1, 0.93 * behind), slant, 0)
    return np.random.default_rng(1).normal(40 + 140 * sections, 5).clip(0, 255).astype(np.uint8)


def drifted(sections, shifts):
    """Without the margin, and moved by shifts (y, x)."""
    moved = np.stack([np.roll(section, shift, (0, 1)) for section, shift in zip(sections, shifts, strict=True)])
    return moved[:, MARGIN:-MARGIN, MARGIN:-MARGIN]


def jumps(count=30):
    shifts = np.zeros((count, 2), int)
    shifts[10:] += 6, -3
    shifts[20:] += -9, 7
    return shifts
