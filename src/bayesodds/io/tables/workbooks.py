"""Read the filled cells of a sheet, with what it merges and hides.

Readers that return a rectangle would take gigabytes for one stray cell far from the table.
"""

import io
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from bayesodds.errors import InputError, suggest
from bayesodds.io.tables.cells import is_number
from bayesodds.io.tables.source import Source

MAX_CELLS = 50_000_000
_UNSAVED = "has a formula with no saved value. Recalculate it in a spreadsheet program, and save."
_SHARED = "shares a merged number, which could count once or for each row. Unmerge the cells."


class Sheet(Source):
    """`merged` has the first and last line of each merged range, and its first place."""

    def __init__(self, name: str) -> None:
        super().__init__(grid=lambda: ((n, self.cells[n].items()) for n in sorted(self.cells)))
        self.name, self.cells = name, defaultdict[int, dict[int, Any]](dict)
        self.merged = list[tuple[int, int, int]]()

    def put(self, line: int, place: int, value: Any, unsaved: bool = False) -> None:
        if unsaved:
            self.faults[line, place], value = _UNSAVED, "="
        if self.shown(value):
            self.cells[line][place] = value


def xlsx_sheets(content: bytes) -> Iterator[Sheet]:
    from openpyxl import load_workbook
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    book = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
    # A program that cannot calculate stores 0 for a formula, and asks for recalculation, or is
    # XlsxWriter in manual mode. openpyxl reports that request even where it is absent.
    asked = re.compile(rb"""fullCalcOnLoad=["'][1t]|calcId="124519"[^>]*calcOnSave="0"[ /]""")
    parts = (name for name in book._archive.namelist() if name.endswith("workbook.xml"))
    stale = any(asked.search(book._archive.read(name)) for name in parts)

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> None:
            cell = super().parse_cell(element)
            lacking = cell["value"] is None and element.get("t") != "str"
            unsaved = (stale or lacking) and element.find(FORMULA_TAG) is not None
            sheet.put(cell["row"], cell["column"] - 1, cell["value"], unsaved)

    for one in book.worksheets:
        sheet, dates = Sheet(one.title), (book.epoch, book._date_formats)
        with one._get_source() as xml:
            for line, _ in (parser := Parser(xml, one._shared_strings, True, *dates)).parse():
                if parser.row_dimensions.pop(str(line), {}).get("hidden") in ("1", "true"):
                    sheet.hidden.add(line)
        merged = parser.merged_cells.mergeCell if parser.merged_cells else ()
        sheet.merged = [(span.min_row, span.max_row, span.min_col - 1) for span in merged]
        yield sheet


def xls_sheets(content: bytes) -> Iterator[Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, logfile=io.StringIO(), formatting_info=True, ragged_rows=True
    )
    kinds: dict[int, Callable[[Any], Any]] = {
        xlrd.XL_CELL_DATE: lambda days: xlrd.xldate_as_datetime(days, book.datemode),
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
    }
    for one in book.sheets():
        sheet = Sheet(one.name)
        for line, row in enumerate(one.get_rows(), 1):
            for place, cell in enumerate(row):
                sheet.put(line, place, kinds.get(cell.ctype, lambda same: same)(cell.value))
        sheet.hidden = {row + 1 for row, info in one.rowinfo_map.items() if info.hidden}
        sheet.merged = [(top + 1, end, place) for top, end, place, _ in one.merged_cells]
        yield sheet


def ods_sheets(xml: IO[bytes]) -> Iterator[Sheet]:
    """No reader of ods both streams and tells of merged cells, so this follows the XML."""
    sheet, line, place, size, row = Sheet(""), 1, 0, 0, list[tuple[int, Any, bool]]()
    for _, element in iterparse(xml):
        kind = element.tag.rpartition("}")[2]
        has = {name.rpartition("}")[2]: value for name, value in element.items()}
        times = int(has.get("number-columns-repeated") or has.get("number-rows-repeated") or 1)
        if kind in ("table-cell", "covered-table-cell"):
            text = "\n".join("".join(part.itertext()) for part in element.findall("{*}p"))
            value: Any = has.get("boolean-value") or has.get("date-value") or text
            value = (
                float(has["value"]) if "value" in has and has["value-type"] != "error" else value
            )
            unsaved = "formula" in has and "value-type" not in has and not len(element)
            if kind == "table-cell" and (value != "" or unsaved):
                row += [(p, value, unsaved) for p in range(place, place + min(times, 2**14))]
                if spanned := has.get("number-rows-spanned"):
                    sheet.merged.append((line, line + int(spanned) - 1, place))
            place += times
        elif kind == "table-row":
            if (size := size + times * len(row)) > MAX_CELLS:
                raise InputError(f"it is over the limit of {MAX_CELLS:,} cells.")
            for number, cell in product(range(line, line + times * bool(row)), row):
                sheet.put(number, *cell)
                sheet.hidden.update([number] * (has.get("visibility", "visible") != "visible"))
            line, place, row = line + times, 0, []
            element.clear()
        elif kind == "table":
            sheet.name = has.get("name", "")
            yield sheet
            sheet, line = Sheet(""), 1
        elif kind == "s":
            element.text = " "


def chosen_sheet(sheets: Iterator[Sheet], name: str | None) -> Sheet:
    """Return the sheet of this name or the only filled one, with its merged labels repeated."""
    names, sheet = list[str](), Sheet("")
    for one in (one for one in sheets if one.cells):
        names.append(one.name)
        sheet = one if name in (None, one.name) else sheet
    if name is None and len(names) > 1:
        raise InputError(f"choose a sheet: {', '.join(names)}. Give `sheet NAME`.")
    if name not in (None, *names):
        raise InputError(f"there is no sheet {name!r} with cells. {suggest(name, names)}")
    lines = sorted(sheet.cells)
    for top, bottom, place in sheet.merged:
        value = sheet.cells.get(top, {}).get(place)
        for line in lines[bisect_right(lines, top) : bisect_right(lines, bottom)]:
            sheet.cells[line][place] = value
            if is_number(sheet.shown(value)):
                sheet.faults[line, place] = _SHARED
    return sheet
