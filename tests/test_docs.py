"""Every Python block of the README and the manual runs, in order, page by page, in an empty folder."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import tightfit as tf

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
#: A parameter's row with both boxes: its name, its value and four limits.
LIMITS = re.compile(r"\S+(?: +-?\d[\d.e+-]*){5}")


def assert_same_limits(line, output):
    """The guaranteed limits must be as shown. The others come from draws, which vary a little between machines."""
    name, *shown = line.split()
    found = next(row.split()[1:] for row in output.splitlines() if LIMITS.fullmatch(row) and row.split()[0] == name)
    assert found[3:] == shown[3:]
    width = float(shown[2]) - float(shown[1])
    assert [*map(float, found[:3])] == pytest.approx([*map(float, shown[:3])], abs=0.05 * width, rel=0)


def run_commands(block, capsys):
    """Run each `$ tightfit ...` line. The lines under it must be in what it prints; "..." stands for any."""
    import shlex

    from tightfit.cli import main

    for command, expected in re.findall(r"^\$ tightfit ((?:.*\\\n)*.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command.replace("\\\n", " ")))
        output = "".join(capsys.readouterr())
        printed = " ".join(output.split())
        assert bool(stop.value.code) == expected.startswith("tightfit:"), printed
        for line in expected.splitlines():
            if LIMITS.fullmatch(line):
                assert_same_limits(line, output)
                continue
            for piece in line.split("..."):
                assert " ".join(piece.split()) in printed


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        else:
            run_commands(block, capsys)


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_scripts_draw_their_pictures(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 10_000


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name in [*tf.__all__, "Regressor"]:
        public = getattr(tf, name)
        members = [m for m in dir(public) if not m.startswith("_")] if inspect.isclass(public) else []
        routines = [getattr(public, m) for m in members if inspect.isfunction(getattr(public, m))]
        assert all(map(inspect.getdoc, [public, *routines])), name
        assert f"`{name}" in reference
