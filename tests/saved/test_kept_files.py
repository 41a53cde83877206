"""Files that an earlier release saved, on another machine, still load and still give their answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved.kinds import COLUMNS, KINDS

import tightfit as tf
from tightfit.loading import RESTORERS

FILES = sorted(Path(__file__).parent.glob("format-*/*.json"))
#: As shares of an interval's width. Another processor makes other draws, and rounds otherwise. With other
#: seeds these answers move by up to 0.05, so twice that is allowed.
SAMPLING_ERROR = 0.1
GUARANTEE_ERROR = 0.01


def test_every_kind_has_a_file():
    assert {file.stem for file in FILES} == set(KINDS), "run tests/saved/keep.py for the kind that is missing"
    assert {json.loads(file.read_bytes())["kind"] for file in FILES} == set(RESTORERS)


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_kept_file_gives_its_answers(file):
    kept = pd.read_csv(
        file.with_suffix(".csv"), index_col=["question", "row"], converters=dict.fromkeys(COLUMNS, float)
    )
    answers = KINDS[file.stem].ask(tf.load(file))
    for question, expected in kept.groupby("question"):
        found = answers[question][COLUMNS].to_numpy()
        width = (expected["upper"] - expected["lower"]).to_numpy()
        guaranteed_width = (expected["worst_upper"] - expected["worst_lower"]).to_numpy()
        allowed = np.column_stack([*[SAMPLING_ERROR * width] * 3, *[GUARANTEE_ERROR * guaranteed_width] * 2])
        if question == "table":  # the parameters' limits are stored, and not worked out again
            allowed[:] = 0
        allowed = np.nan_to_num(allowed, posinf=0)
        assert np.isclose(found, expected, rtol=0, atol=allowed, equal_nan=True).all(), (question, found, expected)
