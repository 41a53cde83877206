"""A table as people save it gives the clean file's answer, or a message with the line and the cause."""

import subprocess
import sys

import pandas as pd
import pytest
from references.tables import line

import tightfit as tf

LINES = line()
CLEAN = "\n".join(LINES) + "\n"
BODY = "\n".join(LINES[1:])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "semicolons and decimal commas": GERMAN.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "blanks": CLEAN.replace(",", "   ").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": f"Prüfung für Gerät 7\nx (°C),y [µV]\n{BODY}".replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "title, comments and blank rows": f"Run 4, bench 2\n\n# by hand\nx,y\n\n{BODY}\n# end\n,\n\n".encode(),
    "letter case and spaces": f" X , Y \n{BODY}".encode(),
    "a row of units": f"x,y\nmm,V\n{BODY}".encode(),
    "quoted": "\n".join('"' + row.replace(",", '","') + '"' for row in LINES).encode(),
}


def answer(path):
    return tf.fit("y ~ x", path, noise=tf.Bounded(bound=0.1)).table()


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return answer(tmp_path / "clean.csv")


@pytest.mark.parametrize("form", FORMS)
def test_text(form, clean, tmp_path):
    (tmp_path / "saved.txt").write_bytes(FORMS[form])
    assert answer(tmp_path / "saved.txt").equals(clean)


def test_workbooks_parquet_and_standard_input(clean, tmp_path):
    frame = pd.read_csv(tmp_path / "clean.csv", dtype=str).map(float)
    frame.to_excel(tmp_path / "a.xlsx", startrow=2, index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    assert answer(tmp_path / "a.xlsx").equals(clean)
    assert answer(tmp_path / "a.parquet").equals(clean)
    command = [sys.executable, "-m", "tightfit", "fit", "-", "y ~ x", "--noise", "bounded:0.1", "--json"]
    assert repr(float(clean["upper"].iloc[1])).encode() in subprocess.check_output(command, input=GERMAN.encode())


@pytest.mark.parametrize(
    ("row", "words"),
    [("5.00,", "blank or NaN in line 8"), ("5.00,OVER", "line 8: it holds 'OVER'"), ("5,00,4,5", "Line 8 has 4 cells")],
)
def test_messages_count_lines_as_an_editor_does(row, words, tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["A title", "", *LINES[:5], row, *LINES[6:]]))
    with pytest.raises(tf.InputError, match=words):
        answer(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('x,y\n"1,250",2\n"2,500",3\n', "decimal mark or a thousands"),
        ("x,y\n01/02/2026,1\n01/03/2026,2\n", "day or the month first"),
        ("x,X (mm),y,y\n1,2,3,4\n", "could be any of"),
        ("at,x,y\na,1,2\nb,2,3\nTotal,3,5\n", "Line 4 says 'Total'"),
        ("", "empty"),
        ("x,y\n", "no rows"),
    ],
)
def test_ambiguous_files_are_refused(text, words, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(tf.InputError, match=words):
        answer(tmp_path / "a.csv")
