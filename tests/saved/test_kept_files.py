"""Files that an earlier release saved, on another machine, still load and still give their answers."""

import json
import re
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved.kinds import COLUMNS, KINDS, write_with_checksum

import tightfit as tf
from tightfit.loading import RESTORERS

FILES = sorted(Path(__file__).parent.glob("format-*/*.json"))
#: As shares of an interval's width. Another processor makes other draws, and rounds otherwise. With other
#: seeds these answers move by up to 0.05, so twice that is allowed.
SAMPLING_ERROR = 0.1
GUARANTEE_ERROR = 0.01
#: Limits that have become tighter are held to far less, by averaging the answers over up to this many seeds.
SEEDS = 12
#: As shares of the stored widths: how far a question's rows may narrow on average, which takes 95 % to 94.4 %, and how
#: far any one limit may move inward. The stored answers are themselves up to 0.009 and 0.02 outside the mean over
#: seeds, and four standard errors of that mean bring those to at most 0.025 and 0.033.
NARROWING = 0.025
INWARD_MOVE = 0.035
#: Answers that use less than this share of those allowances need no further seeds.
BEYOND_DOUBT = 0.4


def test_every_kind_has_a_file():
    assert {file.stem for file in FILES} == set(KINDS), "run tests/saved/keep.py for the kind that is missing"
    assert {json.loads(file.read_bytes())["kind"] for file in FILES} == set(RESTORERS)


def kept_answers(file):
    converters = dict.fromkeys(COLUMNS, float)
    return pd.read_csv(file.with_suffix(".csv"), index_col=["question", "row"], converters=converters)


def answers_by_seed(file, seeds, folder):
    """The file's answers with each seed in place of its own, which makes other draws, as another processor does."""
    for seed in seeds:
        text, replaced = re.subn(r'"seed": "\d+"', f'"seed": "{seed}"', file.read_text("utf-8"))
        assert replaced
        write_with_checksum(json.loads(text), folder / file.name)
        yield KINDS[file.stem].ask(tf.load(folder / file.name))


def too_tight(kept, runs):
    """The questions whose probable limits are tighter than the kept ones, with the multiple of the allowance."""
    inward = {question: [] for question in kept.index.unique("question")}
    for answers in runs:
        for question, moves in inward.items():
            lower, upper = kept.loc[question, ["lower", "upper"]].to_numpy().T
            found_lower, found_upper = answers[question][["lower", "upper"]].to_numpy().T
            shares = np.array([found_lower - lower, upper - found_upper]) / (upper - lower)
            moves.append(shares[:, ~np.isnan(lower)])  # a unit that could not be fitted has no limits
        used = {question: allowance_used(np.mean(moves, axis=0)) for question, moves in inward.items()}
        if all(share < BEYOND_DOUBT for share in used.values()):
            break
    return {question: share for question, share in used.items() if not share <= 1}


def allowance_used(inward):
    """`inward` has the moves of the lower limits in its first row, and those of the upper ones in its second."""
    return max(inward.sum(axis=0).mean() / NARROWING, inward.max() / INWARD_MOVE)


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_kept_file_gives_its_answers(file, tmp_path):
    kept = kept_answers(file)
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
    assert too_tight(kept, chain([answers], answers_by_seed(file, range(1, SEEDS), tmp_path))) == {}


def moved(answers, lower, upper):
    """With the limits of `predict` moved inward by these shares of their width."""
    table = answers["predict"]
    width = table["upper"] - table["lower"]
    table = table.assign(lower=table["lower"] + lower * width, upper=table["upper"] - upper * width)
    return answers | {"predict": table}


def test_other_draws_pass_and_slightly_tighter_limits_do_not(tmp_path):
    """The default noise has the largest Monte Carlo error of all the kinds."""
    file = Path(__file__).parent / "format-1" / "formula-default.json"
    kept = kept_answers(file)
    runs = list(answers_by_seed(file, range(100, 100 + SEEDS), tmp_path))
    assert not runs[0]["predict"].equals(runs[1]["predict"])
    assert too_tight(kept, runs) == {}
    assert list(too_tight(kept, [moved(answers, 0.025, 0.025) for answers in runs])) == ["predict"]
    assert list(too_tight(kept, [moved(answers, 0.05, -0.05) for answers in runs])) == ["predict"]
