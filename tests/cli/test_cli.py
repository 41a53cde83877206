"""The command line: exit codes, JSON, output files and the report."""

import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from references.tables import line


@pytest.fixture
def table(run):
    Path("a.csv").write_text("\n".join(line()))
    return "a.csv"


def test_the_demo_recovers_the_constants_and_saves_its_table(run):
    code, out, _ = run("demo", "--save", "j.csv")
    assert (code, out.count("9 of 9")) == (0, 3)
    assert "joint 95 %" in run("fit", "j.csv", "emf_mV ~ poly(t_degC, 8, raw=True)", "--noise", "rounded")[1]
    assert run("demo", "--save", "j.csv")[0] == 2


def test_json_with_predictions_and_an_inverse(run, table):
    Path("new.csv").write_text("X\n10\n20\n")
    out = run("fit", table, "y ~ x", "--noise", "uniform:0.1", "--json", "--predict", "new.csv", "--inverse", "7")[1]
    found = json.loads(out)
    assert found["risk"] == 0.05
    for row, truth in zip(
        [*found["parameters"], *found["predictions"], *found["inverse"]], [2, 0.5, 7, 12, 10], strict=True
    ):
        assert row["worst_lower"] <= row["lower"] < row["upper"] <= row["worst_upper"]
        assert row["worst_lower"] < truth < row["worst_upper"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["y ~ x", "--noise", "uniform:0.01"], 1, "the smallest bound that fits is 0.08"),
        (["y ~ x", "--noise", "uniform:1"], 1, "Learned(bound="),
        (["y ~ x + I(2 * x)"], 2, "do not determine x and I(2 * x)"),
        (["y ~ x", "--noise", "uniform"], 2, "needs a bound"),
        (["y ~ x", "--noise", "uniform:0,1"], 2, "decimal"),
        (["y ~ x", "--risk", "5"], 2, "between 0 and 1"),
        (["y ~ x", "--where", "x > 1000"], 2, "0 of 40 rows"),
        (["y ~ x", "--where", "open('f')"], 2, "open"),
        (["y ~ x", "--output", "./a.csv"], 2, "would overwrite"),
        (["y ~ x", "--report", "no/such.html"], 2, "folder"),
    ],
)
def test_failures_leave_a_message_and_the_old_output(run, table, arguments, code, words):
    Path("old.html").write_text("old")
    found = run("fit", table, "--report", "old.html", *arguments)
    assert found[:2] == (code, "")
    assert words in found[2]
    assert Path("old.html").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "old.html"]


def test_the_bound_command(run, table):
    assert "The smallest bound that fits is 0.08" in run("bound", table, "y ~ x")[1]


def test_names_stay_text_everywhere(run):
    name = "=cmd<script>$\\frac$[red]\x1b[2J"
    Path("a.csv").write_text("\n".join([f"{name},y", *line()[1:]]))
    code, out, _ = run(
        "fit", "a.csv", f"y ~ `{name}`", "--noise", "uniform:0.1", "--report", "r.html", "--output", "o.csv"
    )
    assert code == 0
    assert "[red]\\x1b[2J" in out
    assert "\x1b" not in out
    with open("o.csv", newline="") as file:
        assert list(csv.reader(file))[2][0] == "'" + name

    tags = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    Reader().feed(page := Path("r.html").read_text("utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert [found["src"][:14] for tag, found in tags if tag == "img"] == ["data:image/png"] * 5
    assert "&lt;script&gt;" in page
    assert str(Path.cwd()) not in page
