"""Both log formats, with their quirks and as people save them."""

import gzip
import lzma
from pathlib import Path

import pytest

from hxalloc import InputError
from hxalloc._network.hostlist import count_hosts, expand
from hxalloc._replay import log as log_module
from hxalloc._replay.log import read_log

DATA = Path(__file__).parent / "data"


def swf(id=1, submit=0, run=10, used=4, asked=-1, limit=-1, status=1):
    return f"{id} {submit} -1 {run} {used} -1 -1 {asked} {limit} -1 {status} 1 1 -1 -1 -1 -1 -1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, nodes=2048, **options):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(path, nodes, **options)

    return read


def essence(log):
    return [(job.id, job.nodes, job.run_time, job.estimate) for job in log.jobs]


SWF = "; MaxRecords: 999\n;\n" + "".join(
    [
        swf(1, 50, 10, 4),
        swf(2, 20.5, "18.25", "8.0", limit=60),
        swf(3, 50, 100, -1, asked=16, limit=30),
        swf(4, 60, 0, 2),
        swf(5, 70, 40, 2, status=5),
        swf(6, 80, -1, 2, status=5),
        swf(7, 80, 0, 2, status=5),
        swf(8, -1),
        swf(9, 90, -1),
        swf(10, 90, 10, -1),
        swf(11, 90, 10, 4096),
        swf(12, 95, 7, 1, status=2),
        swf(12, 95, 9, 1),
        swf(12, 95, 2, 1, status=3),
        swf(13, 99, "nan"),
        "14 99 -1 10\n",
    ]
)


def test_every_swf_record_is_replayed_or_counted(read):
    log = read(SWF)
    assert essence(log) == [
        ("2", 8, 18.25, 60),
        ("1", 4, 10, 10),
        ("3", 16, 100, 100),
        ("4", 2, 0, 0),
        ("5", 2, 40, 40),
        ("12", 1, 9, 9),
    ]
    assert log.skipped == {
        "never started": 2,
        "no submit time": 1,
        "no run time": 1,
        "no size": 1,
        "larger than the machine": 1,
        "partial execution": 2,
        "unreadable": 2,
    }
    assert "line 17: cannot read 'nan' as a run time" in log.remarks[0]


@pytest.mark.parametrize(
    "processors, cores, scale, nodes",
    [(33, 32, 1, 2), (33, 32, 4, 8), (3, 1, 0.5, 2), (1, 1, 0.01, 1), (50, 1, 1.1, 55)],
)
def test_processors_become_nodes_and_are_then_scaled(read, processors, cores, scale, nodes):
    assert read(swf(used=processors), cores_per_node=cores, scale=scale).jobs[0].nodes == nodes


HEADER = "JobID|JobName|Submit|Start|End|Elapsed|Timelimit|NNodes|State|NodeList\n"
T0, T1, T2 = "2025-03-01T08:00:00", "2025-03-01T08:01:00", "2025-03-02T10:04:04"
SACCT = HEADER + "".join(
    f"{line}\n"
    for line in [
        f"1|a|b||c|{T0}|{T1}|{T2}|1-02:03:04|2-00:00:00|1K|COMPLETED|n[0-1023]",
        f"1.batch|batch|{T1}|{T1}|{T2}|1-02:03:04||1|COMPLETED|n0",
        f'2_7|"half|{T0}|{T1}|{T2}|00:10:00|Partition_Limit|1.50K|CANCELLED by 123|n[0-1535]',
        f"3+0|x|{T1}|{T1}|{T2}|05:30|UNLIMITED|2|TIMEOUT|n[1,5]",
        f"3+0|x|{T1}|{T1}|{T2}|05:30|UNLIMITED|2|TIMEOUT|n[1,5]",
        f"4|x|{T1}|None|{T2}|00:00:00|01:00:00|2|CANCELLED by 123|None assigned",
        f"5|x|{T1}|{T2}|{T2}|00:00:00|01:00:00|2|CANCELLED by 0|None assigned",
        f"6_[1-9]|x|{T1}|Unknown|Unknown|00:00:00|01:00:00|2|PENDING|None assigned",
        f"7|x|{T1}|{T1}|Unknown|00:05:00|01:00:00|2|RUNNING|n[1-2]",
        f"8|x|{T1}|{T1}|{T1}|00:00:00|01:00:00|1|FAILED|n3",
        f"9|x|{T1}|{T1}",
    ]
)


def test_every_sacct_record_is_replayed_or_counted(read):
    log = read(SACCT)
    assert essence(log) == [
        ("1", 1024, 93784, 172800),
        ("2_7", 1536, 600, 600),
        ("3+0", 2, 330, 330),
        ("8", 1, 0, 3600),
    ]
    assert [job.logged_start - job.submit for job in log.jobs] == [60, 60, 0, 0]
    assert log.jobs[2].hostlist == "n[1,5]"
    assert log.skipped == {
        "job step": 1,
        "duplicate": 1,
        "never started": 3,
        "still running": 1,
        "unreadable": 1,
    }


@pytest.mark.parametrize(
    "export",
    [
        f"NodeList|End|Start|Submit|JobIDRaw\nn[1-4]|{T1}|{T0}|{T0}|1\n",
        "JobID|Submit|ElapsedRaw|TimelimitRaw|AllocNodes|\n1|1740816000|60|1|4|\n",
        f"jobid|submit|elapsed|AllocCPUS\n1|{T0}|01:00|128\n",
        f"JobID|Submit|Elapsed|NNodes|NCPUS\n1|{T0}+00:00|01:00|4|7\n",
        f"JobID|JobName|Submit|Elapsed|Constraints|NNodes\n1|a|b|{T0}|01:00|[d0|d1|d2]|4\n",
        f'JobID,NodeList,Submit,Elapsed,NNodes\n1,"n[1,3-5]",{T0},0:01:00,4.0\n',
        f"JobID,NodeList,Submit,Elapsed,NNodes\n1,n[1,3-5],{T0},0:01:00,4\n",
        "Jobs in March\n\nJob ID;Submit;Elapsed;NNodes\n1; 2025-03-01 08:00; 00:01:00; 4\n;;;\n",
        f'"JobID"\t"Submit"\t"Elapsed"\t"NNodes"\n"1"\t"{T0}"\t"00:01:00"\t"4"\n',
        f"$ sacct -P -o JobID,Submit,Elapsed,NNodes\nJobID|Submit|Elapsed|NNodes\n1|{T0}|01:00|4\n",
        f"JobID|Submit|Elapsed|SubmitLine|NNodes\n1|{T0}|01:00|a\nsacct -o End,Start,State\nb|4\n",
        f"JobID|Submit|Elapsed|NNodes\nNNodes|JobID|Submit|Elapsed\n4|1|{T0}|01:00\n",
    ],
)
def test_other_columns_and_separators_give_the_same_job(read, export):
    log = read(export, cores_per_node=32)
    assert (essence(log), log.jobs[0].submit, log.skipped) == ([("1", 4, 60, 60)], 1740816000, {})


@pytest.mark.parametrize("separator", [",", ".", " ", "\N{NO-BREAK SPACE}"])
def test_whole_numbers_may_group_their_thousands(read, separator):
    row = "1|2025/03/01 08:00:00|93_784|2_880|1_024".replace("_", separator)
    log = read(f"JobID|Submit|ElapsedRaw|TimelimitRaw|NNodes\n{row}")
    assert essence(log) == [("1", 1024, 93784, 172800)]


SAVED = {
    "gzip": gzip.compress,
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "no last newline": bytes.rstrip,
    "latin-1": lambda data: data.replace(b"|x|", b"|\xe9|").replace(b"Max", b"\xe9"),
}


@pytest.mark.parametrize("content", [SWF, SACCT], ids=["swf", "sacct"])
@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_the_way_a_log_is_saved_changes_nothing(read, content, save):
    clean, saved = read(content), read(save(content.encode()))
    assert (saved.jobs, saved.skipped) == (clean.jobs, clean.skipped)


@pytest.mark.parametrize(
    "export, cause",
    [
        ("JobID|Elapsed|NNodes\n1|01:00|4\n", "no column Submit"),
        (f"JobID|Submit|Start|NNodes\n1|{T0}|{T0}|4\n", "no column Elapsed"),
        (f"JobID|Submit|Elapsed\n1|{T0}|01:00\n", "no column NNodes"),
        (f"1|{T0}|01:00|4\n", "needs a header"),
        ("JobID    Elapsed\n-------- --------\n1        01:00\n", "needs a header"),
        ("JobID|Submit|Elapsed|NNodes\n1|01/02/2025 08:00|01:00|4\n", "line 2: cannot read '01/02"),
        ("JobID|Submit|Elapsed|NNodes\n1|2025-03-01|01:00|4\n", "as Submit"),
        (f"JobID|Submit|Elapsed|NNodes\n1|{T0}|0.25|4\n", "'0.25' as Elapsed"),
        ((DATA / "sacct.json").read_text(), "this is JSON or YAML"),
        ('{"jobs": [{"JobID": 1, "Submit": 2}]}', "this is JSON or YAML"),
        ("---\njobs:\n- job_id: 1\n", "this is JSON or YAML"),
        (f"JobID,Submit,Elapsed,NNodes\n1,{T0},2:30,4\n", "may be hours and minutes"),
        ("JobID|Submit|Elapsed|NNodes\n1|2025-03-01 08:00|02:30|4\n", "may be hours and minutes"),
        (f"JobID|Submit|Start|End|Elapsed|NNodes\n1|{T0}|{T0}|{T1}|5:00:00|4\n", "is longer than"),
        (f"JobID|Submit|Elapsed|JobName|NNodes|Comment\n1|{T0}|01:00|a|2|4|b\n", "has 7"),
        (f"JobID|Submit|Elapsed|NNodes\n1.0|{T0}|01:00|4\n", "a JobID with a dot"),
    ],
)
def test_an_export_that_will_not_do_gets_the_command_that_would(read, export, cause):
    with pytest.raises(InputError, match=r"sacct -a -X -P -D .*JobID,Submit,") as refusal:
        read(export)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "holds no records"),
        (HEADER, "holds no records"),
        (swf(used=9999), "--cores-per-node or --scale"),
        (swf().replace(" ", ","), "line 1: an SWF record has 18 fields"),
        (swf(run="1,5"), "cannot read '1,5' as a run time"),
        (f"JobID|Submit|Elapsed|NNodes\n1|{T0}|01:00|1.000\n", "write a whole number"),
        (SACCT.encode("utf-16"), "UTF-16 text; save it as UTF-8"),
        (lzma.compress(SWF.encode()), "an xz file; unpack it"),
        (gzip.compress(SWF.encode())[:-20], "gzip file is damaged"),
        (gzip.compress(b"1" * (2 << 20)), "past the limit of 1 MiB"),
    ],
    ids=range(10),
)
def test_a_log_with_nothing_to_replay_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content)
    assert "/log: " in str(refusal.value)


def test_a_log_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(log_module, "MAX_LINES", 30)
    monkeypatch.delattr(log_module, "read_swf")  # no line is parsed first
    with pytest.raises(InputError, match="past the limit of 30 lines"):
        read(swf() * 31)


@pytest.mark.parametrize(
    "name, jobs",
    [
        ("pipe-in-command.sacct", [("101", 16, 3600, 7200), ("102", 4, 1800, 7200)]),
        ("newline-in-command.sacct", [("201", 16, 3600, 7200), ("202", 4, 1800, 7200)]),
        ("caret-delimiter.sacct", [("301", 16, 3600, 3600)]),
        ("comma-delimiter.sacct", [("401", 16, 3600, 3600)]),
        ("extra-columns.swf", [("1", 8, 600, 900), ("2", 4, 300, 900)]),
        ("elapsed-hmm.csv", [("1", 4, 9000, 14400)]),
    ],
)
def test_awkward_logs_are_read_whole(name, jobs):
    log = read_log(DATA / name, 512)
    assert (essence(log), log.skipped) == (jobs, {})


VALUES = {
    **{"Submit": T0, "Elapsed": "00:01:00", "Timelimit": "00:02:00", "NNodes": "4"},
    **{"NodeList": "n[1,3],m[4-5]", "State": "COMPLETED", "ReqTRES": "cpu=4,node=4", "UID": "7"},
}


@pytest.mark.parametrize("separator", ["|", ",", "^|^", "@", "\t"])
@pytest.mark.parametrize(
    "columns",
    [
        "JobID JobName Submit Elapsed NNodes SubmitLine Timelimit UID WorkDir",
        "UID Comment Elapsed JobID JobName NNodes NodeList State Submit SubmitLine Timelimit",
        "JobID Submit Elapsed Timelimit NNodes NodeList ReqTRES SubmitLine",
    ],
)
@pytest.mark.parametrize(
    "text", ["a | b || c", "x,y@z\t^|^", "cd a\n\n# b | c\nd |\n e", "|" * 300]
)
def test_free_text_may_hold_separators_and_line_breaks(read, separator, columns, text):
    names = columns.split()
    rows = [[(VALUES | {"JobID": job}).get(name, text) for name in names] for job in "12"]
    log = read("".join(separator.join(row) + "\n" for row in [names, *rows]))
    assert (essence(log), log.skipped) == ([("1", 4, 60, 120), ("2", 4, 60, 120)], {})


def test_a_step_with_separators_in_its_command_is_still_a_step(read):
    rows = [f"1|{T0}|01:00|2|a || b|05:00", f"1.0|{T0}|01:00|2|a || b|"]
    log = read("\n".join(["JobID|Submit|Elapsed|NNodes|SubmitLine|Timelimit", *rows]))
    assert (essence(log), log.skipped) == ([("1", 2, 60, 300)], {"job step": 1})


def test_a_name_that_opens_a_line_with_a_quote_hides_no_job(read):
    rows = [f"{name}|{id}|2025-01-01T00:00:00|00:10|4" for id, name in enumerate(["a", '"b', '"c'])]
    log = read("\n".join(["JobName|JobID|Submit|Elapsed|NNodes", *rows]))
    assert [job.id for job in log.jobs] == ["0", "1", "2"] and not log.skipped


def test_a_damaged_record_takes_no_other_with_it(read):
    rows = [f"1|{T0}|cut", f"2|{T0}|a\nb|01:00|2", "3|never|a|01:00|3", f"4|{T0}|a|01:00|4", "Sum"]
    log = read("\n".join(["JobID|Submit|SubmitLine|Elapsed|NNodes", *rows]))
    assert (essence(log), log.skipped) == ([("2", 2, 60, 60), ("4", 4, 60, 60)], {"unreadable": 3})


def test_every_run_of_a_requeued_job_is_replayed(read):
    first = f"7|x|{T0}|{T0}|{T1}|00:01:00||2|REQUEUED|n[1-2]\n"
    second = f"7|x|{T1}|{T1}|{T2}|1-02:03:04||2|FAILED|n[3-4]\n"
    assert [job.run_time for job in read(HEADER + first + second).jobs] == [60, 93784]


def test_more_numbers_than_other_swf_records_have_are_not_extra_columns(read):
    assert essence(read(swf(1).strip() + " 5\n" + swf(2).strip() + " 6")) == [
        ("1", 4, 10, 10),
        ("2", 4, 10, 10),
    ]
    log = read(swf(1, run="3 600") + swf(2))
    assert (essence(log), log.skipped) == ([("2", 4, 10, 10)], {"unreadable": 1})


@pytest.mark.parametrize("hostlist", ["n1", "a,b[001,003-009],c", "r[0-1]_b[0-2] x", "n[1-2]-ib"])
def test_hosts_are_counted_as_they_expand(hostlist):
    assert count_hosts(hostlist) == len(expand(hostlist))


def test_a_huge_node_list_is_never_spelt_out(read):
    assert read_log(DATA / "huge-nodelists.sacct", 512).skipped == {"larger than the machine": 100}
    huge = "n[0-999999999999999]"  # spelling it out would be refused
    log = read(f"JobID|Submit|Elapsed|NNodes|NodeList\n1|{T0}|01:00|4|{huge}\n2|{T0}|01:00||{huge}")
    assert ([job.id for job in log.jobs], log.skipped) == (["1"], {"larger than the machine": 1})


@pytest.mark.parametrize("name", ["documented", "documented-26.05", "duplicates-eligible-ncpus"])
def test_the_exports_of_a_real_slurmdbd_are_read_whole(name):
    path = DATA / f"{name}.sacct.gz"
    log, rows = read_log(path, 64), gzip.decompress(path.read_bytes()).splitlines()[1:]
    assert (len(log.jobs), log.skipped) == (len(rows), {})
