"""A production run is a mapping of real fits, and answers for all its units at once."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tightfit as tf

COLUMNS = ["value", "lower", "upper", "worst_lower", "worst_upper"]
NOISE = tf.Uniform(bound=0.02)
OFFSETS = {17: 0.0, 18: 0.3, 19: 0.1, 20: np.nan}
X = np.linspace(0, 10, 9)
ERRORS = np.random.default_rng(2).uniform(-0.02, 0.02, 9)
RUN = pd.concat(
    [pd.DataFrame({"unit": unit, "x": X, "y": offset + 2 * X + ERRORS}) for unit, offset in OFFSETS.items()],
    ignore_index=True,
)


@pytest.fixture(scope="module")
def fits():
    return tf.fit("y ~ x", RUN, by="unit", noise=NOISE)


def test_each_unit_is_the_fit_that_it_would_have_alone(fits):
    assert list(fits) == [17, 18, 19]
    assert list(fits.errors) == [20]
    for unit, fit in fits.items():
        alone = tf.fit("y ~ x", RUN[RUN["unit"] == unit], noise=NOISE)
        assert isinstance(fit, tf.TableFit)
        assert fit.table().equals(alone.table())
        assert fit.inverse([7.0]).equals(alone.inverse([7.0]))
        assert fit.residuals.equals(alone.residuals)
    assert pickle.loads(pickle.dumps(fits))[18].table().equals(fits[18].table())


def test_a_unit_with_no_fit_says_why(fits):
    assert 20 not in fits
    assert fits.get(99) is None
    with pytest.raises(tf.TightfitError, match=r"has no fit\. 'y' is blank"):
        fits[20]
    with pytest.raises(KeyError, match="no unit 99"):
        fits[99]


def test_conformity_has_a_row_for_every_unit(fits):
    table = fits.conformity("Intercept", lower=-0.1, upper=fits[19].params["Intercept"])
    assert table["decision"].to_dict() == {17: "pass", 18: "fail", 19: "inconclusive", 20: "inconclusive"}
    assert "blank" in table.loc[20, "error"]
    alone = fits[19].conformity("Intercept", lower=-0.1, upper=fits[19].params["Intercept"])
    assert table.loc[19, "probability"] == alone.probability
    assert table.loc[19, "accept_upper"] == alone.acceptance["accept_upper"].item()


def test_conformity_names_the_quantity_that_is_nearest_to_failing(fits):
    table = fits.conformity(["Intercept", "x"], lower=[-1, 1.999], upper=[0.2, 2.1])
    assert table["quantity"].tolist() == ["x", "Intercept", "x", ""]
    with pytest.raises(tf.InputError, match="no parameter 'gain'"):
        fits.conformity("gain", upper=1)


def test_every_unit_predicts_rows_that_name_none(fits):
    table = fits.predict({"x": [5, 11]})
    assert table.index.names[0] == "unit"
    assert table.loc[18].equals(fits[18].predict({"x": [5, 11]}))
    assert len(table) == 6
    assert len(fits.predict()) == 27


def test_rows_that_name_a_unit_go_to_it(fits, tmp_path):
    (tmp_path / "new.csv").write_text("unit,x\n18,5\n17,5\n20,5\n99,5\n,5\n18,\n")
    table = fits.predict(tmp_path / "new.csv")
    assert table["status"].tolist() == ["ok", "ok", "no fit", "no fit", "blank", "blank"]
    assert table["value"].iloc[:2].tolist() == pytest.approx([10.3, 10.0], abs=0.02)
    found = fits.apply({"unit": [17, 18], "y": [10.0, 10.0]}, inverse="y")
    assert found["value"].tolist() == pytest.approx([5.0, 4.85], abs=0.01)


def test_groups_and_sizes_by_row_stay_with_their_units():
    run = RUN.dropna().assign(side=np.resize(["a", "b"], 27))
    fits = tf.fit("y ~ center(x) + C(side)", run, by="unit", noise=tf.Bounded(bound=np.repeat([0.02, 0.2, 0.05], 9)))
    alone = tf.fit("y ~ center(x) + C(side)", run[9:18], noise=tf.Bounded(bound=0.2))
    np.testing.assert_allclose(fits[18].predict()[COLUMNS], alone.predict()[COLUMNS])


def test_units_keep_the_allowance_for_a_short_type():
    short = pd.DataFrame({"unit": 1, "x": X, "y": (300 + 0.01371 * X).round(3)}).astype(np.float32)
    fits = tf.fit("y ~ x", short, by="unit", noise=tf.Rounded(step=0.001))
    alone = tf.fit("y ~ x", short, noise=tf.Rounded(step=0.001))
    np.testing.assert_array_equal(fits.table()[COLUMNS], alone.table())


LOTS = pd.concat([RUN.assign(lot="A"), RUN.assign(lot="B", y=RUN["y"] + 1)], ignore_index=True)


def test_units_may_be_named_by_several_columns(tmp_path):
    fitted = tf.fit("y ~ x", LOTS, by=["lot", "unit"], noise=NOISE)
    fitted.save(tmp_path / "run.json")
    alone = tf.fit("y ~ x", LOTS.query("lot == 'B' and unit == 18"), noise=NOISE)
    for fits in (fitted, tf.load(tmp_path / "run.json")):
        assert fits.by == ("lot", "unit")
        assert list(fits.errors) == [("A", 20), ("B", 20)]
        assert fits["B", 18].table().equals(alone.table())
        assert fits.table().loc[("B", 18, "x"), "upper"] == alone.table().loc["x", "upper"]
        assert fits.predict({"x": [1]}).loc[("B", 18, 0), "value"] == alone.predict({"x": [1]})["value"].item()
        rows = fits.apply({"lot": ["B", "C", None], "unit": ["18", "18", "17"], "y": [3.3] * 3}, inverse="y")
        assert rows["status"].tolist() == ["ok", "no fit", "blank"]
        assert rows["value"][0] == alone.inverse([3.3])["value"].item()
        assert "lot B, unit 20: " in fits.summary()
    decisions = fitted.conformity("Intercept", upper=0.5)
    assert decisions["decision"].xs(18, level="unit").to_dict() == {"A": "pass", "B": "fail"}
    with pytest.raises(tf.InputError, match="lack 'lot'"):
        fitted.predict({"unit": [17], "x": [1]})


def test_several_columns_name_units_at_the_command_line(run):
    LOTS.dropna().to_csv("run.csv", index=False)
    options = "--by lot --by unit --noise uniform:0.02 --tolerance Intercept=,0.5 --save run.json --report run.html"
    code, output, _ = run("fit", "run.csv", "y ~ x", *options.split(), "--output", "decisions.csv")
    assert (code, "3 pass, 3 fail" in output) == (3, True)
    assert pd.read_csv("decisions.csv").query("decision == 'fail'")["lot"].tolist() == ["B"] * 3
    assert run("apply", "run.json", "run.csv", "--output", "out.csv")[0] == 0
    answers = pd.read_csv("out.csv")
    assert answers["value"].to_numpy() == pytest.approx(answers["y"], abs=0.04)


def test_units_may_be_given_as_labels(fits, tmp_path):
    labels = RUN["unit"]
    rest = RUN[["x", "y"]]
    for by in (labels, labels[::-1], labels.to_numpy(), [labels], labels.rename("x")):
        assert tf.fit("y ~ x", rest, by=by, noise=NOISE).table().equals(fits.table())
    mixed = tf.fit("y ~ x", LOTS, by=["lot", LOTS["unit"].rename("serial")], where="x > 0", noise=NOISE)
    mixed.save(tmp_path / "run.json")
    alone = tf.fit("y ~ x", RUN.query("unit == 19 and x > 0"), noise=NOISE)
    assert tf.load(tmp_path / "run.json")["A", 19].residuals.equals(alone.residuals)
    for by in (labels[1:], labels.to_numpy()[1:], [], 3, ["x", "x"], rest):
        with pytest.raises(tf.InputError, match="by "):
            tf.fit("y ~ x", rest, by=by, noise=NOISE)


def test_several_keys_name_units_on_dask():
    import dask.dataframe as dd

    lazy = dd.from_pandas(LOTS, npartitions=2)
    expected = tf.fit("y ~ x", LOTS, by=["lot", "unit"], noise=tf.Bounded(bound=0.02)).table()
    found = tf.fit("y ~ x", lazy, by=["lot", lazy["unit"]], noise=tf.Bounded(bound=0.02)).table()
    assert found.index.equals(expected.index)
    np.testing.assert_allclose(found["worst_upper"], expected["worst_upper"])
