"""The same answers from many threads, after a fork and from an install that cannot be written to."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from references.sampling import simulated
from threadpoolctl import threadpool_info

import tightfit as tf
from tightfit._utils.threads import one_blas_thread

X, Y, _ = simulated(12, 600, 0)
NOISE = tf.Uniform(bound=0.5)


def answer(problem=None):
    return (problem or tf.Problem(X, Y, noise=NOISE)).estimate().upper.tolist()


def test_many_threads_and_any_number_of_cores(monkeypatch):
    monkeypatch.setenv("TIGHTFIT_THREADS", "1")
    expected, learned = answer(), answer(tf.Problem(X, Y))
    monkeypatch.setenv("TIGHTFIT_THREADS", "3")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, [tf.Problem(X, Y, noise=NOISE), None] * 8)) == [expected] * 16
        assert list(pool.map(answer, [tf.Problem(X, Y)] * 3)) == [learned] * 3


def test_blas_is_held_and_released_from_any_thread():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    held, before = one_blas_thread(counts), (answer(), counts())[1]
    with ThreadPoolExecutor(1) as pool:
        assert held() == pool.submit(held).result() == held() == {1}
    assert counts() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_after_a_fork(monkeypatch):
    monkeypatch.setenv("TIGHTFIT_THREADS", "2")
    expected, context = answer(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(answer() != expected))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_read_only_install_compiles_and_says_so_while_a_cached_one_is_silent(tmp_path):
    copy = shutil.copytree(
        Path(tf.__file__).parent, tmp_path / "tightfit", ignore=shutil.ignore_patterns("__pycache__")
    )
    for blocked in (copy / "_kernels" / "__pycache__", tmp_path / "home"):
        blocked.touch()  # a file where each cache's folder would go, which stops the superuser too
    code = "import tightfit as tf; print(tf.Problem([1, 1], [0, 1], noise=tf.Bounded(bound=1)).worst_case().upper[0])"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CACHE")}
    locked = plain | {"PYTHONPATH": str(tmp_path), "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}

    def run(environment):
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)

    first, again = run(locked), run(plain)
    if again.stderr:  # no earlier test has filled the cache
        again = run(plain)
    assert first.stdout == again.stdout
    assert ("compiling" in first.stderr, again.stderr) == (True, "")


def test_limits_are_refused_before_any_work():
    with pytest.raises(tf.InputError, match="500"):
        tf.arx(u=np.zeros(10), y=np.zeros(10), na=10**9, nb=1)
    with pytest.raises(tf.InputError, match="limit"):
        tf.Problem(X, Y, noise=NOISE).sample(10**12)
    with pytest.raises(tf.InputError, match="20,000"):
        tf.fir(u=X[:, 0], y=Y, taps=2, noise=tf.Gaussian()).step(10**9)
    with pytest.raises(tf.InputError, match="100,000"):
        tf.curve_fit("a * t", {"t": np.zeros(10**6)}, np.zeros(10**6), bounds={"a": (0, 1)})
