"""What a sheet's values do not show, and its XML does: hidden rows, and formulas that were never calculated."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, iterparse

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"

#: A cell's line, counted from 1, and its column, counted from 0.
Place = tuple[int, int]


@dataclass
class Unseen:
    """The lines of the hidden rows that hold something, and the places of the formulas that have no true value."""

    hidden_lines: list[int] = field(default_factory=list)
    uncalculated: list[Place] = field(default_factory=list)


class _Formulas:
    """Collects a sheet's formulas. A writer that cannot calculate stores nothing for each, or 0."""

    def __init__(self) -> None:
        self._empty: list[Place] = []
        self._zeros: list[Place] = []
        self._some_calculated = False

    def add(self, place: Place, stored: str | None) -> None:
        if stored is None:
            self._empty.append(place)
        elif stored not in ("0", "0.0"):
            self._some_calculated = True
        elif not self._some_calculated:
            self._zeros.append(place)

    def uncalculated(self, asks_for_calculation: bool) -> list[Place]:
        """Zeros count if no formula has any other value, unless there is only one and the file trusts it."""
        doubts_zeros = not self._some_calculated and (asks_for_calculation or len(self._zeros) > 1)
        return sorted(self._empty + self._zeros) if doubts_zeros else self._empty


def unseen_in_xlsx(archive: zipfile.ZipFile, sheet_part: str, workbook_part: str) -> Unseen:
    """For one sheet of an xlsx workbook (ECMA-376, part 1, section 18.3)."""
    from openpyxl.utils.cell import coordinate_to_tuple

    hidden = []
    formulas = _Formulas()
    line = 0
    for row in _elements(archive, sheet_part, "}row"):
        line = int(row.get("r", line + 1))
        if row.get("hidden") in ("1", "true") and any(len(cell) for cell in row):
            hidden.append(line)
        for position, cell in enumerate(row):
            if len(cell) and cell[0].tag.endswith("}f"):
                column = coordinate_to_tuple(cell.attrib["r"])[1] - 1 if "r" in cell.attrib else position
                is_text = cell.get("t") == "str"  # a formula's value may be the empty text
                formulas.add((line, column), cell.findtext("{*}v") or ("" if is_text else None))
    asks_for_calculation = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(workbook_part)) is not None
    return Unseen(hidden, formulas.uncalculated(asks_for_calculation))


def unseen_in_ods(archive: zipfile.ZipFile, name: str) -> Unseen:
    """For one sheet of an OpenDocument workbook."""
    tables = _elements(archive, "content.xml", f"{_TABLE}table")
    table = next(table for table in tables if table.get(f"{_TABLE}name") == name)
    hidden: list[int] = []
    formulas = _Formulas()
    line = 1
    for row in table.iter(f"{_TABLE}table-row"):
        repeats = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if row.get(f"{_TABLE}visibility", "visible") != "visible" and any(len(cell) for cell in row):
            hidden.extend(range(line, line + repeats))
        column = 0
        for cell in row:
            if f"{_TABLE}formula" in cell.attrib:
                text = "" if len(cell) else None
                formulas.add((line, column), cell.get(f"{_OFFICE}value", text))
            column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        line += repeats
    return Unseen(hidden, formulas.uncalculated(asks_for_calculation=False))


def _elements(archive: zipfile.ZipFile, part: str, tag_ending: str) -> Iterator[Element]:
    """The elements of one kind, each of which is emptied once it has been used."""
    with archive.open(part) as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith(tag_ending):
                yield element
                element.clear()
