"""What a table's cells say, as a program writes them or a spreadsheet saves them again."""

import csv
import re
from decimal import Decimal
from typing import NamedTuple

from hxalloc._support.errors import InputError
from hxalloc._workloads.recorded.text import NumberedLine, at_line, quoted

SEPARATORS = ";\t|, "  # where an earlier one parts the columns, a later may stand in numbers
FORM = "write rows of source,destination,bytes, like 0,1,4096"
COMMENT = re.compile(r'[\s"]*#(?!N/A|[A-Z/0]+[!?])')  # a spreadsheet's errors are no comments
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'_\s\u2019])\d{3}(\1\d{3}){0,5}")
_DECIMAL = re.compile(r"\+?\d{1,20}([.,]\d{0,20})?([eE][+-]?\d\d?)?")
_NUMERIC = re.compile(r"\s*\d[\d\W_eE]*")

_RANK = "(id|pe|proc|process|task)?"
_AMOUNT = (
    "(total|sent|n|num)?(data|traffic|msg|message)?(size|volume|length|len|amount|weight|value)?"
)
_IN_BYTES = f"{_AMOUNT}(in)?bytes?(sent|total)?"
_IN_UNITS = (
    f"{_AMOUNT}(in)?(?P<prefix>[kmgt])(?P<binary>i?)(b|(ilo|ega|iga|era)?bytes?)(sent|total)?"
)
# For each column, the surest names first: beside `bytes`, a `size` is something else.
_NAMES = {
    "source": ["source", "src|from|sender", f"(source|src|from|send(er|ing)?|origin){_RANK}"],
    "destination": [
        "destination",
        "dest|dst|to|receiver|target",
        f"(destination|de?st|to|re?cv|receiv(e|er|ing)|target){_RANK}",
    ],
    "bytes": ["bytes", _IN_BYTES, _IN_UNITS, "size", f"(?!(msg|message)?$){_AMOUNT}"],
    "messages": ["(total|n|num)?(messages|msgs)(sent)?|(message|msg)count"],
}
_LARGER_UNIT = re.compile(
    r"(?<!\d )\b([kmgt]i?b|([kmgt]i?|kilo|mega|giga|kibi|mebi|gibi)(byte|bit)s?|bits)\b(?!/)",
    re.IGNORECASE,
)
_NAME_THE_UNIT = "name the unit in a header, like source,destination,bytes or source,destination,MB"
_LONGEST_HEADER = 10_000


class ListColumns(NamedTuple):
    separator: str
    width: int
    positions: tuple[int, ...] = (0, 1, 2)
    """Of the source, the destination, the size, and perhaps the messages."""
    unit: int | None = None
    """In bytes, if the header says."""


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


def count_numbers(line: str, separator: str) -> int:
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in split(line, separator))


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


def read_header(number: int, line: str, width: int | None = None) -> ListColumns | None:
    """None if the line is no header, or none of this `width`."""
    for separator in SEPARATORS if len(line) <= _LONGEST_HEADER else ():
        named = _named(cells := split(line, separator))
        if width not in (None, len(cells)) or not {"source", "destination"} <= named.keys():
            continue
        if "bytes" in named:
            if twice := [name for name, at in named.items() if at[1:]]:
                raise at_line(number, f"the column {twice[0]!r} appears twice; remove one")
            positions, size = tuple(at[0] for at in named.values()), cells[named["bytes"][0]]
            if "messages" in named and re.search("msg|message", _bare(size)):
                raise at_line(number, "beside `messages`, give their sum in a column named bytes")
            if not (unit := _unit(number, size)) and "unit" in map(_bare, cells):
                raise at_line(number, f"a column of units is not read; {_NAME_THE_UNIT}")
            return ListColumns(separator, len(cells), positions, unit)
        if width:
            raise unnamed(number, line.strip())
    return None


def unnamed(number: int, line: str) -> InputError:
    return at_line(number, f"{quoted(line)} does not name the columns and their unit; {FORM}")


def check_in_bytes(above: list[NumberedLine]) -> None:
    """Sizes without a unit are bytes, unless the words above them raise a doubt."""
    for number, line in above:
        if unit := _LARGER_UNIT.search(line):
            raise at_line(
                number,
                f"{unit[0]!r} may be the unit of the sizes; {_NAME_THE_UNIT}, or drop the word",
            )


def _bare(cell: str) -> str:
    return re.sub(r"rank|[\W_]", "", cell.lower())


def _named(cells: list[str]) -> dict[str, list[int]]:
    """Where each of our columns stands."""
    names, found = [_bare(cell) for cell in cells], dict[str, list[int]]()
    for column, forms in _NAMES.items():
        for form in forms:
            if places := [at for at, name in enumerate(names) if re.fullmatch(form, name)]:
                found.setdefault(column, places)
    return found


def _unit(number: int, cell: str) -> int | None:
    if re.fullmatch(_IN_BYTES, _bare(cell)):
        return 1
    if not (unit := re.fullmatch(_IN_UNITS, _bare(cell))):
        return None
    if re.search(r"[KMGT]i?b\b", cell):
        raise at_line(number, f"the unit of {cell.strip()!r} would be bits; for bytes, write B")
    return int((1024 if unit["binary"] else 1000) ** (1 + "kmgt".index(unit["prefix"])))
