"""Remakes the archives in this folder with NumPy itself: python3 make.py"""
import pathlib

import numpy as np

here = pathlib.Path(__file__).parent
arrays = {
    "w": np.arange(1, 7, dtype="<f4").reshape(2, 3),
    "größe/x": np.asfortranarray(np.arange(6, dtype=">f8").reshape(2, 3)),
    "labels": np.array(["cat", "dog"]),
}
np.savez(here / "stored.npz", **arrays)
np.savez_compressed(here / "compressed.npz", **arrays, long=(np.arange(300_000) % 7).astype("<i4"))
