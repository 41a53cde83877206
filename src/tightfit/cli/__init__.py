"""The command line. Commands import the library only when they run, so that `--help` is quick."""

from tightfit.cli.app import main

__all__ = ["main"]
