"""A file that we do not read is named for what it is."""

import bz2
import gzip
import lzma
import pickle
import tarfile
import zipfile
from io import BytesIO

import numpy as np
import pytest

import hxalloc
from hxalloc._workloads.given import workload_table

ROWS = b"0,1,4096\n"


def written(write):
    write(stream := BytesIO())
    return stream.getvalue()


def zipped(stream, name="m.csv"):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, ROWS)


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("prof.0.prof"))


FILES = {
    "run.zip": (written(zipped), "a ZIP archive; unpack"),
    "m.xlsx": (written(lambda stream: zipped(stream, "xl/workbook.xml")), "a spreadsheet; export"),
    "run.tgz": (written(tarred), "a tar archive; unpack"),
    "run.goal.bz2": (bz2.compress(ROWS), "a bzip2 file; unpack"),
    "m.csv.xz": (lzma.compress(ROWS), "an xz file; unpack"),
    "m.npy": (written(lambda stream: np.save(stream, np.eye(2))), "a NumPy array; export"),
    "m.npz": (written(lambda stream: np.savez(stream, np.eye(2))), "a NumPy array; export"),
    "m.pkl": (pickle.dumps([1]), "a Python pickle; give"),
    "m.mat": (b"MATLAB 5.0 MAT-file", "a MATLAB file"),
    "a.out": (b"\x7fELF\2\1\1\0", "a compiled program"),
    "plot.csv": (b"\x89PNG\r\n\x1a\n", "a PNG image"),
    "run.nsys-rep": (b"report\0\1", "a report of Nsight Systems"),
    "profile.cubex": (written(tarred), "a Cube profile"),
    "run.dat": (bytes(range(256)), "a binary file"),
    "run.prv.gz": (gzip.compress(b"#Paraver (01/02/2024 at 10:00):1_ns:1(2)"), "a Paraver trace"),
    "run.paje": (b"# by SimGrid\n%EventDef PajeDefineContainerType 0\n", "a Pajé trace"),
    "app.mpiP": (b"@ mpiP\n@ Command : ./app\n", "a report of mpiP"),
    "profile.0.0.0": (b"12 templated_functions_MULTI_TIME\n", "a TAU profile"),
    "job.log": (b"n1:7:7 [0] NCCL INFO Bootstrap\n", "NCCL's log"),
    "m.mtx": (b"%%MatrixMarket matrix coordinate\n2 2 1\n1 2 5\n", "a Matrix Market file; write"),
    "et.json": (b'{"schema": "1.1.1-chakra.0.0.4", "nodes": []}', "an execution trace"),
    "old.json": (b'[{"name": "add", "ph": "X"}]', "a Chrome trace, but not"),
    "m.json.gz": (gzip.compress(b"[[0, 1], [1, 0]]"), "JSON, but not"),
    "report.html": (b"<!DOCTYPE html>", "an XML or HTML document"),
    "job.sh": (b"#!/bin/sh\nmpirun app\n", "a script"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_workload_of_another_format_is_named(tmp_path, name):
    content, message = FILES[name]
    (path := tmp_path / name).write_bytes(content)
    for given in path, {"kind": "goal", "file": path}:
        with pytest.raises(hxalloc.InputError, match=f"{name}: this is {message}") as error:
            workload_table(given, 2)
        assert "UTF-8" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(written(zipped) + b"\xff", "a ZIP archive"), (b"# caf\xe9", "not UTF-8 text; save it again")],
)
def test_so_is_a_scenario(tmp_path, content, message):
    (path := tmp_path / "run.toml").write_bytes(content)
    with pytest.raises(hxalloc.InputError, match=f"this is {message}"):
        hxalloc.simulate(path)


def test_a_scenario_of_one_job_serves_as_its_workload(tmp_path):
    job = '[[Jobs]]\nWorkload = { kind = "matrix", file = "rows.csv" }\n'
    (tmp_path / "rows.csv").write_bytes(ROWS)
    (path := tmp_path / "run.toml").write_text(job)
    assert workload_table(path, 2).recording.bytes.tolist() == [4096]
    for more in job, "ranks = 8":
        path.write_text(job + more)
        with pytest.raises(hxalloc.InputError, match="this is a scenario, whose"):
            workload_table(path, 2)
