import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hxalloc import InputError
from hxalloc._network.hostlist import compress, expand, name_order

numbers = st.builds(str.zfill, st.integers(0, 120).map(str), st.integers(0, 4))
prefixes = st.sampled_from(["n", "b04-", "rack0_n", "x.y", "0", ""])
names = st.builds("{}{}{}".format, prefixes, numbers, st.sampled_from(["", "", "", "-ib"]))
ranges = numbers | st.builds(lambda n, more: f"{n}-{int(n) + more}", numbers, st.integers(0, 3))
bracketed = st.builds(
    "{}[{}]".format, prefixes, st.lists(ranges, min_size=1, max_size=3).map(",".join)
)
items = names | st.lists(bracketed, min_size=1, max_size=4).map("".join)
hostlists = st.builds(
    str.join, st.sampled_from([",", " ", ", ", "\t"]), st.lists(items, max_size=4)
)
runs_of_names = st.lists(items, max_size=4).map(",".join).map(expand)


@pytest.fixture(scope="module")
def scontrol(tmp_path_factory):
    """`scontrol show hostnames`, which needs no controller. None where it refuses."""
    if not shutil.which("scontrol") and not os.environ.get("CI"):
        pytest.skip("scontrol is not installed")
    conf = tmp_path_factory.mktemp("slurm") / "slurm.conf"
    conf.write_text("ClusterName=test\nSlurmctldHost=localhost\n")

    def hostnames(text):
        environment = {**os.environ, "SLURM_CONF": str(conf)}
        command = ["scontrol", "show", "hostnames", text]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
        return None if "Invalid hostlist" in done.stdout + done.stderr else done.stdout.split()

    return hostnames


@pytest.mark.parametrize(
    "text",
    [
        "b04-[09-10]",
        "a,b[001,003],c",
        "rack[0-1]_blade[0-1]",
        "a[0-1]b[0-1]c[0-2]d[0-1]",
        "n[09-100]",
        "n[9-010]",
        "n[3,1,2,1],n1",
        "a b  c,,d,",
        "[1-3]",
        "",
    ],
)
def test_forms_in_use_expand_as_in_slurm(scontrol, text):
    assert expand(text) == scontrol(text)


@given(hostlists)
def test_any_hostlist_expands_as_in_slurm(scontrol, text):
    assert expand(text) == scontrol(text)


@given(runs_of_names)
def test_compressed_names_come_back_in_order(scontrol, hosts):
    assert expand(compress(hosts)) == hosts
    assert scontrol(compress(hosts)) == hosts


def test_a_run_longer_than_slurm_takes_is_split(scontrol):
    hosts = expand("n[1-70000]")
    assert compress(hosts) == "n[1-65536,65537-70000]"
    assert scontrol(compress(hosts)) == hosts


@pytest.mark.parametrize(
    "text", ["n[3-1]", "n[]", "n[-1]", "n[1,,2]", "n[a-c]", "n[[1]]", "n[0-5:2]"]
)
def test_what_slurm_refuses_is_refused(scontrol, text):
    assert scontrol(text) is None
    with pytest.raises(InputError, match="cannot read the hostlist"):
        expand(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n[1-2", "brackets do not pair up"),
        ("n1-2]", "brackets do not pair up"),
        ("n[1-]", "neither a number nor a range"),
        ("n[1, 2]", "counts a space in brackets as a digit"),
        ("n\u200b1", "invisible character"),
        ("n" * 255 + "[1-2]", "255 characters at most"),
        ("n[0-999999999999]", "past the limit of 1,048,576 names"),
        ("a[0-999]b[0-999]c[0-999]", "past the limit"),
    ],
)
def test_slips_and_huge_lists_are_named(text, message):
    with pytest.raises(InputError, match=message):
        expand(text)


def test_text_may_follow_the_brackets_but_is_never_written_so():
    assert expand("n[1-2]-ib") == ["n1-ib", "n2-ib"]
    assert compress(["n1-ib", "n2-ib"]) == "n1-ib,n2-ib"


def test_compression_is_as_short_as_slurms():
    text = "n[08-10,011,1-2],a,r0n[1-2],r1n1,n[99-101,5]"
    assert compress(expand(text)) == text


def test_names_sort_by_the_value_of_their_numbers():
    hosts = ["7", "n", "n2", "n10", "r2n11", "r10n1"]
    assert sorted(set(hosts), key=name_order) == hosts != sorted(hosts)


def test_lines_are_separate_hostlists():
    assert expand("a1\r\nb[1-2]\n") == ["a1", "b1", "b2"]
