"""Studies from the file to the figure. One test uses local processes, and one a real scheduler with two workers."""

import csv
import math
import os
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster
from PIL import Image

from doastream.clients.cli.commands.evaluate import evaluate
from doastream.clients.evaluate import runner, trial
from doastream.clients.evaluate.cluster import spread
from doastream.clients.evaluate.journal import Journal
from doastream.clients.evaluate.plan import read_plans
from doastream.clients.evaluate.study import Case, Conditions, Method
from doastream.clients.evaluate.summary import summarise
from doastream.clients.evaluate.trial import Outcome, run_trial

STUDY = """
title = "Costs $5 or $^"
trials = 12
methods = ["esprit", { name = "root-music", taps = 5 }, { name = "omp", trials = 3, count_known = false }]
scene = { jitter_deg = 0.5 }

[[panels]]
title = "=1+1 [/x]"
sweep.snr_db = [0, 20]

[[panels]]
plot = "spectrum"
methods = ["music", "esprit"]
"""
TRIALS_IN_STUDY = 2 * (12 + 12 + 3) + 2 * 12


@pytest.fixture
def study(tmp_path):
    path = tmp_path / "small.toml"
    path.write_text(STUDY)
    return str(path)


@pytest.fixture
def trials_run(monkeypatch):
    """Run batches in this process, and list their trials."""
    ran = []

    def in_process(function, batches, **_):
        for batch in batches:
            ran.extend(batch.trials)
            yield function(batch)

    monkeypatch.setattr(runner, "spread", in_process)
    return ran


def numbers(folder):
    with (folder / "small.csv").open(encoding="utf-8") as file:
        return [{name: cell for name, cell in row.items() if name != "median_cpu_s"} for row in csv.DictReader(file)]


def test_a_scheduler_with_two_workers_gives_the_numbers_of_local_processes(study, tmp_path):
    def command(folder, *flags):
        arguments = [sys.executable, "-m", "doastream.clients", "evaluate", study, "--out", tmp_path / folder, *flags]
        return subprocess.run(arguments, capture_output=True, encoding="utf-8", check=True, timeout=300)

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        command("cluster", "--scheduler", cluster.scheduler_address)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
        in_order = list(spread(math.sqrt, [9, 1, 4, 1], scheduler=cluster.scheduler_address))
        with pytest.raises(ValueError, match=r"math domain|nonnegative"):
            list(spread(math.sqrt, [-1], scheduler=cluster.scheduler_address))
    local = command("local", "--workers", "1")

    assert len(executed) == 2
    assert min(executed.values()) > 0
    assert in_order == [3, 1, 2, 1]
    assert len(numbers(tmp_path / "local")) == 8
    assert numbers(tmp_path / "cluster") == numbers(tmp_path / "local")
    assert "root-music, 5 taps" in local.stdout
    assert f"{TRIALS_IN_STUDY} trials" in local.stderr


def test_the_files_hold_the_results_and_titles_stay_text(study, tmp_path, trials_run):
    evaluate([study], tmp_path)

    rows = {(row["method"], row["value"]): row for row in numbers(tmp_path)}
    inner, whole = rows["root-music, 5 taps", "20"], rows["esprit", "20"]
    assert 1 < float(inner["rmse_deg"]) / float(inner["bound_deg"]) < 4
    assert float(whole["rmse_deg"]) > 10 * float(whole["bound_deg"])
    assert inner["panel"] == "'=1+1 [/x]"
    assert rows["omp, count unknown", "0"]["trials"] == "3"
    assert Image.open(tmp_path / "small.png").mode == "P"
    assert len((tmp_path / "small-spectra.csv").read_text().splitlines()) == 1 + 12 * 900


def test_an_interrupted_study_resumes_to_the_same_numbers(study, tmp_path, trials_run):
    evaluate([study], tmp_path)
    uninterrupted = numbers(tmp_path)
    stored = tmp_path / "trials" / "root-music.jsonl"
    os.truncate(stored, stored.stat().st_size - 30)  # Into the last line, which holds one trial.

    for flags, expected in (({}, 1), ({}, 0), ({"redo": ["omp"]}, 6)):
        trials_run.clear()
        evaluate([study], tmp_path, **flags)
        assert len(trials_run) == expected
        assert numbers(tmp_path) == uninterrupted


def test_failed_trials_are_counted_reported_and_tried_again(study, tmp_path, trials_run, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(trial, "run_method", lambda *_: 1 / 0)
        with pytest.raises(ValueError, match=r"6 trials failed.*omp, count unknown, trial 0: ZeroDivisionError"):
            evaluate([study], tmp_path, method=["omp"])
    failed = numbers(tmp_path)[0]
    assert (failed["failed_trials"], failed["missed_sources"], failed["rmse_deg"]) == ("3", "6", "")

    evaluate([study], tmp_path, method=["omp"])
    assert numbers(tmp_path)[0]["failed_trials"] == "0"


def test_a_summary_keeps_outliers_and_counts_what_went_wrong():
    found = [[0.3, 10.4], [0, 40], [10], [-50, 0, 10]]
    outcomes = [Outcome(trial=0, true_deg=[0, 10], bound_deg=[0.1, 0.7], found_deg=angles) for angles in found]

    summary = summarise(Conditions(), outcomes)

    assert summary.rmse_deg == pytest.approx(math.sqrt((0.3**2 + 0.4**2 + 30**2) / 7))
    assert summary.bound_deg == pytest.approx(0.5)
    assert (summary.missed_sources, summary.wrong_counts, summary.failed_trials) == (2, 2, 0)


@pytest.mark.parametrize("seed", range(2))
def test_the_real_time_path_and_algorithm_1_agree_on_the_same_trial(seed):
    real_time, printed = (
        run_trial(Case(conditions=Conditions(snr_db=10), method=Method(name=name), seed=seed, keeps_spectrum=True), 0)
        for name in ("imbsbl", "imbsbl-grid")
    )

    assert real_time.bound_deg == printed.bound_deg
    for outcome in (real_time, printed):
        assert outcome.found_deg == pytest.approx([-11.3, 3.7], abs=5 * max(outcome.bound_deg))
        peak_deg = outcome.spectrum_deg[outcome.spectrum_db.index(0)]
        assert min(abs(peak_deg - angle_deg) for angle_deg in outcome.true_deg) < 1


def test_the_ten_figures_load_and_figure_9_sweeps_the_second_source():
    plans = read_plans(["paper", "figure9"], trials=7)

    assert [plan.name for plan in plans] == [f"figure{number}" for number in range(1, 11)]
    first = plans[8].panels[0][1][0]
    assert first.case.conditions.source_angles_deg == pytest.approx([-11.3, -7.3])
    assert first.trials == 7


def test_a_version_1_journal_opens_and_a_later_one_is_refused(tmp_path):
    line = (
        '{"case":{"conditions":{"elements":16,"spacing":0.5,"angles_deg":[-11.3,3.7],"separation_deg":null,'
        '"jitter_deg":0.0,"snr_db":5.0,"snapshots":100,"coupled":true,"coupling_db":-5.0,"grid_step_deg":null},'
        '"method":{"name":"omp","taps":null,"count_known":true},"seed":0,"keeps_spectrum":false},'
        '"outcomes":[{"trial":0,"true_deg":[-11.3,3.7],"bound_deg":[0.04,0.05],"found_deg":[-11.1,3.9],"cpu_s":0.002,'
        '"iterations":2,"converged":true,"spectrum_deg":[],"spectrum_db":[],"error":null}],"v":1}'
    )
    case = Case(conditions=Conditions(), method=Method(name="omp", trials=9), seed=0, keeps_spectrum=False)
    (tmp_path / "omp.jsonl").write_text(line)

    journal = Journal(tmp_path, forget=[])

    assert journal.outcomes(case, 1)[0].found_deg == [-11.1, 3.9]
    assert journal.missing(case, 3) == [1, 2]
    (tmp_path / "omp.jsonl").write_text(line.replace('"v":1', '"v":2'))
    with pytest.raises(ValueError, match=r"another version.*--redo omp"):
        Journal(tmp_path, forget=[])


def test_a_study_saved_on_windows_reads_the_same(study, tmp_path):
    clean = read_plans([study])
    (tmp_path / "small.toml").write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))

    assert read_plans([study]) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sweep.snr_db", "sweep.snr", "snr: unknown name"),
        ("sweep.snr_db = [0, 20]", "", "give the setting to vary"),
        ("sweep.snr_db = [0, 20]", "sweep.elements = [8]", "taps must be a whole number from 1 to 2"),
        ("sweep.snr_db = [0, 20]", "sweep = { snr_db = [0], snapshots = [9] }", "at most 1 item"),
        ("[0, 20]", "[0, nan]", "snr_db.*finite"),
        ('"esprit",', '"espirit",', "unknown method 'espirit'"),
        ("jitter_deg = 0.5", "angles_deg = [0, 95]", "inside ±90 degrees"),
        ("jitter_deg = 0.5", "angles_deg = [5, 5]", "must differ"),
        ("trials = 12", "trials = 0", "trials: .*greater than or equal to 1"),
        ("trials = 12", "trials 12", "line 3"),
        ("trials = 12", "trials = " + "[" * 5000, "recursion|nest"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_the_file_is_named(tmp_path, old, new, message):
    path = tmp_path / "bad.toml"
    path.write_text(STUDY.replace(old, new))

    with pytest.raises(ValueError, match=f"bad.toml: .*({message})"):
        read_plans([str(path)])


@pytest.mark.parametrize(
    ("studies", "flags", "message"),
    [
        (["figure11"], {}, "figure1 to figure10"),
        (["figure2"], {"method": ["esprit"]}, "none of them is esprit"),
        (["figure2"], {"redo": ["../x"]}, "unknown method"),
        (["figure2"], {"trials": 10**9}, "lower --trials"),
        (["figure2"], {"workers": 2, "scheduler": "never used"}, "give only one"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(tmp_path, studies, flags, message):
    with pytest.raises(ValueError, match=message):
        evaluate(studies, tmp_path, **flags)
