"""The cells and numbers of a table, as a program writes it or a spreadsheet saves it again."""

import csv
import re
from decimal import Decimal

from hxalloc._support.errors import InputError
from hxalloc._workloads.recorded.text import quoted

SEPARATORS = ";\t|, "  # where an earlier one parts the columns, a later may stand in numbers
FORM = "write rows of source,destination,bytes, like 0,1,4096"
COMMENT = re.compile(r'[\s"]*#(?!N/A|[A-Z/0]+[!?])')  # a spreadsheet's errors are no comments
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'_\s\u2019])\d{3}(\1\d{3}){0,5}")
_DECIMAL = re.compile(r"\+?\d{1,20}([.,]\d{0,20})?([eE][+-]?\d\d?)?")


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    line = line.rstrip(separator + " ")
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return [line]
    return line.split(separator)


def whole(cell: str, separator: str, unit: int = 1) -> int:
    """The number times its unit. Only a larger unit may have fractions."""
    cell = cell.strip()
    if cell.isdecimal() and len(cell) < 20:
        return int(cell) * unit
    if grouped := _GROUPED.fullmatch(cell):
        mark, digits = grouped[1], cell.replace(grouped[1], "")
        if grouped[2] or mark not in ",." or mark == separator:
            return int(digits) * unit
        if unit == 1 or (mark, separator) not in ((".", ","), (".", " ")):
            raise InputError(f"{cell!r} may be {digits} or a fraction; write it in digits alone")
    if _DECIMAL.fullmatch(cell):
        value = Decimal(cell.replace(",", "."))
        if unit > 1 or value == int(value):
            return round(value * unit)
    raise InputError(f"{quoted(cell)} is not a whole number of 0 or more; {FORM}")
