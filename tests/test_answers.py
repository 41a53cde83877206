"""The comparison of answers in `benchmarks/answers.py` passes other draws, and fails a limit that has moved."""

import pytest

import tightfit as tf
from benchmarks import answers
from benchmarks.answer_cases import FLAT, UNIFORM, Case, line

CASE = line(FLAT, "table predict", noise=UNIFORM)


@pytest.fixture(scope="module")
def recorded():
    return answers.record(CASE)


def compared(recorded, change):
    """The lines for a case whose draws are others, and whose `predict` is changed."""

    def questions(seed):
        asked = CASE.questions(seed + 100)
        return asked | {"predict": lambda: change(asked["predict"]())}

    return [str(move) for move in answers.compare("line", Case(questions), recorded)]


def narrowed(table, lower, upper, share):
    inward = share / 2 * (table[upper] - table[lower])
    return table.assign(**{lower: table[lower] + inward, upper: table[upper] - inward})


def test_other_draws_move_nothing(recorded):
    assert compared(recorded, lambda table: table) == []


def test_probable_limits_that_are_three_per_cent_narrower_are_reported(recorded):
    lines = compared(recorded, lambda table: narrowed(table, "lower", "upper", 0.03))
    assert any(text.startswith("line: predict[] width") for text in lines)
    assert all(text.endswith("TIGHTER") for text in lines)


@pytest.mark.parametrize(("share", "word"), [(1e-6, "TIGHTER"), (-1e-6, "wider")])
def test_guaranteed_limits_that_move_by_a_millionth_are_reported(recorded, share, word):
    lines = compared(recorded, lambda table: narrowed(table, "worst_lower", "worst_upper", share))
    assert [text.split()[-1] for text in lines] == [word] * 6


def test_a_new_refusal_is_one_line(recorded):
    def refuse(_):
        raise tf.InputError("no")

    assert "line: predict[] outcome: answered -> InputError" in compared(recorded, refuse)
    assert list(map(str, answers.compare("line", Case(refuse), recorded))) == [
        "line: case[] outcome: answered -> InputError"
    ]


def test_the_command_fails_if_an_answer_has_moved(tmp_path, monkeypatch, capsys):
    arguments = [str(tmp_path / "answers.json"), "^line/bounded$"]
    monkeypatch.setitem(answers.CASES, "line/bounded", line(FLAT, "table", noise=tf.Bounded(bound=0.1)))
    assert answers.main(["record", *arguments]) == answers.main(["compare", *arguments]) == 0
    monkeypatch.setitem(answers.CASES, "line/bounded", line(FLAT, "table", noise=tf.Bounded(bound=0.099)))
    assert answers.main(["compare", *arguments]) == 1
    assert "TIGHTER" in capsys.readouterr().out
