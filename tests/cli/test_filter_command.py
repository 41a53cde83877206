"""`tightfit filter`: everything that a filter does, from a model file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filters import filter_of
from references.machines import MACHINES

WALK = 'A = 1\nC = 1\nprocess_noise = "uniform:0.1"\ninitial = [-5, 5]\n'


def answer(run, *arguments):
    code, out, err = run("filter", *arguments, "--json")
    assert not code, err
    return json.loads(out)


def test_conflicts_skipping_and_files(run):
    Path("m.toml").write_text(WALK + 'measurement_noise = {kind = "rounded", step = 1}')
    Path("y.csv").write_text("t,y\n0,1\n1,\n2,2\n3,4\n")
    assert "In line 5: The reading y = 4" in run("filter", "y.csv", "m.toml")[2]
    found = answer(run, "y.csv", "m.toml", "--skip", "--smooth", "--report", "r.html", "--output", "o.csv")
    assert (found["skipped"], found["worst_lower"][0]) == ([3], [pytest.approx(1.3)])
    assert len(Path("o.csv").read_text("utf-8").splitlines()) == 5
    assert "The sensor y gave 1 suspect reading" in Path("r.html").read_text("utf-8")
    Path("m.toml").write_text("a = 1")
    assert "unknown key 'a'" in run("filter", "y.csv", "m.toml")[2]


def test_a_nonlinear_model_with_outliers_is_saved_and_goes_on(run):
    machine = MACHINES["unicycle, bearings"]
    _, u, y = machine.record(16)
    y[10, 1] += 1
    stated = machine.expressions | {"outputs": ["a", "b", "c"], "outliers": [1, 5]}
    Path("m.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in (stated | {"initial": machine.initial}).items())
        + 'process_noise = "uniform:0.01"\nmeasurement_noise = ["uniform:0.03", "uniform:0.03", "uniform:0.03"]'
    )
    table = pd.DataFrame(np.c_[u, y], columns=["speed", "turn", "a", "b", "c"])
    table[:8].to_csv("first.csv", index=False)
    table[8:].to_csv("second.csv", index=False)
    answer(run, "first.csv", "m.toml", "--smooth", "--save", "kept.json")
    found = answer(run, "second.csv", "kept.json")
    assert found["suspects"] == [{"step": 10, "sensor": "b"}]
    assert np.array(found["worst_upper"]) == pytest.approx(filter_of(machine, **stated).run(y, u).worst_upper[8:])


@pytest.mark.parametrize(
    ("noise", "widths"),
    [
        ('"uniform:size"', [0.2, 0.02]),
        ('["uniform:0.01 + uniform:size"]', [0.22, 0.04]),
        ('"rounded"', [0.1, 0.01]),
        ('"uniform:10 % of reading"', [0.2, 0.21]),
    ],
)
def test_sizes_that_come_from_the_record(run, noise, widths):
    Path("m.toml").write_text(WALK + f"measurement_noise = {noise}")
    Path("y.csv").write_text("t,y,size\n0,1.0,0.1\n1,,\n2,1.05,0.01\n")
    found = answer(run, "y.csv", "m.toml")
    assert (np.array(found["worst_upper"]) - found["worst_lower"])[[0, 2], 0] == pytest.approx(widths)


def test_continuous_time_feedthrough_and_a_target(run):
    Path("m.toml").write_text(
        'continuous = true\ntime = "when"\nA = -1\nC = 1\nD = 2\ndisturbance = 1\ninitial = [0, 9]\ntarget = [[10]]\n'
        'process_noise = "bounded:0"\nmeasurement_noise = "bounded:0.1"'
    )
    Path("y.csv").write_text("when,u,y\n2030-01-01 00:00:00,1,3\n2030-01-01 00:00:02,0,\n")
    assert answer(run, "y.csv", "m.toml")["worst_upper"] == [[pytest.approx(11)], [pytest.approx(11 * np.exp(-2))]]


def test_uncertain_matrices_and_normal_noise(run):
    Path("y.csv").write_text("t,y\n0,2\n1,\n")
    Path("m.toml").write_text(WALK + 'A_bound = 0.5\nmeasurement_noise = "uniform:1"')
    assert answer(run, "y.csv", "m.toml")["worst_upper"][1] == [pytest.approx(4.6)]
    Path("m.toml").write_text(WALK + 'measurement_noise = "gaussian:0.1"')
    found = answer(run, "y.csv", "m.toml", "--report", "r.html")
    assert (found["worst_upper"][0], found["upper"][0]) == ([None], [pytest.approx(2.2, abs=0.03)])


def test_a_saved_filter_takes_its_sizes_from_the_next_file(run):
    Path("m.toml").write_text(WALK + 'measurement_noise = "uniform:size"')
    Path("first.csv").write_text("y,size\n1,0.1\n")
    Path("second.csv").write_text("y,size\n1,0.02\n")
    answer(run, "first.csv", "m.toml", "--save", "kept.json")
    assert answer(run, "second.csv", "kept.json")["worst_upper"] == [[pytest.approx(1.02)]]


def test_a_shared_error_with_groups_from_a_column(run):
    Path("m.toml").write_text(WALK + 'measurement_noise = "uniform:0.1 + shared:uniform:0.5:by=day"\ntarget = "shared"')
    Path("days.csv").write_text("y,day\n1,Mon\n1,Tue\n")
    found = answer(run, "days.csv", "m.toml")
    assert [row["worst_upper"] for row in found["parameters"]] == pytest.approx([0.5, 0.5])


def test_a_shared_datasheet_counts_the_printed_digits(run):
    Path("m.toml").write_text(WALK + 'measurement_noise = "rounded + shared:uniform:1 % of reading + 2 counts"')
    Path("meter.csv").write_text("y\n1.00\n1.00\n")
    assert answer(run, "meter.csv", "m.toml")["worst_upper"] == [[pytest.approx(1.035)]] * 2


def test_a_model_file_may_have_derivatives(run):
    noises = 'process_noise = "bounded:0.001"\nmeasurement_noise = "bounded:0.01"\ninitial = [0, 5]\n'
    Path("m.toml").write_text(noises + 'measurement = ["x"]\ntime = "t"\n[derivatives]\nx = "-x^2"\n')
    Path("y.csv").write_text("t,y\n0,1\n3,\n")
    assert not run("filter", "y.csv", "m.toml", "--output", "o.csv")[0]
    last = pd.read_csv("o.csv").iloc[-1]
    assert last.filter(like="worst_lower").item() == pytest.approx(0.99 / 3.97 - 0.001, abs=1e-4)
    assert last.filter(like="worst_upper").item() == pytest.approx(1.01 / 4.03 + 0.001, abs=1e-4)
