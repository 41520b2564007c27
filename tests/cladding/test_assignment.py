from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.cladding.assignment import assign


def error(wanted, areas, density):
    """The squared error by zone, less the board's own variance."""
    mean = np.average(density, weights=areas)
    return (areas * ((density - wanted) ** 2 - (density - mean) ** 2)).sum()


@given(st.integers(1, 4), st.integers(0, 2), st.integers(0, 2**32))
def test_matches_brute_force(places, spare, seed):
    rng = np.random.default_rng(seed)
    wanted = rng.random((places, 4))
    areas = rng.random((places, 4)) * rng.integers(2, size=(places, 4)) + [0.01, 0, 0, 0]
    densities = rng.random((places + spare, 4)) * rng.integers(2, size=(places + spare, 4))
    errors = [
        [[error(*place, d), error(*place, d[::-1])] for d in densities] for place in zip(wanted, areas, strict=True)
    ]

    def total(boards, flips):
        return sum(own[board][int(flip)] for own, board, flip in zip(errors, boards, flips, strict=True))

    best = min(
        total(boards, flips)
        for boards in permutations(range(len(densities)), places)
        for flips in product((0, 1), repeat=places)
    )
    found = assign(wanted, areas, densities)
    assert len(set(found.boards)) == places
    assert total(found.boards, found.flipped) == pytest.approx(best)


def test_flips_only_for_a_gain():
    found = assign(np.array([[0, 0.2], [0.5, 0.5]]), np.ones((2, 2)), np.array([[0.9, 0.1], [0.2, 0]]))
    assert (found.boards.tolist(), found.flipped.tolist()) == ([1, 0], [True, False])
