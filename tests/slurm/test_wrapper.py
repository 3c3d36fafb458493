import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from functools import partial

import pytest
from slurm.controller import PREEMPTING, Controller, numbers, until, well_placed

from hxalloc._slurm.choice import satisfying
from hxalloc._slurm.commands import listing

UNPINNED = "(null)"
WRAP = "--wrap=true"
# Takes the first of the nodes that the wrapper is about to ask for.
RIVAL = (
    f"{shutil.which('salloc')} --no-shell -Q -J rival "
    '-w "$(scontrol show hostnames "${1#*=}" | head -1)"'
)


def start(slurm, *arguments, variables=None, **options):
    return subprocess.Popen(
        slurm.hxalloc(*arguments),
        env=slurm.environment | (variables or {}),
        cwd=slurm.folder,
        text=True,
        start_new_session=True,
        **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
        **options,
    )


def run(slurm, *arguments, stdin="", status=0, **options):
    process = start(slurm, *arguments, **options)
    output, remarks = process.communicate(stdin, timeout=120)
    assert process.returncode == status, remarks
    return output, remarks


def only_job(slurm, name="wrap"):
    (job,) = (job for job in slurm.jobs().values() if job["JobName"] == name)
    return job


def intercept(folder, program, before="", after=""):
    """Variables under which shell code runs around the real submission."""
    real = shlex.quote(shutil.which(program))
    shim = folder / program
    shim.write_text(
        f'#!/bin/sh\nreal={real}\n[ "$1" = --test-only ] && exec "$real" "$@"\n'
        f'{before}\n"$real" "$@"\nstatus=$?\n{after}\nexit $status\n'
    )
    shim.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_salloc_keeps_its_nodes_behind_a_job_that_cannot_run(needs_slurm, tmp_path):
    limited = ["all Nodes=ALL Default=YES MaxNodes=256"]
    with Controller(tmp_path, scheduler="sched_min_interval=4000000", partitions=limited) as slurm:
        slurm.sbatch("-N300")
        slurm.nodes_of(slurm.sbatch("-N8"))  # after this pass, the next is 4 s away
        run(slurm, "salloc", "-N64", "--no-shell", "--job-name=ours")
        job = only_job(slurm, "ours")
    assert job["NodeList"] == job["ReqNodeList"]


def test_a_machine_file_with_other_names_is_not_taken_for_a_full_machine(slurm, tmp_path):
    other = tmp_path / "other.toml"
    other.write_text(slurm.machine.read_text().replace("n[", "x["))
    _, remarks = run(slurm, "sbatch", "--machine", other, "-N64", WRAP)
    assert "none of the machine file's nodes, such as 'x000'" in remarks
    assert only_job(slurm)["ReqNodeList"] == UNPINNED


def test_a_job_gets_a_diagonal_where_slurm_gives_a_row(slurm):
    assert not well_placed(slurm.nodes_of(slurm.sbatch("-N64")))
    slurm.clear()
    arguments = ("--parsable", "-N64", "-J", "$(x) ;", "--machine", slurm.machine, WRAP)
    output, remarks = run(slurm, "sbatch", *arguments, variables={"HXALLOC_MACHINE": "none"})
    ((job, record),) = slurm.jobs().items()
    assert output == f"{job}\n"
    assert record["JobState"] == "RUNNING" and well_placed(numbers(record["NodeList"]))
    assert slurm.run("squeue", "-h", "-j", job, "-o", "%j") == "$(x) ;\n"
    assert "omni-war routing" in remarks


def test_it_waits_for_a_scheduler_with_default_delays(needs_slurm, tmp_path):
    with Controller(tmp_path, scheduler=None, hardware=lambda _: "CPUs=4") as slurm:
        run(slurm, "sbatch", "-n128", "-c2", "--exclusive", WRAP)
        nodes = numbers(only_job(slurm)["NodeList"])
        assert len(nodes) == 64 and well_placed(nodes)


def test_line_overrides_variables_and_they_override_the_script(slurm):
    slurm.set_state("n[264-266]", "drain")
    script = "#!/bin/sh\n#SBATCH -N 2 -p all -C even\n#SBATCH -x n[280-287] -J piped\ntrue\n"
    variables = {"SBATCH_PARTITION": "upper", "SBATCH_CONSTRAINT": "odd", "SINFO_PARTITION": "x"}
    run(slurm, "sbatch", "-N32", stdin=script, variables=variables)
    job = only_job(slurm, "piped")
    nodes = numbers(job["NodeList"])
    assert job["ReqNodeList"] == job["NodeList"]
    assert (len(nodes), len({node // 8 for node in nodes})) == (32, 4)
    assert all(node >= 288 and node // 8 % 2 for node in nodes)
    assert slurm.run("scontrol", "write", "batch_script", job["JobId"], "-") == script


def test_a_script_file_keeps_its_own_arguments(slurm):
    (slurm.folder / "job.sh").write_text("#!/bin/sh\n#SBATCH --nodes=96\ntrue\n")
    run(slurm, "sbatch", "job.sh", "-N", "2")
    nodes = numbers(only_job(slurm, "job.sh")["NodeList"])
    assert len(nodes) == 96 and well_placed(nodes)


@pytest.mark.parametrize("constraint", ["odd|row1&row2", "row1,even", "row0|(row1&odd)"])
def test_constraints_mean_what_they_mean_to_slurm(slurm, monkeypatch, constraint):
    monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
    rows = listing("sinfo", ("NodeList", "features_act"), "--Node")
    ours = satisfying(constraint, {name: set(features.split(",")) for name, features in rows})
    theirs = slurm.nodes_of(slurm.sbatch("-N1-512", "-C", constraint))
    assert sorted(numbers(",".join(ours))) == theirs


@pytest.mark.parametrize(
    ("options", "required"),
    [
        ("-N64 --hold", UNPINNED),
        ("-N64 --array=1-2 --begin=now+1hour", UNPINNED),
        ("-N16 -w n003", "n003"),
        ("-N60-64", UNPINNED),
        ("-n1", UNPINNED),
        ("-n64 --overcommit", UNPINNED),
        ("-N64 --mem=1001", UNPINNED),  # only the last row has so much, as the dry run finds
    ],
)
def test_some_jobs_go_to_slurm_as_they_are(slurm, options, required):
    _, remarks = run(slurm, "sbatch", *options.split(), WRAP)
    assert "Slurm will choose" in remarks
    job = only_job(slurm)
    assert job["ReqNodeList"] == required
    assert (job["Reason"] == "JobHeldUser") == ("--hold" in options)


@pytest.mark.parametrize("program", ["sbatch", "salloc"])
def test_input_that_only_slurm_can_read_leaves_the_job_to_it(slurm, tmp_path, program):
    (tmp_path / "shunned").write_bytes(b"n000\n# caf\xe9\n")
    rest = WRAP if program == "sbatch" else "--no-shell"
    _, remarks = run(slurm, program, "-N64", "-Jours", f"--exclude={tmp_path}/shunned", rest)
    assert "Slurm will choose the nodes: --exclude: this is not UTF-8" in remarks
    job = only_job(slurm, "ours")
    assert (job["ReqNodeList"], job["ExcNodeList"]) == (UNPINNED, "n000")


def test_a_crash_of_the_placer_leaves_the_job_and_its_script_to_slurm(slurm):
    broken = "import hxalloc._slurm.choice as c; c.balanced = None; import hxalloc.__main__"
    script = "#!/bin/sh\n#SBATCH -N64 -J ours\ntrue\n"
    command = [sys.executable, "-c", broken, "slurm", "sbatch"]
    done = subprocess.run(
        command,
        env=slurm.environment,
        cwd=slurm.folder,
        input=script,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0 and "Slurm will choose the nodes: TypeError" in done.stderr
    job = only_job(slurm, "ours")
    assert job["ReqNodeList"] == UNPINNED
    assert slurm.run("scontrol", "write", "batch_script", job["JobId"], "-") == script


def test_on_a_full_machine_the_job_queues(slurm):
    slurm.nodes_of(slurm.sbatch("-N500", "-Jfiller"))
    run(slurm, "sbatch", "-N64", WRAP)
    job = only_job(slurm)
    assert (job["JobState"], job["ReqNodeList"]) == ("PENDING", UNPINNED)
    assert job["Priority"] != "0"


def test_a_refusal_is_slurms_own(slurm):
    _, remarks = run(slurm, "sbatch", "-N64", "--time=never", WRAP, status=255)
    assert "sbatch: error: Invalid --time" in remarks
    assert not slurm.jobs()


def test_without_a_machine_file_nothing_is_submitted(slurm):
    _, remarks = run(slurm, "sbatch", "-N1", WRAP, variables={"HXALLOC_MACHINE": ""}, status=2)
    assert "--machine" in remarks and "HXALLOC_MACHINE" in remarks
    assert not slurm.jobs()


def test_after_a_lost_race_the_job_takes_any_nodes(slurm, tmp_path):
    _, remarks = run(slurm, "sbatch", "-N64", WRAP, variables=intercept(tmp_path, "sbatch", RIVAL))
    job = only_job(slurm)
    assert job["ReqNodeList"] == UNPINNED and "queues as usual" in remarks
    assert len(slurm.nodes_of(job["JobId"])) == 64


def test_a_rival_with_the_very_same_nodes_does_not_fool_the_guard(slurm, tmp_path):
    twin = 'salloc --no-shell -Q -J twin "$1"; sleep 1'
    run(slurm, "sbatch", "-N64", WRAP, variables=intercept(tmp_path, "sbatch", twin))
    assert only_job(slurm)["ReqNodeList"] == UNPINNED


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_signal_leaves_a_job_pinned(slurm, tmp_path, number):
    # The signal strikes the whole process group just as the race has been lost.
    variables = intercept(tmp_path, "sbatch", RIVAL, f"kill -{number:d} 0; sleep 5")
    heeded = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # `pytest &` would ignore it
    process = start(slurm, "sbatch", "-N64", WRAP, variables=variables, preexec_fn=heeded)
    _, remarks = process.communicate(timeout=120)
    assert process.returncode in (-number, 128 + number) and "Traceback" not in remarks
    until(lambda: only_job(slurm)["ReqNodeList"] == UNPINNED)
    assert only_job(slurm)["Priority"] != "0"


def test_a_lost_race_evicts_nobody(needs_slurm, tmp_path):
    rival = f"case $1 in --nodelist=*) {RIVAL} -plow;; esac"
    with Controller(tmp_path / "slurm", **PREEMPTING) as slurm:
        run(slurm, "sbatch", "-N64", WRAP, variables=intercept(tmp_path, "sbatch", rival))
        until(lambda: slurm.preempted() or only_job(slurm)["JobState"] == "RUNNING")
        assert not slurm.preempted()
        run(slurm, "sbatch", "-N64", "-plow", "-Jharmless", WRAP)
        assert only_job(slurm, "harmless")["ReqNodeList"] != UNPINNED


def test_a_job_keeps_its_backfill_window(needs_slurm, tmp_path):
    """The head will take all but the first row, so only one long job fits beside it."""
    with Controller(tmp_path, scheduler="bf_interval=5") as slurm:
        slurm.allocate("-wn511", "-t60")
        slurm.sbatch("-N448", "-xn[000-063]", "-t60", "-Jhead")
        ours = start(slurm, "salloc", "--no-shell", "-N64", "-t600", "-Jours")
        until(lambda: len(slurm.jobs()) == 3)
        slurm.sbatch("-N64", "-t90", "-Jnext")
        until(lambda: sum(job["JobState"] == "RUNNING" for job in slurm.jobs().values()) == 2)
        state = only_job(slurm, "ours")["JobState"]
        ours.kill()
        ours.communicate()
    assert state == "RUNNING"


@pytest.mark.parametrize(
    ("reserved", "limit", "is_placed"),
    [("n[064-511]", 120, False), ("ALL", 30, True), ("ALL", 60, False)],
    ids=["only other nodes suit it", "time to spare", "no time for a lost race"],
)
def test_a_job_keeps_its_window_before_a_reservation(
    needs_slurm, tmp_path, reserved, limit, is_placed
):
    with Controller(tmp_path) as slurm:
        slurm.reserve(reserved, seconds=3600 + 18)
        _, remarks = run(slurm, "sbatch", "-N64", f"-t{limit}", WRAP)
        assert ("Asking for" in remarks) == is_placed
        assert len(slurm.nodes_of(only_job(slurm)["JobId"])) == 64


def test_a_requeued_job_is_unpinned(slurm):
    run(slurm, "sbatch", "-N64", WRAP)
    job = only_job(slurm)
    slurm.set_state(job["NodeList"], "down")
    until(lambda: only_job(slurm)["ReqNodeList"] == UNPINNED)
    assert only_job(slurm)["Restarts"] == "1"


def test_the_guard_leaves_when_its_work_is_done(slurm):
    before = set(slurm.guards())
    run(slurm, "sbatch", "-N64", "--no-requeue", WRAP)
    until(lambda: set(slurm.guards()) <= before)
    assert only_job(slurm)["JobState"] == "RUNNING"


def test_salloc_is_placed(slurm):
    variables = {"SALLOC_PARTITION": "upper", "SBATCH_PARTITION": "none"}
    run(slurm, "salloc", "-N32", "--no-shell", "-I30", variables=variables)
    nodes = numbers(only_job(slurm, "no-shell")["NodeList"])
    assert len(nodes) == 32 and min(nodes) >= 256 and well_placed(nodes)


def test_salloc_survives_a_lost_race(needs_slurm, tmp_path):
    # A controller of its own: its word to a waiting salloc would queue behind its unanswered
    # calls to slurmd about earlier jobs.
    with Controller(tmp_path / "slurm") as slurm:
        variables = intercept(tmp_path, "salloc", RIVAL)
        run(slurm, "salloc", "-N64", "--no-shell", variables=variables)
        job = only_job(slurm, "no-shell")
    assert (job["JobState"], job["ReqNodeList"]) == ("RUNNING", UNPINNED)


def test_status_shows_each_job_with_its_bandwidth(slurm):
    diagonal = ",".join(f"n[{72 * t:03}-{72 * t + 7:03}]" for t in range(8))
    name = "[red]a|b\nc\x1b"
    jobs = [slurm.sbatch("-w", diagonal, "-J", name), slurm.sbatch("-w", "n[008-011]")]
    for job in jobs:
        slurm.nodes_of(job)
    slurm.sbatch("-N512")
    output, _ = run(slurm, "status", "--json", variables={"SQUEUE_USERS": "nobody"})
    listed = [(j["id"], j["name"], j["nodes"], j["bandwidth"]) for j in json.loads(output)["jobs"]]
    assert listed == [(jobs[0], name, 64, 2), (jobs[1], "wrap", 4, None)]
    output, _ = run(slurm, "status", slurm.machine)
    assert output.splitlines()[1].split() == ["0", "A", "b", *"......"]
    assert all(text in output for text in ("2.00", "unlimited", "[red]a|b", "omni-war"))
    assert "\x1b" not in output


def test_a_pbs_node_list_is_kept(slurm):
    script = "#!/bin/sh\n#PBS -l nodes=n100+n200\ntrue\n"
    _, remarks = run(slurm, "sbatch", "-N2", "-Jpbs", stdin=script)
    assert "#PBS" in remarks and only_job(slurm, "pbs")["ReqNodeList"] == "n[100,200]"


def test_cloud_nodes_with_1k_cpus_are_free_and_those_that_are_on_come_first(needs_slurm, tmp_path):
    def hardware(switch):
        return f"CPUs=1024 State={'CLOUD' if switch < 48 else 'IDLE'}"

    saving = ["SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=3600"]
    with Controller(tmp_path, hardware=hardware, extra=[*saving, "PrivateData=cloud"]) as slurm:
        run(slurm, "sbatch", "-n32768", "--exclusive", "-Jawake", WRAP)
        awake = numbers(only_job(slurm, "awake")["ReqNodeList"])
        output, _ = run(slurm, "sbatch", "--parsable", "-N128", WRAP)
        woken = numbers(slurm.job(output.strip())["ReqNodeList"])
    assert len(awake) == 32 and min(awake) >= 384
    assert len(woken) == 128 and min(woken) < 384


def test_a_job_on_rails_avoids_a_slow_adapter_and_is_drawn_on_each_rail(slurm, tmp_path):
    topology = {"kind": "fat-tree", "children": [32], "parents": [8], "concentration": 32}
    machine = {"topology": topology | {"adapters": 2, "rails": True}, "nodes": "n[000-511]"}
    (path := tmp_path / "rails.json").write_text(
        json.dumps(machine | {"adapter_gbps": {"n003/1": 25}})
    )
    variables = {"HXALLOC_MACHINE": str(path)}
    run(slurm, "sbatch", "-N32", WRAP, variables=variables)
    assert until(lambda: only_job(slurm)["JobState"] == "RUNNING")
    assert only_job(slurm)["NodeList"] == "n[032-063]"
    assert "leaves 0-31  . . A A . ." in run(slurm, "status", variables=variables)[0]
