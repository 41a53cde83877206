"""Sizes that are expressions, and sizes in a known proportion."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tightfit as tf
from tightfit.cli.noise_text import parsed_noise

X = np.array([1.0, 2, 5, 10, 50, 100, 500, 1000])
LINE = {"x": X, "y": (0.5 + 2 * X) * (1 + 0.03 * np.random.default_rng(0).standard_normal(8))}
LIMITS = ["value", "lower", "upper"]


def weighted_line(x, y, sizes):
    """Weighted least squares, its covariance, and the errors' scale."""
    design = np.c_[np.ones(len(x)), x] / sizes[:, None]
    params, (squares,), *_ = np.linalg.lstsq(design, y / sizes)
    variance = squares / (len(x) - 2)
    return params, variance * np.linalg.inv(design.T @ design), variance**0.5


@pytest.mark.parametrize("times", ["x", "-x", "sqrt(x**2)", X], ids=["column", "negative", "expression", "array"])
def test_proportions_give_weighted_least_squares(times):
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian(times=times))
    params, covariance, _ = weighted_line(X, LINE["y"], X)
    assert fit.params.to_numpy() == pytest.approx(params)
    half = fit.predict({"x": [3.0]}).eval("upper - value").item()
    assert half == pytest.approx(stats.t(6).ppf(0.975) * np.sqrt([1, 3] @ covariance @ [1, 3]), rel=1e-3)


@pytest.mark.parametrize("times", ["x", "y"])
def test_later_readings_have_the_size_of_their_own_place(times):
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian(times=times))
    a, b = fit.params
    size = (lambda x: x) if times == "x" else (lambda x: a + b * x)
    params, covariance, scale = weighted_line(X, LINE["y"], size(X))
    assert [a, b] == pytest.approx(params, rel=1e-3)

    def sd(x):
        return np.sqrt([1, x] @ covariance @ [1, x] + (scale * size(x)) ** 2)

    factor = stats.t(6).ppf(0.975)
    for x in (1.5, 800.0):
        new = fit.new_reading({"x": [x]}).iloc[0]
        assert (new["upper"] - new["lower"]) / 2 == pytest.approx(factor * sd(x), rel=0.05)
        found = fit.inverse([a + b * x]).iloc[0]
        for end in found[["lower", "upper"]]:
            assert b * abs(end - x) == pytest.approx(factor * sd(end), rel=0.05)
        own = fit.budget(inverse=a + b * x)["standard_uncertainty"].iloc[:-1].max()
        assert own == pytest.approx(scale * size(x) / b, rel=0.1)
    assert "agree" in str(fit.check({"x": [800.0] * 3, "y": [1650.0] * 3}))
    assert "contradict" in str(fit.check({"x": [1.5] * 3, "y": [30.0] * 3}))


@pytest.mark.parametrize(
    "noise", [tf.Gaussian(times="sqrt(y)"), tf.Gaussian(sd="sqrt(y)"), tf.Learned(times="sqrt(y)")]
)
def test_sizes_follow_the_true_value_and_not_the_reading(noise):
    """Counts that are weighted by their own roots come out about one too low, and some of them are 0."""
    x = np.linspace(0, 1, 600)
    counts = np.random.default_rng(1).poisson(4 + 12 * x).astype(float)
    data = {"x": x, "y": counts, "read": np.sqrt(counts.clip(1))}
    assert counts.min() == 0
    biased = tf.fit("y ~ x", data, noise=tf.Gaussian(times="read")).predict({"x": [0.5]})
    assert biased["upper"].item() < 9.5
    middle = tf.fit("y ~ x", data, noise=noise).predict({"x": [0.5]}).iloc[0]
    assert middle["lower"] < counts.mean() < middle["upper"] < middle["lower"] + 1


def test_a_curve_agrees_with_the_same_line_by_a_formula():
    noise = tf.Gaussian(times="sqrt(y)")
    line = tf.fit("y ~ x", LINE, noise=noise)
    for data, y in ((LINE, "y"), ({"x": X}, LINE["y"])):
        curve = tf.curve_fit("a + b * x", data, y, start=[0, 1], noise=noise)
        assert curve.params.to_numpy() == pytest.approx(line.params.to_numpy(), rel=1e-3)
        assert curve.inverse([700])[LIMITS].to_numpy() == pytest.approx(
            line.inverse([700])[LIMITS].to_numpy(), rel=0.01
        )


@pytest.mark.parametrize("noise", [tf.Gaussian(times="y"), tf.Learned(times="sqrt(x)"), tf.Uniform(bound="0.2 * x")])
def test_units_and_saved_files_give_the_same_answers(noise, tmp_path):
    fit = tf.fit("y ~ x", LINE, noise=noise)
    fit.save(tmp_path / "fit.json")
    assert json.loads((tmp_path / "fit.json").read_text())["version"] == 2
    pd.testing.assert_frame_equal(tf.load(tmp_path / "fit.json").inverse([50]), fit.inverse([50]))
    both = pd.concat([pd.DataFrame(LINE).assign(unit=name) for name in "ab"], ignore_index=True)
    run = tf.fit("y ~ x", both, noise=noise, by="unit")
    assert run["b"].params.to_numpy() == pytest.approx(fit.params.to_numpy(), rel=0.01, abs=0.01)


def test_an_expression_is_the_column_that_it_would_give():
    data = LINE | {"limit": 0.1 + 0.2 * X, "u (mV)": 0.1 + 0.2 * X, "u/mV": 0.1 + 0.2 * X}
    expected = tf.fit("y ~ x", data, noise=tf.Bounded(bound="limit")).table()
    for bound in ("0.1 + 0.2 * x", "u (mV)", "`u/mV`"):
        pd.testing.assert_frame_equal(tf.fit("y ~ x", data, noise=tf.Bounded(bound=bound)).table(), expected)


def test_a_saved_name_of_a_column_is_never_taken_for_an_expression():
    plain = {"model": "Gaussian", "arguments": {"sd": "u/mV"}}
    assert tf.noise.noise_from_plain(plain).columns == ["u/mV"]


@pytest.mark.parametrize(
    ("text", "noise"),
    [
        ("gaussian:times=x", tf.Gaussian(times="x")),
        ("learned:times=sqrt(y):independent", tf.Learned(times="sqrt(y)", independent=True)),
        ("gaussian:0.1+0.01*x + rounded:1", tf.Gaussian(sd="0.1+0.01*x") + tf.Rounded(step=1)),
        ("uniform:max(1,0.1*x)", tf.Uniform(bound="max(1,0.1*x)")),
        ("shared:uniform:0.1:times=x-20", tf.Shared(tf.Uniform(bound=0.1), times="x-20")),
    ],
)
def test_the_command_line_states_them(text, noise):
    assert repr(parsed_noise(text)) == repr(noise)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: tf.Gaussian(sd=1, times="x"), "unknown scale"),
        (lambda: tf.Learned(bound=1, times="x"), "not both"),
        (lambda: tf.Shared(tf.Gaussian(times="x")), "Shared itself"),
        (lambda: tf.fit("y ~ x", LINE, noise=tf.Gaussian(times="x - 1")), "no error at all to row 0"),
        (lambda: tf.fit("y ~ x", LINE, noise=tf.Learned(times="sqrt(x - 2)")), r"sqrt\(x - 2\)"),
        (lambda: tf.fit("y ~ x", LINE, noise=tf.Gaussian(times="sqrt(y - 9)")), "no size above 0"),
        (lambda: tf.fit("log(y) ~ log(x)", LINE, noise=tf.Gaussian(times="y")), "transforms"),
        (lambda: tf.fit("y ~ x", LINE, noise=tf.Gaussian(times="x")).inverse([9], noise=tf.Gaussian()), "to both"),
    ],
)
def test_refusals_name_the_cause(attempt, cause):
    with pytest.raises(tf.InputError, match=cause):
        attempt()


def test_inverse_covers_at_both_ends_with_few_standards_over_decades():
    """Unweighted least squares is the negative control, at the high end."""
    rng = np.random.default_rng(0)
    ends = np.array([1.5, 800.0])
    missed = {"y": [], None: []}
    for record in range(24):
        x = np.geomspace(1, 1000, rng.integers(6, 11))
        true = np.repeat(ends, 2)
        data = {"x": x, "y": 2 * x * (1 + 0.03 * rng.standard_normal(len(x)))}
        later = 2 * true * (1 + 0.03 * rng.standard_normal(len(true)))
        for times, misses in list(missed.items())[: 2 if record < 8 else 1]:
            found = tf.fit("y ~ x", data, noise=tf.Gaussian(times=times), risk=0.2).inverse(later)
            misses.append(~((found["lower"].to_numpy() <= true) & (true <= found["upper"].to_numpy())))
    assert (np.mean(missed["y"], axis=0).reshape(2, 2).mean(axis=1) < 0.33).all()
    assert np.mean(missed[None], axis=0)[2:].mean() > 0.45


def test_a_column_whose_name_reads_as_an_expression_is_that_column(tmp_path):
    frame = pd.DataFrame(LINE | {"u/mV": 0.1 + 0.2 * X, "u": 500.0, "mV": 1.0})
    frame.to_csv(tmp_path / "run.csv", index=False)
    expected = tf.fit("y ~ x", frame, noise=tf.Bounded(bound=0.1 + 0.2 * X)).table().to_numpy()
    for data in (frame, frame.to_dict("list"), tmp_path / "run.csv"):
        fit = tf.fit("y ~ x", data, noise=tf.Bounded(bound="u/mV"))
        assert fit.table().to_numpy() == pytest.approx(expected)
    quotient = tf.fit("y ~ x", frame.drop(columns="u/mV"), noise=tf.Bounded(bound="u/mV"))
    assert quotient.table().to_numpy() != pytest.approx(expected)
    shared = tf.Gaussian() + tf.Shared(tf.Gaussian(sd="u/mV"))
    assert tf.fit("y ~ x", frame.drop(columns=["u", "mV"]), noise=shared).table()["upper"].notna().all()
