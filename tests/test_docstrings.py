"""Every example in a docstring runs, in an empty folder, and prints what it shows."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import tightfit as tf

PACKAGE = Path(tf.__file__).parent
MODULES = [
    ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for source in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in source.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(import_module(name), globs={}):
        runner.run(example)
    assert runner.tries
    assert not runner.failures
