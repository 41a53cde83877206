"""A result that is saved and loaded gives the same answers, bit for bit."""

import json

import pandas as pd
import pytest
from saved.kinds import KINDS

import tightfit as tf


def not_strict(name):
    pytest.fail(f"{name} is not strict JSON")


@pytest.mark.parametrize("name", KINDS)
def test_the_same_answers_after_loading(name, tmp_path):
    make, ask = KINDS[name]
    result = make()
    result.save(tmp_path / "first.json")
    loaded = tf.load(tmp_path / "first.json")
    loaded.save(tmp_path / "second.json")
    first, second = (
        json.loads((tmp_path / file).read_text("ascii"), parse_constant=not_strict)
        for file in ("first.json", "second.json")
    )
    assert first["content"] == second["content"]
    assert type(loaded) is type(result)
    assert repr(loaded) == repr(result)
    answers = ask(loaded)
    for question, expected in ask(result).items():
        pd.testing.assert_frame_equal(answers[question], expected, check_exact=True, obj=question)
