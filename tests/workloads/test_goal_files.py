"""Reading GOAL schedules."""

import gzip
import re
from graphlib import TopologicalSorter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workloads.jobs import application

from hxalloc import InputError, simulate
from hxalloc._workloads.recorded.goal import Action, read_goal

SEND, RECEIVE, CALC = Action.SEND, Action.RECEIVE, Action.CALC
TRACE = """num_ranks 4
rank 2 {
l1: recv 64b from -1 tag -1 nic 1
l2: calc 5 cpu 3
l2 requires l1
send 0b to 3
}
rank 0 {
l2 irequires l1
l2: calc 500
l1: send 64b to 2 tag 4000000000 cpu 1 nic 2
}
"""


def read(folder, content):
    path = folder / "trace.goal"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_goal(path)


def meaning(schedule):
    fields = ("rank", "kind", "amount", "peer", "tag", "cpu"), ("before", "after", "on_start")
    return [np.column_stack([getattr(schedule, f) for f in each]).tolist() for each in fields]


def test_operations_are_sorted_by_rank_and_keep_their_edges_and_lines(tmp_path):
    schedule = read(tmp_path, TRACE)
    assert (schedule.path, schedule.ranks) == (tmp_path / "trace.goal", 4)
    assert meaning(schedule) == [
        [
            [0, CALC, 500, 0, 0, 0],
            [0, SEND, 64, 2, 1, 1],
            [2, RECEIVE, 64, -1, -1, 0],
            [2, CALC, 5, 0, 0, 3],
            [2, SEND, 0, 3, 0, 0],
        ],
        [[2, 3, False], [1, 0, True]],
    ]
    assert schedule.line.tolist() == [10, 11, 3, 4, 6]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TRACE.encode(), mtime=0),
        "\ufeff" + TRACE.replace("\n", "\r\n"),
        TRACE.upper().rstrip(),
        TRACE.replace(" ", " \t").replace("\n", " \n\n  "),
        TRACE.replace(": ", ":").replace("64b", "64 b").replace(" {", "{"),
        TRACE.replace(" {", "\n{"),
        TRACE.replace("{\n", "{ ").replace("\n}\n", " } "),
        TRACE.replace("\n", " // calc 1 } /* \n"),
        TRACE.replace("\n", " /* // } \n calc 1 \n */ "),
        TRACE.replace("calc ", "calc/* 1 *//*/ 2 */"),
        TRACE.replace("l1", "send_1").replace("l2", "rank2"),
        *(TRACE.replace("-1", str(2**bits - 1)) for bits in (32, 64)),
        TRACE.replace("4000000000", str(2**64 - 1)),
        TRACE + "rank 1 {\n}\n",
        b"// caf\xe9\n" + TRACE.encode(),
    ],
)
def test_a_schedule_reads_the_same_however_it_was_typed(tmp_path, content):
    assert meaning(read(tmp_path, content)) == meaning(read(tmp_path, TRACE))


def block(*statements):
    """Its statements begin at line 3."""
    return "\n".join(["num_ranks 2", "rank 0 {", *statements, "}", ""])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: expected `num_ranks N`"),
        ("\nrank 0 {\n}", "line 2: expected `num_ranks N`"),
        ("num_ranks 0", "line 1: num_ranks must be from 1"),
        ("num_ranks 1048577", "line 1: num_ranks must be from 1 to the limit"),
        (block(), "it has no operations"),
        (block() + "calc 1", "line 4: expected a block"),
        (block() + "rank 2 {}", "line 4: rank 2 is out of range"),
        (block() + "rank 0 {}", "line 4: rank 0 has a block at line 2"),
        (block() + "rank 1\ncalc 1", "line 4: the block needs a brace"),
        (block() + "rank 1 {\ncalc 1", "line 4: the block of rank 1 never ends"),
        (block("calc 1", "rank 1 {"), "line 2: the block of rank 0 never ends"),
        (block("/* calc 1"), "line 3: this comment never ends"),
        (block("send 64 to 1"), "line 3: cannot read 'send 64 to 1'; .* as `l1: send 64b to"),
        (block("send 64b from 1"), "line 3: cannot read"),
        (block("recv 64b from 1 tag -2"), "line 3: cannot read"),
        (block("calc 1.5"), "line 3: cannot read"),
        (block("calc 1 000"), "line 3: cannot read"),
        (block("calc -1"), "line 3: cannot read"),
        (block("calc 1 tag 2"), "line 3: cannot read"),
        (block("calc 1 calc 2"), "line 3: cannot read"),
        (block("calc " + "9" * 5000), "line 3: cannot read"),
        (block("calc 1" + "0" * 16), "line 3: 10,000,000,000,000,000 is past the limit"),
        (block("send 1b to 2"), "line 3: rank 2 is out of range"),
        (block("send 1b to -1"), "line 3: rank -1 is out of range"),
        (block("send 1b to 1 tag -1"), "line 3: only a receive may have any tag"),
        (block(f"send 1b to 1 tag {2**64}"), "line 3: the tag .* has more than 64 bits"),
        (
            block(f"send 1b to 0 tag {2**63 + 1}", f"recv 1b from 0 tag {2**63}"),
            f"line 4: nothing matches this receive, .* with tag {2**63}",
        ),
        (block("recv 1b from -2"), "line 3: rank -2 is out of range"),
        (block("a: calc 1", "a: calc 2"), "line 4: the label 'a' is also at line 3"),
        (block("a: calc 1", "a requires b"), "line 4: unknown label 'b'"),
        (block("a: calc 1") + "rank 1 {\nb: calc 1\na requires b\n}", "line 7: unknown label 'a'"),
        (block("a: calc 1", "a irequires a"), "line 4: this dependency closes a cycle;"),
        (
            block("a: calc 1", "b: calc 1", "a requires b", "b irequires a"),
            "line 5: this dependency closes a cycle with line 6;",
        ),
        (
            block("send 1b to 0 tag 1", "recv 1b from 0 tag 2"),
            "line 4: nothing matches this receive, .* to rank 0 from rank 0 with tag 2",
        ),
        (block("send 1b to 0", "recv 1b from 0", "recv 1b from 0"), "line 5: nothing matches"),
        (
            block("send 1b to 0", "recv 1b from -1 tag -1", "recv 1b from 0"),
            "line 4: nothing matches .* from any rank with any tag",
        ),
        (b"\x01\0\0\0", "this is a binary file"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_bad_schedule_is_refused_by_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"^{re.escape(str(tmp_path))}/trace.goal: {message}"):
        read(tmp_path, content)


def columns(rows, count):
    return np.array(rows, np.int64).reshape(-1, count).T


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=8))
def test_a_cycle_is_found_exactly_when_there_is_one(tmp_path_factory, edges):
    lines = [f"l{label}: calc 1" for label in range(7)]
    lines += [f"l{later} requires l{earlier}" for earlier, later in edges]
    sorter = TopologicalSorter()
    try:
        read(tmp_path_factory.getbasetemp(), block(*lines))
    except InputError as error:
        named = re.findall(r"\d+", str(error).partition("trace.goal")[2])
        cycle = [edges[int(line) - 10] for line in named]
        assert {earlier for earlier, _ in cycle} == {later for _, later in cycle} != set()
    else:
        for earlier, later in edges:
            sorter.add(later, earlier)
        sorter.prepare()


def matchable(sends, receives):
    return any(
        all(
            wanted in (sent, -1)
            for send, receive in zip(chosen, receives, strict=True)
            for sent, wanted in zip(send, receive, strict=True)
        )
        for chosen in permutations(sends, len(receives))
    )


def schedule_of(sends, receives):
    """Both are rows of the receiver, the source and the tag. Ranks 2 and 3 receive."""
    blocks = [[], [], [], []]
    for target, source, tag in sends:
        blocks[source].append(f"send 1b to {2 + target} tag {tag}")
    for target, source, tag in receives:
        blocks[2 + target].append(f"recv 1b from {source} tag {tag}")
    lines = ("\n".join([f"rank {r} {{", "calc 1", *own, "}"]) for r, own in enumerate(blocks))
    return "\n".join(["num_ranks 4", *lines])


def test_receives_are_refused_exactly_when_no_matching_serves_them_all(tmp_path):
    random, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        sends = random.integers(0, [2, 2, 3], (random.integers(7), 3)).tolist()
        receives = random.integers([0, -1, -1], 2, (random.integers(5), 3)).tolist()
        verdicts.append(matchable(sends, receives))
        if verdicts[-1]:
            read(tmp_path, schedule_of(sends, receives))
        else:
            assert_is_refused(tmp_path, schedule_of(sends, receives))
    assert 60 < sum(verdicts) < 240


def assert_is_refused(folder, content, **keys):
    (path := folder / "trace.goal").write_text(content)
    with pytest.raises(InputError, match=r"trace.goal: line \d+: nothing matches this receive"):
        simulate(application({"kind": "goal", "file": path}) | keys)


@pytest.mark.parametrize("model", ["flow", "packet"])
def test_any_source_and_any_tag_may_want_the_same_message(tmp_path, model):
    content = schedule_of([(0, 0, 5), (0, 1, 6)], [(0, -1, 5), (0, 0, -1)])
    assert_is_refused(tmp_path, content, model=model)
