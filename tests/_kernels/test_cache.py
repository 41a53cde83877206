"""The cache of compiled kernels, in fresh processes on a copy of the package that has a few tiny kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tightfit

SOURCE = Path(tightfit.__file__).parent
CALLEE = """
from tightfit._kernels.jit import helper

@helper
def answer():
    return {}
"""
CALLER = """
from tightfit._kernels.callee import answer
from tightfit._kernels.jit import fast

@fast
def first():
    return answer()

@fast
def second():
    return answer()

@fast
def third():
    return answer()

@fast
def fourth():
    return answer()

@fast
def fifth():
    return answer()

KERNELS = [first, second, third, fourth, fifth]
"""
#: Prints each kernel's answer, and whether it came from the cache.
PROGRAM = """
from tightfit._kernels.caller import KERNELS
print([(kernel(), bool(kernel.stats.cache_hits)) for kernel in KERNELS])
"""


@pytest.fixture
def kernels(tmp_path):
    """The copy's folder of kernels."""
    for name in ("_kernels/jit.py", "_kernels/cache.py", "_utils/arrays.py", "errors.py"):
        copy = tmp_path / "tightfit" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        (copy.parent / "__init__.py").touch()
        shutil.copy(SOURCE / name, copy)
    (tmp_path / "tightfit/__init__.py").touch()
    folder = tmp_path / "tightfit/_kernels"
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


#: Permissions do not stop the superuser, so the refusal to write into the package is imitated.
READ_ONLY = """
import os, tempfile
def temporary_file(dir, make=tempfile.TemporaryFile):
    if dir.endswith("__pycache__"):
        raise PermissionError
    return make(dir=dir)
tempfile.TemporaryFile = temporary_file
os.access = lambda path, mode, ask=os.access: not str(path).endswith("__pycache__") and ask(path, mode)
"""


def run(kernels, prelude="", **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CACHE")}
    environment |= variables
    command = [sys.executable, "-B", "-c", prelude + PROGRAM]
    done = subprocess.run(command, cwd=kernels.parents[1], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def cached(kernels, name, suffix):
    (file,) = (kernels / "__pycache__").glob(f"caller.{name}-*{suffix}")
    return file


def test_the_cache_is_renewed_after_damage_and_after_a_change_to_a_callee(kernels):
    assert run(kernels) == str([(1, False)] * 5)

    cached(kernels, "first", ".nbi").write_bytes(b"")
    cached(kernels, "second", ".nbi").write_bytes(b"not a pickle")
    cached(kernels, "third", ".nbc").write_bytes(b"")
    cut_short = cached(kernels, "fourth", ".nbc")
    cut_short.write_bytes(cut_short.read_bytes()[:500])
    overwritten = cached(kernels, "fifth", ".nbc")  # in its machine code, so that it is still a valid pickle
    content = overwritten.read_bytes()
    overwritten.write_bytes(content[:200] + bytes(400) + content[600:])
    assert run(kernels) == str([(1, False)] * 5)
    assert run(kernels) == str([(1, True)] * 5)

    (kernels / "callee.py").write_text(CALLEE.format(2))
    assert run(kernels) == str([(2, False)] * 5)


def test_a_read_only_installation_uses_what_was_compiled_into_it(kernels, tmp_path):
    run(kernels)
    (tmp_path / "no home").touch()
    for home in ("home", "no home"):
        variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / home))
        assert run(kernels, READ_ONLY, **variables) == str([(1, True)] * 5)


def test_an_entry_that_was_compiled_for_other_arguments_is_not_run(kernels):
    """As after a crash between the writing of the index and of the data."""
    (kernels / "caller.py").write_text(CALLER + "\n@fast\ndef doubled(x):\n    return 2 * x\n")
    prelude = "from tightfit._kernels.caller import doubled\nprint(doubled(1), doubled(0.25))"
    assert run(kernels, prelude).startswith("2 0.5")
    for_integers, for_floats = sorted((kernels / "__pycache__").glob("caller.doubled-*.nbc"))
    shutil.copy(for_integers, for_floats)
    assert run(kernels, prelude).startswith("2 0.5")


def test_without_compiling_it_says_why_it_cannot_run(kernels):
    with pytest.raises(AssertionError, match="TightfitError: NUMBA_DISABLE_JIT is set"):
        run(kernels, NUMBA_DISABLE_JIT="1")
