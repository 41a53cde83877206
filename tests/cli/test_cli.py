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
        (["y ~ x", "--output", "out.xlsx"], 2, "A table is CSV"),
        (["y ~ x", "--report", "no/such.html"], 2, "folder"),
    ],
)
def test_failures_leave_a_message_and_the_old_output(run, table, arguments, code, words):
    Path("old.html").write_text("old")
    found = run("fit", table, "--report", "old.html", *arguments)
    assert found[:2] == (code, "")
    assert words in found[2]
    assert Path("old.html").read_text("utf-8") == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "old.html"]


def test_the_bound_command(run, table):
    assert "The smallest bound that fits is 0.08" in run("bound", table, "y ~ x")[1]


def test_names_stay_text_everywhere(run):
    name = "=cmd<script>$\\frac$[red]\x1b[2J"
    Path("a.csv").write_text("\n".join([f"{name},y", *line()[1:]]), "utf-8")
    code, out, _ = run(
        "fit", "a.csv", f"y ~ `{name}`", "--noise", "uniform:0.1", "--report", "r.html", "--output", "o.csv"
    )
    assert code == 0
    assert "[red]\\x1b[2J" in out
    assert "\x1b" not in out
    with open("o.csv", newline="", encoding="utf-8") as file:
        assert list(csv.reader(file))[2][0] == "'" + name

    tags = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    Reader().feed(page := Path("r.html").read_text("utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert [found["src"][:14] for tag, found in tags if tag == "img"] == ["data:image/png"] * 6
    assert "&lt;script&gt;" in page
    assert str(Path.cwd()) not in page


def test_the_report_has_the_fields_the_answers_and_the_decision(run, table):
    Path("new.csv").write_text("x\n12.375\n")
    fields = ["--instrument", "Probe 41", "--operator", "R. Vale", "--unit", "y=kPa", "--tolerance", "x=0.4,0.6"]
    questions = ["--predict", "new.csv", "--inverse", "7.125"]
    assert run("fit", table, "y ~ x", "--noise", "bounded:0.1", *fields, *questions, "--report", "r.html")[0] == 0
    page = Path("r.html").read_text("utf-8")
    assert all(words in page for words in ("Probe 41", "R. Vale", "kPa", "12.375", "7.125", "Guarded acceptance"))
    assert "Add --report" in run("fit", table, "y ~ x", *fields)[2]


def test_a_run_takes_predictions_and_a_report(run):
    Path("a.csv").write_text("\n".join(["lot,x,y", *(f"{lot},{row}" for lot in "AB" for row in line(8)[1:]), "C,1,"]))
    Path("new.csv").write_text("x\n4\n")
    arguments = ["--by", "lot", "--noise", "bounded:0.1", "--predict", "new.csv", "--report", "r.html", "--json"]
    code, out, _ = run("fit", "a.csv", "y ~ x", *arguments, "--tolerance", "x=0,1")
    found = json.loads(out)
    assert code == 1
    assert [row["lot"] for row in found["predictions"] if row["lower"] < 4 < row["upper"]] == ["A", "B"]
    assert [row["decision"] for row in found["conformity"]["units"]] == ["pass", "pass", "inconclusive"]
    assert Path("r.html").exists()


@pytest.mark.parametrize("model", ["v = a * t * (t >= 0)", "`v` ~ a * t * (t >= 0)"])
def test_a_curve_is_saved_and_applied(model, run):
    Path("a.csv").write_bytes("Юг\n1;2,0\n2;4,0\n3;6,0\nHOLD\n".encode("cp1251"))
    reading = ["--columns", "t,v", "--encoding", "cp1251", "--skip-bad-rows"]
    code, _, error = run(
        "curve", "a.csv", model, "--bounds", "a=0,5", "--noise", "bounded:0.1", *reading, "--save", "c.json"
    )
    assert code == 0, error
    assert run("apply", "c.json", "a.csv", *reading, "--inverse", "v", "--output", "o.csv")[0] == 0
    with open("o.csv", newline="", encoding="utf-8") as file:
        assert [round(float(row["value"]), 1) for row in csv.DictReader(file)] == [1, 2, 3]
