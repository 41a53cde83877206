"""The compiled test of the far half-spaces, against a plain matrix product."""

import numpy as np
import pytest

from tightfit._kernels.lanes import WIDTH
from tightfit._kernels.rejection import GROUP, TILE, keep_inside


@pytest.mark.parametrize("size", [1, 5, 33])
def test_just_the_draws_inside_are_kept_in_their_order(size):
    rng = np.random.default_rng(size)
    normals = rng.standard_normal((6 * WIDTH, size)).astype("f4")
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = np.sort(rng.uniform(1.5, 5, len(normals))).astype("f4")
    counts = np.array([1, 0, TILE, 2 * TILE + 3])
    chain = np.repeat(np.arange(4), counts)
    draws = rng.standard_normal((len(chain), size)).astype("f4")
    beyond = draws @ normals.T > offsets
    inside = ~beyond.any(axis=1)
    assert 0 < inside.mean() < 1

    columns = np.ascontiguousarray(normals.reshape(6, WIDTH, size).transpose(0, 2, 1))
    kept = draws.copy()
    broken = np.zeros(len(offsets), bool)
    longest = keep_inside(columns, offsets, kept, counts, broken, np.empty(TILE, "f4"), np.empty(TILE + GROUP, int))
    assert counts.tolist() == np.bincount(chain[inside], minlength=4).tolist()
    assert kept[: inside.sum()].tolist() == draws[inside].tolist()
    assert not (broken & ~beyond.any(axis=0)).any()
    assert broken[beyond.argmax(axis=1)[~inside]].all()
    assert longest == pytest.approx(np.linalg.norm(draws, axis=1).max())
