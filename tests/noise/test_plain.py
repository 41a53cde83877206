"""Noise models as plain values, and as the command line writes them."""

import json

import numpy as np
import pytest
from scipy import stats

import tightfit as tf
from tightfit.cli.noise_text import parsed_noise
from tightfit.noise import noise_from_plain, noise_to_plain
from tightfit.results.storage.values import decoded, encoded

SHEET = tf.Datasheet("0.1 % of reading + 2 counts", step=0.01)


@pytest.mark.parametrize(
    "noise",
    [
        tf.Learned(bound=SHEET, symmetric=True),
        tf.Bounded(low=[-np.inf, 0, -1], high=2),
        tf.Gaussian(cov=np.eye(3) + 1, mean="u"),
        tf.UniformBall(radius=2, weight=[1, 2, 3]),
        tf.Density(stats.triang(0.3, [0, 1, 2], scale=2)),
        tf.Rounded() + tf.Gaussian() + tf.Shared(tf.Uniform(bound=1), by=["a", "b", "a"], times="u", name="gain"),
    ],
    ids=repr,
)
def test_a_round_trip_through_strict_json(noise):
    text = json.dumps(encoded(noise_to_plain(noise)), allow_nan=False)
    again = noise_from_plain(json.loads(text, object_hook=decoded))
    assert repr(again) == repr(noise)
    data = np.array([1.0, 2, 3]), {"u": np.array([1.0, 2, 4])}, np.full(3, 0.1)
    ours, theirs = (model.resolved(*data).likelihood(3) for model in (again, noise))
    assert np.array_equal([ours.low, ours.center, ours.size], [theirs.low, theirs.center, theirs.size])


@pytest.mark.parametrize(
    "plain",
    [
        None,
        {"model": "print", "arguments": {}},
        {"model": "Noise", "arguments": {}},
        {"model": "Uniform", "arguments": {"width": 1}},
        {"model": "Sum", "arguments": {"terms": 3}},
        {"model": "Density", "arguments": {"distribution": {"distribution": "bootstrap", "parameters": {}}}},
    ],
)
def test_anything_else_is_refused(plain):
    with pytest.raises(tf.InputError):
        noise_from_plain(plain)


def test_a_distribution_of_ones_own_cannot_be_saved():
    histogram = stats.rv_histogram(([1, 2], [-1, 0, 1]))
    with pytest.raises(tf.InputError, match="not one of your own"):
        noise_to_plain(tf.Density(histogram()))


@pytest.mark.parametrize(
    ("text", "noise"),
    [
        (
            "rounded:0.01 + gaussian:u + shared:uniform:0.05",
            tf.Rounded(step=0.01) + tf.Gaussian(sd="u") + tf.Shared(tf.Uniform(bound=0.05)),
        ),
        ("Rounded+gaussian", tf.Rounded() + tf.Gaussian()),
        (
            "learned:1% of reading + 2 counts + shared:gaussian:by=day",
            tf.Learned(bound=tf.Datasheet("1% of reading + 2 counts")) + tf.Shared(tf.Gaussian(), by="day"),
        ),
        (
            "uniform:1e+2 + shared:bounded:-1.0,+2.0:times=U+:name=the gain",
            tf.Uniform(bound=100) + tf.Shared(tf.Bounded(low=-1, high=2), times="U+", name="the gain"),
        ),
        ("learned:0.5:independent:symmetric", tf.Learned(bound=0.5, symmetric=True, independent=True)),
    ],
)
def test_the_command_lines_notation(text, noise):
    assert repr(parsed_noise(text)) == repr(noise)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gaussian + normal:1", "not 'normal'"),
        ("gaussian + shared", "needs the error that is shared"),
        ("gaussian + shared:uniform", "needs a bound"),
        ("gaussian:1:by=day", "write shared:gaussian"),
        ("gaussian + shared:gaussian:by=a:by=b", "given once"),
        ("gaussian:0.1 +", "Cannot read|ends"),
        ("gaussian + shared:shared:uniform:1", "shared error"),
    ],
)
def test_mistakes_in_it(text, message):
    with pytest.raises(tf.InputError, match=message):
        parsed_noise(text)


def test_a_budget_at_the_command_line(run, tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"{x},{2 * x + 0.02 * rng.standard_normal():.2f},0.02,{'abc'[x % 3]}" for x in range(15)]
    (tmp_path / "a.csv").write_text("\n".join(["x,y,u,day", *rows]))
    noise = "rounded + gaussian:u + shared:uniform:0.5:name=offset + shared:gaussian:by=day"
    code, out, _ = run("fit", "a.csv", "y ~ x", "--noise", noise, "--json", "--save", "fit.json")
    assert code == 0
    assert 0.45 < json.loads(out)["parameters"][0]["upper"] < 0.65
    widths = []
    for options in ([], ["--shared", "--mean-of", 4]):
        assert run("apply", "fit.json", "a.csv", "--inverse", "y", "--output", "b.csv", *options)[0] == 0
        table = np.genfromtxt(tmp_path / "b.csv", delimiter=",", names=True, dtype=None)
        widths.append(table["upper"][7] - table["lower"][7])
    assert widths[1] < 0.05 < 0.7 < widths[0]
