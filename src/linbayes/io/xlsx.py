"""What fastexcel does not tell of an xlsx file: its size, merged cells, uncomputed formulas and durations."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import IO
from xml.etree import ElementTree

from linbayes.core.errors import LimitError
from linbayes.io.cells import Origin

LARGEST_UNPACKED = 1 << 31
MOST_CELLS = 100_000_000
_WIDEST_SHEET = 16_384
_PLACE = rb"([A-Za-z]{1,99})([0-9]{1,99})"
_FILLED_CELL = re.compile(rb' r="' + _PLACE + rb'"[^<>/]*>')
_MERGED = re.compile(rb'mergeCell ref="' + _PLACE + b":" + _PLACE + b'"')
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.I)  # in a number format, as in [h]:mm
_BUILT_IN_ELAPSED = "46"
_FORMULA = re.compile(rb' r="(\w+)"([^<>]*)><(?:\w+:)?f\b(?:[^<>]*/>|[^<>]*>[^<]*</[^<>]*>)(?:<(?:\w+:)?v>([^<]*))?')


@dataclass(frozen=True)
class Area:
    """Rows and columns from 0, with both ends included."""

    top: int
    left: int
    bottom: int
    right: int

    def shifted(self, columns: int) -> Area:
        return replace(self, left=self.left + columns, right=self.right + columns)


@dataclass
class Layout:
    merged: list[Area] = field(default_factory=list)
    uncomputed: int = 0  # formulas
    first_formula: str = ""
    durations: set[int] = field(default_factory=set)  # columns, from 0


def read_layouts(data: bytes, origin: Origin) -> dict[str, Layout]:
    """By the sheets' names. Refuses a workbook that is too large to load."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.namelist()
        if not any(name.endswith((".xml", ".rels")) for name in members):
            raise origin.error("this is a saved model or a zip archive. Give a table, such as a CSV file.")
        if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
            raise LimitError(f"{origin.name} unpacks to over {LARGEST_UNPACKED >> 30} GB. Save it as CSV.")
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(members):
            return {}
        book = archive.read("xl/workbook.xml")
        is_stale = b'fullCalcOnLoad="1"' in book  # as libraries ask, which write 0 for every formula's value
        sheets = _sheet_members(book, archive.read("xl/_rels/workbook.xml.rels"))
        styles = _duration_styles(archive.read("xl/styles.xml")) if "xl/styles.xml" in members else []
        return {name: _layout(archive.open(path), is_stale, styles, origin) for name, path in sheets if path in members}


def _duration_styles(xml: bytes) -> list[bytes]:
    styles = ElementTree.fromstring(xml)
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    elapsed = {_BUILT_IN_ELAPSED, *(number for number, code in codes.items() if _ELAPSED.search(code))}
    formats = (style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return [b"%d" % at for at, number in enumerate(formats) if number in elapsed]


def _sheet_members(book: bytes, relationships: bytes) -> Iterator[tuple[str, str]]:
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(relationships)}
    for sheet in ElementTree.fromstring(book).iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        yield sheet.get("name", ""), posixpath.normpath(posixpath.join("/xl", targets.get(link, ""))).lstrip("/")


def _layout(sheet: IO[bytes], is_stale: bool, duration_styles: list[bytes], origin: Origin) -> Layout:
    layout = Layout()
    height = width = formulas = zeros = 0
    first = ""
    for xml in _pieces(sheet):
        if found := _FILLED_CELL.findall(xml):
            columns, rows = map(set, zip(*found, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *map(_column_number, columns))
        _check_size(height, width, origin)
        if duration_styles:
            styled = rb' r="([A-Z]{1,3})[0-9]+"[^<>]* s="(?:%b)"[^<>/]*>' % b"|".join(duration_styles)
            layout.durations |= {_column_number(letters) - 1 for letters in set(re.findall(styled, xml))}
        for left, top, right, bottom in _MERGED.findall(xml):
            layout.merged.append(
                Area(int(top) - 1, _column_number(left) - 1, int(bottom) - 1, _column_number(right) - 1)
            )
        for cell in _FORMULA.finditer(xml) if b"f>" in xml else ():
            place, attributes, value = cell.groups()
            is_absent = not value and b't="str"' not in attributes  # a text formula may come out empty
            first = first or place.decode()
            if is_absent and not layout.uncomputed:
                layout.first_formula = place.decode()
            layout.uncomputed += is_absent
            zeros += value == b"0"
            formulas += 1
    return replace(layout, uncomputed=formulas, first_formula=first) if is_stale and zeros == formulas else layout


def _pieces(sheet: IO[bytes]) -> Iterator[bytes]:
    """Pieces that end with a row, or after the rows with a tag, so that no match is cut in two."""
    rest = b""
    while piece := sheet.read(1 << 22):
        xml = rest + piece
        end = xml.rfind(b"row>", len(rest)) + 1 or xml.rfind(b">") + 1 or len(xml)
        yield xml[:end]
        rest = xml[end:]
    yield rest


def _check_size(height: int, width: int, origin: Origin) -> None:
    """A sheet is loaded as a full rectangle, however few of its cells are filled and whatever size it declares."""
    if width > _WIDEST_SHEET or height * width > MOST_CELLS:
        raise LimitError(
            f"{origin.name} has a sheet of {height:,} rows by {width:,} columns, past the limit of "
            f"{MOST_CELLS:,} cells. Delete any stray cell beyond the table, or save it as CSV."
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
