"""What a file is, if it is not the text that we expected."""

import re
from pathlib import Path

OPENING_BYTES = 1 << 16

_UNPACK, _EXPORT = "; unpack it, and give what it holds", "; export its table as CSV"
_BY_OPENING = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32 text; save it as UTF-8",
    rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){4}": "UTF-16 text; save it as UTF-8",
    rb"PK\x03\x04.*(?:xl/|opendocument\.spreadsheet)": "a spreadsheet" + _EXPORT,
    rb"\xd0\xcf\x11\xe0": "an old Excel or Office file" + _EXPORT,
    rb"\x93NUMPY|PK\x03\x04.{26}[\w-]+\.npy": "a NumPy array" + _EXPORT,
    rb"PK\x03\x04.*/data\.pkl": "a PyTorch checkpoint",
    rb"PK\x03\x04": "a ZIP archive" + _UNPACK,
    rb".{257}ustar *\0": "a tar archive" + _UNPACK,
    rb"\x1f\x8b": "a gzip file" + _UNPACK,
    rb"BZh\d1AY": "a bzip2 file" + _UNPACK,
    rb"\xfd7zXZ": "an xz file" + _UNPACK,
    rb"\x28\xb5\x2f\xfd": "a Zstandard file" + _UNPACK,
    rb"7z\xbc\xaf": "a 7-Zip archive" + _UNPACK,
    rb"MATLAB \d": "a MATLAB file" + _EXPORT,
    rb"\x89HDF": "an HDF5 file" + _EXPORT,
    rb"PAR1\x15": "a Parquet file" + _EXPORT,
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format 3\0": "an SQLite database, as Nsight Systems and rocprof export",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n.{4}M<\+": "a packet capture (pcap)",
    rb"\x7fELF|\xcf\xfa\xed\xfe|MZ\x90": "a compiled program",
    rb"\x89PNG": "a PNG image",
    rb"\xff\xd8\xff": "a JPEG image",
    rb"GIF8[79]a": "a GIF image",
    rb"%PDF-": "a PDF document",
}
_BY_SUFFIX = {
    ".nsys-rep .qdrep": "a report of Nsight Systems",
    ".ncu-rep": "a report of Nsight Compute",
    ".cubex": "a Cube profile of Score-P or Scalasca",
    ".otf2 .def .evt": "a file of an OTF2 archive",
    ".otf": "an OTF 1 trace",
    ".stf": "a trace of Intel's Trace Collector",
    ".clog2 .slog2": "an MPE trace",
    ".ap2": "a CrayPat profile",
    ".darshan": "a Darshan log",
    ".et": "a Chakra execution trace",
    ".pftrace .perfetto-trace": "a Perfetto trace",
    ".pb": "a protocol buffer, as TensorFlow's and JAX's profilers write",
}


def format_by_opening(opening: bytes) -> str | None:
    found = (name for mark, name in _BY_OPENING.items() if re.match(mark, opening, re.DOTALL))
    return next(found, None)


def binary_format(path: Path, opening: bytes) -> str | None:
    """Its name, and then the remedy if it has one. None for text of a byte a character, or so."""
    name = format_by_opening(opening)
    if not name and not re.search(rb"[\0-\x08]", opening):
        return None
    suffixes = {suffix.lower() for suffix in path.suffixes}
    named = (name for known, name in _BY_SUFFIX.items() if suffixes.intersection(known.split()))
    return next(named, name or "a binary file")
