"""Recorded forwarding tables, whole and spoilt; and the files that `discover` writes."""

import errno
import gzip
import json
import os
import re
import tomllib
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pytest

import hxalloc
from hxalloc import HyperX, InputError
from hxalloc._discover import routes
from hxalloc._network.machine_file import load_machine

DATA = Path(__file__).parent / "data"
DUMP, TABLES = DATA / "4x4-minhop.ibnetdiscover.gz", DATA / "4x4-minhop.lfts.gz"
TEXT = gzip.decompress(TABLES.read_bytes()).decode()
BLOCKS = re.split(r"(?=Unicast lids)", TEXT)[1:]


@pytest.fixture(scope="module")
def found():
    return hxalloc.discover(DUMP, tables=TABLES)


def with_entry(text, switch, node, port):
    """The tables, with one switch's port for one node changed."""
    entry = rf"(sw-{switch}:[^\n]*\):\n.*?0x\w{{4}}) \d+(?= [^\n]*'{node} )"
    return re.sub(entry, rf"\1 {port:03}", text, count=1, flags=re.DOTALL)


def renumber_lids(text):
    return re.sub(r"(?m)^0x(\w{4})", lambda lid: f"0x{500 - int(lid[1], 16):04x}", text)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        (DATA / "4x4-minhop.dump_fts.gz").read_bytes(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace(" ", "\t").replace("\n", " \n\n  ").encode(),
        TEXT.upper().encode(),
        re.sub(" #.*", "", TEXT).encode(),
        renumber_lids(TEXT).encode(),
        f"ibwarn: [47] mad_rpc: _do_madrpc failed\n{TEXT}".encode(),
        f"{TEXT}Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid 0x200000\n0xc000 x".encode(),
    ],
    ids=["plain", "dump_fts", "windows", "pasted", "upper", "bare", "new LIDs", "warned", "mcast"],
)
def test_tables_as_people_save_them(found, data):
    assert hxalloc.discover(DUMP, tables=BytesIO(data)).machine == found.machine


BACK_AND_FORTH = with_entry(with_entry(TEXT, "0-1", "n004", 3), "0-0", "n004", 3)
SPOILT = {
    "loop": (BACK_AND_FORTH, r"for n004 go round in a loop: .*sw-0-0.*sw-0-1"),
    "hole": (with_entry(TEXT, "0-0", "n004", 255), r"sw-0-0.* has no entry for n004"),
    "no cable": (with_entry(TEXT, "0-0", "n004", 30), r"sw-0-0.* for n004 out of port 30"),
    "to a host": (with_entry(TEXT, "0-0", "n004", 1), r"sw-0-0.* for n004 out of port 1,"),
    "last hop": (with_entry(TEXT, "0-0", "n000", 2), r"sw-0-0.* n000 out of port 2, but it is on"),
    "cut short": ("".join(BLOCKS[:-1]), r"sw-3-3.* has no table, so nothing reaches n030"),
    "other switches": (TEXT.replace("000002000", "000007000"), r"sw-0-0.*n000.*another fabric"),
    "other hosts": (TEXT.replace("000001000", "000007000"), r"sw-0-0.*no entry for n000"),
    "twice": (TEXT * 2, r"line \d+ starts a second table"),
    "lost heading": (BLOCKS[0] + BLOCKS[1].partition("\n")[2], "line 51 gives a switch a second"),
    "cut line": (TEXT[: TEXT.index("0x0005") + 6], "line 6 is not a LID and a port"),
    "no tables": (gzip.decompress(DUMP.read_bytes()).decode(), "give opensm-lfts.dump"),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_spoilt_tables_are_refused_with_the_switch_and_the_destination(tmp_path, fault):
    text, message = SPOILT[fault]
    (tmp_path / "routes.txt").write_text(text)
    with pytest.raises(InputError, match=f"routes.txt: .*{message}"):
        hxalloc.discover(DUMP, tables=tmp_path / "routes.txt")


def test_only_the_routes_between_the_nodes_matter():
    tables = BytesIO(SPOILT["hole"][0].encode())
    assert len(hxalloc.discover(DUMP, tables=tables, only="n[000-003]").machine.nodes) == 4


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(routes, "MAX_TABLES_BYTES", 1 << 20)
    with pytest.raises(InputError, match="past the limit of 1 MiB"):
        hxalloc.discover(DUMP, tables=BytesIO(gzip.compress(b"x" * (2 << 20))))


def test_hosts_whose_packets_cross_a_storage_switch_go_with_it_unless_asked_for():
    dump, tables = (DATA / f"4x4-storage-switch-minhop.{e}.gz" for e in ("ibnetdiscover", "lfts"))
    compute = hxalloc.discover(dump, tables=tables)
    assert compute.machine.topology == HyperX([4, 4], 2)
    assert "login[1-2],mds01,oss[01-04]" in " ".join(compute.remarks)
    with_login = hxalloc.discover(dump, tables=tables, only="n[000-031],login1")
    assert str(with_login.machine.topology) == "a graph of 17 switches and 50 cables"


def test_another_routing_may_be_tried_on_a_machine_with_tables(found):
    machine = hxalloc.discover(DUMP, tables=TABLES, routing="ugal").machine
    assert (found.machine.routing, machine.routing) == ("tables", "ugal")
    assert machine.tables == found.machine.tables
    with pytest.raises(InputError, match="give --tables"):
        hxalloc.discover(DUMP, routing="tables")


def test_stored_tables_of_format_1_still_open(found):
    bare = replace(found.machine, hardware=None, switches={})
    assert load_machine(DATA / "format-1-tables.toml") == bare


def test_a_printed_file_holds_its_tables(found):
    assert tomllib.loads(found.to_toml())["tables"] == found.to_dict()["tables"]
    assert load_machine(tomllib.loads(found.to_toml())) == found.machine


@pytest.mark.parametrize("name", ["site.toml", "site.json"])
def test_the_command_writes_files_that_can_move_together(cli, tmp_path, found, name):
    done = cli("discover", DUMP, "--tables", "-", "--out", tmp_path / "new" / name, input=TEXT)
    assert (done.returncode, done.stdout) == (0, "")
    folder = (tmp_path / "new").rename(tmp_path / "moved")
    assert {path.name for path in folder.iterdir()} == {name, "site.tables.json.gz"}
    assert load_machine(folder / name) == found.machine


def test_saving_again_keeps_the_owners_settings(tmp_path, found):
    path = tmp_path / "machine.toml"
    path.write_text(
        hxalloc.discover(DUMP, only="n000").to_toml() + "[router]\nvirtual_channels = 6\n"
    )
    found.save(path)
    machine = load_machine(path)
    assert (machine.nodes, machine.tables) == (found.machine.nodes, found.machine.tables)
    assert machine.router.virtual_channels == 6


def test_a_file_is_not_replaced_by_one_that_its_kept_faults_would_break(tmp_path, found):
    path = tmp_path / "machine.toml"
    path.write_text('fail = "n003"\n' + hxalloc.discover(DUMP).to_toml())
    found.save(path)
    before = path.read_text()
    assert load_machine(path).lost_nodes == {"n003"}
    with pytest.raises(InputError, match=r"does not fit the new dump.*no switch or host 'n003'"):
        hxalloc.discover(DUMP, only="n[000-002]").save(path)
    assert path.read_text() == before


@pytest.mark.parametrize(
    "content",
    [TEXT.encode(), DUMP.read_bytes(), json.dumps({"topology": {}, "jobs": []}).encode()],
    ids=["tables", "dump", "scenario"],
)
def test_no_other_file_is_replaced(tmp_path, found, content):
    (tmp_path / "precious").write_bytes(content)
    with pytest.raises(InputError, match=r"precious: .*would be lost"):
        found.save(tmp_path / "precious")
    with pytest.raises(InputError, match="not a plain file"):
        found.save(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_full_disk_leaves_both_old_files(tmp_path, found, monkeypatch):
    hxalloc.discover(DUMP, tables=TABLES, only="n[000-003]").save(tmp_path / "machine.toml")
    before, synced = {path: path.read_bytes() for path in tmp_path.iterdir()}, []

    def fill_up_at_the_second(file):
        synced.append(file)
        if len(synced) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up_at_the_second)
    with pytest.raises(OSError, match="No space left"):
        found.save(tmp_path / "machine.toml")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_tables_do_not_replace_an_input_that_bears_their_name(tmp_path):
    (tables := tmp_path / "site.tables.json.gz").write_bytes(TABLES.read_bytes())
    with pytest.raises(InputError, match="would replace this other file"):
        hxalloc.discover(DUMP, tables=tables).save(tmp_path / "site.toml")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [TABLES.read_bytes()]
