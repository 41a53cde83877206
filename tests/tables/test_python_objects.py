"""Numbers keep their meaning when they come in xarray, pint, Dask and scikit-learn, and when rows are left out."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import tightfit as tf

Q = pint.UnitRegistry().Quantity
X = np.arange(12.0)
ERRORS = np.random.default_rng(1).uniform(-0.1, 0.1, 12)
Y = 1 + 2 * X + ERRORS
FRAME = pd.DataFrame({"x": X, "y": Y})
BOUNDED = tf.Bounded(bound=0.1)
GAUSSIAN = tf.Gaussian()


def line(data, noise=BOUNDED, **options):
    return tf.fit("y ~ x", data, noise=noise, **options)


def curve(data, noise=GAUSSIAN, **options):
    return tf.curve_fit("a + b * x", data, "y", start=[1, 1], noise=noise, **options)


def reloaded(result, folder):
    result.save(folder / "saved.json")
    return tf.load(folder / "saved.json")


def assert_same(found, expected):
    np.testing.assert_allclose(found.select_dtypes(float), expected.select_dtypes(float), rtol=1e-9)


def dataset():
    variables = {"y": ("x", Y), "spectrum": ("f", np.ones(50)), "grid": (("channel", "x"), [Y, Y[::-1]])}
    return xr.Dataset(variables, {"x": X, "f": np.arange(50.0), "channel": [0, 1]})


@pytest.mark.parametrize("fitted", [line, curve])
def test_unused_variables_of_a_dataset_repeat_no_row(fitted):
    fit = fitted(dataset(), GAUSSIAN)
    assert_same(fit.table(), fitted(FRAME, GAUSSIAN).table())
    assert len(fit.predict(dataset())) == 12


def test_a_dataset_repeats_inputs_but_never_readings():
    long = {"x": np.repeat(X, 2), "channel": [0, 1] * 12, "grid": np.c_[Y, Y[::-1]].ravel()}
    for data in (dataset(), dataset().chunk()):
        assert_same(*(tf.fit("grid ~ x * channel", each, noise=GAUSSIAN).table() for each in (data, long)))
    for formula, options in (("y ~ grid", {}), ("y ~ x", {"where": "f < 9"}), ("y ~ x", {"by": "channel"})):
        with pytest.raises(tf.InputError, match="each reading would count"):
            tf.fit(formula, dataset(), **options)


def with_units():
    return {"x": Q(X * 100, "kPa"), "y": Q(Y, "mV")}


@pytest.mark.parametrize("fitted", [line, curve])
def test_questions_are_converted_to_the_units_of_the_fit(fitted, tmp_path):
    noise = tf.Gaussian(sd=0.1)
    plain = fitted({"x": X * 100, "y": Y}, noise)
    fit = fitted(with_units(), noise)
    assert_same(fit.table(), plain.table())
    expected = plain.predict({"x": [200]})
    for each in (fit, reloaded(fit, tmp_path)):
        for asked in (Q([2], "bar"), [Q(2, "bar")], Q(2, "bar"), xr.DataArray(Q([2], "bar")), [200]):
            assert_same(each.predict({"x": asked}), expected)
        assert_same(each.apply(xr.Dataset({"x": ("row", Q([2], "bar"))})), expected)
        assert_same(each.inverse(Q([0.005], "V")), plain.inverse([5]))
        assert_same(each.apply({"v": Q([0.005], "V")}, inverse="v"), plain.inverse([5]))
    assert_same(fit.budget({"x": Q(2, "bar")}), plain.budget({"x": 200}))
    with pytest.raises(tf.InputError, match="second, and is needed in kilopascal"):
        fit.predict({"x": Q([2], "s")})


def test_units_of_a_run_and_of_arrays(tmp_path):
    fits = reloaded(line(with_units(), by=X % 2), tmp_path)
    for question in (fits.predict, fits[0].predict):
        assert_same(question({"x": Q([2], "bar")}), question({"x": [200]}))
    assert_same(fits.apply({"unit": [1], "x": Q([2], "bar")}), fits[1].predict({"x": [200]}))
    fit = tf.curve_fit(lambda x, a, b: a + b * x, Q(X, "degC"), Q(Y, "mV"), start=[1, 1], noise=GAUSSIAN)
    assert_same(fit.predict(Q([275.15], "K")), fit.predict([2.0]))
    assert_same(fit.inverse(Q(0.005, "V")), fit.inverse(5))


@pytest.mark.parametrize(
    "call",
    [
        lambda: tf.Bounded(bound=Q(0.005, "V")),
        lambda: tf.Gaussian(sd=[Q(1, "mV"), Q(1, "V")]),
        lambda: tf.Shared(tf.Uniform(bound=Q(0.1, "percent")), times="x"),
        lambda: tf.Datasheet("1 % of range", range=Q(10, "V")),
        lambda: line(with_units() | {"u": Q(X + 1, "V")}, tf.Bounded(bound="u")),
        lambda: line(with_units() | {"u": Q(X + 1, "V")}, tf.Bounded(bound="u"), by=X % 2),
        lambda: curve(with_units() | {"u": Q(X + 1, "V")}, tf.Gaussian(sd="u")),
        lambda: line(with_units() | {"u": Q(X + 1, "bar")}, input_noise={"x": tf.Bounded(bound="u")}),
        lambda: line(with_units()).new_reading({"x": [1], "u": Q([1], "V")}, noise=tf.Bounded(bound="u")),
        lambda: line(with_units()).conformity("Intercept", upper=Q(1, "V")),
        lambda: line(with_units(), bounds={"Intercept": (Q(0, "V"), Q(1, "V"))}),
        lambda: line(with_units()).predict({"x": Q(np.float32([2]), "bar")}),
        lambda: line(with_units()).predict({"x": [Q(2, "bar"), 3]}),
        lambda: line({"x": Q(X, "Hz"), "y": Y}).predict({"x": Q([60], "rpm")}),
        lambda: tf.fit("I(y - v) ~ x", with_units() | {"v": Q(X, "V")}),
        lambda: tf.Regressor(noise=BOUNDED).fit(Q(X[:, None], "kPa"), Y).predict(Q([[2]], "bar")),
        lambda: tf.Problem(np.ones(12), Q(ERRORS, "mV"), noise=BOUNDED).extended([1], Q([0], "V")),
        lambda: tf.fir(u=Q(Y, "V"), y=Q(Y + ERRORS, "V"), taps=1, noise=GAUSSIAN).predict({"u": Q(Y, "mV")}),
    ],
)
def test_a_unit_that_is_not_converted_is_refused(call):
    with pytest.raises(tf.InputError, match=r"volt|bar|percent|angles"):
        call()


def test_sizes_in_the_unit_of_the_readings_are_used():
    data = {"x": X, "y": Q(Y, "degC"), "u": Q(np.full(12, 0.1), "K")}
    assert_same(line(data, tf.Bounded(bound="u")).table(), line(FRAME).table())


def short_floats():
    """The inputs lose more in their last place than the readings' bound allows for."""
    true = 1000 + np.random.default_rng(0).uniform(0, 9, 40)
    z = np.cos(np.arange(40))
    return pd.DataFrame({"x": true.astype(np.float32), "z": z, "y": (2 * true + z).astype(np.float32)})


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, lambda X: X.astype({"x": "Float32"}), np.float32])
def test_a_regressor_allows_for_short_floats(form, tmp_path):
    data = short_floats()
    noise = tf.Bounded(bound=1e-6)
    if form is np.float32:
        data = data.astype(np.float32)
    expected = tf.fit("y ~ x + z", data, noise=noise)
    model = tf.Regressor(noise=noise).fit(form(data[["x", "z"]]), data["y"])
    for fit in (model.result_, reloaded(model.result_, tmp_path)):
        box = fit.problem.worst_case()
        np.testing.assert_allclose([box.lower, box.upper], expected.table()[["worst_lower", "worst_upper"]].T, 1e-6)
    limits = model.predict_limits(form(data[["x", "z"]]))[["worst_lower", "worst_upper"]]
    np.testing.assert_allclose(limits, expected.predict(data)[list(limits)], atol=1e-6, rtol=0)


def test_dask_frames_of_mixed_types_allow_for_short_floats():
    data = short_floats()
    lazy = dd.from_pandas(data, npartitions=3)
    noise = tf.Bounded(bound=1e-6)
    boxes = [tf.Problem(each[["x", "z"]], each["y"], noise=noise).worst_case() for each in (data, lazy)]
    boxes.append(tf.fit("y ~ 0 + x + z", lazy, noise=noise).estimate)
    for box in boxes[1:]:
        np.testing.assert_allclose(box.upper - box.lower, boxes[0].upper - boxes[0].lower, rtol=0.01)


def test_further_rows_allow_for_short_floats():
    data = short_floats()
    x, y = data["x"].to_numpy(), 2 * (1000 + np.random.default_rng(0).uniform(0, 9, 40))
    box = tf.Problem(x[:2], y[:2], noise=tf.Bounded(bound=1e-6)).extended(x[2:], y[2:]).worst_case()
    assert box.lower[0] <= 2 <= box.upper[0]


@pytest.mark.parametrize("model", [lambda x, a: a * np.exp(1j * x), lambda x, a: [complex(a, one) for one in x]])
def test_a_complex_model_is_refused(model):
    with pytest.raises(tf.InputError, match="complex"):
        tf.curve_fit(model, X, Y, start=[1], noise=GAUSSIAN)


def test_a_system_that_may_be_continuous_or_discrete_is_refused():
    import control

    for system in (control.ss(0.5, 1, 1, 0, dt=None), control.tf(1, [1, 0.5], dt=None)):
        with pytest.raises(tf.InputError, match="dt=None"):
            tf.Filter.from_control(system, 0.1, process_noise=BOUNDED, measurement_noise=BOUNDED, initial=(0, 1))


SIZES = np.linspace(0.1, 0.3, 12)
DAYS = np.repeat(list("abc"), 4)
NOISES = {
    "bound": lambda rows: tf.Bounded(bound=SIZES[rows]),
    "cov": lambda rows: tf.Gaussian(cov=np.diag(SIZES[rows] ** 2) + 1e-3),
    "density": lambda rows: tf.Density(stats.norm(scale=SIZES[rows])),
    "shared": lambda rows: BOUNDED + tf.Shared(BOUNDED, by=DAYS[rows], times=SIZES[rows], name="day"),
}
CHOSEN = (X != 2) & (X != 7)
MARRED = FRAME.assign(y=np.where(X == 7, np.nan, Y)).set_axis([0, 1] * 6)
LEAVING_OUT = {"where": "x != 2", "skip_bad_rows": True}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_sizes_are_chosen_with_their_rows(noise, tmp_path):
    expected = line(FRAME[CHOSEN], noise(CHOSEN)).table()
    MARRED.to_csv(tmp_path / "rows.csv", index=False)
    for data in (MARRED, tmp_path / "rows.csv"):
        fit = line(data, noise(slice(None)), **LEAVING_OUT)
        assert_same(fit.table(), expected)
    assert_same(reloaded(fit, tmp_path).table(), expected)
    assert_same(line(MARRED, noise(CHOSEN), **LEAVING_OUT).table(), expected)
    odd = CHOSEN & (X % 2 == 1)
    fits = line(MARRED, noise(slice(None)), by=X % 2, **LEAVING_OUT)
    assert_same(fits[1].table(), line(FRAME[odd], noise(odd)).table())


@pytest.mark.parametrize("fitted", [line, curve])
def test_sizes_of_inputs_are_chosen_with_their_rows(fitted):
    def stated(rows):
        return {"noise": tf.Gaussian(sd=SIZES[rows]), "input_noise": {"x": tf.Gaussian(sd=SIZES[rows] / 3)}}

    expected = fitted(FRAME[CHOSEN], **stated(CHOSEN))
    assert_same(fitted(MARRED, **stated(slice(None)), **LEAVING_OUT).table(), expected.table())
    with pytest.raises(tf.InputError, match="for 11 rows, but the data have 12, of which 10"):
        fitted(MARRED, **stated(slice(11)), **LEAVING_OUT)


def test_dask_series_are_a_record():
    u = np.random.default_rng(0).normal(size=30)
    data = pd.DataFrame({"u": u, "y": np.convolve(u, np.r_[0, 0.5 ** np.arange(29)])[:30] + 0.01 * np.cos(u * 99)})
    lazy = dd.from_pandas(data, npartitions=2)
    fits = [tf.oe(u=each["u"], y=each["y"], na=1, nb=1, noise=GAUSSIAN) for each in (data, lazy)]
    assert_same(fits[1].table(), fits[0].table())


RAGGED = [[1.0, 2.0], [3.0]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: line(FRAME, input_noise=SIZES),
        lambda: curve(FRAME, input_noise=SIZES),
        lambda: line(FRAME, input_noise={"x": SIZES}),
        lambda: line({"x": RAGGED, "y": [1, 2]}),
        lambda: line(FRAME).budget({"x": RAGGED}),
        lambda: tf.curve_fit(lambda x, a: a * x, X, Y, bounds=(RAGGED, RAGGED)),
        lambda: tf.curve_fit(lambda x, a: RAGGED, X, Y, start=[1]),
        lambda: tf.UniformBall(radius=1, weight=RAGGED),
        lambda: tf.Shared(BOUNDED, by=RAGGED),
        lambda: tf.oe(u=RAGGED, y=RAGGED, na=1, nb=1),
        lambda: tf.arx(u=ERRORS, y=Y, na=1, nb=1, noise=GAUSSIAN).bode(RAGGED),
        lambda: tf.arx(u=ERRORS, y=Y, na=1, nb=1, noise=GAUSSIAN).simulate(Y, initial=RAGGED),
    ],
)
def test_arguments_of_the_wrong_form_are_refused(call):
    with pytest.raises(tf.InputError):
        call()
