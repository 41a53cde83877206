"""No writer harms the data, or leaves anything behind."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tightfit as tf

TEXT = "unit,x,y\nA,0,1.0\nA,1,3.1\nA,2,4.9\n"


def test_no_result_is_written_over_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / "data.csv"
    data.write_text(TEXT)
    noise = tf.Gaussian(sd=0.1)
    fit = tf.fit("y ~ x", "data.csv", noise=noise, skip_bad_rows=True)
    fits = tf.fit("y ~ x", data, by="unit", noise=noise)
    curve = tf.curve_fit("a + b * x", "data.csv", "y", start={"a": 1, "b": 1}, noise=noise)
    fit.save("fit.json")
    loaded = tf.load("fit.json")
    loaded.save("fit.json")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    for result in (fit, fits, fits["A"], curve, loaded):
        for write in (result.save, result.report):
            for path in (data, "../data.csv"):
                with pytest.raises(tf.InputError, match="overwrite the data"):
                    write(path)
    assert data.read_text() == TEXT
    Path("data.csv").write_text("another file of that name")
    fit.save("data.csv")
    assert tf.load("data.csv").table().equals(fit.table())


#: The command line, with a signal once it has begun to write its rows.
STOPPED = """
import signal, sys
from tightfit.cli import applying, main
applying.write_csv = lambda *arguments, **options: signal.raise_signal(signal.SIGTERM)
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_an_apply_that_is_terminated_leaves_nothing(tmp_path):
    (tmp_path / "data.csv").write_text(TEXT)
    (tmp_path / "out.csv").write_text("old")
    tf.fit("y ~ x", tmp_path / "data.csv", noise=tf.Gaussian(sd=0.1)).save(tmp_path / "fit.json")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    command = [sys.executable, "-c", STOPPED, "apply", "fit.json", "data.csv", "--output", "out.csv"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == -signal.SIGTERM
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "fit.json", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"
