"""Traffic matrices, from tables and from the files of Open MPI's monitoring."""

import gzip
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hxalloc import InputError
from hxalloc._workloads.recorded import open_mpi, text
from hxalloc._workloads.recorded.matrix import read_matrix

ROWS = "2,0,1500000\n0,1,4096\n0,1,4\n"
HEADER = "source,destination,bytes\n"
BLANK_COLUMN = "0,8192,0,\n8192,0,4096,\n0,4096,0,\n2048,0,6144,\n"
ENTRIES = [[0, 1, 4100, 2], [2, 0, 1500000, 1]]


def entries(matrix):
    columns = matrix.sources, matrix.destinations, matrix.bytes, matrix.messages
    return np.column_stack(columns).tolist()


def table(folder, content):
    path = folder / "traffic.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def refusal(path, ranks=None):
    with pytest.raises(InputError) as error:
        read_matrix(path, ranks)
    return str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        HEADER + ROWS.rstrip(),
        gzip.compress((HEADER + ROWS).encode(), mtime=0),
        "\ufeff" + (HEADER.upper() + ROWS).replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        *((HEADER + ROWS).replace(",", each) for each in (";", "\t", "|", "  ", " , ")),
        *(ROWS.replace(",", each) for each in (";", "\t", "|", "  ", ", ")),
        (HEADER + ROWS).replace("\n", ",,\n,,,,\n\n"),
        "Traffic of run 7,,\n2024-05-01\n\n" + HEADER + ROWS,
        "# made by hand\n" + ROWS + "# the end\n",
        "# bytes sent from one to another\n" * 30 + ROWS,
        "Bytes from source to destination\n" + HEADER + ROWS,
        b"# caf\xe9\n" + ROWS.encode(),
        HEADER + "2,0,1500000\n" + HEADER + "0,1,4096\n0,1,4\n",
        "Bytes,Dst Rank,src_rank\n1500000,0,2\n4096,1,0\n4,1,0\n",
        "# dst src bytes\n0 2 1500000\n1 0 4096\n1 0 4\n",
        ",source,destination,bytes,note\n0,2,0,1500000,\n1,0,1,4096,halo\n2,0,1,4\n",
        "\tsource\tdestination\tbytes\n0\t2\t0\t1500000\n1\t0\t1\t4096\n2\t0\t1\t4\n",
        "note\tsource\tdestination\tbytes\n\t2\t0\t1500000\nhalo\t0\t1\t4096\nsum\t0\t1\t4\n",
        '"2","0","1,500,000"\n"0","1","4,096"\n"0","1","4"\n',
        "Bytes,SendRank,RecvRank\n1500000,2,0\n4096,0,1\n4,0,1\n",
        "sender_id,receiver_id,bytes_sent,size\n2,0,1500000,9\n0,1,4096,9\n0,1,4,9\n",
        "# src dst MB\n2 0 1.5\n0 1 0.004096\n0 1 4e-6\n",
        "src,dst,Size (kB)\n2,0,1500\n0,1,4.096\n0,1,0.004\n",
        "from;to;volume_in_kilobytes\n2;0;1500\n0;1;4\n0;1;0,1\n",
        "src,dst,KiB,messages\n2,0,1464.84375,1\n0,1,4.00390625,2\n",
        "msgs,src,dst,total bytes\n1,2,0,1500000\n2,0,1,4100\n",
        "# num_ranks 3\n# POINT TO POINT\nsrc,dst,msg_size\n" + ROWS,
        "# halos of 64 KiB, at 200 Gb/s\n" + ROWS,
        "2;0;1.500.000\n0;1;4 096\n0;1;4,00\n",
        "2.0,0.0,1.5E+06\n0.0,1.0,4.096000000000000000e+03\n0,1,4.00\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    matrix = read_matrix(table(tmp_path, content))
    assert (matrix.ranks, entries(matrix)) == (3, ENTRIES)


@pytest.mark.parametrize("ranks", [2, 3, 4, 30])
@pytest.mark.parametrize(
    ("separator", "cell", "corner", "label"),
    [
        (" ", "{}", None, None),
        (" ", "{:.18e}", None, None),
        (",", "{}", None, "{}"),
        (",", "{}.0", "", "{}"),
        ("\t", "{}", "", "{}"),
        (";", "{}", "from/to", "rank {}"),
    ],
)
def test_a_square_matrix_has_a_row_for_each_sender(tmp_path, ranks, separator, cell, corner, label):
    sizes = np.arange(ranks**2).reshape(ranks, -1) * 100 * (1 - np.eye(ranks, dtype=int))
    rows = [[cell.format(size) for size in row] for row in sizes.tolist()]
    if label:
        rows.insert(0, labels := [label.format(rank) for rank in range(ranks)])
    if corner is not None:
        rows = [[first, *row] for first, row in zip([corner, *labels], rows, strict=True)]
    matrix = read_matrix(table(tmp_path, "# bytes\n" + "\n".join(map(separator.join, rows))))
    assert matrix.ranks == ranks
    assert entries(matrix) == [[*pair, sizes[*pair], 1] for pair in np.argwhere(sizes).tolist()]


@pytest.mark.parametrize(
    ("content", "ranks", "size"),
    [
        ("0 40 12 \n40 0 25 \n12 25 0 \n", 3, 154),
        ("0 1 0 0\n1 0 0 0\n0 0 0 0\n0 0 0 0\n", 4, 2),
        ("0,40,500\n40,0,500\n12,25,500\n", 41, 1500),
        ("Halo traffic\n\n0;40;12\n40;0;25\n12;25;0\n", 3, 154),
        ("0,1,64,\n1,0,64,\n2,3,64,\n3,2,64,\n", 4, 256),
        ("0,1,64\n1,0,64\n2,3,0\n3,2,64\n", 4, 192),
        ("9 1 0 0 0 0 0 0 0\n" * 9, 9, 90),
        ("2,0,1\n0,1,100\n1,2,100\n", 3, 201),
    ],
)
def test_a_small_table_is_told_by_its_numbers(tmp_path, content, ranks, size):
    matrix = read_matrix(table(tmp_path, content))
    assert (matrix.ranks, matrix.bytes.sum()) == (ranks, size)


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 2, st.integers(0, 10**15)), min_size=1))
def test_rows_add_up_exactly(tmp_path_factory, rows):
    sizes, counts = Counter(), Counter(row[:2] for row in rows)
    for *pair, size in rows:
        sizes[tuple(pair)] += size
    content = HEADER + "".join(f"{s},{d},{b}\n" for s, d, b in rows)
    path = table(tmp_path_factory.mktemp("rows"), content)
    assert entries(read_matrix(path)) == [[*p, sizes[p], counts[p]] for p in sorted(counts)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has no traffic"),
        (HEADER, "it has no traffic"),
        (ROWS + "\n0,1\n", "line 5: '0,1' has 2 columns"),
        (HEADER + "0,1,4,096\n", "line 2: '0,1,4,096' has 4 columns"),
        ("0,1,64,2\n1,2,64,2\n2,3,64,2\n3,0,64,2\n", "line 1: '0,1,64,2' has 4 columns"),
        ("0,9,9,9\n" * 3 + "9,NaN,9,0\n", "line 4: 'NaN' is not a whole number"),
        ("In MB\n0,40\n40,0\n", "line 1: 'MB' may be the unit"),
        ("0,1\n1,2\n", "line 1: '0,1' has 2 columns"),
        ("5 40 12\n40 7 25\n12 25 9\n", "it is ambiguous"),
        ("0 1 9\n1 0 9\n1 2 0\n", "it is ambiguous"),
        *(
            (
                BLANK_COLUMN.replace(",", each),
                "line 1: a square matrix needs 4 sizes a row; write 0",
            )
            for each in ",;\t "
        ),
        ("0,80,70,,\n80,0,40,,\n" + "20,40,0,,\n" * 3, "line 1: a square matrix needs 5 sizes"),
        (BLANK_COLUMN.replace("0,8192,0", "7,8192,0"), "it is ambiguous: 4 rows"),
        ("to,0,1,2\n0,,5,7\n1,5,,9\n2,7,9,\n", "line 2: a square matrix needs 3 sizes a row"),
        ("MB,0,1\n0,0,40\n1,40,0\n", "line 1: 'MB' may be the unit"),
        ("src,dst,size,unit\n0,1,5,MB\n", "line 1: a column of units is not read"),
        ("0,1,2,3\n1,0,2,3\n", "line 1: '0,1,2,3' has 4 columns"),
        ("0,-1,5\n", "line 1: '-1' is not a whole number"),
        ("0,1,x5\n" + ROWS, "line 1: 'x5' is not a whole number"),
        (ROWS + "0,1,2.5\n", "line 4: '2.5' is not a whole number"),
        (ROWS + "0,,5\n", "line 4: '' is not a whole number"),
        (ROWS + "Total,,1504100\n", "line 4: 'Total' is not a whole number"),
        (ROWS + "#N/A,1,5\n", "line 4: '#N/A' is not a whole number"),
        ("0;1;4.000\n", "line 1: '4.000' may be 4000 or a fraction"),
        ("0;1;4,000\n", "line 1: '4,000' may be 4000 or a fraction"),
        ("source,destination,packets\n0,1,5\n", "line 1: .* does not name the columns"),
        ("# src dst words\n0 1 5\n", "line 1: .* does not name the columns"),
        ("src,dst,msg_size,messages\n0,1,8,5\n", "line 1: beside `messages`, give their sum"),
        ("src,dst,Mb\n0,1,5\n", "line 1: the unit of 'Mb' would be bits"),
        ("# all sizes are in MiB\n0,1,5\n", "line 1: 'MiB' may be the unit"),
        ("Traffic (gigabytes)\nsrc,dst,size\n0,1,5\n", "line 1: 'gigabytes' may be the unit"),
        ("src;dst;MB\n0;1;1.500\n", "line 2: '1.500' may be 1500 or a fraction"),
        ("source,destination,bytes,bytes\n", "line 1: the column 'bytes' appears twice"),
        (ROWS + "dst,src,bytes\n" + ROWS, "line 4: 'dst' is not a whole number"),
        (ROWS + HEADER.replace("source,destination", "destination,source"), "line 4: "),
        ("0,1048576,1\n", "line 1: rank 1048576 is past the limit"),
        ("0,1,1e16\n", "line 1: 10,000,000,000,000,000 is past the limit"),
        ("0,1," + "9" * 5000, "line 1: '9+…' is not a whole number"),
        ("0,1,1e15\n" * 1001, "its sum is past the limit"),
        ("num_ranks 2\n", 'this is a GOAL schedule; give it as kind = "goal"'),
        (ROWS.encode("utf-16"), "this is UTF-16 text; save it as UTF-8"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-6], "the gzip file is damaged"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_table_is_refused_by_file_and_line(tmp_path, content, message):
    path = table(tmp_path, content)
    assert re.match(f"{re.escape(str(path))}: {message}", refusal(path))


def test_the_jobs_ranks_bound_a_table(tmp_path):
    path = table(tmp_path, HEADER + ROWS)
    assert read_matrix(path, 3).ranks == 3
    assert refusal(path, 2).startswith(f"{path}: line 2: rank 2 is out of range")


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINES", "MAX_LINE_LENGTH"])
def test_size_is_checked_unpacked_and_before_any_row(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(text, limit, 1000)
    path = table(tmp_path, gzip.compress(b"not,a,row\n" + b" " * 1001 + b"\n" * 1001))
    assert "past the limit" in refusal(path)


def profile(rank, world):
    """Each rank but the last sends to the next."""
    sent = (
        f"E\t{rank}\t{rank + 1}\t1000 bytes\t3 msgs sent\t0,2,1\n"
        f"I\t{rank}\t{rank + 1}\t24 bytes\t2 msgs sent\n"
    )
    return (
        f"# POINT TO POINT\n{sent if rank + 1 < world else ''}# OSC\n# COLLECTIVES\n"
        f"C\t{rank}\t0\t24 bytes\t2 msgs sent\n"
        f"D\tMPI_COMM_SELF\tprocs: {rank}\n"
        f"D\tMPI_COMM_WORLD\tprocs: {','.join(map(str, range(world)))}\n"
        f"A2A\t{rank}\t24 bytes\t2 msgs sent\n"
    )


def write_run(folder, world, name="prof"):
    for rank in range(world):
        (folder / f"{name}.{rank}.prof").write_text(profile(rank, world))
    return folder


def test_a_run_is_read_by_its_folder_or_its_stem_and_may_be_gzipped(tmp_path):
    write_run(tmp_path, 12)
    (tmp_path / "prof.3.prof").unlink()
    (tmp_path / "prof.3.prof.gz").write_bytes(gzip.compress(profile(3, 12).encode()))
    for stray in "notes.txt", "._prof.0.prof":
        (tmp_path / stray).write_text("something else")
    for path in tmp_path, tmp_path / "prof":
        matrix = read_matrix(path)
        assert (matrix.ranks, entries(matrix)) == (12, [[r, r + 1, 1024, 5] for r in range(11)])


def test_a_runs_files_may_be_joined_if_each_is_there_once(tmp_path):
    parts = [profile(rank, 3) for rank in (2, 0, 1)]
    matrix = read_matrix(table(tmp_path, "".join(parts)))
    assert (matrix.ranks, entries(matrix)) == (3, [[0, 1, 1024, 5], [1, 2, 1024, 5]])
    for wrong in parts[1:], parts * 2:
        assert f"it holds {len(wrong)} of Open MPI's" in refusal(table(tmp_path, "".join(wrong)))
    assert "cut short" in refusal(table(tmp_path, "".join(parts).rpartition("I\t")[0]))


def test_a_run_that_saw_nothing_is_refused(tmp_path):
    assert "it has no traffic" in refusal(write_run(tmp_path, 1))


def test_messages_without_bytes_count_and_idle_pairs_do_not(tmp_path):
    (write_run(tmp_path, 3) / "prof.0.prof").write_text(
        "E\t0\t1\t0 bytes\t0 msgs sent\nI\t0\t2\t0 bytes\t4 msgs sent\n# OSC\n"
    )
    assert entries(read_matrix(tmp_path)) == [[0, 2, 0, 4], [1, 2, 1024, 5]]


@pytest.mark.parametrize("rank", range(3))
@pytest.mark.parametrize("world_name", ["MPI_COMM_WORLD", "renamed"])
def test_a_missing_file_is_named(tmp_path, rank, world_name):
    for other in {0, 1, 2} - {rank}:
        content = profile(other, 3).replace("MPI_COMM_WORLD", world_name)
        (tmp_path / f"prof.{other}.prof").write_text(content)
    assert refusal(tmp_path).startswith(f"{tmp_path}/prof.{rank}.prof: the file of rank {rank} is")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (profile(1, 3).partition("I\t")[0], "the file is cut short"),
        (profile(1, 3)[:30], "line 2: .* is not a line of Open MPI's"),
        (profile(0, 3), "line 2: this is rank 0's traffic"),
        (profile(1, 3).replace("I\t1\t2", "I\t1\t3"), "line 3: rank 3 is out of range"),
    ],
)
def test_a_bad_file_of_a_run_is_refused_by_name(tmp_path, content, message):
    path = write_run(tmp_path, 3) / "prof.1.prof"
    path.write_text(content)
    assert re.match(f"{re.escape(str(path))}: {message}", refusal(tmp_path))


def test_the_jobs_ranks_bound_a_run(tmp_path):
    assert "prof.1.prof: line 2: rank 2 is out of range" in refusal(write_run(tmp_path, 3), 2)


def test_runs_are_never_mixed(tmp_path):
    write_run(write_run(tmp_path, 3, "first"), 2, "second")
    assert "different runs, such as first.*.prof and second.*.prof" in refusal(tmp_path)
    assert read_matrix(tmp_path / "second").ranks == 2
    write_run(tmp_path, 2, "first")
    assert "first.2.prof of a different run of 3" in refusal(tmp_path / "first")
    (tmp_path / "second.1.prof.gz").touch()
    assert "are of the same rank" in refusal(tmp_path / "second")


def test_a_path_that_is_no_run_says_what_to_give(tmp_path):
    assert open_mpi.FLAGS in refusal(tmp_path)
    assert open_mpi.FLAGS in refusal(tmp_path / "prof")
    assert "cannot read it (No such file" in refusal(tmp_path / "traffic.csv")
    assert "give its folder" in refusal(write_run(tmp_path, 2) / "prof.0.prof")
