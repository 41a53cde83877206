"""Generated tables. A sound one gives its numbers exactly, and a damaged one gives nothing but a `TightfitError`."""

import csv
import io
import random
from contextlib import suppress

import pytest

import tightfit as tf
from tightfit.tables import text
from tightfit.tables.options import with_options
from tightfit.tables.source import Request, read

TITLES = ["Prüfung 7", "Operator: J. Smith", "", "# x and y, as measured", 'Pipe 2" long', "Range;10", "Gain,2"]
REMARKS = ["", "ok", "a, b; c", 'said "stop"', "two\n# lines, here", "Ü1", "=1+1"]
SCRAPS = [
    *'",;\t\n\r#-+.e:/ \0é%',
    "1e999",
    "nan",
    "12:30",
    "2025-01-01",
    "1/2/03",
    "99999999:00:00",
    "x",
    "y",
    "1" * 30,
]


def generated(rng):
    """A file's bytes, the options that read it, and its x and y."""
    separator = rng.choice(",;\t|")
    mark = "." if separator == "," else rng.choice(".,")
    order = rng.sample(["x", "y", "n", "remark"], 4)
    by_position = rng.random() < 0.3
    rows = [
        {
            "x": f"{rng.uniform(-50, 50):.2f}",
            "y": format(rng.uniform(-5, 5), rng.choice([".4f", ".2e", "+.1f"])),
            "n": str(k),
            "remark": rng.choice(REMARKS),
        }
        for k in range(rng.randint(3, 60))
    ]
    file = io.StringIO()
    file.writelines(title + "\n" for title in rng.sample(TITLES, rng.randint(0, 3)))
    writer = csv.writer(
        file, delimiter=separator, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), lineterminator="\n"
    )
    if not by_position or rng.random() < 0.5:
        writer.writerow([rng.choice(["{}", "{} (µm)", "{}/V", "{}, °C"]).format(name) for name in order])
        writer.writerows(
            [["" if name == "remark" else unit for name in order] for unit in ["mV", "Avg"][: rng.randint(0, 2)]]
        )
    for row in rows:
        writer.writerow([row[name].replace(".", mark) for name in order])
        file.write(rng.choice([""] * 20 + ["\n", "# paused\n"]))
    content = file.getvalue().replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    options = {"columns": order} if by_position else {}
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return content.encode(encoding), options, [[float(row["x"]), float(row["y"])] for row in rows]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(text, "PIECE", 400)
    monkeypatch.setattr(text, "BLOCK", 1000)


def test_a_sound_table_gives_its_numbers(tmp_path):
    for seed in range(150):
        content, options, expected = generated(random.Random(seed))
        (tmp_path / "a.csv").write_bytes(content)
        found = read(with_options(tmp_path / "a.csv", **options), Request(["x", "y"]))
        assert found.frame.to_numpy().tolist() == expected, seed


def test_a_damaged_table_raises_no_other_error(tmp_path):
    read_anyway = 0
    for seed in range(200):
        rng = random.Random(seed)
        content, options, _ = generated(rng)
        for _ in range(rng.randint(1, 6)):
            cut = rng.randrange(len(content) + 1)
            content = content[:cut] + rng.choice(SCRAPS).encode() + content[cut + rng.choice([0, 0, 1, 5, 500]) :]
        (tmp_path / "a.csv").write_bytes(content)
        source = with_options(tmp_path / "a.csv", skip_bad_rows=rng.random() < 0.5, **options)
        request = Request(["x"], printed=["y"], every_row=rng.random() < 0.3)
        with suppress(tf.TightfitError):
            read_anyway += len(read(source, request).frame) > 0
    assert 20 < read_anyway < 200


def test_generated_cells_raise_no_other_error():
    starts = ["1.5", "1,5", "2025-01-02", "13/01/25 1:00 PM", "1:00:00", "3-Feb-25", "a"]
    read_anyway = 0
    for seed in range(150):
        rng = random.Random(seed)
        cells = [rng.choice(starts)] * 4
        cut = rng.randrange(len(cells[0]) + 1)
        cells[rng.randrange(4)] = cells[0][:cut] + rng.choice(SCRAPS) + cells[0][cut + rng.randrange(2) :]
        with suppress(tf.TightfitError):
            read_anyway += len(read(with_options({"t": cells}, skip_bad_rows=True), Request(["t"])).frame) >= 3
    assert read_anyway > 100
