"""Time `flawlens.read` against the bare call of the library that decodes each format.

    python benchmarks/reading.py

Figures are the best CPU time of several turns, on synthetic noisy pictures. Volumes are loaded whole.
"""

import platform
import tempfile
import time
from pathlib import Path

import imagecodecs
import nrrd
import numpy as np
import pydicom
import SimpleITK
import simplejpeg
import tifffile
import zarr
from PIL import Image

from flawlens.formats import read
from flawlens.formats.masks import write_mask

TURNS = 9


def best_times(*calls):
    times = np.empty((TURNS, len(calls)))
    for turn, column in np.ndindex(times.shape):
        start = time.process_time()
        calls[column]()
        times[turn, column] = time.process_time() - start
    return times.min(axis=0) * 1e3


def save_photo(path, pixels):
    Image.fromarray(pixels).save(path, quality=90)


def save_compressed_tiff(path, pixels):
    tifffile.imwrite(path, pixels, compression="lzw")


def save_dicom(path, pixels):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    header.set_pixel_data(pixels, "MONOCHROME2", 16)
    header.save_as(path, enforce_file_format=True)


def save_itk(path, pixels):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(pixels), path, path.suffix == ".nrrd")


def load_png(path):
    return imagecodecs.png_decode(path.read_bytes())


def load_jpeg(path):
    return simplejpeg.decode_jpeg(path.read_bytes())


def cases():
    rng = np.random.default_rng(0)
    colour = rng.normal(128, 6, (500, 4000, 3)).astype(np.uint8)
    grey = colour[..., 0].copy()
    radiograph = rng.normal(20_000, 50, (3000, 3000)).astype(np.uint16)
    volume = radiograph.reshape(36, 500, 500)
    return [
        ("PNG, grey, 4000x500", "a.png", grey, save_photo, load_png),
        ("PNG, colour", "b.png", colour, save_photo, load_png),
        ("PNG, grey as RGB", "c.png", np.dstack([grey] * 3), save_photo, load_png),
        ("JPEG, colour", "a.jpg", colour, save_photo, load_jpeg),
        ("BMP, colour", "a.bmp", colour, save_photo, lambda path: np.asarray(Image.open(path))),
        ("TIFF, 16 bit, 3000x3000", "a.tif", radiograph, tifffile.imwrite, tifffile.imread),
        ("TIFF, LZW", "b.tif", radiograph, save_compressed_tiff, tifffile.imread),
        ("DICOM", "a.dcm", radiograph, save_dicom, pydicom.pixels.pixel_array),
        ("TIFF, 36x500x500", "c.tif", volume, tifffile.imwrite, tifffile.imread),
        ("TIFF volume, LZW", "d.tif", volume, save_compressed_tiff, tifffile.imread),
        ("DICOM volume", "b.dcm", volume, save_dicom, pydicom.pixels.pixel_array),
        ("NRRD, gzip", "a.nrrd", volume, save_itk, lambda path: nrrd.read(str(path))),
        ("MetaImage", "a.mha", volume, save_itk, lambda path: SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))),
        ("NumPy", "a.npy", volume, np.save, np.load),
        ("Zarr", "a.zarr", volume, zarr.save_array, lambda path: zarr.open(path, mode="r")[...]),
    ]


def load(path):
    pixels = np.asarray(read(path))
    return pixels if pixels.flags.writeable else pixels.copy()  # A mapped file has not been read yet.


def main():
    print(f"{platform.machine()}, Python {platform.python_version()}")
    print("| file | library, ms | flawlens, ms | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, name, pixels, save, load_bare in cases():
            path = Path(folder, name)
            save(path, pixels)
            bare, ours = best_times(lambda path=path, bare=load_bare: bare(path), lambda path=path: load(path))
            print(f"| {title} | {bare:.1f} | {ours:.1f} | {ours / bare:.2f} |")
        depth = 100 + np.cumsum(np.random.default_rng(0).normal(0, 0.7, 4000))
        mask = (np.arange(500)[:, None] < depth).astype(np.uint8)
        (writing,) = best_times(lambda: write_mask(Path(folder, "mask.png"), mask, spacing=(0.008696, 0.008696)))
        print(f"\nWriting a 4000x500 mask: {writing:.1f} ms")


if __name__ == "__main__":
    main()
