"""What a fresh process imports and compiles."""

import subprocess
import sys
from pathlib import Path

from references.tables import line

PROGRAM = """
import sys
from tightfit.cli import main
try:
    main(sys.argv[1:])
except SystemExit as stop:
    assert not stop.code
"""
#: Prints the kernels that Python code imports, and that the command did not call.
UNCALLED = """
import importlib, pkgutil, tightfit
from numba.core.dispatcher import Dispatcher
names = [module.name for module in pkgutil.walk_packages(tightfit.__path__, "tightfit.")]
callers = [importlib.import_module(name) for name in names if "._" not in name]
kernels = {value for module in callers for value in vars(module).values() if isinstance(value, Dispatcher)}
assert len(kernels) > 10
print("uncalled:", *sorted(kernel.__name__ for kernel in kernels if not kernel.signatures))
"""
SLOW_TO_IMPORT = {
    "chardet",
    "highspy",
    "jinja2",
    "loky",
    "matplotlib",
    "openpyxl",
    "rich",
    "scipy.optimize",
    "scipy.stats",
}


def last_line(ending, *arguments):
    return subprocess.check_output([sys.executable, "-c", PROGRAM + ending, *arguments], text=True).splitlines()[-1]


def imported(*arguments):
    return set(last_line("print(*sys.modules)", *arguments).split())


def test_help_imports_no_numerical_library():
    assert not {"numpy", "numba", "pandas", "scipy"} & imported("fit", "--help")


def test_fit_and_apply_import_only_what_they_use(run):
    Path("a.csv").write_text("\n".join(line()))
    commands = (["fit", "a.csv", "y ~ x", "--save", "a.json"], ["apply", "a.json", "a.csv", "--output", "b.csv"])
    for command in commands:
        run(*command)  # compiling imports much more, so it is done beforehand
        assert not SLOW_TO_IMPORT & imported(*command)


def test_a_system_with_stated_noise_imports_nothing_for_its_loops(run):
    Path("a.csv").write_text("u,y\n" + "".join(f"{k * k % 7},{(k - 1) ** 2 % 7}\n" for k in range(40)))
    command = ["arx", "a.csv", "--na", "1", "--nb", "1", "--noise", "bounded:0.1"]
    run(*command)
    assert not SLOW_TO_IMPORT & imported(*command)


def test_compile_calls_every_kernel():
    assert last_line(UNCALLED, "compile") == "uncalled:", "Add a problem that calls it to cli/exercises.py."
