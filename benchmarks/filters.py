"""Speed of the classical crack filters beside their peers, on a small and a large volume. Needs the `bench` extra.

python benchmarks/filters.py [SMALL_SIDE LARGE_SIDE]

It takes under a minute. The target for the sheet response is 50 times the faster peer.
"""

import sys
import time

import diplib as dip
import numpy as np
import SimpleITK as sitk
from skimage.feature import hessian_matrix, hessian_matrix_eigvals

from flawlens.filters.methods import METHODS
from flawlens.filters.sheets import sheet_response
from flawlens.filters.specimen import find_specimen
from flawlens.inference.engine import usable_cores
from flawlens.simulation.concrete import Mix, concrete
from flawlens.simulation.cracks import crack
from flawlens.simulation.impressing import impress

SIGMA = 1.5
CORES = usable_cores()
SKIMAGE_PLANES = 24  # It is too slow for the whole of the large volume.


def simpleitk(volume):
    smoothed = sitk.SmoothingRecursiveGaussian(sitk.GetImageFromArray(volume), SIGMA)
    return sitk.GetArrayFromImage(sitk.ObjectnessMeasure(smoothed, objectDimension=2, brightObject=False))


def diplib(volume):
    return np.asarray(dip.LargestEigenvalue(dip.Hessian(volume, [SIGMA])))


def skimage(volume):
    return hessian_matrix_eigvals(hessian_matrix(volume, SIGMA, use_gaussian_derivatives=False))[0]


def speed(function, volume):
    """Mvoxel/s in the quickest of the runs that fit in a second, after a warm-up on a corner."""
    function(volume[:16, :16, :16].copy())
    seconds = []
    while sum(seconds) < 1:
        start = time.perf_counter()
        function(volume)
        seconds.append(time.perf_counter() - start)
    return volume.size / min(seconds) / 1e6


def report(side):
    rng, shape = np.random.default_rng(0), (side,) * 3
    background = concrete(rng, shape, Mix(border=0, noise=(0.08, 0.08)))
    volume = impress(rng, background, crack(rng, shape, 5), contrast=0.5)[0]
    print(f"\n{side}^3 voxels of simulated concrete with one crack, {CORES} cores, in Mvoxel/s")
    peers = {"SimpleITK plate measure": speed(simpleitk, volume), "DIPlib largest eigenvalue": speed(diplib, volume)}
    speeds = peers | {
        "scikit-image eigenvalues": speed(skimage, volume[:SKIMAGE_PLANES]),
        "sheet response, 1 thread": speed(lambda v: sheet_response(v, SIGMA), volume),
        "sheet response": speed(lambda v: sheet_response(v, SIGMA, threads=CORES), volume),
    }
    for name, value in speeds.items():
        print(f"  one scale, {name:<28}{value:8.1f}{value / max(peers.values()):8.1f}x the faster peer")

    start = time.perf_counter()
    levels = find_specimen(volume).levels
    seconds = time.perf_counter() - start
    for name, method in METHODS.items():
        score = method(levels, (1, 1, 1))
        print(f"  {len(score.sigmas)} scales,  {name:<28}{speed(lambda v, score=score: score(v, CORES), volume):8.1f}")
    print(f"  finding the specimen took {seconds:.2f} s")


if __name__ == "__main__":
    for side in map(int, sys.argv[1:] or (96, 280)):
        report(side)
