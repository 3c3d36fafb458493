import gzip

import pytest

from hxalloc import InputError
from hxalloc._workloads.given import own_ranks, workload_name, workload_table
from hxalloc._workloads.sizes import KERNELS

GOAL = "// a ping\nnum_ranks 2\nrank 0 {\nsend 64b to 1\n}\nrank 1 {\nrecv 64b from 0\n}\n"


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_is_sized_in_packets_or_in_bytes(kernel):
    assert workload_table(kernel, 16).bytes is None
    workload = workload_table(kernel.upper(), 16, bytes="4 KiB")
    assert (workload.bytes, workload_name(kernel, workload)) == (4096, kernel)
    assert own_ranks(kernel) is None


@pytest.mark.parametrize(
    "given",
    [
        {"kind": "stencil", "grid": [2, 3], "bytes": "1 kB"},
        'kind="stencil", grid=[2, 3], bytes="1 kB"',
        '{ kind = "stencil", grid = [2, 3], bytes = 1000 }',
        '{"kind": "stencil", "grid": [2, 3], "bytes": "1.0 kB"}',
        "halo.toml",
    ],
)
def test_a_table_is_a_mapping_or_text_or_a_file(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halo.toml").write_text('kind = "stencil"\ngrid = [2, 3]\nbytes = 1000')
    assert (workload_table(given, 6).bytes, own_ranks(given)) == (1000, 6)
    assert workload_table(given, 6, bytes=5).bytes == 5
    with pytest.raises(InputError, match="drop `packets`"):
        workload_table(given, 6, packets=5)


@pytest.mark.parametrize(
    ("name", "data", "kind", "ranks"),
    [
        ("ping.goal", GOAL.encode(), "goal", 2),
        ("ping", gzip.compress(GOAL.encode(), mtime=0), "goal", 2),
        ("m.csv", b"source,destination,bytes\n0,4,100\n", "matrix", 5),
    ],
)
def test_a_recording_tells_its_kind_and_its_ranks(name, data, kind, ranks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(data)
    workload = workload_table(name, ranks)
    assert (workload.kind, own_ranks(tmp_path / name)) == (kind, ranks)
    assert workload_name(name, workload) == name
    with pytest.raises(InputError, match="drop `bytes`"):
        workload_table(name, ranks, bytes=1)
    with pytest.raises(InputError, match="drop `packets`"):
        workload_table(name, ranks, packets=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("all-to-al", "did you mean 'all-to-all'"),
        ("nowhere/run", "nowhere/run: "),
        ("kind=stencil", "write it like"),
    ],
)
def test_what_names_no_workload_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        workload_table(given, 4)
