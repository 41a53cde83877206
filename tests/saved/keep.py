"""Write the saved files that every later release must open, and their answers: `python tests/saved/keep.py [NAME ...]`.

Run it only for a kind or a format that has not been released. The files of a released one must never change.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from kinds import COLUMNS, KINDS

import tightfit as tf


def keep(name):
    make, ask = KINDS[name]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / f"{name}.json"
        make().save(file)
        folder = Path(__file__).parent / f"format-{json.loads(file.read_bytes())['version']}"
        folder.mkdir(exist_ok=True)
        shutil.copy(file, folder)
    answers = ask(tf.load(folder / f"{name}.json"))
    tables = {question: table[COLUMNS].reset_index(drop=True) for question, table in answers.items()}
    pd.concat(tables, names=["question", "row"]).to_csv(folder / f"{name}.csv", na_rep="nan", lineterminator="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or KINDS:
        keep(name)
