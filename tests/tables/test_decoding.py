"""Text comes out as it was written, or the user is told."""

import logging

import pytest

import tightfit as tf
from tightfit.tables import decoding
from tightfit.tables.options import with_options
from tightfit.tables.source import Request, read


@pytest.fixture
def labels(tmp_path):
    def read_labels(content, name="site", **options):
        (tmp_path / "a.csv").write_bytes(content)
        return read(with_options(tmp_path / "a.csv", **options), Request(labels=[name]))

    return read_labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("word", ["Δp", "Ö2", "µ", "温度"])
def test_a_short_file_in_unicode(word, encoding, labels):
    found = labels(f"{word},y\n{word}b,1\n".encode(encoding), word)
    assert found.frame[word].tolist() == [f"{word}b"]
    assert not found.notes


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_wherever_a_piece_ends(encoding, labels, monkeypatch):
    sites = ["north"] * 9 + ["Süd€é"] * 20
    content = "\n".join(["site", *sites]).encode(encoding)
    for size in range(8, 100, 4):
        monkeypatch.setattr(decoding, "PIECE_BYTES", size)
        found = labels(content)
        assert found.frame["site"].tolist() == sites
        assert any("windows-1252" in note for note in found.notes) == (encoding == "cp1252")


def test_the_first_accent_may_come_after_megabytes(labels):
    content = ("site,y\n" + f"{'n' * 60},1\n" * 40_000 + "Süd,2\n").encode("cp1252")
    assert labels(content).frame["site"].iloc[-1] == "Süd"


def test_a_change_of_encoding_is_refused(labels, monkeypatch):
    monkeypatch.setattr(decoding, "PIECE_BYTES", 16)
    with pytest.raises(tf.InputError, match=r"not all in utf-8: it holds b'S\\xfc'.*--encoding"):
        labels(("site\n" + "Süd\n" * 50).encode() + "Süd\n".encode("cp1252"))


@pytest.mark.parametrize(("encoding", "word"), [("shift_jis", "北"), ("cp1251", "Юг"), ("utf-16-le", "Süd")])
def test_a_named_encoding(encoding, word, labels):
    assert labels(f"site\n{word}\n".encode(encoding), encoding=encoding).frame["site"].tolist() == [word]


@pytest.mark.parametrize("start", ["site", "MZ", "ID3", "BM", "# coding: latin-1\nsite"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["°", "µm", "café", "Ö2", "±5‰"])
def test_one_odd_character_is_enough_however_the_file_starts(word, encoding, start, labels):
    name = start.split()[-1]
    assert labels(f"{start}\n{word}".encode(encoding), name).frame[name].tolist() == [word]


def test_windows_text_that_is_full_of_control_characters_needs_its_encoding(labels):
    content = "\x1b[0m\nsite\nSüd\n".encode("cp1252")
    with pytest.raises(tf.InputError, match="such as cp1252"):
        labels(content)
    assert labels(content, encoding="cp1252").frame["site"].tolist() == ["Süd"]


def test_the_encoding_that_a_message_suggests_reads_the_file(labels):
    content = "site\nnorth\n".encode("utf-16-le")
    with pytest.raises(tf.InputError, match="utf-16-le"):
        labels(content)
    assert labels(content, encoding="utf-16-le").frame["site"].tolist() == ["north"]


def test_labels_have_one_spelling(labels):
    assert set(labels("site\ncafe\u0301\ncaf\u00e9\n".encode()).frame["site"]) == {"caf\u00e9"}
    with pytest.raises(tf.InputError, match="'east', and in line 4, 'East'"):
        labels(b"site\neast\nwest\nEast\n")


def test_a_file_in_no_known_encoding_is_refused_without_a_word_of_replacement(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # as in a program that has not set up logging
    (tmp_path / "a.csv").write_bytes("x,note\n1,、\n".encode("shift_jis"))
    with pytest.raises(tf.InputError, match="--encoding"):
        read(tmp_path / "a.csv", Request(["x"]))
    assert not capsys.readouterr().err
