import re

import pytest

from hxalloc._slurm.choice import refuse_unsuited, satisfying
from hxalloc._slurm.cluster import is_free
from hxalloc._slurm.options import (
    Unplaceable,
    read_command_line,
    refuse_foreign_directives,
    script_options,
)


@pytest.mark.parametrize(
    "line",
    [
        "-N 64 job.sh",
        "-N64 job.sh",
        "-QvN64 job.sh",
        "-QN 64 job.sh",
        "--nodes 64 job.sh",
        "--nodes=2 --nodes=64 job.sh",
        "-J -N2 -N64 job.sh",
        "--exclusive --nice -k -N64 job.sh",
        "--part all -N64 -- job.sh",
        "--tres-per-task gres/gpu=1 --extra x --container-id x --tres-bind x -N64 --stepmgr job.sh",
        "-N64 --mem-update 1 --oom-kill-step job.sh",
        "-N64 --resv-ports job.sh",
        "--plugin-flag --plugin-option=1 -N64 job.sh",
    ],
)
def test_options_end_at_the_script(line):
    words = [*line.split(), "-N", "3", "--machine", "theirs"]
    read = read_command_line(words)
    assert read.options["nodes"] == "64"
    assert read.operands == ["job.sh", "-N", "3", "--machine", "theirs"]
    assert (read.arguments, read.ours, read.unknown) == (words, {}, None)


@pytest.mark.parametrize("ours", [["--machine", "m.toml"], ["--machine=m.toml"]])
def test_only_our_own_option_is_taken_out(ours):
    read = read_command_line(["-J", "--machine", *ours, "--wrap", "a  'b'"])
    assert read.ours == {"--machine": "m.toml"}
    assert read.arguments == ["-J", "--machine", "--wrap", "a  'b'"]


def test_an_unknown_option_before_a_word_is_not_guessed_at():
    assert read_command_line(["--image", "alpine", "job.sh"]).unknown == "--image"


def test_directives_end_at_the_first_command():
    script = b"""#!/bin/sh
# caf\xe9
#SBATCH -N 8 -J "two words" # -N 9

##SBATCH -N 10
  #SBATCH -N 11
#SBATCH --constraint='a|b'
srun true
#SBATCH -N 12
"""
    assert script_options(script) == {"nodes": "8", "job-name": "two words", "constraint": "a|b"}


@pytest.mark.parametrize("line", ["#SBATCH hetjob", "#SBATCH -J 'open"])
def test_odd_directives_are_left_to_slurm(line):
    with pytest.raises(Unplaceable):
        script_options(f"#!/bin/sh\n#SBATCH -N2\n{line}\n".encode())


@pytest.mark.parametrize("constraint", ["a*2", "[a*1&b*1]", "((a))", "a&", "[a|b]"])
def test_constraints_that_count_or_nest_are_left_to_slurm(constraint):
    with pytest.raises(Unplaceable):
        satisfying(constraint, {"n0": {"a"}})


@pytest.mark.parametrize("line", ["#PBS -l nodes=n001+n002", "#PBS -N a -h", "#BSUB -m n001"])
def test_lines_for_other_schedulers_may_name_nodes(line):
    harmless = b"#!/bin/sh\n#PBS -N name -j oe\n#PBS -l walltime=1:00:00\ntrue\n"
    refuse_foreign_directives(harmless)
    with pytest.raises(Unplaceable, match=re.escape(line)):
        refuse_foreign_directives(harmless + line.encode())


@pytest.mark.parametrize(
    "option",
    ["--segment 8", "-m arbitrary", "--deadline=noon", "-I", "-I5", "-N8,16", "--external"],
)
def test_a_job_that_a_node_list_could_harm_is_left_to_slurm(option):
    with pytest.raises(Unplaceable):
        refuse_unsuited(read_command_line(["-N64", *option.split()]).options)


def test_only_harmless_flags_leave_an_idle_node_free():
    assert all(map(is_free, ["idle", "idle+cloud+powered_down", "idle+dynamic_norm"]))
    assert not any(
        map(is_free, ["mixed", "idle+cloud+drain", "idle+powering_down", "idle+planned"])
    )
